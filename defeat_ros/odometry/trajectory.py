"""The pose that is published: in one scale, without jumps, and with its uncertainty."""

from __future__ import annotations

import numpy as np

from defeat_ros.data import UNKNOWN_VARIANCE, Motion, State
from defeat_ros.geometry import rigid
from defeat_ros.odometry.scale import Scale
from defeat_ros.odometry.types import Step

_CATCH_UP = 0.25
"""A correction is spread over frames: each takes at most this share of its own motion, plus `_CREEP`."""
_CREEP = 1e-3
"""Radians, or a share of the scene's depth."""
_CORRELATION = 2.0
"""The solver takes its errors to be independent. Its deviations are multiplied by this."""
_SHAKE = 1.4
"""Vibration and a rolling shutter turn a whole frame by about this many reprojection errors. It does not add up."""
_LENS_ERROR = 0.015
"""The share of a motion that a good calibration still misreads."""


class Trajectory:
    """Starts at `start_from_camera`. Call `advance` with every step of one map."""

    def __init__(self, start_from_camera: np.ndarray, covariance: np.ndarray) -> None:
        self.pose, self.covariance = start_from_camera, covariance
        """`covariance` is in the camera's frame, and leaves out the scale's error."""
        self._start_from_map, self._goal = start_from_camera, start_from_camera[:3, 3]
        self._counted = np.zeros(3)
        """The position in the map up to which `_goal` has been moved."""

    def advance(self, step: Step, scale: Scale, elapsed: float, focal: float) -> Motion:
        """`focal` is the input image's."""
        # Until the scale is first known the position waits, since a guess would be taken for metres.
        unit = 0.0 if scale.waiting else scale.unit
        motion = rigid.scaled(step.previous_from_current, unit)
        if not scale.waiting:
            self._goal = self._goal + unit * self._start_from_map[:3, :3] @ (
                step.map_from_camera[:3, 3] - self._counted
            )
            self._counted = step.map_from_camera[:3, 3]
        goal = rigid.transform((self._start_from_map @ step.map_from_camera)[:3, :3], self._goal)

        moved, coasted = rigid.to_step(motion), self.pose @ motion
        lag = rigid.to_step(rigid.inverse(coasted) @ goal).reshape(2, 3)
        lengths = np.linalg.norm(moved.reshape(2, 3), axis=1)
        most = _CATCH_UP * lengths + _CREEP * np.array([unit * step.scene_depth, 1])
        taken = lag * np.minimum(1, most / np.maximum(np.linalg.norm(lag, axis=1), 1e-12))[:, None]
        self.pose = coasted @ rigid.from_step(taken.ravel())

        units = np.repeat([unit, 1], 3)
        noise = step.covariance * np.outer(units, units) * (_CORRELATION**2 if step.state is State.TRACKING else 1)
        noise += np.diag(np.repeat(_LENS_ERROR * lengths, 3) ** 2)
        carried = rigid.adjoint(rigid.inverse(motion))
        self.covariance = carried @ self.covariance @ carried.T + step.drifts * noise
        own = self.covariance + np.diag((lag - taken).ravel() ** 2) + 1e-12 * np.eye(6)
        if not step.drifts and step.state is State.TRACKING:
            own += noise
        axes = np.kron(np.eye(2), self.pose[:3, :3])
        pose_covariance = _with_scale_error(axes @ own @ axes.T, self.pose[:3, 3], scale)

        if step.state in (State.STARTING, State.LOST):
            twist, twist_covariance = np.zeros(6), UNKNOWN_VARIANCE * np.eye(6)
        else:
            # The chord of an arc points along the axes that the camera had half way.
            twist = np.concatenate([rigid.from_step(moved / 2)[:3, :3].T @ moved[:3], moved[3:]]) / elapsed
            shake = np.diag(np.repeat([0, _SHAKE * np.nan_to_num(step.reprojection_error)], 3) ** 2)
            twist_covariance = _with_scale_error((noise + shake) / elapsed**2, twist[:3], scale)
        return Motion(
            self.pose,
            pose_covariance,
            twist,
            twist_covariance,
            step.state,
            scale.metric,
            scale.source,
            step.inliers,
            step.reprojection_error * focal,
        )


def _with_scale_error(covariance: np.ndarray, translation: np.ndarray, scale: Scale) -> np.ndarray:
    if scale.metric:
        covariance[:3, :3] += scale.deviation**2 * np.outer(translation, translation)
    else:
        covariance[:3] = covariance[:, :3] = 0
        covariance[:3, :3] = UNKNOWN_VARIANCE * np.eye(3)
    return covariance
