"""What marginalised landmarks and keyframes still say of those that remain."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from defeat_ros.estimation.state import FRAME, INTRINSICS, State

_RIDGE = 1e-6
"""Information that stands in where a frame that is taken out has none."""


@dataclass(frozen=True)
class Prior:
    """A quadratic cost of the step from `origin`, over all columns."""

    origin: State
    hessian: np.ndarray
    gradient: np.ndarray

    @classmethod
    def empty(cls, state: State) -> Prior:
        return cls(state, np.zeros((state.size, state.size)), np.zeros(state.size))

    def gradient_at(self, state: State) -> np.ndarray:
        return self.gradient + self.hessian @ state.step_from(self.origin)

    def with_frame(self, map_from_camera: np.ndarray, log_scale: float) -> Prior:
        """With one more frame, of which it says nothing."""
        poses, log_scales = (
            np.concatenate([self.origin.poses, [map_from_camera]]),
            np.append(self.origin.log_scales, log_scale),
        )
        origin = self.origin._replace(poses=poses, log_scales=log_scales)
        return Prior(origin, np.pad(self.hessian, (0, FRAME)), np.pad(self.gradient, (0, FRAME)))

    def without_oldest(self) -> Prior:
        """Marginalises the first frame, by the Schur complement of its columns."""
        oldest = np.arange(INTRINSICS, INTRINSICS + FRAME)
        kept = np.delete(np.arange(self.origin.size), oldest)
        own, coupling = self.hessian[oldest][:, oldest], self.hessian[oldest][:, kept]
        gains = np.linalg.solve(own + _RIDGE * np.diag(1 + own.diagonal() * _RIDGE), coupling).T
        origin = self.origin._replace(poses=self.origin.poses[1:], log_scales=self.origin.log_scales[1:])
        hessian = self.hessian[kept][:, kept] - gains @ coupling
        return Prior(origin, (hessian + hessian.T) / 2, self.gradient[kept] - gains @ self.gradient[oldest])
