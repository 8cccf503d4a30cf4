"""Keypoints and dense features of two frames, judged by the true geometry between them."""

from __future__ import annotations

import numpy as np
from scipy.stats import rankdata

from defeat_ros.data import Keypoints
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Camera, homogeneous, ray_grid, rescale_pixels
from defeat_ros.geometry.images import sample, size_of
from defeat_ros.tracking.matching import mutual_neighbours

TOLERANCE = 3.0
"""Input pixels within which a match is right."""
_LOCAL_RADIUS = 25.0
_SAMPLES = 2000


def auc(positives: np.ndarray, negatives: np.ndarray) -> float:
    """The chance, in percent, that a true pair is nearer than a false one."""
    ranks = rankdata(np.concatenate([positives, negatives]))[len(positives) :]
    return float(100 * (ranks.mean() - (len(negatives) + 1) / 2) / len(positives))


def score_features(
    first: np.ndarray, second: np.ndarray, depth: np.ndarray, camera: Camera, second_from_first: np.ndarray
) -> dict[str, float]:
    """Negatives lie anywhere (global), or evenly over the disc of 25 input pixels around the true match (local)."""
    rng, pinhole, valid = np.random.default_rng(0), camera.rectified(), np.isfinite(depth)
    rays = ray_grid(camera.resized(size_of(depth)))[valid]
    moved = rigid.apply(second_from_first, rays * depth[valid, None])
    here, there = pinhole.pixels(rays), pinhole.pixels(moved / np.maximum(moved[:, 2:], 1e-6))
    chosen = rng.permutation(np.flatnonzero(pinhole.contains(here) & pinhole.contains(there)))[:_SAMPLES]
    if len(chosen) < 10:
        return {}
    here, there = here[chosen], there[chosen]

    def read(features: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        where = rescale_pixels(pixels, camera.size, size_of(features))
        values = np.stack([sample(np.ascontiguousarray(channel), where) for channel in np.moveaxis(features, 2, 0)], 1)
        return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-9)

    angle, radius = rng.uniform(0, 2 * np.pi, len(here)), _LOCAL_RADIUS * np.sqrt(rng.uniform(size=(len(here), 1)))
    places = (
        there,
        rng.uniform(0, camera.size, here.shape),
        there + radius * np.stack([np.cos(angle), np.sin(angle)], 1),
    )
    anchors = read(first, here)
    match, anywhere, nearby = (np.linalg.norm(anchors - read(second, each), axis=1) for each in places)
    return {
        "match_distance": float(match.mean()),
        "global_distance": float(anywhere.mean()),
        "local_distance": float(nearby.mean()),
        "auc_global": auc(match, anywhere),
        "auc_local": auc(match, nearby),
    }


def score_keypoints(
    first: Keypoints, second: Keypoints, depth: np.ndarray | None, camera: Camera, second_from_first: np.ndarray
) -> dict[str, float]:
    """The share of mutual nearest neighbours near their true epipolar line and, given depth, their true place."""
    ours, theirs = mutual_neighbours(first.descriptors, second.descriptors)
    figures = {"keypoints": float(len(first)), "matches": float(len(ours))}
    if not len(ours):
        return figures
    here, there = (homogeneous(camera.rays(xy)) for xy in (first.xy[ours], second.xy[theirs]))
    if second_from_first[:3, 3].any():
        lines = np.cross(second_from_first[:3, 3], here @ second_from_first[:3, :3].T)
        distance = np.abs((lines * there).sum(1)) / np.hypot(lines[:, 0], lines[:, 1])
        figures["epipolar_precision"] = float(np.mean(camera.focal * distance < TOLERANCE))
    if depth is not None:
        x, y = (
            np.clip(
                np.rint(rescale_pixels(first.xy[ours], camera.size, size_of(depth))), 0, np.subtract(size_of(depth), 1)
            )
            .astype(int)
            .T
        )
        if (known := np.isfinite(depth[y, x])).any():
            moved = rigid.apply(second_from_first, here[known] * depth[y, x][known, None])
            distance = np.linalg.norm(moved / moved[:, 2:] - there[known], axis=1)
            figures["reprojection_precision"] = float(np.mean(camera.focal * distance < TOLERANCE))
    return figures
