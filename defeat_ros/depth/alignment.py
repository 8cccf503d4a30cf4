"""Putting a network's depth into the unit of some depths that are known."""

from __future__ import annotations

import numpy as np

_LEAST_KNOWN = 10
_ROUNDS = 5
_TOLERANCE = 0.1
"""The relative error at which a known depth counts half."""
_FARTHEST = 30.0
"""Over the median depth. A shift can put the far field at or beyond infinity."""


def weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    order = np.argsort(values)
    running = np.cumsum(weights[order])
    return float(values[order][np.searchsorted(running, running[-1] / 2)])


def _fit_line(given: np.ndarray, wanted: np.ndarray, weights: np.ndarray) -> tuple[float, float, float]:
    """The gain and the shift that take `given` to the positive `wanted`, robustly; and the mean relative error."""
    rows, trust = np.column_stack([given, np.ones_like(given)]).astype(float) / wanted[:, None], np.sqrt(weights)
    for _ in range(_ROUNDS):
        line = np.linalg.lstsq(rows * trust[:, None], trust, rcond=None)[0]
        error = rows @ line - 1
        trust = np.sqrt(weights / (1 + (error / _TOLERANCE) ** 2))
    misfit = np.average(np.minimum(np.abs(error), 3 * _TOLERANCE), weights=weights)
    return float(line[0]), float(line[1]), float(misfit) if line[0] > 0 else np.inf


def scaled_and_shifted(
    as_nearness: np.ndarray, as_depth: np.ndarray, pixels: np.ndarray, log_depths: np.ndarray, weights: np.ndarray
) -> np.ndarray | None:
    """Log depth from a map that is right only up to a scale and a shift, of either its nearness or its depth.

    The form that better fits the (N,) known `log_depths` at `pixels` is taken. None if neither rises with them.
    """
    if len(pixels) < _LEAST_KNOWN:
        return None
    depths, typical = np.exp(log_depths), float(np.exp(np.median(log_depths)))
    near_gain, near_shift, near_misfit = _fit_line(as_nearness.ravel()[pixels], 1 / depths, weights)
    gain, shift, misfit = _fit_line(as_depth.ravel()[pixels], depths, weights)
    if np.isinf(min(misfit, near_misfit)):
        return None
    if near_misfit <= misfit:
        return -np.log(np.maximum(near_gain * as_nearness + near_shift, 1 / (_FARTHEST * typical)))
    return np.log(np.maximum(gain * as_depth + shift, typical / _FARTHEST))
