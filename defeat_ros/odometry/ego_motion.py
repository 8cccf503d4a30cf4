"""The whole odometry behind one call: it begins maps and trajectories as the timeline and the camera ask."""

from __future__ import annotations

import itertools
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from defeat_ros.data import UNKNOWN_VARIANCE, Keypoints, Motion
from defeat_ros.errors import FrameError, NetworkError
from defeat_ros.estimation.tuning import WINDOW
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Size, rescale_pixels
from defeat_ros.odometry.bundle import Bundle
from defeat_ros.odometry.odometry import Odometry
from defeat_ros.odometry.step import Anchor
from defeat_ros.odometry.trajectory import Trajectory
from defeat_ros.odometry.tuning import MOTION
from defeat_ros.odometry.warm_up import warm_up
from defeat_ros.tracking.seeding import keypoints_on
from defeat_ros.tracking.tuning import TRACKING


@dataclass
class _Run:
    """One map, on one stretch of time."""

    odometry: Odometry | None
    """None once it has failed."""
    trajectory: Trajectory
    epoch: int
    seconds: float = 0.0
    motion: Motion | None = None


class EgoMotion:
    """A gap in time, a new lens or a fault of the odometry starts a new map at the pose reached."""

    def __init__(self, method: str) -> None:
        self._uses_tracks, self._thread = method == "refined", ThreadPoolExecutor(1, "mapper")
        self._runs: dict[int, _Run] = {}
        """By stretch: the latest last, and the one before it for as long as the timeline may return to that."""
        self._epochs, self._next_landmark = itertools.count(), 0

    def prepare(self) -> Future[None]:
        """Begins to compile or load the kernels."""
        return self._thread.submit(warm_up)

    def __call__(self, bundle: Bundle) -> tuple[Motion, Anchor]:
        tick, view = bundle.tick, bundle.view
        run = self._runs.get(tick.stretch)
        if run and run.odometry and run.odometry.step.camera == view.camera:
            self._runs, odometry = {tick.stretch: run}, run.odometry
            self._advance(run, odometry, bundle)
        else:
            warm_up()
            odometry = Odometry(bundle, self._uses_tracks, self._next_landmark, self._thread)
            run = self._begin(odometry, bundle, run)

        step, scale = odometry.step, odometry.scale
        motion = run.trajectory.advance(step, scale, tick, view.camera.resized(view.input_size).focal)
        numbers = motion.start_from_camera, motion.pose_covariance, motion.twist, motion.twist_covariance
        if not np.isfinite(sum(each.sum() for each in numbers)):
            run.odometry = None
            raise FrameError("the odometry gave numbers that are not finite")
        if step.was_reversed or not step.inliers:
            run.epoch = next(self._epochs)
        run.seconds, run.motion = tick.seconds, motion
        self._next_landmark = int(step.sightings.ids.max(initial=self._next_landmark - 1)) + 1
        return motion, Anchor(step, run.epoch, scale.unit, scale.deviation)

    def _advance(self, run: _Run, odometry: Odometry, bundle: Bundle) -> None:
        try:
            odometry.advance(bundle)
        except NetworkError:
            raise
        except Exception:
            run.odometry = None
            raise

    def _begin(self, odometry: Odometry, bundle: Bundle, ended: _Run | None) -> _Run:
        """`ended` is the run on the same stretch, if there was one."""
        tick, last = bundle.tick, list(self._runs.items())[-1:]
        before = ended or (last[0][1] if last else None)
        if before and before.motion and before.motion.trajectory == tick.trajectory:
            elapsed = tick.seconds - before.seconds if ended else np.inf
            coasted = before.motion.twist * (elapsed if elapsed <= MOTION.longest_coast else 0)
            pose = before.motion.start_from_camera @ rigid.from_step(coasted)
            trajectory = Trajectory(pose, np.diag([UNKNOWN_VARIANCE] * 3 + [1.0] * 3))
        else:
            trajectory = Trajectory(np.eye(4), np.zeros((6, 6)))
        run = _Run(odometry, trajectory, next(self._epochs))
        self._runs = {**dict(last), tick.stretch: run}
        return run


def locate(keypoints: Keypoints, input_size: Size, anchor: Anchor, has_unit: bool) -> Keypoints:
    """A frame's keypoints with their tracks, and with their positions where parallax has measured them."""
    camera, seen = anchor.step.camera, anchor.step.sightings
    pixels = rescale_pixels(keypoints.xy, input_size, camera.size)
    found, nearest = keypoints_on(seen.pixels, pixels, TRACKING.rough_tolerance)
    seen, track_ids, points = seen[found], np.full_like(keypoints.track_ids, -1), np.full_like(keypoints.points, np.nan)
    track_ids[nearest] = seen.ids % 2**31
    placed = (seen.information * (WINDOW.measured * seen.inverse_distances) ** 2 > 1) & has_unit
    points[nearest[placed]] = camera.bearings(seen.pixels[placed]) * anchor.unit / seen.inverse_distances[placed, None]
    return replace(keypoints, points=points, track_ids=track_ids)
