"""The odometry of one map: from tracks, with PoseNet where they fail."""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from defeat_ros.data import State
from defeat_ros.estimation.tables import Observations
from defeat_ros.geometry import rigid
from defeat_ros.mapping.keyframe import Keyframe
from defeat_ros.mapping.mapper import Mapper
from defeat_ros.odometry.keyframing import BackgroundMapper
from defeat_ros.odometry.posenet import untracked_step
from defeat_ros.odometry.step import Sightings, Step
from defeat_ros.odometry.tuning import KEYFRAMES, MOTION, TRAJECTORY
from defeat_ros.odometry.velocity import Velocity
from defeat_ros.runtime.process import ONE_BLAS_THREAD
from defeat_ros.sensors.sources import ScaleSources
from defeat_ros.sensors.timeline import Tick
from defeat_ros.tracking.tracker import Fix, Tracker, median
from defeat_ros.tracking.tracks import Tracks
from defeat_ros.tracking.view import View

_LATE_WHEELS = 8
"""Keyframes for which their wheel odometry is still asked for."""
_PREFERENCE = 0.9
"""A pose from descriptors is taken before that from flow, unless it has under this share of its inliers."""


@dataclass(frozen=True)
class Bundle:
    """All that is known of one frame."""

    view: View
    tick: Tick
    sources: ScaleSources
    wheel_pose: Callable[[int], np.ndarray | None]
    """Where the wheels put the camera at a stamp."""
    waits: bool = True
    """Whether the pose waits for the mapper when that is late, so that the same input gives the same result."""


class Odometry:
    """It starts at a frame. Call `advance` with each later one of the same camera; `step` is always the latest's."""

    def __init__(self, first: Bundle, uses_tracks: bool, first_landmark: int, thread: Executor) -> None:
        view = first.view
        self._uses_tracks, self._velocity, self._previous = uses_tracks, Velocity(), first
        self._frames = 0
        self._unwheeled: list[int] = []
        """The stamps of keyframes whose wheel odometry has not come yet."""
        if uses_tracks:
            view.keypoints()  # The mapper would go on without them, but a map cannot start so.
        self.step = Step(
            State.STARTING,
            view.camera,
            np.eye(4),
            np.eye(4),
            np.zeros((6, 6)),
            view.learnt_scene_depth(),
            1.0,
            drifts=False,
        )
        keyframe = self._keyframe(first, self.step, np.zeros(0, int))
        mapper = Mapper(keyframe, first_landmark, uses_tracks)
        update = mapper(keyframe)
        self.scale, self._mapper = update.scale, BackgroundMapper(mapper, thread)
        self._tracker = Tracker(update.map, update.new_tracks, view)
        self._tracks_at_keyframe, self._reversal = len(update.new_tracks), np.zeros(6)
        self.step = replace(self.step, sightings=self._new_sightings(update.new_tracks))

    def advance(self, bundle: Bundle) -> Step:
        self._frames += 1
        now, previous = bundle.tick.seconds, self.step
        elapsed = now - self._previous.tick.seconds
        is_starved = previous.inliers < KEYFRAMES.starved_share * self._tracks_at_keyframe or not previous.inliers
        if self._mapper.is_due(now, bundle.waits) or (self._mapper.is_busy and is_starved):
            self._take_in()

        fix = self._track(bundle, elapsed) if self._uses_tracks else None
        if fix is None:
            step = self._untracked(bundle, elapsed)
        else:
            step = self._tracked(fix)
            if self.step.state in (State.LOST, State.POSENET_ONLY):
                # The map may have been found again somewhere else. That is a correction, not a motion.
                blind = self._untracked(bundle, elapsed)
                step = replace(
                    step, previous_from_current=blind.previous_from_current, covariance=blind.covariance, drifts=True
                )
        self._tracker.accept(bundle.view, fix, elapsed)
        before, self.step = self.step, step

        if keyframe := self._as_keyframe(bundle, fix):
            self._mapper.begin(keyframe, now)
            self._tracks_at_keyframe, self.step = len(keyframe.seen), replace(step, drifts=True)
            if self._mapper.count <= KEYFRAMES.immediate:
                self._take_in_at_once(before)
        if self._reversal.any():
            covariance = self.step.covariance + np.diag((self._reversal / 2) ** 2)
            self.step, self._reversal = (
                replace(self.step, covariance=covariance, was_reversed=True, drifts=True),
                np.zeros(6),
            )
        if bundle.tick.doubt > MOTION.most_doubt:
            self._velocity.forget()
        elif fix is not None and before.state in (State.STARTING, State.TRACKING):
            self._velocity.measure(self.step.previous_from_current, elapsed, now)
        self._previous = bundle
        return self.step

    def _track(self, bundle: Bundle, elapsed: float) -> Fix | None:
        view, now = bundle.view, bundle.tick.seconds
        fix = self._tracker.follow(view, self._velocity.predict(self.step, elapsed, now))
        if fix is not None and fix.is_convincing:
            return fix
        if self._mapper.is_busy:
            self._take_in()
            return self._track(bundle, elapsed)
        posenet = self._posenet(view)
        guess = None if posenet is None else self.step.map_from_camera @ posenet
        with ONE_BLAS_THREAD:
            recovered = self._tracker.recover(view, self._velocity.predict(self.step, elapsed, now), guess)
        return fix if recovered is None or (fix is not None and len(recovered) < _PREFERENCE * len(fix)) else recovered

    def _posenet(self, view: View) -> np.ndarray | None:
        motion = view.networks.motion_from(self._previous.view.networks)
        return None if motion is None else rigid.scaled(motion, self.step.map_from_learnt)

    def _untracked(self, bundle: Bundle, elapsed: float) -> Step:
        coasted = self._velocity.coasted(elapsed, bundle.tick.seconds) if self._uses_tracks else None
        return untracked_step(bundle.view, self.step, self._posenet(bundle.view), coasted)

    def _tracked(self, fix: Fix) -> Step:
        previous, marks, rows = self.step, self._tracker.map.local.landmarks, fix.matches.rows
        ratios = np.sqrt(np.einsum("ni,ni->n", fix.points, fix.points))
        inverse_depth = median(fix.inverse_distances / np.maximum(np.abs(fix.points[:, 2]), ratios / 2))
        return Step(
            state=State.TRACKING,
            camera=previous.camera,
            map_from_camera=fix.map_from_camera,
            previous_from_current=rigid.inverse(previous.map_from_camera) @ fix.map_from_camera,
            covariance=np.linalg.inv(fix.hessian)
            * (max(fix.error, TRAJECTORY.least_error) / TRAJECTORY.usual_error) ** 2,
            scene_depth=1 / max(inverse_depth, 1 / (MOTION.most_deepening * previous.scene_depth)),
            map_from_learnt=previous.map_from_learnt,
            drifts=False,
            sightings=Sightings(
                marks.ids[rows],
                fix.matches.pixels,
                marks.inverse_distances[rows] / ratios,
                marks.information[rows] * ratios**4,
            ),
            inliers=len(fix),
            reprojection_error=fix.error / previous.camera.focal,
        )

    def _as_keyframe(self, bundle: Bundle, fix: Fix | None) -> Keyframe | None:
        """The latest frame, if it is to be one."""
        if self._mapper.is_busy:
            return None
        step, last = self.step, self._tracker.map.local.poses[-1]
        parallax = math.dist(step.map_from_camera[:3, 3], last[:3, 3]) / step.scene_depth
        if not self._uses_tracks:
            is_due = (
                parallax > KEYFRAMES.parallax
                or rigid.angle(rigid.inverse(last) @ step.map_from_camera) > KEYFRAMES.posenet_turn
            )
        elif fix is None:
            # New landmarks start at the guessed pose, so tracking resumes from them or from the old ones.
            is_due = len(bundle.view.networks.keypoints()) >= KEYFRAMES.least_keypoints
        else:
            parallax -= KEYFRAMES.false_parallax * min(1.0, math.hypot(*self._velocity.twist[3:]))
            is_due = parallax > KEYFRAMES.parallax or len(fix) < max(
                KEYFRAMES.track_share * self._tracks_at_keyframe, KEYFRAMES.least_tracks
            )
        if not is_due:
            return None
        keyframe = self._keyframe(bundle, step, self._tracker.given_up)
        if fix is None:
            return keyframe
        seen = Observations(step.sightings.ids, fix.matches.pixels, fix.matches.covariances)
        return replace(
            keyframe,
            seen=seen,
            inverse_distances=fix.inverse_distances,
            width=fix.width,
            has_parallax=parallax > KEYFRAMES.parallax,
        )

    def _keyframe(self, bundle: Bundle, step: Step, given_up: np.ndarray) -> Keyframe:
        stamps = [*self._unwheeled[-_LATE_WHEELS:], bundle.view.stamp] if bundle.sources.wheels else []
        wheel_poses = {stamp: pose for stamp in stamps if (pose := bundle.wheel_pose(stamp)) is not None}
        self._unwheeled = [stamp for stamp in stamps if stamp not in wheel_poses]
        return Keyframe(
            bundle.view,
            self._frames,
            step.state,
            step.map_from_camera,
            step.scene_depth,
            bundle.sources,
            wheel_poses,
            given_up,
        )

    def _take_in(self) -> Tracks:
        """The mapper's work. The latest pose moves with its keyframe. Gives the tracks that start there."""
        keyframe, update = self._mapper.finish()
        adjusted = update.map.local.poses[-1]
        self._tracker.change_map(update.map, update.new_tracks, keyframe.view)
        self.scale, self._tracks_at_keyframe = update.scale, len(keyframe.seen) + len(update.new_tracks)
        pose = adjusted @ rigid.inverse(keyframe.map_from_camera) @ self.step.map_from_camera
        self.step = replace(self.step, map_from_camera=pose, map_from_learnt=update.map_from_learnt)
        if update.was_reversed:
            self._reversal = rigid.to_step(rigid.inverse(keyframe.map_from_camera) @ adjusted)
            self._velocity.forget()
        return update.new_tracks

    def _take_in_at_once(self, before: Step) -> None:
        """The latest frame is the keyframe, so its motion takes its share of the correction."""
        unadjusted, earlier = self.step, self._tracker.map.local.poses[-1]
        new_tracks = self._take_in()
        if unadjusted.state is not State.TRACKING or before.state not in (State.STARTING, State.TRACKING):
            return
        local, motion = self._tracker.map.local, unadjusted.previous_from_current
        span = rigid.inverse(earlier) @ unadjusted.map_from_camera
        adjusted_span = rigid.inverse(local.poses[-2]) @ local.poses[-1]
        correction = rigid.from_step(self._reversal) if self._reversal.any() else rigid.inverse(span) @ adjusted_span
        share = min(1.0, float(np.linalg.norm(motion[:3, 3]) / (np.linalg.norm(span[:3, 3]) + 1e-9)))
        seen = unadjusted.sightings
        rows = local.landmarks.ids.searchsorted(seen.ids)
        ratios = np.linalg.norm(local.expected(local.poses[-1]).points[rows], axis=1)
        seen = replace(
            seen,
            inverse_distances=local.landmarks.inverse_distances[rows] / ratios,
            information=local.landmarks.information[rows] * ratios**4,
        )
        motion = motion @ rigid.interpolate(np.eye(4), correction, share)
        self.step = replace(self.step, previous_from_current=motion, sightings=seen + self._new_sightings(new_tracks))

    def _new_sightings(self, tracks: Tracks) -> Sightings:
        marks = self._tracker.map.local.landmarks
        inverse_distances = marks.inverse_distances[marks.ids.searchsorted(tracks.ids)]
        return Sightings(tracks.ids, tracks.pixels.copy(), inverse_distances, np.zeros(len(tracks)))
