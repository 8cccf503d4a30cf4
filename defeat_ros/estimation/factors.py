"""What a factor is, and the small ones. Each holds N pieces of one kind of evidence, and linearises them at once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from defeat_ros.estimation.state import State, pose_columns, scale_columns
from defeat_ros.estimation.tuning import SOLVER


class Linearisation(NamedTuple):
    """N residuals of R numbers, in standard deviations. Each depends on C columns, and on at most one landmark."""

    residuals: np.ndarray
    """(N, R)"""
    jacobians: np.ndarray
    """(N, R, C)"""
    columns: np.ndarray
    """(N, C) in the vector of steps."""
    landmarks: np.ndarray = np.zeros(0, int)
    """(N,), or empty if the factor has none."""
    by_landmark: np.ndarray = np.zeros((0, 0))
    """(N, R)"""


class Factor(Protocol):
    @property
    def width(self) -> float | None:
        """Of its Cauchy kernel. None leaves it to the solver, which narrows it step by step."""

    def linearise(self, state: State) -> Linearisation: ...


@dataclass(frozen=True)
class DepthPrior:
    """Each landmark of the state is near an inverse distance."""

    inverse_distances: np.ndarray
    deviations: np.ndarray
    width = SOLVER.depth_prior_width

    def linearise(self, state: State) -> Linearisation:
        count, gains = len(self.deviations), 1 / self.deviations[:, None]
        residuals = (state.inverse_distances - self.inverse_distances)[:, None] * gains
        return Linearisation(residuals, np.empty((count, 1, 0)), np.empty((count, 0), int), np.arange(count), gains)


@dataclass(frozen=True)
class StepPrior:
    """From one frame to another, the camera moves by about a vector in the map.

    It carries the speed, and so the scale, across frames that show too little.
    """

    frames: np.ndarray
    """(N, 2) the earlier and the later."""
    steps: np.ndarray
    deviations: np.ndarray
    width = SOLVER.step_prior_width

    def linearise(self, state: State) -> Linearisation:
        steps, by_positions, columns = _steps_between(state, self.frames)
        gains = 1 / self.deviations[:, None]
        return Linearisation((steps - self.steps) * gains, by_positions * gains[..., None], columns)


@dataclass(frozen=True)
class Distance:
    """Between two frames the camera travelled a length in the trajectory's unit: by the wheels, or by the ground."""

    frames: np.ndarray
    """(N, 2) the earlier and the later, whose scale it measures."""
    lengths: np.ndarray
    deviations: np.ndarray
    """Relative."""
    width = np.inf

    def linearise(self, state: State) -> Linearisation:
        steps, by_positions, columns = _steps_between(state, self.frames)
        later, squares = self.frames[:, 1], (steps**2).sum(1) + 1e-30
        residuals = (np.log(squares) / 2 + state.log_scales[later] - np.log(self.lengths)) / self.deviations
        by_positions = np.einsum("ni,nic->nc", steps / squares[:, None], by_positions)
        jacobians = np.column_stack([by_positions, np.ones(len(later))]) / self.deviations[:, None]
        return Linearisation(residuals[:, None], jacobians[:, None], np.column_stack([columns, scale_columns(later)]))


@dataclass(frozen=True)
class ScalePrior:
    """At a frame, the scale is near a value: by the learnt depth."""

    frames: np.ndarray
    log_scales: np.ndarray
    deviations: np.ndarray
    width = np.inf

    def linearise(self, state: State) -> Linearisation:
        residuals = (state.log_scales[self.frames] - self.log_scales) / self.deviations
        return Linearisation(
            residuals[:, None], 1 / self.deviations[:, None, None], scale_columns(self.frames)[:, None]
        )


@dataclass(frozen=True)
class ScaleDrift:
    """From one frame to the next, the scale takes a step of a random walk."""

    frames: np.ndarray
    """(N, 2)"""
    deviations: np.ndarray
    width = np.inf

    def linearise(self, state: State) -> Linearisation:
        jacobians = np.array([-1.0, 1.0]) / self.deviations[:, None]
        residuals = (jacobians * state.log_scales[self.frames]).sum(1, keepdims=True)
        return Linearisation(residuals, jacobians[:, None], scale_columns(self.frames))


def _steps_between(state: State, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The (N, 3) vectors between two cameras, their (N, 3, 6) Jacobians by both translations, and the columns."""
    poses = state.poses[frames, :3]
    jacobians = np.concatenate([-poses[:, 0, :, :3], poses[:, 1, :, :3]], 2)
    return poses[:, 1, :, 3] - poses[:, 0, :, 3], jacobians, pose_columns(frames)[..., :3].reshape(-1, 6)
