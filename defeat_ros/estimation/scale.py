"""The length of the map's unit: in metres where a source gives them, else in the learnt depth's unit."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from defeat_ros.estimation.factors import Distance, Factor, ScaleDrift, ScalePrior
from defeat_ros.estimation.tables import Keyframes, Table
from defeat_ros.estimation.tuning import SCALE


@dataclass(frozen=True)
class Scale:
    """At the newest keyframe."""

    source: str
    unit: float = 1.0
    """The trajectory's units in one of the map's."""
    variance: float = math.inf
    """Of its logarithm. Infinite until the source has given a value."""

    @property
    def waiting(self) -> bool:
        return math.isinf(self.variance)

    @property
    def deviation(self) -> float:
        """Relative."""
        return math.sqrt(self.variance + (SCALE.model_bias if self.source == "model" else SCALE.source_bias) ** 2)

    @property
    def metric(self) -> bool:
        return self.source != "none" and self.deviation < SCALE.most_deviation


@dataclass(frozen=True)
class Readings(Table):
    """Each gives the length of the step between two keyframes, or if they are one, the length of the map's unit."""

    keyframes: np.ndarray
    """(N, 2) ids: the earlier and the later."""
    lengths: np.ndarray
    deviations: np.ndarray
    """Relative."""

    @classmethod
    def none(cls) -> Readings:
        return cls(np.zeros((0, 2), int), np.zeros(0), np.zeros(0))

    @classmethod
    def of_step(cls, earlier: int, later: int, length: float, deviation: float) -> Readings:
        return cls(np.array([[earlier, later]]), np.array([length]), np.array([deviation]))

    @classmethod
    def of_unit(cls, keyframe: int, length: float, deviation: float) -> Readings:
        return cls.of_step(keyframe, keyframe, length, deviation)

    @property
    def are_steps(self) -> np.ndarray:
        return self.keyframes[:, 0] != self.keyframes[:, 1]

    def log_scales(self, keyframes: Keyframes) -> np.ndarray:
        """What each says, with the poses as they are."""
        positions = keyframes.poses[keyframes.rows(self.keyframes), :3, 3]
        steps = np.linalg.norm(positions[:, 1] - positions[:, 0], axis=1)
        return np.log(self.lengths / np.where(self.are_steps, steps, 1))


def scale_factors(readings: Readings, keyframes: Keyframes) -> list[Factor]:
    """The readings, and the drift between all neighbours among these keyframes."""
    steps, units, later = readings[readings.are_steps], readings[~readings.are_steps], np.arange(1, len(keyframes))
    return [
        ScaleDrift(np.column_stack([later - 1, later]), keyframes.drifts[1:]),
        Distance(keyframes.rows(steps.keyframes), steps.lengths, steps.deviations),
        ScalePrior(keyframes.rows(units.keyframes[:, 1]), np.log(units.lengths), units.deviations),
    ]
