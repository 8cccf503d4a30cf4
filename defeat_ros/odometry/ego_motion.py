"""The whole odometry behind one call: steps, their scale, and the trajectory."""

from __future__ import annotations

import itertools
from dataclasses import replace

import numpy as np

from defeat_ros.data import UNKNOWN_VARIANCE, Keypoints, Motion
from defeat_ros.errors import FrameError
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import homogeneous
from defeat_ros.odometry.posenet import PoseNetOdometry
from defeat_ros.odometry.refined import LONGEST_COAST, RefinedOdometry
from defeat_ros.odometry.scale import Scale, ScaleSources
from defeat_ros.odometry.trajectory import Trajectory
from defeat_ros.odometry.types import Anchor, PoseNet, Step, View

LONGEST_GAP = 3.0
"""Seconds without a frame, after which the camera may be anywhere."""
_EPOCHS = itertools.count()


class EgoMotion:
    """One trajectory from its start. A new camera, or a gap in time, starts a new map at the pose reached."""

    step: Step
    _odometry: RefinedOdometry | PoseNetOdometry
    scale: Scale
    _epoch: int
    _trajectory: Trajectory

    def __init__(self, method: str) -> None:
        self._method = method
        self._view: View | None = None
        self._latest: tuple[int, Motion] | None = None
        self._next_id = 0

    def advance(self, view: View, posenet: PoseNet, sources: ScaleSources, input_focal: float) -> Motion:
        previous, self._view = self._view, None  # If anything below fails, the next frame starts a new map.
        elapsed = (view.stamp - previous.stamp) / 1e9 if previous else np.inf
        if previous is None or previous.camera != view.camera or elapsed > LONGEST_GAP:
            self._new_map(sources, view.stamp)
        self.step = self._odometry(view, posenet)
        if self.step.mended or not self.step.inliers:
            self._epoch = next(_EPOCHS)
        self._next_id = int(self.step.sightings.ids.max(initial=self._next_id - 1)) + 1
        self.scale.update(self.step, sources)
        motion = self._trajectory.advance(self.step, self.scale, elapsed, input_focal)
        numbers = motion.start_from_camera, motion.pose_covariance, motion.twist, motion.twist_covariance
        if not all(np.isfinite(each).all() for each in numbers):
            raise FrameError("the odometry gave numbers that are not finite")
        self._view, self._latest = view, (view.stamp, motion)
        return motion

    def _new_map(self, sources: ScaleSources, stamp: int) -> None:
        if self._latest is None:
            self._trajectory = Trajectory(np.eye(4), np.zeros((6, 6)))
        else:
            motion, elapsed = self._latest[1], (stamp - self._latest[0]) / 1e9
            pose = motion.start_from_camera @ rigid.from_step(motion.twist * elapsed * (elapsed <= LONGEST_COAST))
            self._trajectory = Trajectory(pose, np.diag([UNKNOWN_VARIANCE] * 3 + [1.0] * 3))
        self._odometry = RefinedOdometry(self._next_id) if self._method == "refined" else PoseNetOdometry()
        self.scale, self._epoch = Scale(sources.name), next(_EPOCHS)

    @property
    def anchor(self) -> Anchor:
        """Of the latest frame."""
        return Anchor(self.step, self._epoch, self.scale.unit, self.scale.deviation)

    def locate(self, keypoints: Keypoints) -> Keypoints:
        """The latest frame's keypoints, with their tracks, and their positions where parallax has measured them."""
        seen = self.step.sightings
        track_ids, points = np.full_like(keypoints.track_ids, -1), np.full_like(keypoints.points, np.nan)
        tracked = seen.keypoints >= 0
        track_ids[seen.keypoints[tracked]] = seen.ids[tracked] % 2**31
        if self._latest and self._latest[1].has_unit:
            placed = tracked & seen.measured
            points[seen.keypoints[placed]] = (
                homogeneous(seen.rays[placed]) * self.scale.unit / seen.nearness[placed, None]
            )
        return replace(keypoints, points=points, track_ids=track_ids)
