"""Small compiled pieces that the kernels share: three-vectors as tuples, and texture look-ups."""

from __future__ import annotations

import math

import numpy as np
from numba import njit

Triple = tuple[float, float, float]

exact = njit(cache=True, nogil=True, error_model="numpy")
"""For geometry: neighbouring triangles must round their shared edge alike."""
fast = njit(cache=True, nogil=True, error_model="numpy", fastmath=True, forceinline=True)


@exact
def cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@fast
def dot(a: Triple, b: Triple) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@fast
def times(a: Triple, factor: float) -> Triple:
    return a[0] * factor, a[1] * factor, a[2] * factor


@fast
def plus(a: Triple, b: Triple, factor: float) -> Triple:
    """a + factor·b"""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@fast
def product(a: Triple, b: Triple) -> Triple:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@fast
def mix(a: Triple, b: Triple, share: float) -> Triple:
    return plus(times(a, 1 - share), b, share)


@fast
def weighted(a: Triple, b: Triple, c: Triple, weights: Triple) -> Triple:
    return plus(plus(times(a, weights[0]), b, weights[1]), c, weights[2])


@fast
def unit(a: Triple) -> Triple:
    return times(a, 1 / math.sqrt(dot(a, a) + 1e-30))


@fast
def read(array: np.ndarray, row: int | np.uint64, column: int) -> Triple:
    """Three neighbours in a row."""
    return np.float64(array[row, column]), np.float64(array[row, column + 1]), np.float64(array[row, column + 2])


@fast
def rotated(matrix: np.ndarray, a: Triple) -> Triple:
    return dot(read(matrix, 0, 0), a), dot(read(matrix, 1, 0), a), dot(read(matrix, 2, 0), a)


@fast
def transformed(matrix: np.ndarray, a: Triple) -> Triple:
    return plus(rotated(matrix, a), (matrix[0, 3], matrix[1, 3], matrix[2, 3]), 1.0)


@fast
def level_start(first: int, side: int, level: int) -> int:
    """Where a mip level begins: the larger levels' areas are a geometric series."""
    return first + 4 * (side * side - (side >> level) ** 2) // 3


@fast
def _wrapped(index: int, side: int, mirrored: int) -> int:
    return (~index if mirrored and index & side else index) & (side - 1)


@fast
def bilinear(texels: np.ndarray, start: int, side: int, mirrored: int, u: float, v: float) -> Triple:
    x, y = u * side - 0.5, v * side - 0.5
    column, row = math.floor(x), math.floor(y)
    left, right = _wrapped(column, side, mirrored), _wrapped(column + 1, side, mirrored)
    top, bottom = start + side * _wrapped(row, side, mirrored), start + side * _wrapped(row + 1, side, mirrored)
    upper = mix(read(texels, np.uint64(top + left), 0), read(texels, np.uint64(top + right), 0), x - column)
    lower = mix(read(texels, np.uint64(bottom + left), 0), read(texels, np.uint64(bottom + right), 0), x - column)
    return mix(upper, lower, y - row)
