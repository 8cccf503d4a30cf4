"""Three-vectors inside kernels. As tuples they stay in registers."""

from __future__ import annotations

import math

import numpy as np

from defeat_ros.runtime.compiled import inlined

Vector = tuple[float, float, float]


@inlined
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def times(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inlined
def plus(a: Vector, b: Vector, factor: float) -> Vector:
    """a + factor·b"""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@inlined
def unit(a: Vector) -> Vector:
    return times(a, 1 / math.sqrt(dot(a, a) + 1e-30))


@inlined
def row(vectors: np.ndarray, index: int) -> Vector:
    return vectors[index, 0], vectors[index, 1], vectors[index, 2]


@inlined
def position(poses: np.ndarray, index: int) -> Vector:
    """Of one of (K, 4, 4) poses."""
    return poses[index, 0, 3], poses[index, 1, 3], poses[index, 2, 3]


@inlined
def rotated(poses: np.ndarray, index: int, a: Vector) -> Vector:
    """From the axes of one of (K, 4, 4) poses into the map's."""
    return (
        poses[index, 0, 0] * a[0] + poses[index, 0, 1] * a[1] + poses[index, 0, 2] * a[2],
        poses[index, 1, 0] * a[0] + poses[index, 1, 1] * a[1] + poses[index, 1, 2] * a[2],
        poses[index, 2, 0] * a[0] + poses[index, 2, 1] * a[1] + poses[index, 2, 2] * a[2],
    )


@inlined
def unrotated(poses: np.ndarray, index: int, a: Vector) -> Vector:
    """From the map's axes into those of one of (K, 4, 4) poses."""
    return (
        poses[index, 0, 0] * a[0] + poses[index, 1, 0] * a[1] + poses[index, 2, 0] * a[2],
        poses[index, 0, 1] * a[0] + poses[index, 1, 1] * a[1] + poses[index, 2, 1] * a[2],
        poses[index, 0, 2] * a[0] + poses[index, 1, 2] * a[1] + poses[index, 2, 2] * a[2],
    )
