"""The odometry of one map: from tracks, with PoseNet where they fail."""

from __future__ import annotations

import math
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from defeat_ros.data import State
from defeat_ros.geometry import rigid
from defeat_ros.mapping.keyframe import MapUpdate
from defeat_ros.odometry.bundle import Bundle
from defeat_ros.odometry.keyframing import Keyframing
from defeat_ros.odometry.posenet import untracked_step
from defeat_ros.odometry.step import Step
from defeat_ros.odometry.tracked import tracked_step, with_keyframe_landmarks
from defeat_ros.odometry.tuning import MOTION
from defeat_ros.odometry.velocity import Velocity
from defeat_ros.runtime.process import ONE_BLAS_THREAD
from defeat_ros.tracking.tracker import Fix, Tracker
from defeat_ros.tracking.tuning import RECOVERY
from defeat_ros.tracking.view import View

_ON_THE_MAP = State.STARTING, State.TRACKING


class Odometry:
    """It starts at a frame. Call `advance` with each later one of the same camera; `step` is always the latest's."""

    def __init__(self, first: Bundle, uses_tracks: bool, first_landmark: int, thread: Executor) -> None:
        view = first.view
        if uses_tracks:
            view.keypoints()  # If DISK fails, the mapper would go on without it, but a map cannot start so.
        self._uses_tracks, self._velocity, self._previous = uses_tracks, Velocity(), first
        self._reversal: np.ndarray | None = None
        """The correction of a pose that the map has just been given for being inside out."""
        step = Step.first(view.camera, view.learnt_scene_depth())
        self._keyframing = Keyframing(first, step, uses_tracks, first_landmark, thread)
        _, update = self._keyframing.finish()
        self._tracker = Tracker(update.map, update.new_tracks, view)
        self.step, self.scale = with_keyframe_landmarks(step, update), update.scale

    def advance(self, bundle: Bundle) -> None:
        elapsed, was_on_the_map = bundle.tick.seconds - self._previous.tick.seconds, self.step.state in _ON_THE_MAP
        if self._keyframing.is_due(bundle, self.step.inliers):
            self._take_in()
        fix = self._track(bundle, elapsed) if self._uses_tracks else None
        self.step = self._step(bundle, fix, elapsed)
        self._update_tracks(bundle.view, fix, elapsed)
        self._offer_as_keyframe(bundle, fix, was_on_the_map)
        self._admit_reversal()
        if bundle.tick.doubt > MOTION.most_doubt:
            self._velocity.forget()
        elif fix is not None and was_on_the_map:
            self._velocity.measure(self.step.previous_from_current, elapsed, bundle.tick.seconds)
        self._previous = bundle

    def _track(self, bundle: Bundle, elapsed: float) -> Fix | None:
        """By flow. Failing that with the mapper's newest landmarks, and then with the networks."""
        view, prediction = bundle.view, self._velocity.predict(self.step, elapsed, bundle.tick.seconds)
        followed = self._tracker.follow(view, prediction)
        if followed is not None and followed.is_convincing:
            return followed
        if self._keyframing.is_busy:
            self._take_in()
            return self._track(bundle, elapsed)
        motion = self._posenet(view)
        guess = None if motion is None else self.step.map_from_camera @ motion
        with ONE_BLAS_THREAD:
            recovered = self._tracker.recover(view, prediction, guess)
        if followed is None or (recovered is not None and len(recovered) >= RECOVERY.preference * len(followed)):
            return recovered
        return followed

    def _posenet(self, view: View) -> np.ndarray | None:
        motion = view.networks.motion_from(self._previous.view.networks)
        return None if motion is None else rigid.scaled(motion, self.step.map_from_learnt)

    def _step(self, bundle: Bundle, fix: Fix | None, elapsed: float) -> Step:
        if fix is not None and self.step.state in _ON_THE_MAP:
            return tracked_step(fix, self._tracker.map.local, self.step)
        coasted = self._velocity.coasted(elapsed, bundle.tick.seconds) if self._uses_tracks else None
        untracked = untracked_step(bundle.view, self.step, self._posenet(bundle.view), coasted)
        if fix is None:
            return untracked
        # The map may have been found again somewhere else. That is a correction, not a motion.
        return replace(
            tracked_step(fix, self._tracker.map.local, self.step),
            previous_from_current=untracked.previous_from_current,
            covariance=untracked.covariance,
            drifts=True,
        )

    def _update_tracks(self, view: View, fix: Fix | None, elapsed: float) -> None:
        if fix is not None:
            self._tracker.accept(view, fix, elapsed)
        elif self._uses_tracks and view.has_content():  # A frame with nothing in it says nothing against a landmark.
            self._tracker.miss(view, self.step.map_from_camera, elapsed)

    def _offer_as_keyframe(self, bundle: Bundle, fix: Fix | None, was_on_the_map: bool) -> None:
        turn_rate = math.hypot(*self._velocity.twist[3:])
        if not self._keyframing.offer(bundle, self.step, fix, turn_rate, self._tracker.given_up):
            return
        self.step = replace(self.step, drifts=True)
        if bundle.waits and self._keyframing.is_starting:
            unadjusted, map_from_earlier = self.step, self._tracker.map.local.poses[-1]
            update = self._take_in()
            self.step = with_keyframe_landmarks(self.step, update)
            if fix is not None and was_on_the_map:
                self.step = replace(
                    self.step, previous_from_current=_adjusted_motion(unadjusted, map_from_earlier, update)
                )

    def _take_in(self) -> MapUpdate:
        """The mapper's work. The latest pose moves with its keyframe."""
        keyframe, update = self._keyframing.finish()
        adjusted = update.map.local.poses[-1]
        self._tracker.change_map(update.map, update.new_tracks, keyframe.view)
        pose = adjusted @ rigid.inverse(keyframe.map_from_camera) @ self.step.map_from_camera
        self.step, self.scale = (
            replace(self.step, map_from_camera=pose, map_from_learnt=update.map_from_learnt),
            update.scale,
        )
        if update.was_reversed:
            self._reversal = rigid.to_step(rigid.inverse(keyframe.map_from_camera) @ adjusted)
            self._velocity.forget()
        return update

    def _admit_reversal(self) -> None:
        if self._reversal is not None:
            covariance = self.step.covariance + np.diag((self._reversal / 2) ** 2)
            self.step = replace(self.step, covariance=covariance, was_reversed=True, drifts=True)
            self._reversal = None


def _adjusted_motion(step: Step, map_from_earlier: np.ndarray, update: MapUpdate) -> np.ndarray:
    """A keyframe's own motion, with its share of what the mapper has corrected since the keyframe before."""
    poses, motion = update.map.local.poses, step.previous_from_current
    span = rigid.inverse(poses[-2] if update.was_reversed else map_from_earlier) @ step.map_from_camera
    correction = rigid.inverse(span) @ rigid.inverse(poses[-2]) @ poses[-1]
    share = min(1.0, float(np.linalg.norm(motion[:3, 3]) / (np.linalg.norm(span[:3, 3]) + 1e-9)))
    return motion @ rigid.interpolate(np.eye(4), correction, share)
