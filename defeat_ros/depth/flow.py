"""Dense depth from the optical flow between two pinhole views whose motion is known."""

from __future__ import annotations

import functools
from typing import NamedTuple

import cv2
import numpy as np

from defeat_ros.geometry.camera import Camera, Size, pixel_grid, ray_grid
from defeat_ros.geometry.images import sample

_FLOW_NOISE = 0.3
"""Pixels, where the texture is good."""
_PATCH_STRIDE, _ITERATIONS = 5, 4
"""Of the dense inverse search, which is much of the time that fusion takes. After the warp, more gains nothing."""


class Triangulated(NamedTuple):
    """(H, W) maps of one view."""

    nearness: np.ndarray
    deviation: np.ndarray
    """Of the nearness; infinite where the other view does not see the pixel."""
    landed: np.ndarray
    """(H, W, 2): where the flow leads."""
    off_line: np.ndarray
    """Pixels by which that misses the epipolar line."""
    depth_ratio: np.ndarray
    """The guessed depth there over that here."""


def _projection(camera: Camera, other_from_this: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """A pixel lands at the homogeneous point `turned + nearness * shift`: three (H, W) maps, and (3,)."""
    projection, rays = (camera.matrix @ other_from_this[:3]).astype(np.float32), ray_grid(camera)
    x, y = rays[0, :, 0], rays[:, :1, 1]
    return [row[0] * x + (row[1] * y + row[2]) for row in projection], projection[:, 3]


@functools.lru_cache(maxsize=4)
def _pixels(size: Size) -> np.ndarray:
    return pixel_grid(size)


def _flow(grey: np.ndarray, other: np.ndarray) -> np.ndarray:
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    search.setFinestScale(0)
    search.setGradientDescentIterations(_ITERATIONS)
    search.setVariationalRefinementIterations(0)
    search.setPatchStride(_PATCH_STRIDE)
    return search.calc(grey, other, None)  # type: ignore[call-overload]


def landing(camera: Camera, other_from_this: np.ndarray, nearness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(H, W, 2): where each pixel appears in the other view; and (H, W): its depth there over its depth here."""
    return _landing(*_projection(camera, other_from_this), nearness)


def _landing(turned: list[np.ndarray], shift: np.ndarray, nearness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    x, y, z = (turned[axis] + nearness * shift[axis] for axis in range(3))
    z = np.maximum(z, 0.05)
    return cv2.merge([x / z, y / z]), z


def triangulate(
    grey: np.ndarray, other: np.ndarray, camera: Camera, other_from_this: np.ndarray, guess: np.ndarray
) -> Triangulated:
    """`other` is first warped by the guessed nearness, which leaves little flow to find."""
    turned, shift = _projection(camera, other_from_this)
    guessed, depth_ratio = _landing(turned, shift, guess)
    landed = sample(guessed, _pixels(camera.size) + _flow(grey, sample(other, guessed)))

    places = cv2.split(landed)
    along_x, along_y = (shift[axis] - places[axis] * shift[2] for axis in range(2))
    gap_x, gap_y = (places[axis] * turned[2] - turned[axis] for axis in range(2))
    length = np.sqrt(along_x**2 + along_y**2) + 1e-6
    nearness, off_line = (along_x * gap_x + along_y * gap_y) / length**2, (along_x * gap_y - along_y * gap_x) / length

    # Flow is only as good as the texture along the epipolar line, against the mismatch that remains.
    ours = grey.astype(np.float32)
    slope = (cv2.Scharr(ours, -1, 1, 0) * along_x + cv2.Scharr(ours, -1, 0, 1) * along_y) / (32 * length)
    difference = ours - sample(other, landed)
    mismatch = np.maximum(cv2.blur(difference**2, (5, 5)) - cv2.blur(difference, (5, 5)) ** 2, 0)
    noise = np.sqrt(_FLOW_NOISE**2 + off_line**2 + (mismatch + 1) / (cv2.blur(slope**2, (5, 5)) + 1e-3) / 2)
    deviation = np.where(camera.contains(landed, 1), noise * depth_ratio / length, np.inf)
    return Triangulated(nearness, deviation, landed, np.abs(off_line), depth_ratio)
