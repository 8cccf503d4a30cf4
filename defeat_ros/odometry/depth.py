"""Learnt depth, bent to fit the landmarks, sharpened by optical flow, and steadied from frame to frame."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Camera, pixel_grid
from defeat_ros.geometry.images import sample, to_grey
from defeat_ros.odometry.flow import landing, triangulate
from defeat_ros.odometry.types import Step

_CELL = 6
_LAYERS, _LAYER = 14, 0.3
"""The correction is smooth in the image and in log depth, so that it does not leak across a depth edge."""
_BLURS = ((5.0, 1.5, 0.3), (1.2, 0.8, 0.5))
"""Coarse, then fine: the deviation in cells, that in layers, and the landmarks that count as much as no correction."""
_LEAST_PARALLAX, _MOST_TURN = 0.02, 0.15
"""From the remembered frame. Either makes this frame the remembered one; the first also measures flow."""
_NETWORK_ERROR, _MOST_WEIGHT, _FADING = 0.25, 10.0, 0.7
"""The relative error that has weight 1; the most weight of one reading of flow; the weight that memory keeps."""
_FLOW_TOLERANCE, _MEMORY_TOLERANCE = 1.0, 0.7
"""Differences of log depth."""


def _spread(
    where: np.ndarray, values: np.ndarray, weights: np.ndarray, shape: tuple[int, int], blur: tuple[float, float, float]
) -> np.ndarray:
    """A (rows, columns, layers) grid of the weighted means of values at (N, 3) positions x, y, layer."""
    across, deep, shrinkage = blur
    x, y, layer = (
        # Numbers that nearly underflow are very slow to multiply.
        np.exp(-0.5 * np.minimum(((np.arange(count, dtype=np.float32) - position[:, None]) / deviation) ** 2, 40))
        for count, position, deviation in zip(
            (shape[1], shape[0], _LAYERS), where.T, (across, across, deep), strict=True
        )
    )
    columns = (y[:, :, None] * layer[:, None]).reshape(len(where), -1)
    total, weight = ((x.T * factor.astype(np.float32)) @ columns for factor in (weights * values, weights))
    return (total / (weight + shrinkage)).reshape(shape[1], shape[0], _LAYERS).transpose(1, 0, 2)


def _read(grid: np.ndarray, x: np.ndarray, y: np.ndarray, layer: np.ndarray) -> np.ndarray:
    """Trilinear values, from the layers laid one under another."""
    rows = grid.shape[0]
    atlas = np.ascontiguousarray(grid.transpose(2, 0, 1)).reshape(-1, grid.shape[1])
    lower = np.minimum(np.floor(layer), _LAYERS - 2)
    below, above = (
        cv2.remap(atlas, x, y + rows * each, cv2.INTER_LINEAR).reshape(x.shape) for each in (lower, lower + 1)
    )
    return below + (layer - lower) * (above - below)


def _corrected(nearness: np.ndarray, camera: Camera, step: Step) -> np.ndarray:
    """Log nearness in the map's unit."""
    logarithm, seen = np.log(nearness / np.float32(step.map_from_learnt)), step.sightings
    pixels = camera.pixels(seen.rays)
    usable = (seen.deviation < 0.3 * seen.nearness) & camera.contains(pixels)
    if usable.sum() < 10:
        return logarithm
    pixels, relative = pixels[usable], seen.deviation[usable] / seen.nearness[usable]
    residual = np.log(seen.nearness[usable]) - sample(logarithm, pixels)

    layer = np.clip((logarithm - np.median(logarithm[::4, ::4])) / _LAYER + _LAYERS / 2, 0, _LAYERS - 1)
    where = np.column_stack([pixels / _CELL, sample(layer, pixels)]).astype(np.float32)
    shape, total = (camera.height // _CELL + 2, camera.width // _CELL + 2), np.zeros((), np.float32)
    for blur in _BLURS:
        # A landmark far off the rest is on a moving thing, or on the wrong side of an edge.
        weights = 1 / (1 + (relative / 0.1) ** 2) / (1 + (residual / 0.35) ** 2)
        grid = _spread(where, residual, weights, shape, blur)
        residual, total = residual - _read(grid, *np.ascontiguousarray(where.T)[:, None])[0], total + grid
    x, y = np.moveaxis(pixel_grid(camera.size) / _CELL, -1, 0)
    return logarithm + _read(total, x, y, layer)


class _Memory(NamedTuple):
    """What was known of the depth in one earlier frame."""

    grey: np.ndarray
    map_from_camera: np.ndarray
    logarithm: np.ndarray
    weight: np.ndarray
    """As a multiple of the weight of the corrected network."""


def _fuse(
    logarithm: np.ndarray, weight: np.ndarray, other: np.ndarray, other_weight: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean. `other` counts for less where it differs by more than `tolerance`."""
    change = other - logarithm
    other_weight = other_weight / (1 + (change / tolerance) ** 2) ** 2
    return logarithm + change * other_weight / (weight + other_weight), weight + other_weight


class DepthFilter:
    """Call it with each frame of one map in turn."""

    def __init__(self) -> None:
        self._memory: _Memory | None = None

    def __call__(self, nearness: np.ndarray, rgb: np.ndarray, camera: Camera, step: Step) -> np.ndarray:
        """Depth in the map's unit, from DispNet's inverse depth and the rectified picture, as `camera` sees them."""
        grey, logarithm, weight = to_grey(rgb), _corrected(nearness, camera, step), np.ones_like(nearness)
        memory, renew = self._memory if step.inliers and not step.mended else None, True
        if memory:
            motion = rigid.inverse(memory.map_from_camera) @ step.map_from_camera
            has_parallax = np.linalg.norm(motion[:3, 3]) > _LEAST_PARALLAX * step.scene_depth
            renew = bool(has_parallax or rigid.angle(motion) > _MOST_TURN)
            pixels, depth_ratio = landing(camera, motion, np.exp(logarithm))
            if has_parallax:
                measured, deviation, pixels = triangulate(grey, memory.grey, camera, motion, np.exp(logarithm))
                # Flow that only a point beyond infinity explains is that of something moving.
                certainty = np.minimum((_NETWORK_ERROR * np.maximum(measured, 0) / deviation) ** 2, _MOST_WEIGHT)
                logarithm, weight = _fuse(
                    logarithm, weight, np.log(np.maximum(measured, 1e-9)), certainty, _FLOW_TOLERANCE
                )
            remembered = sample(memory.logarithm, pixels) + np.log(depth_ratio)
            remembered_weight = _FADING * sample(memory.weight, pixels) * camera.contains(pixels)
            logarithm, weight = _fuse(logarithm, weight, remembered, remembered_weight, _MEMORY_TOLERANCE)
        if renew:
            self._memory = _Memory(grey, step.map_from_camera, logarithm, weight)
        return np.exp(-logarithm)
