"""The seven usual measures of depth, and whether its stated deviation holds."""

from __future__ import annotations

import numpy as np

from defeat_ros.data import Depth, Keypoints
from defeat_ros.evaluation.obstacles import score_obstacles
from defeat_ros.geometry.camera import Camera, ray_grid
from defeat_ros.geometry.images import sample, size_of

MOST_DEPTH = 80.0
_GARG = (0.40810811, 0.99189189), (0.03594771, 0.96405229)


def measures(estimate: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    estimate = np.clip(estimate, 1e-3, MOST_DEPTH)
    error, logarithm = estimate - truth, np.log(estimate / truth)
    return {
        "abs_rel": float(np.mean(np.abs(error) / truth)),
        "sq_rel": float(np.mean(error**2 / truth)),
        "rmse": float(np.sqrt(np.mean(error**2))),
        "rmse_log": float(np.sqrt(np.mean(logarithm**2))),
        **{f"delta_{power}": float(np.mean(np.abs(logarithm) < power * np.log(1.25))) for power in (1, 2, 3)},
    }


def crop_name(camera: Camera) -> str:
    """Garg's crop belongs to KITTI, whose images are over three times as wide as high."""
    return "Garg" if camera.width > 3 * camera.height else "none"


def _depth_on_rays(depth: Depth, rays: np.ndarray) -> np.ndarray:
    """NaN outside the depth's view. Depth beyond range counts as far, not as missing."""
    pixels = depth.camera.pixels(rays)
    with np.errstate(divide="ignore"):
        return np.where(depth.camera.contains(pixels, -0.5), 1 / sample(1 / depth.values, pixels), np.nan)


def score_depth(depth: Depth, truth: np.ndarray, camera: Camera) -> dict[str, dict[str, float]]:
    """One frame's figures: median-scaled, and as published if that is in metres. `truth` is in the raw image's view."""
    valid = truth < MOST_DEPTH
    if crop_name(camera) == "Garg":
        (top, bottom), (left, right) = (
            np.multiply(span, side).astype(int) for span, side in zip(_GARG, truth.shape, strict=True)
        )
        valid[:top] = valid[bottom:] = valid[:, :left] = valid[:, right:] = False
    rays = ray_grid(camera.resized(size_of(truth)))[valid]
    estimate = _depth_on_rays(depth, rays[:, :2])
    answered = ~np.isnan(estimate)
    if answered.sum() < 10:
        return {}
    rays, estimate, true = rays[answered], estimate[answered], truth[valid][answered]
    scale = float(np.median(true) / min(np.median(estimate), 1e6))
    figures = {"median_scaled": measures(scale * estimate, true) | {"coverage": float(answered.mean())}}
    if depth.metric:
        figures["metric"] = measures(estimate, true)
    if depth.deviation is not None:
        relative = _relative_deviation(depth, rays)
        for name, factor in (("median_scaled", scale), ("metric", 1.0)):
            if name in figures:
                figures[name] |= _deviation_measures(factor * estimate, relative, true)
    inside = depth.camera.contains(depth.camera.pixels(rays[:, :2]))
    return figures | {
        "obstacles": score_obstacles(depth, 1.0 if depth.metric else scale, (rays * true[:, None])[inside])
    }


def _relative_deviation(depth: Depth, rays: np.ndarray) -> np.ndarray:
    assert depth.deviation is not None
    with np.errstate(invalid="ignore"):
        return sample(depth.deviation / depth.values, depth.camera.pixels(rays[:, :2]))


def _deviation_measures(estimate: np.ndarray, relative: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    stated = np.isfinite(estimate + relative)
    if not stated.any():
        return {}
    within = np.abs(estimate - truth)[stated] <= 2 * relative[stated] * estimate[stated]
    return {
        "within_two_deviations_percent": 100 * float(within.mean()),
        "median_relative_deviation": float(np.median(relative[stated])),
    }


def against_landmarks(depth: Depth, keypoints: Keypoints) -> dict[str, float]:
    """Without truth: how far the published depth is from the triangulated keypoints. It was fitted to them."""
    points = keypoints.points[keypoints.points[:, 2] > 0]
    error = np.abs(_depth_on_rays(depth, points[:, :2] / points[:, 2:]) / points[:, 2] - 1)
    return {"median_abs_rel": float(np.median(error[np.isfinite(error)]))} if np.isfinite(error).any() else {}
