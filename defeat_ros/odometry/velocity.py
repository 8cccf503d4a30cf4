"""The constant-velocity model."""

from __future__ import annotations

import math

import numpy as np

from defeat_ros.estimation.local_map import Prediction
from defeat_ros.geometry import rigid
from defeat_ros.odometry.step import Step
from defeat_ros.odometry.tuning import MOTION


class Velocity:
    """Times are those of `Tick.seconds`."""

    def __init__(self) -> None:
        self.twist = np.zeros(6)
        """In the map's unit."""
        self._measured: float | None = None

    def measure(self, previous_from_current: np.ndarray, elapsed: float, now: float) -> None:
        self.twist, self._measured = rigid.to_step(previous_from_current) / elapsed, now

    def forget(self) -> None:
        self.twist, self._measured = np.zeros(6), None

    def coasted(self, elapsed: float, now: float) -> np.ndarray:
        """previous_from_current."""
        if self._measured is None or now - elapsed - self._measured > MOTION.longest_coast:
            return np.eye(4)
        return rigid.from_step(self.twist * min(elapsed, MOTION.longest_coast))

    def predict(self, previous: Step, elapsed: float, now: float) -> Prediction:
        deviation = math.inf
        if self._measured is not None:
            pace = math.hypot(*self.twist[:3]) + MOTION.brisk * previous.scene_depth
            deviation = elapsed * MOTION.agility * pace * math.sqrt(now - self._measured)
        return Prediction(previous.map_from_camera @ self.coasted(elapsed, now), deviation, previous.scene_depth)
