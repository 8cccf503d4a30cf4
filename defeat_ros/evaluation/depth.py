"""The seven usual measures of depth."""

from __future__ import annotations

import numpy as np

from defeat_ros.data import Depth, Keypoints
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
    estimate = _depth_on_rays(depth, ray_grid(camera.resized(size_of(truth)))[valid][:, :2])
    answered = ~np.isnan(estimate)
    if answered.sum() < 10:
        return {}
    estimate, true = estimate[answered], truth[valid][answered]
    scaled = estimate * (np.median(true) / min(np.median(estimate), 1e6))
    figures = {"median_scaled": measures(scaled, true) | {"coverage": float(answered.mean())}}
    return figures | ({"metric": measures(estimate, true)} if depth.metric else {})


def against_landmarks(depth: Depth, keypoints: Keypoints) -> dict[str, float]:
    """Without truth: how far the published depth is from the triangulated keypoints. It was fitted to them."""
    points = keypoints.points[keypoints.points[:, 2] > 0]
    error = np.abs(_depth_on_rays(depth, points[:, :2] / points[:, 2:]) / points[:, 2] - 1)
    return {"median_abs_rel": float(np.median(error[np.isfinite(error)]))} if np.isfinite(error).any() else {}
