"""Starting landmarks on a keyframe's keypoints."""

from __future__ import annotations

import cv2
import numpy as np
from scipy.spatial import KDTree

from defeat_ros.tracking import patches
from defeat_ros.tracking.tuning import PATCHES, SEEDS
from defeat_ros.tracking.view import View

_PARTS = 4
"""Of a cell's side. Tracks block the parts around them, so that no landmark starts just across a cell's border."""


def keypoints_on(pixels: np.ndarray, keypoints: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Indices of the (N, 2) pixels that have a keypoint within `reach`, and of those keypoints."""
    tree = KDTree(keypoints, balanced_tree=False, compact_nodes=False)
    distances, nearest = tree.query(pixels, distance_upper_bound=reach)
    found = np.flatnonzero(np.isfinite(distances))
    return found, nearest[found]


def choose_seeds(view: View, keypoints: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """Indices of keypoints that are spread among the `taken` pixels: more densely if texture is scarce."""
    is_sharp = patches.sharpness(view.pyramid, keypoints) > PATCHES.least_sharpness
    suitable = is_sharp & view.sees(keypoints, patches.RADIUS + 1)
    for cells in SEEDS.cells:
        seeds = _best_in_empty_cells(view, keypoints, suitable, taken, cells)
        if len(seeds) + len(taken) >= SEEDS.enough:
            break
    return seeds[np.isfinite(view.camera.bearings(keypoints[seeds])[:, 0])]


def _best_in_empty_cells(
    view: View, keypoints: np.ndarray, suitable: np.ndarray, taken: np.ndarray, cells: int
) -> np.ndarray:
    width, height = view.camera.size
    part = np.sqrt(width * height / cells) / _PARTS
    occupied = np.zeros((int(height / part) + 2, int(width / part) + 2), np.uint8)
    x, y = (np.clip(taken, 0, (width - 1, height - 1)) / part).astype(int).T
    occupied[y, x] = 1
    blocked = cv2.dilate(occupied, np.ones((_PARTS + 1, _PARTS + 1), np.uint8))
    x, y = (keypoints / part).astype(int).T
    free = np.flatnonzero(suitable & (blocked[y, x] == 0))
    cell = y[free] // _PARTS * occupied.shape[1] + x[free] // _PARTS
    return free[np.unique(cell, return_index=True)[1]]
