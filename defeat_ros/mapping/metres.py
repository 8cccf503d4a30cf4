"""Readings of the scale, from the wheels, the ground or the learnt depth."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from defeat_ros.data import State
from defeat_ros.estimation.scale import Readings
from defeat_ros.estimation.tables import Keyframes
from defeat_ros.geometry import rigid
from defeat_ros.mapping.ground import Ground, measure_height
from defeat_ros.mapping.keyframe import Keyframe
from defeat_ros.mapping.tuning import MAPPING


class ScaleReader:
    """Give it every keyframe of one map in turn."""

    def __init__(self) -> None:
        self._ground: Ground | None = None
        self._wheel_poses: dict[int, np.ndarray] = {}
        self._learnt_units: list[float] = []
        """The trajectory's units in one of the learnt depth's, at the first keyframes where that was reliable."""
        self._read_to = -1
        """The id of the latest keyframe whose step the wheels have measured."""

    def __call__(
        self, keyframe: Keyframe, window: Keyframes, map_from_learnt: float, disagreement: float
    ) -> Iterator[Readings]:
        """`window` ends with `keyframe`. `disagreement` is that of the learnt depth, or infinite without it."""
        sources = keyframe.sources
        if sources.wheels:
            yield from self._from_wheels(keyframe, window)
        elif sources.camera_height:
            yield from self._from_ground(keyframe, window, map_from_learnt)
        elif sources.metric_model and disagreement < MAPPING.reliable_model:
            yield Readings.of_unit(window.ids[-1], 1 / map_from_learnt, MAPPING.model_deviation)
        elif not sources.metric_model and disagreement < MAPPING.reliable_depth:
            yield from self._from_learnt_depth(window, map_from_learnt, disagreement)

    def _from_learnt_depth(self, window: Keyframes, map_from_learnt: float, disagreement: float) -> Iterator[Readings]:
        if len(self._learnt_units) < MAPPING.reference_readings:
            self._learnt_units.append(map_from_learnt * math.exp(window.log_scales[-1]))
            return
        deviation = MAPPING.learnt_gain * max(disagreement, MAPPING.least_disagreement)
        yield Readings.of_unit(window.ids[-1], float(np.median(self._learnt_units)) / map_from_learnt, deviation)

    def _from_ground(self, keyframe: Keyframe, window: Keyframes, map_from_learnt: float) -> Iterator[Readings]:
        earlier, self._ground = self._ground, Ground(keyframe.view, keyframe.sources.down)
        if earlier is None or keyframe.state is State.LOST or earlier.view.stamp != window.stamps[-2]:
            return
        step = rigid.inverse(window.poses[-2]) @ window.poses[-1]
        length = float(np.linalg.norm(step[:3, 3]))
        if length < MAPPING.least_baseline * keyframe.scene_depth:
            return
        learnt = None if keyframe.state is State.TRACKING else map_from_learnt
        if height := measure_height(earlier, self._ground, step, keyframe.scene_depth, learnt):
            metres = length * keyframe.sources.camera_height / height.value
            yield Readings.of_step(
                window.ids[-2], window.ids[-1], metres, math.hypot(height.deviation, MAPPING.ground_deviation)
            )

    def _from_wheels(self, keyframe: Keyframe, window: Keyframes) -> Iterator[Readings]:
        known = self._wheel_poses | keyframe.wheel_poses
        self._wheel_poses = {stamp: known[stamp] for stamp in window.stamps.tolist() if stamp in known}
        for later in np.flatnonzero(window.ids[1:] > self._read_to) + 1:
            before, after = (self._wheel_poses.get(stamp) for stamp in window.stamps[later - 1 : later + 1].tolist())
            if before is None or after is None:
                continue
            self._read_to = window.ids[later]
            step = rigid.inverse(window.poses[later - 1]) @ window.poses[later]
            metres = float(np.linalg.norm(after[:3, 3] - before[:3, 3]))
            deviation = (
                MAPPING.wheel_share * metres + MAPPING.wheel_play + MAPPING.wheel_lever * float(rigid.angle(step))
            )
            has_baseline = np.linalg.norm(step[:3, 3]) >= MAPPING.least_baseline * keyframe.scene_depth
            if has_baseline and deviation < MAPPING.most_wheel_deviation * metres:
                yield Readings.of_step(window.ids[later - 1], window.ids[later], metres, deviation / metres)
