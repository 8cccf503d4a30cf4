"""A smoothed image with its halvings, and the sampling of patches from them."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import cv2
import numpy as np

from defeat_ros.runtime.compiled import inlined
from defeat_ros.tracking.tuning import PATCHES

_LEAST_SIDE = 20
"""Pixels, of the smallest level."""
_MOST_LEVELS = 6
_BLUR = cv2.getGaussianKernel(5, PATCHES.blur, cv2.CV_32F)
_FARTHEST = np.float32(1e5)
"""Pixels. A warp beyond this has diverged."""
_EDGE = np.float32(1.01)

Warp = tuple[np.float32, np.float32, np.float32, np.float32, np.float32, np.float32]
"""The two rows of an affine map from a patch to an image."""


class Pyramid(NamedTuple):
    """Pixel (x, y) of one level lies at (2x, 2y) of the level before."""

    values: np.ndarray
    """float32: all levels, one after another."""
    levels: np.ndarray
    """(L, 3): each level's start in `values`, its width and its height."""

    @classmethod
    def of(cls, grey: np.ndarray) -> Pyramid:
        (height, width), start, levels = grey.shape, 0, list[tuple[int, int, int]]()
        while len(levels) < 2 or (min(width, height) >= _LEAST_SIDE and len(levels) < _MOST_LEVELS):
            levels.append((start, width, height))
            start, width, height = start + width * height, (width + 1) // 2, (height + 1) // 2
        pyramid = cls(np.empty(start, np.float32), np.array(levels))
        images = [pyramid.image(level) for level in range(len(levels))]
        cv2.sepFilter2D(grey, cv2.CV_32F, _BLUR, _BLUR, images[0])
        for larger, smaller in itertools.pairwise(images):
            cv2.pyrDown(larger, smaller)
        return pyramid

    def image(self, level: int) -> np.ndarray:
        start, width, height = self.levels[level].tolist()
        return self.values[start : start + width * height].reshape(height, width)


def square_grid(side: int, spacing: float) -> np.ndarray:
    """(2, side²) the x and y of a patch's samples, row by row, around its centre."""
    steps = spacing * (np.arange(side) - (side - 1) / 2)
    return np.array(np.meshgrid(steps, steps), np.float32).reshape(2, -1)


@inlined
def is_sane(warp: Warp) -> np.bool_:
    """Only such a warp may be sampled: a NaN would pass the bounds of the image."""
    return abs(warp[0]) + abs(warp[1]) + abs(warp[2]) + abs(warp[3]) + abs(warp[4]) + abs(warp[5]) < _FARTHEST


@inlined
def new_scratch(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.empty(count, np.int32), np.empty(count, np.float32), np.empty(count, np.float32)


@inlined
def sample_patch(
    pyramid: Pyramid, level: int, warp: Warp, grid: np.ndarray, scratch: tuple[np.ndarray, ...], patch: np.ndarray
) -> None:
    """Bilinear values at the warped `grid`; edges repeat. The first loop stands apart to use vector instructions."""
    values, (indices, across, down) = pyramid.values, scratch
    start, width = np.int32(pyramid.levels[level, 0]), np.int32(pyramid.levels[level, 1])
    right, bottom = np.float32(width) - _EDGE, np.float32(pyramid.levels[level, 2]) - _EDGE
    for each in range(grid.shape[1]):
        x = min(max(warp[0] * grid[0, each] + warp[1] * grid[1, each] + warp[2], np.float32(0)), right)
        y = min(max(warp[3] * grid[0, each] + warp[4] * grid[1, each] + warp[5], np.float32(0)), bottom)
        column, row = np.int32(x), np.int32(y)
        indices[each] = start + row * width + column
        across[each], down[each] = x - np.float32(column), y - np.float32(row)
    one, stride = np.uint64(1), np.uint64(width)
    for each in range(grid.shape[1]):
        above = np.uint64(np.uint32(indices[each]))
        below = above + stride
        upper = values[above] + across[each] * (values[above + one] - values[above])
        lower = values[below] + across[each] * (values[below + one] - values[below])
        patch[each] = upper + down[each] * (lower - upper)
