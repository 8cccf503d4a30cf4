"""The pose that is published: in one scale, without jumps, and with its uncertainty."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from defeat_ros.data import UNKNOWN_VARIANCE, Motion, State
from defeat_ros.estimation.scale import Scale
from defeat_ros.geometry import rigid
from defeat_ros.odometry.step import Step
from defeat_ros.odometry.tuning import TRAJECTORY
from defeat_ros.sensors.timeline import Tick

_DIAGONAL = np.diag_indices(6)
_LEAST_VARIANCE = 1e-12


class Trajectory:
    """Starts at `start_from_camera`. Call `advance` with every step of one map."""

    def __init__(self, start_from_camera: np.ndarray, covariance: np.ndarray) -> None:
        self._pose, self._covariance = start_from_camera, covariance
        """`_covariance` is in the camera's frame, and leaves out the scale's error."""
        self._start_from_map, self._goal = start_from_camera[:3, :3], start_from_camera[:3, 3]
        self._counted = np.zeros(3)
        """The position in the map up to which `_goal` has been moved."""
        self._seconds = 0.0
        self._regular_twist: np.ndarray | None = None
        """The latest over a usual period of the camera."""

    def advance(self, step: Step, scale: Scale, tick: Tick, focal: float) -> Motion:
        """`focal` is the input image's."""
        # Until the scale is first known the position waits, since a guess would be taken for metres.
        unit = 0.0 if scale.waiting else scale.unit
        motion = rigid.scaled(step.previous_from_current, unit)
        moved = rigid.to_step(motion)
        lengths = math.hypot(*moved[:3]), math.hypot(*moved[3:])
        lag = self._move(step, unit, motion, lengths)
        noise = _noise(step, unit, lengths)
        pose_covariance = _with_scale_error(self._propagate(step, motion, noise, lag), self._pose[:3, 3], scale)
        twist, twist_covariance = self._twist(step, scale, moved, noise, tick)
        return Motion(
            self._pose,
            pose_covariance,
            twist,
            twist_covariance,
            step.state,
            scale.metric,
            scale.source,
            step.inliers,
            step.reprojection_error * focal,
            tick.trajectory,
        )

    def _move(self, step: Step, unit: float, motion: np.ndarray, lengths: tuple[float, float]) -> np.ndarray:
        """By the camera's motion, and by a part of the way to the best estimate. Gives the rest of that way."""
        if unit:
            self._goal = self._goal + unit * self._start_from_map @ (step.map_from_camera[:3, 3] - self._counted)
            self._counted = step.map_from_camera[:3, 3]
        goal, coasted = (
            rigid.transform(self._start_from_map @ step.map_from_camera[:3, :3], self._goal),
            self._pose @ motion,
        )
        lag = rigid.to_step(rigid.inverse(coasted) @ goal)
        most_shift = TRAJECTORY.catch_up * lengths[0] + TRAJECTORY.creep * unit * step.scene_depth
        most_turn = TRAJECTORY.catch_up * lengths[1] + TRAJECTORY.creep
        taken = np.concatenate([_shortened(lag[:3], most_shift), _shortened(lag[3:], most_turn)])
        self._pose = coasted @ rigid.from_step(taken)
        return lag - taken

    def _propagate(self, step: Step, motion: np.ndarray, noise: np.ndarray, lag: np.ndarray) -> np.ndarray:
        """The pose's covariance along the axes of the first image."""
        carried = rigid.adjoint(rigid.inverse(motion))
        self._covariance = carried @ self._covariance @ carried.T + step.drifts * noise
        own = self._covariance + (step.state is State.TRACKING and not step.drifts) * noise
        own[_DIAGONAL] += lag**2 + _LEAST_VARIANCE
        axes = np.zeros((6, 6))
        axes[:3, :3] = axes[3:, 3:] = self._pose[:3, :3]
        return axes @ own @ axes.T

    def _twist(
        self, step: Step, scale: Scale, moved: np.ndarray, noise: np.ndarray, tick: Tick
    ) -> tuple[np.ndarray, np.ndarray]:
        elapsed, self._seconds = tick.seconds - self._seconds, tick.seconds
        if step.state in (State.STARTING, State.LOST) or math.isinf(tick.doubt):
            return np.zeros(6), UNKNOWN_VARIANCE * np.eye(6)
        # The chord of an arc points along the axes that the camera had half way.
        twist = np.concatenate([moved[:3] @ rigid.from_step(moved / 2)[:3, :3], moved[3:]]) / elapsed
        covariance = noise / elapsed**2
        if step.inliers:
            covariance[3:, 3:] += (TRAJECTORY.shake * step.reprojection_error / elapsed) ** 2 * np.eye(3)
        # An odd interval is a dropped frame if the twist carries on as before. If not, it may be a wrong stamp.
        timing_error = tick.doubt * np.abs(twist)
        if self._regular_twist is not None:
            timing_error = np.minimum(timing_error, np.abs(twist - self._regular_twist))
        covariance[_DIAGONAL] += timing_error**2
        if tick.doubt <= TRAJECTORY.regular:
            self._regular_twist = twist
        return twist, _with_scale_error(covariance, twist[:3], scale)


def _shortened(vector: np.ndarray, most: float) -> np.ndarray:
    length = math.hypot(*vector)
    return vector if length <= most else vector * (most / length)


def _noise(step: Step, unit: float, lengths: tuple[float, float]) -> np.ndarray:
    """The covariance of a step in the trajectory's unit, with what the solver cannot see."""
    gains = np.array([unit, unit, unit, 1, 1, 1]) * (TRAJECTORY.correlation if step.state is State.TRACKING else 1)
    noise = step.covariance * gains * gains[:, None]
    noise[_DIAGONAL] += (TRAJECTORY.lens_error * np.array(lengths).repeat(3)) ** 2
    return noise


def _with_scale_error(covariance: np.ndarray, translation: np.ndarray, scale: Scale) -> np.ndarray:
    if scale.metric:
        covariance[:3, :3] += scale.deviation**2 * translation * translation[:, None]
    else:
        _forget_translation(covariance)
    return covariance


def _forget_translation(covariance: np.ndarray) -> None:
    covariance[:3] = covariance[:, :3] = 0
    covariance[0, 0] = covariance[1, 1] = covariance[2, 2] = UNKNOWN_VARIANCE


def with_focal_error(motion: Motion, deviation: float) -> Motion:
    """A focal length that is off by some share puts lengths and angles off by about that share."""
    if not deviation:
        return motion
    is_unknown = math.isinf(deviation)

    def widened(covariance: np.ndarray, step: np.ndarray) -> np.ndarray:
        covariance, share = covariance.copy(), 1.0 if is_unknown else deviation
        covariance[:3, :3] += share**2 * np.outer(step[:3], step[:3])
        covariance[3:, 3:] += share**2 * np.outer(step[3:], step[3:])
        if is_unknown:
            _forget_translation(covariance)
        return covariance

    motion = replace(
        motion,
        pose_covariance=widened(motion.pose_covariance, rigid.to_step(motion.start_from_camera)),
        twist_covariance=widened(motion.twist_covariance, motion.twist),
    )
    return replace(motion, metric=False, scale_source="none") if is_unknown else motion
