"""Rigid motion as 4x4 matrices. `a_from_b` maps points of frame b into frame a.

A *step* is a small motion as six numbers in ROS's order: translation, then rotation vector.
"""

from __future__ import annotations

import math

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

BODY_FROM_OPTICAL = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
"""REP 103: a body has x forward and z up; an optical frame has z forward and y down."""
_IDENTITY = np.eye(4)


def transform(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    matrix = _IDENTITY.copy()
    matrix[:3, :3], matrix[:3, 3] = rotation, np.ravel(translation)
    return matrix


def inverse(a_from_b: np.ndarray) -> np.ndarray:
    """Works on (..., 4, 4)."""
    return np.linalg.inv(a_from_b)


def apply(a_from_b: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ a_from_b[:3, :3].T + a_from_b[:3, 3]


def from_step(step: np.ndarray) -> np.ndarray:
    return transform(cv2.Rodrigues(np.asarray(step[3:], np.float64))[0], step[:3])


def to_step(motion: np.ndarray) -> np.ndarray:
    (xx, xy, xz, x), (yx, yy, yz, y), (zx, zy, zz, z) = motion[:3].tolist()
    axis, cosine = (zy - yz, xz - zx, yx - xy), xx + yy + zz - 1
    if cosine < -1:  # Towards a half turn the axis fades from the skew part. SciPy's way is right there, but slow.
        return np.concatenate([motion[:3, 3], Rotation.from_matrix(motion[:3, :3]).as_rotvec()])
    sine = math.hypot(*axis) + 1e-300
    gain = math.atan2(sine, cosine) / sine
    return np.array([x, y, z, axis[0] * gain, axis[1] * gain, axis[2] * gain])


def scaled(motion: np.ndarray, factor: float) -> np.ndarray:
    """The same motion in another unit of length."""
    return transform(motion[:3, :3], motion[:3, 3] * factor)


def from_quaternion(translation: np.ndarray, xyzw: np.ndarray) -> np.ndarray:
    return transform(Rotation.from_quat(xyzw).as_matrix(), translation)


def quaternion(motion: np.ndarray) -> np.ndarray:
    """The rotation, as x, y, z, w."""
    turn = to_step(motion)[3:]
    half = math.hypot(*turn) / 2
    return np.append(turn * (math.sin(half) / (2 * half) if half else 0.0), math.cos(half))


def angle(motion: np.ndarray) -> np.ndarray:
    """The size of the rotation of (..., 4, 4) motions, in radians."""
    return Rotation.from_matrix(motion[..., :3, :3]).magnitude()


def skew(vector: np.ndarray) -> np.ndarray:
    x, y, z = vector
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])


def adjoint(a_from_b: np.ndarray) -> np.ndarray:
    """The 6x6 matrix that expresses a step of frame b as the step of a frame a fixed to it."""
    rotation = a_from_b[:3, :3]
    matrix = np.zeros((6, 6))
    matrix[:3, :3] = matrix[3:, 3:] = rotation
    matrix[:3, 3:] = skew(a_from_b[:3, 3]) @ rotation
    return matrix


def interpolate(first: np.ndarray, second: np.ndarray, share: float) -> np.ndarray:
    """The pose this share of the way from `first` to `second`."""
    return first @ from_step(share * to_step(inverse(first) @ second))
