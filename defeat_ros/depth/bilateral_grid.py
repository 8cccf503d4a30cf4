"""A bilateral grid: it spreads values smoothly over the image and over log depth, and so not across a depth edge."""

from __future__ import annotations

import functools
from typing import NamedTuple

import cv2
import numpy as np

_CELL = 8
"""Pixels."""
_LAYERS, _LAYER = 18, 0.25
"""How many, and the log depth that each spans."""
_REACH = 2.5
"""Deviations at which a blur is cut off."""


class Blur(NamedTuple):
    cells: float
    layers: float
    prior: float
    """The weight of readings at one place that counts as much as having none."""


@functools.lru_cache(maxsize=32)
def _gaussian(length: int, deviation: float) -> np.ndarray:
    """The symmetric matrix that blurs along an axis. Its peak is 1, so a reading keeps its weight where it lies."""
    distance = np.abs(np.subtract.outer(np.arange(length), np.arange(length))) / deviation
    return np.where(distance <= _REACH, np.exp(-(distance**2) / 2), 0).astype(np.float32)


class BilateralGrid:
    """For one (H, W) map of log depth."""

    def __init__(self, log_depth: np.ndarray) -> None:
        height, width = log_depth.shape
        self._shape = _LAYERS, (height - 1) // _CELL + 2, (width - 1) // _CELL + 2
        middle = np.median(log_depth[::4, ::4])
        self._layer = np.clip((log_depth - middle) / _LAYER + _LAYERS / 2, 0, _LAYERS - 1.001)
        lower, rows = np.floor(self._layer), np.arange(height, dtype=np.float32)[:, None] / _CELL
        self._x, self._share = np.tile(np.arange(width, dtype=np.float32) / _CELL, (height, 1)), self._layer - lower
        # With the layers laid one under another, two bilinear look-ups make a trilinear one.
        self._y = rows + lower * self._shape[1]

    def spread(
        self, pixels: np.ndarray, values: np.ndarray, weights: np.ndarray, blur: Blur
    ) -> tuple[np.ndarray, np.ndarray]:
        """Two grids from (N,) readings at `pixels`, which are counted row by row: their weighted mean,
        drawn towards 0 where they are few; and the share in 0..1 that they have in it.
        """
        layers, rows, columns = self._shape
        row, column = (np.rint(each / _CELL).astype(int) for each in np.divmod(pixels, self._layer.shape[1]))
        cells = (np.rint(self._layer.ravel()[pixels]).astype(int) * rows + row) * columns + column

        def blurred(amounts: np.ndarray) -> np.ndarray:
            sums = np.bincount(cells, amounts, layers * rows * columns).astype(np.float32).reshape(self._shape)
            sums = _gaussian(rows, blur.cells) @ sums @ _gaussian(columns, blur.cells)
            return (_gaussian(layers, blur.layers) @ sums.reshape(layers, -1)).reshape(-1, columns)

        total, weight = blurred(weights * values), blurred(weights)
        return total / (weight + blur.prior), weight / (weight + blur.prior)

    def look_up(self, grid: np.ndarray, pixels: np.ndarray | None = None) -> np.ndarray:
        """A grid's (H, W) map; or its (1, N) values at some pixels."""
        x, y, share = (
            each if pixels is None else each.ravel()[None, pixels] for each in (self._x, self._y, self._share)
        )
        below, above = (cv2.remap(each, x, y, cv2.INTER_LINEAR) for each in (grid, grid[self._shape[1] :]))
        return below + share * (above - below)
