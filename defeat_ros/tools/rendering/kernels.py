"""Small compiled pieces that the kernels share: colours and transforms, and texture look-ups."""

from __future__ import annotations

import math

import numpy as np
from numba import njit

from defeat_ros.geometry import vectors
from defeat_ros.geometry.vectors import Vector, dot, plus, times

exact = njit(cache=True, nogil=True, error_model="numpy")
"""For geometry: neighbouring triangles must round their shared edge alike."""
fast = njit(cache=True, nogil=True, error_model="numpy", fastmath=True, forceinline=True)
cross = exact(vectors.cross.py_func)  # type: ignore[attr-defined]


@fast
def product(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@fast
def mix(a: Vector, b: Vector, share: float) -> Vector:
    return plus(times(a, 1 - share), b, share)


@fast
def weighted(a: Vector, b: Vector, c: Vector, weights: Vector) -> Vector:
    return plus(plus(times(a, weights[0]), b, weights[1]), c, weights[2])


@fast
def read(array: np.ndarray, row: int | np.uint64, column: int) -> Vector:
    """Three neighbours in a row."""
    return np.float64(array[row, column]), np.float64(array[row, column + 1]), np.float64(array[row, column + 2])


@fast
def rotated(matrix: np.ndarray, a: Vector) -> Vector:
    return dot(read(matrix, 0, 0), a), dot(read(matrix, 1, 0), a), dot(read(matrix, 2, 0), a)


@fast
def transformed(matrix: np.ndarray, a: Vector) -> Vector:
    return plus(rotated(matrix, a), (matrix[0, 3], matrix[1, 3], matrix[2, 3]), 1.0)


@fast
def level_start(first: int, side: int, level: int) -> int:
    """Where a mip level begins: the larger levels' areas are a geometric series."""
    return first + 4 * (side * side - (side >> level) ** 2) // 3


@fast
def _wrapped(index: int, side: int, mirrored: int) -> int:
    return (~index if mirrored and index & side else index) & (side - 1)


@fast
def bilinear(texels: np.ndarray, start: int, side: int, mirrored: int, u: float, v: float) -> Vector:
    x, y = u * side - 0.5, v * side - 0.5
    column, row = math.floor(x), math.floor(y)
    left, right = _wrapped(column, side, mirrored), _wrapped(column + 1, side, mirrored)
    top, bottom = start + side * _wrapped(row, side, mirrored), start + side * _wrapped(row + 1, side, mirrored)
    upper = mix(read(texels, np.uint64(top + left), 0), read(texels, np.uint64(top + right), 0), x - column)
    lower = mix(read(texels, np.uint64(bottom + left), 0), read(texels, np.uint64(bottom + right), 0), x - column)
    return mix(upper, lower, y - row)
