"""A step without tracks: by PoseNet, or failing that at constant velocity."""

from __future__ import annotations

import numpy as np

from defeat_ros.data import State
from defeat_ros.geometry import rigid
from defeat_ros.odometry.step import Step
from defeat_ros.odometry.tuning import POSENET
from defeat_ros.tracking.view import View


def untracked_step(view: View, previous: Step, posenet: np.ndarray | None, coasted: np.ndarray | None) -> Step:
    """`posenet` and `coasted` are guesses of previous_from_current. With neither, the pose stays."""
    depth = previous.map_from_learnt * view.learnt_scene_depth()
    if posenet is None:
        state, motion = State.LOST, np.eye(4) if coasted is None else coasted
        covariance = POSENET.lost**2 * np.diag([depth**2] * 3 + [1.0] * 3)
    else:
        state, motion, covariance = State.POSENET_ONLY, posenet, _covariance(posenet, depth)
        if coasted is not None:
            # A view that defeats tracking may mislead PoseNet too, so its difference from coasting counts as error.
            covariance += np.diag(rigid.to_step(rigid.inverse(coasted) @ posenet) ** 2)
    return Step(
        state, view.camera, previous.map_from_camera @ motion, motion, covariance, depth, previous.map_from_learnt
    )


def _covariance(motion: np.ndarray, scene_depth: float) -> np.ndarray:
    travel, turn = np.linalg.norm(motion[:3, 3]), POSENET.turn_floor + POSENET.share * float(rigid.angle(motion))
    sideways = POSENET.share * travel + turn * scene_depth
    covariance = np.diag([sideways**2] * 3 + [(turn + POSENET.turn_by_travel * travel / scene_depth) ** 2] * 3)
    covariance[:3, :3] += POSENET.length_share**2 * np.outer(motion[:3, 3], motion[:3, 3])
    return covariance
