"""The length of the map's unit: in metres where a source gives them, else in the learnt depth's unit."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.linalg import block_diag

from defeat_ros.data import UNKNOWN_VARIANCE, Motion, State
from defeat_ros.geometry import rigid
from defeat_ros.odometry.ground import measure_height
from defeat_ros.odometry.types import Baseline, Step

_DRIFT = {State.TRACKING: 0.01, State.POSENET_ONLY: 0.05, State.LOST: 0.15}
"""Relative, from one keyframe to the next."""
_TURN_DRIFT = 0.2
"""More for each radian, since landmarks leave the view sooner."""
_MOST_DEVIATION = 0.25
"""A scale that is less certain than this is not called metric."""
_RELIABLE_DEPTH = 0.3
"""The `Step.disagreement` up to which learnt depth may hold the scale."""


@dataclass(frozen=True)
class ScaleSources:
    """The first that is there is used."""

    wheels: Callable[[int], np.ndarray | None] | None = None
    """The camera's pose by wheel odometry, at a stamp."""
    camera_height: float = 0.0
    metric_model: bool = False
    down: np.ndarray = field(default_factory=lambda: np.array([0.0, 1, 0]))
    """Roughly, in the optical frame."""

    @property
    def name(self) -> str:
        return (
            "wheels"
            if self.wheels
            else "camera height"
            if self.camera_height
            else "model"
            if self.metric_model
            else "none"
        )


class Scale:
    """A Kalman filter on the logarithm of the unit."""

    def __init__(self, source: str) -> None:
        self.source = source
        self._logarithm, self._rejected = 0.0, 0
        self._variance = {"none": 0.0, "model": 0.1**2}.get(source, math.inf)

    @property
    def unit(self) -> float:
        return math.exp(self._logarithm)

    @property
    def waiting(self) -> bool:
        """Whether a source has been named that has not yet given a value."""
        return math.isinf(self._variance)

    @property
    def deviation(self) -> float:
        """Relative. It includes what averaging cannot remove, such as an error in the stated height."""
        return math.sqrt(self._variance + (0.05 if self.source == "model" else 0.01) ** 2)

    @property
    def metric(self) -> bool:
        return self.source != "none" and self.deviation < _MOST_DEVIATION

    def update(self, step: Step, sources: ScaleSources) -> None:
        # While the view is blank the map waits unchanged, and so does its scale.
        if step.drifts and (step.state is not State.LOST or len(step.sightings.ids)):
            self._variance += _DRIFT[step.state] ** 2 + step.slip**2
        if step.baseline:
            self._variance += (_TURN_DRIFT * float(rigid.angle(step.baseline.earlier_from_later))) ** 2
        if step.baseline is None:
            return
        if sources.wheels:
            self._observe(_from_wheels(step.baseline, sources.wheels, step.scene_depth))
        elif sources.camera_height:
            if measured := measure_height(
                step.baseline, sources.down, step.scene_depth, step.state is not State.TRACKING
            ):
                self._observe((sources.camera_height / measured[0], math.hypot(measured[1], 0.02)))
        elif step.disagreement < (2 if sources.metric_model else 1) * _RELIABLE_DEPTH:
            # Its errors last for many keyframes, so each reading counts for little.
            self._observe((1 / step.map_from_learnt, 0.15 if sources.metric_model else 2.0))

    def _observe(self, reading: tuple[float, float] | None) -> None:
        if reading is None:
            return
        surprise, variance = math.log(reading[0]) - self._logarithm, reading[1] ** 2
        if self.waiting:
            self._logarithm, self._variance = math.log(reading[0]), variance
        elif surprise**2 > 9 * (self._variance + variance):
            # One odd reading is a kerb or a slipping wheel. A run of them means that the estimate is wrong.
            self._rejected += 1
            if self._rejected >= 3:
                self._variance += min(abs(surprise) / 4, 0.1) ** 2
        else:
            gain = self._variance / (self._variance + variance)
            self._logarithm, self._variance, self._rejected = (
                self._logarithm + gain * surprise,
                (1 - gain) * self._variance,
                0,
            )


def with_focal_error(motion: Motion, deviation: float) -> Motion:
    """A focal length that is off by some share puts lengths and angles off by about that share."""
    if not deviation:
        return motion
    is_unknown = math.isinf(deviation)

    def widened(covariance: np.ndarray, step: np.ndarray) -> np.ndarray:
        along, about = np.outer(step[:3], step[:3]), np.outer(step[3:], step[3:])
        if is_unknown:
            return block_diag(UNKNOWN_VARIANCE * np.eye(3), covariance[3:, 3:] + about)
        return covariance + deviation**2 * block_diag(along, about)

    motion = replace(
        motion,
        pose_covariance=widened(motion.pose_covariance, rigid.to_step(motion.start_from_camera)),
        twist_covariance=widened(motion.twist_covariance, motion.twist),
    )
    return replace(motion, metric=False, scale_source="none") if is_unknown else motion


def _from_wheels(
    baseline: Baseline, wheels: Callable[[int], np.ndarray | None], scene_depth: float
) -> tuple[float, float] | None:
    before, after = wheels(baseline.earlier.stamp), wheels(baseline.later.stamp)
    seen = float(np.linalg.norm(baseline.earlier_from_later[:3, 3]))
    if before is None or after is None or seen < 0.01 * scene_depth:
        return None
    metres = float(np.linalg.norm(after[:3, 3] - before[:3, 3]))
    # In a turn, the camera travels a different distance from the wheels, unless its mount is exactly known.
    error = 0.03 * metres + 0.001 + 0.1 * float(rigid.angle(baseline.earlier_from_later))
    return (metres / seen, error / metres) if error < 0.2 * metres else None
