"""The lens models and their Jacobians: pinhole, Brown-Conrady with a rational term, and Kannala-Brandt.

A *lens* is an array: fx, fy, cx, cy, OpenCV's eight coefficients (a fisheye's four, then zeros), and the model.
A *bearing* is a direction of unit length in the optical frame. A fisheye's may point behind the camera.
"""

from __future__ import annotations

import math

import numpy as np

from defeat_ros.geometry.camera import BROWN_CONRADY, FISHEYE
from defeat_ros.geometry.vectors import Vector, dot, plus, row, times, unit
from defeat_ros.runtime.compiled import compiled, inlined

INTRINSICS = 6
"""How many of a lens's first numbers can be estimated: fx, fy, cx, cy, k1 and k2."""
_MODEL = 12
_NEWTON_STEPS = 20
_CONVERGED, _ACCEPTED = 1e-6, 0.05
"""Pixels by which a bearing may miss the pixel that it was solved for."""

Projection = tuple[float, float, Vector, Vector]
"""The two coordinates, and the gradient of each by the point."""


@inlined
def _brown_conrady(lens: np.ndarray, x: float, y: float, by_x: Vector, by_y: Vector) -> Projection:
    k1, k2, p1, p2, k3, k4, k5, k6 = lens[4], lens[5], lens[6], lens[7], lens[8], lens[9], lens[10], lens[11]
    r2 = x * x + y * y
    denominator = 1 + r2 * (k4 + r2 * (k5 + r2 * k6))
    gain = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / denominator
    slope = (k1 + r2 * (2 * k2 + 3 * r2 * k3) - gain * (k4 + r2 * (2 * k5 + 3 * r2 * k6))) / denominator
    xx = gain + 2 * x * x * slope + 2 * p1 * y + 6 * p2 * x
    xy = 2 * (x * y * slope + p1 * x + p2 * y)
    yy = gain + 2 * y * y * slope + 2 * p2 * x + 6 * p1 * y
    return (
        x * gain + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
        y * gain + 2 * p2 * x * y + p1 * (r2 + 2 * y * y),
        plus(times(by_x, xx), by_y, xy),
        plus(times(by_x, xy), by_y, yy),
    )


@inlined
def _kannala_brandt(lens: np.ndarray, point: Vector) -> Projection:
    k1, k2, k3, k4 = lens[4], lens[5], lens[6], lens[7]
    x, y, z = point
    radius = max(math.sqrt(x * x + y * y), 1e-9)
    angle = math.atan2(radius, z)
    square = angle * angle
    gain = angle * (1 + square * (k1 + square * (k2 + square * (k3 + square * k4)))) / radius
    slope = (1 + square * (3 * k1 + square * (5 * k2 + square * (7 * k3 + square * 9 * k4)))) / dot(point, point)
    by_radius = (slope * z - gain) / (radius * radius)
    by_point = by_radius * x, by_radius * y, -slope
    return x * gain, y * gain, plus((gain, 0.0, 0.0), by_point, x), plus((0.0, gain, 0.0), by_point, y)


@inlined
def project(lens: np.ndarray, point: Vector) -> Projection:
    """The pixel of a point, whose distance does not matter."""
    if lens[_MODEL] == FISHEYE:
        x, y, by_x, by_y = _kannala_brandt(lens, point)
    else:
        inverse_z = 1 / point[2]
        x, y = point[0] * inverse_z, point[1] * inverse_z
        by_x, by_y = (inverse_z, 0.0, -x * inverse_z), (0.0, inverse_z, -y * inverse_z)
        if lens[_MODEL] == BROWN_CONRADY:
            x, y, by_x, by_y = _brown_conrady(lens, x, y, by_x, by_y)
    return x * lens[0] + lens[2], y * lens[1] + lens[3], times(by_x, lens[0]), times(by_y, lens[1])


@inlined
def by_intrinsics(lens: np.ndarray, point: Vector) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The gradients of a point's two pixel coordinates by the `INTRINSICS`."""
    u, v, _, _ = project(lens, point)
    radius = max(math.sqrt(point[0] ** 2 + point[1] ** 2), 1e-9)
    if lens[_MODEL] == FISHEYE:
        angle = math.atan2(radius, point[2])
        square, gain = angle * angle, angle / radius
    else:
        square = (radius / point[2]) ** 2
        gain = 1 / (point[2] * (1 + square * (lens[9] + square * (lens[10] + square * lens[11]))))
    u_by_k1, v_by_k1 = lens[0] * point[0] * gain * square, lens[1] * point[1] * gain * square
    return (
        ((u - lens[2]) / lens[0], 0.0, 1.0, 0.0, u_by_k1, u_by_k1 * square),
        (0.0, (v - lens[3]) / lens[1], 0.0, 1.0, v_by_k1, v_by_k1 * square),
    )


@inlined
def pseudo_inverse(by_u: Vector, by_v: Vector) -> tuple[Vector, Vector]:
    """How a bearing changes with each pixel coordinate, from how those change with the bearing."""
    uu, uv, vv = dot(by_u, by_u), dot(by_u, by_v), dot(by_v, by_v)
    determinant = uu * vv - uv * uv
    right = times(plus(times(by_u, vv), by_v, -uv), 1 / determinant)
    down = times(plus(times(by_v, uu), by_u, -uv), 1 / determinant)
    return right, down


@inlined
def _first_guess(lens: np.ndarray, u: float, v: float) -> Vector:
    x, y = (u - lens[2]) / lens[0], (v - lens[3]) / lens[1]
    if lens[_MODEL] != FISHEYE:
        return unit((x, y, 1.0))
    angle = max(math.sqrt(x * x + y * y), 1e-9)
    return x * math.sin(angle) / angle, y * math.sin(angle) / angle, math.cos(angle)


@compiled
def _unproject(lens: np.ndarray, pixels: np.ndarray, bearings: np.ndarray, tangents: np.ndarray) -> None:
    """Newton's method on the sphere, which serves every model and converges where the distortion is strong."""
    for index in range(len(pixels)):
        bearing = _first_guess(lens, pixels[index, 0], pixels[index, 1])
        for _ in range(_NEWTON_STEPS):
            u, v, by_u, by_v = project(lens, bearing)
            right, down = pseudo_inverse(by_u, by_v)
            miss_u, miss_v = pixels[index, 0] - u, pixels[index, 1] - v
            if abs(miss_u) + abs(miss_v) < _CONVERGED:
                break
            bearing = unit(plus(plus(bearing, right, miss_u), down, miss_v))
        is_found = abs(miss_u) + abs(miss_v) < _ACCEPTED and (bearing[2] > 0 or lens[_MODEL] == FISHEYE)
        for axis in range(3):
            bearings[index, axis] = bearing[axis] if is_found else np.nan
            tangents[index, 0, axis] = right[axis]
            tangents[index, 1, axis] = down[axis]


@compiled
def _project_all(lens: np.ndarray, points: np.ndarray, pixels: np.ndarray) -> None:
    for index in range(len(points)):
        pixels[index, 0], pixels[index, 1], _, _ = project(lens, row(points, index))


def bearings_of(lens: np.ndarray, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (N, 3) bearings of (N, 2) pixels, NaN where there is none; and their (N, 2, 3) change with each pixel."""
    bearings, tangents = np.empty((len(pixels), 3)), np.empty((len(pixels), 2, 3))
    _unproject(lens, np.array(pixels, np.float64, order="C"), bearings, tangents)
    return bearings, tangents


def pixels_of(lens: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(..., 3) points to (..., 2) pixels."""
    flat = np.array(points, np.float64, order="C").reshape(-1, 3)
    pixels = np.empty((len(flat), 2))
    _project_all(lens, flat, pixels)
    return pixels.reshape(*points.shape[:-1], 2)
