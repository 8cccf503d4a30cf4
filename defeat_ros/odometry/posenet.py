"""Odometry from PoseNet alone, and the same for bridging frames that cannot be tracked."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from defeat_ros.data import State
from defeat_ros.geometry import rigid
from defeat_ros.odometry.types import Baseline, PoseNet, Step, View

LEAST_PARALLAX = 0.03
"""Translation over the scene's depth, from which two views make a baseline."""


def scene_depth(view: View, map_from_learnt: float) -> float:
    return map_from_learnt / float(np.median(view.nearness()[::4, ::4]))


def bridge(map_from_previous: np.ndarray, guess: np.ndarray | None, view: View, map_from_learnt: float) -> Step:
    """A step by PoseNet's guess. Without one the camera is lost: its pose stays, and is anyone's guess."""
    depth = scene_depth(view, map_from_learnt)
    if guess is None:
        covariance = np.diag([(0.2 * depth) ** 2] * 3 + [0.2**2] * 3)
        return Step(State.LOST, map_from_previous, np.eye(4), covariance, depth, map_from_learnt)
    motion = rigid.scaled(guess, map_from_learnt)
    shift, turn = np.linalg.norm(motion[:3, 3]), float(rigid.angle(motion))
    sideways = 0.1 * shift + (0.002 + 0.1 * turn) * depth
    covariance = np.diag([sideways**2] * 3 + [(0.002 + 0.1 * turn + 0.03 * shift / depth) ** 2] * 3)
    # The length is only as good as the learnt depth, which has been off by half.
    covariance[:3, :3] += 0.6**2 * np.outer(motion[:3, 3], motion[:3, 3])
    return Step(State.POSENET_ONLY, map_from_previous @ motion, motion, covariance, depth, map_from_learnt)


def first_step(view: View) -> Step:
    return replace(bridge(np.eye(4), None, view, 1.0), state=State.STARTING, drifts=False)


class PoseNetOdometry:
    def __init__(self) -> None:
        self._pose = np.eye(4)
        self._anchor: tuple[View, np.ndarray] | None = None

    def __call__(self, view: View, posenet: PoseNet) -> Step:
        if self._anchor is None:
            self._anchor = view, self._pose
            return first_step(view)
        step = bridge(self._pose, posenet(), view, 1.0)
        self._pose = step.map_from_camera
        earlier, motion = self._anchor[0], rigid.inverse(self._anchor[1]) @ self._pose
        if np.linalg.norm(motion[:3, 3]) > LEAST_PARALLAX * step.scene_depth or rigid.angle(motion) > 0.2:
            self._anchor = view, self._pose
            return replace(step, baseline=Baseline(earlier, view, motion))
        return step
