"""The unknowns, and where each lies in a vector of steps.

The vector holds the lens's intrinsics, and then for each frame a step of its pose, in its own axes, and its scale.
Landmarks are kept apart from it, since the solver eliminates them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from defeat_ros.geometry import rigid
from defeat_ros.geometry.lens import INTRINSICS

POSE = 6
FRAME = POSE + 1
"""Columns of one frame."""
LENS_COLUMNS = np.arange(INTRINSICS)
_POSE_OFFSETS = INTRINSICS + np.arange(POSE)


class State(NamedTuple):
    poses: np.ndarray
    """(K, 4, 4) map_from_camera."""
    log_scales: np.ndarray
    """(K,) the logarithm of the length of the map's unit, at each frame: one camera lets it drift."""
    lens: np.ndarray
    inverse_distances: np.ndarray
    """(M,) of each landmark from its host. It is 0 at infinity, and nearly linear in what a camera measures."""

    @property
    def size(self) -> int:
        return INTRINSICS + FRAME * len(self.poses)

    def moved(self, step: np.ndarray, inverse_distances: np.ndarray) -> State:
        poses, lens, frames = self.poses.copy(), self.lens.copy(), step[INTRINSICS:].reshape(-1, FRAME)
        for index in np.flatnonzero(frames[:, :POSE].any(1)):
            poses[index] = poses[index] @ rigid.from_step(frames[index, :POSE])
        lens[:INTRINSICS] += step[:INTRINSICS]
        return State(poses, self.log_scales + frames[:, POSE], lens, inverse_distances)

    def step_from(self, origin: State) -> np.ndarray:
        """The step that moves `origin`, which has the same frames, to this state."""
        frames = np.zeros((len(self.poses), FRAME))
        for index in np.flatnonzero((self.poses != origin.poses).any((1, 2))):
            frames[index, :POSE] = rigid.to_step(rigid.inverse(origin.poses[index]) @ self.poses[index])
        frames[:, POSE] = self.log_scales - origin.log_scales
        return np.concatenate([(self.lens - origin.lens)[:INTRINSICS], frames.ravel()])


def pose_columns(frames: np.ndarray) -> np.ndarray:
    """(..., 6) for (...) frames."""
    return FRAME * frames[..., None] + _POSE_OFFSETS


def scale_columns(frames: np.ndarray) -> np.ndarray:
    return FRAME * frames + INTRINSICS + POSE
