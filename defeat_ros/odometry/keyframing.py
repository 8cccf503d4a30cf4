"""Choosing keyframes, and running the mapper on them beside the next frames."""

from __future__ import annotations

import math
import time
from concurrent.futures import Executor, Future
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from defeat_ros.estimation.tables import Observations
from defeat_ros.geometry import rigid
from defeat_ros.mapping.keyframe import Keyframe, MapUpdate
from defeat_ros.mapping.mapper import Mapper
from defeat_ros.odometry.bundle import Bundle
from defeat_ros.odometry.step import Step
from defeat_ros.odometry.tuning import KEYFRAMES
from defeat_ros.tracking.tracker import Fix


class _Pending(NamedTuple):
    keyframe: Keyframe
    seconds: float
    update: Future[MapUpdate]


class Keyframing:
    """The mapper has one keyframe at a time. That is due at a fixed point of the camera's time, so results repeat."""

    def __init__(self, first: Bundle, step: Step, uses_tracks: bool, first_landmark: int, thread: Executor) -> None:
        """The mapper begins with the first frame, whose update `finish` gives."""
        self._uses_tracks, self._thread = uses_tracks, thread
        self._frames = self._keyframes = 0
        self._found = self._tracks = 0
        """Of the latest keyframe: the landmarks that were found in it, and those with the ones that start in it."""
        self._unwheeled: list[int] = []
        """The stamps of keyframes whose wheel odometry has not come yet."""
        self._map_from_keyframe = step.map_from_camera
        keyframe = self._keyframe(first, step, np.zeros(0, int))
        self._mapper = Mapper(keyframe, first_landmark, uses_tracks)
        self._pending: _Pending | None = None
        self._begin(keyframe, first)

    @property
    def is_busy(self) -> bool:
        return self._pending is not None

    @property
    def is_starting(self) -> bool:
        """Whether the latest keyframe is one of those that give a map its first depths and metres."""
        return self._keyframes <= KEYFRAMES.immediate

    def is_due(self, bundle: Bundle, inliers: int) -> bool:
        """Whether to take in the mapper's work before this frame. `inliers` are those of the frame before."""
        if self._pending is None:
            return False
        is_time = bundle.tick.seconds >= self._pending.seconds + KEYFRAMES.delay
        is_starved = inliers <= KEYFRAMES.starved_share * self._tracks
        return is_starved or (is_time and (bundle.waits or self._pending.update.done()))

    def finish(self) -> tuple[Keyframe, MapUpdate]:
        pending, self._pending = self._pending, None
        assert pending
        update = pending.update.result()
        self._tracks += len(update.new_tracks)
        self._map_from_keyframe = update.map.local.poses[-1]
        return pending.keyframe, update

    def offer(self, bundle: Bundle, step: Step, fix: Fix | None, turn_rate: float, given_up: np.ndarray) -> bool:
        """Each frame in turn. Gives whether it has become a keyframe."""
        self._frames += 1
        if self._pending:
            return False
        parallax = math.dist(step.map_from_camera[:3, 3], self._map_from_keyframe[:3, 3]) / step.scene_depth
        if fix is None:
            if is_keyframe := self._is_untracked_keyframe(bundle, step, parallax):
                self._begin(self._keyframe(bundle, step, given_up), bundle)
            return is_keyframe

        has_parallax = parallax - KEYFRAMES.false_parallax * min(1.0, turn_rate) > KEYFRAMES.parallax
        if not (has_parallax or self._wants_tracks(step, len(fix), parallax)):
            return False
        keyframe = replace(
            self._keyframe(bundle, step, given_up),
            seen=Observations(step.sightings.ids, fix.matches.pixels, fix.matches.covariances),
            inverse_distances=fix.inverse_distances,
            width=fix.width,
            has_parallax=has_parallax,
        )
        self._begin(keyframe, bundle)
        return True

    def _wants_tracks(self, step: Step, tracks: int, parallax: float) -> bool:
        """At rest, keyframes would only push those with parallax out of the window, and let the scale drift."""
        if tracks >= max(KEYFRAMES.track_share * self._tracks, KEYFRAMES.least_tracks):
            return False
        is_at_rest = max(parallax, self._turn(step)) < KEYFRAMES.rest
        return not is_at_rest or tracks < KEYFRAMES.starved_share * self._found

    def _turn(self, step: Step) -> float:
        """Radians since the latest keyframe."""
        return float(rigid.angle(rigid.inverse(self._map_from_keyframe) @ step.map_from_camera))

    def _is_untracked_keyframe(self, bundle: Bundle, step: Step, parallax: float) -> bool:
        if self._uses_tracks:
            # New landmarks start at the guessed pose, so tracking resumes from them or from the old ones.
            return bundle.view.has_content()
        return parallax > KEYFRAMES.parallax or self._turn(step) > KEYFRAMES.posenet_turn

    def _keyframe(self, bundle: Bundle, step: Step, given_up: np.ndarray) -> Keyframe:
        stamps = [*self._unwheeled[-KEYFRAMES.late_wheels :], bundle.view.stamp] if bundle.sources.wheels else []
        wheel_poses = {stamp: pose for stamp in stamps if (pose := bundle.wheel_pose(stamp)) is not None}
        self._unwheeled = [stamp for stamp in stamps if stamp not in wheel_poses]
        return Keyframe(
            view=bundle.view,
            frames=self._frames,
            state=step.state,
            map_from_camera=step.map_from_camera,
            scene_depth=step.scene_depth,
            sources=bundle.sources,
            wheel_poses=wheel_poses,
            given_up=given_up,
        )

    def _begin(self, keyframe: Keyframe, bundle: Bundle) -> None:
        if not bundle.waits:
            self._thread.submit(time.sleep, KEYFRAMES.head_start)
        self._pending = _Pending(keyframe, bundle.tick.seconds, self._thread.submit(self._mapper, keyframe))
        self._keyframes += 1
        self._found = self._tracks = len(keyframe.seen)
