"""A bilateral grid: it spreads values smoothly over the image and over log depth, and so not across a depth edge."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter

from defeat_ros.geometry.camera import pixel_grid

_CELL = 8
"""Pixels."""
_LAYERS, _LAYER = 18, 0.25
"""How many, and the log depth that each spans."""


class Blur(NamedTuple):
    cells: float
    layers: float
    prior: float
    """The weight of readings at one place that counts as much as having none."""


class BilateralGrid:
    """For one (H, W) map of log depth."""

    def __init__(self, log_depth: np.ndarray) -> None:
        height, width = log_depth.shape
        self._shape = _LAYERS, (height - 1) // _CELL + 2, (width - 1) // _CELL + 2
        middle = np.median(log_depth[::4, ::4])
        layer = np.clip((log_depth - middle) / _LAYER + _LAYERS / 2, 0, _LAYERS - 1.001)
        self._x, y = np.ascontiguousarray(np.moveaxis(pixel_grid((width, height)) / _CELL, -1, 0))
        lower = np.floor(layer)
        # With the layers laid one under another, two bilinear look-ups make a trilinear one.
        self._y, self._share = y + lower * self._shape[1], (layer - lower)[..., None]
        row = np.rint(layer).astype(np.int32) * self._shape[1] + np.rint(y).astype(np.int32)
        self._nearest = (row * self._shape[2] + np.rint(self._x).astype(np.int32)).ravel()

    def spread(
        self, pixels: np.ndarray, values: np.ndarray, weights: np.ndarray, blur: Blur
    ) -> tuple[np.ndarray, np.ndarray]:
        """Two (H, W) maps from (N,) readings at `pixels`, which are counted row by row: their weighted mean,
        drawn towards 0 where they are few; and the share in 0..1 that they have in it.
        """
        deviations = blur.layers, blur.cells, blur.cells
        peak = np.prod(deviations) * (2 * np.pi) ** 1.5

        def blurred(amounts: np.ndarray) -> np.ndarray:
            sums = np.bincount(self._nearest[pixels], peak * amounts, np.prod(self._shape)).astype(np.float32)
            return gaussian_filter(sums.reshape(self._shape), deviations, mode="constant", truncate=2.5)

        total, weight = blurred(weights * values), blurred(weights)
        atlas = (np.stack([total, weight], -1) / (weight + blur.prior)[..., None]).reshape(-1, self._shape[2], 2)
        below, above = (cv2.remap(atlas, self._x, self._y + rows, cv2.INTER_LINEAR) for rows in (0, self._shape[1]))
        mean, share = cv2.split(below + self._share * (above - below))
        return mean, share
