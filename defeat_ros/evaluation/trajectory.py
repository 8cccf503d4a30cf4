"""ATE, RPE and KITTI's drift, on (N, 4, 4) poses that are already paired."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from defeat_ros.geometry import rigid

_DRIFT_LENGTHS = range(100, 900, 100)


def travelled(poses: np.ndarray) -> np.ndarray:
    """(N,) distance along the path."""
    return np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1))])


def align(estimate: np.ndarray, truth: np.ndarray, with_scale: bool) -> tuple[np.ndarray, float]:
    """The estimate after Umeyama's least-squares fit to the truth, and the scale that was applied."""
    centre, true_centre = estimate[:, :3, 3].mean(0), truth[:, :3, 3].mean(0)
    ours, theirs = estimate[:, :3, 3] - centre, truth[:, :3, 3] - true_centre
    left, _, right = np.linalg.svd(theirs.T @ ours)
    rotation = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
    scale = float((theirs * (ours @ rotation.T)).sum() / (ours**2).sum()) if with_scale and ours.any() else 1.0
    aligned = estimate.copy()
    aligned[:, :3, 3] = scale * ours
    return rigid.transform(rotation, true_centre) @ aligned, scale


def _errors(estimate: np.ndarray, truth: np.ndarray, first: Any, last: Any) -> tuple[np.ndarray, np.ndarray]:
    """Metres and degrees by which the motion from each of `first` to each of `last` is wrong."""
    ours, theirs = (rigid.inverse(poses[first]) @ poses[last] for poses in (estimate, truth))
    error = rigid.inverse(theirs) @ ours
    return np.linalg.norm(error[..., :3, 3], axis=-1), np.degrees(rigid.angle(error))


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def drift(estimate: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """KITTI's measure: the mean error over stretches of 100 to 800 m that start at every tenth frame."""
    distance = travelled(truth)
    first, length = (each.ravel() for each in np.meshgrid(np.arange(0, len(truth), 10), _DRIFT_LENGTHS))
    last = np.searchsorted(distance, distance[first] + length, side="right")
    if not (whole := last < len(truth)).any():
        return {}
    metres, degrees = _errors(estimate, truth, first[whole], last[whole])
    return {
        "drift_percent": float(100 * np.mean(metres / length[whole])),
        "drift_deg_per_100m": float(100 * np.mean(degrees / length[whole])),
    }


def score_trajectory(estimate: np.ndarray, truth: np.ndarray, metric: bool) -> tuple[dict[str, Any], np.ndarray]:
    """The figures and the aligned estimate. One alignment serves them all; it fits a scale only without metres."""
    aligned, scale = align(estimate, truth, with_scale=not metric)
    metres, degrees = _errors(aligned, truth, np.s_[:-1], np.s_[1:])
    length = float(travelled(truth)[-1])
    figures = {
        "alignment": "SE(3)" if metric else "Sim(3)",
        "alignment_scale": scale,
        "poses": len(truth),
        "true_length_m": length,
        "ate_m": _rms(np.linalg.norm(aligned[:, :3, 3] - truth[:, :3, 3], axis=1)),
        "rpe_m": _rms(metres),
        "rpe_deg": _rms(degrees),
        "final_rotation_error_deg": float(_errors(aligned, truth, 0, -1)[1]),
        **drift(aligned, truth),
    }
    if metric and length > 0:
        figures["length_error_percent"] = float(100 * (travelled(estimate)[-1] / length - 1))
    return figures, aligned


def twist_coverage(twists: np.ndarray, deviations: np.ndarray, truth: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """(N - 1, 6) bool: whether each twist but the first is within two stated deviations of the true one."""
    motions = rigid.inverse(truth[:-1]) @ truth[1:]
    turns = Rotation.from_matrix(motions[:, :3, :3]).as_rotvec()
    shifts = Rotation.from_rotvec(-turns / 2).apply(motions[:, :3, 3])
    return np.abs(twists[1:] - np.hstack([shifts, turns]) / np.diff(seconds)[:, None]) <= 2 * deviations[1:]
