"""The factor of vision: a landmark lies on the bearing of a pixel of its host, and another frame saw it at a pixel."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from defeat_ros.estimation.factors import Linearisation
from defeat_ros.estimation.state import FRAME, POSE, State
from defeat_ros.geometry.lens import INTRINSICS, bearings_of, by_intrinsics, project, pseudo_inverse
from defeat_ros.geometry.vectors import Vector, cross, dot, plus, position, rotated, row, times, unrotated
from defeat_ros.runtime.compiled import compiled, inlined

_OUT_OF_SIGHT = 1e3
"""The residual of a landmark that the lens cannot see."""


@inlined
def sighted(
    poses: np.ndarray, host: int, bearing: Vector, inverse_distance: float, frame: int
) -> tuple[Vector, Vector]:
    """A landmark in a frame's axes, and its host's position there.

    The landmark is multiplied by its inverse distance, so that infinity is no special case.
    """
    baseline = unrotated(poses, frame, plus(position(poses, host), position(poses, frame), -1.0))
    return plus(unrotated(poses, frame, rotated(poses, host, bearing)), baseline, inverse_distance), baseline


@inlined
def is_in_sight(point: Vector, least_cosine: float) -> bool:
    return point[2] > least_cosine * np.sqrt(dot(point, point))


@compiled
def _linearise(state: State, factor: tuple[np.ndarray, ...], least_cosine: float, result: Linearisation) -> None:
    hosts, bearings, frames, pixels, covariances = factor
    residuals, jacobians, columns, landmarks, by_landmark = result
    poses, lens = state.poses, state.lens
    for index in range(len(frames)):
        landmark, frame = landmarks[index], frames[index]
        host, bearing, inverse_distance = hosts[landmark], row(bearings, landmark), state.inverse_distances[landmark]
        point, baseline = sighted(poses, host, bearing, inverse_distance, frame)
        in_sight = is_in_sight(point, least_cosine)
        u, v, by_u, by_v = project(lens, point if in_sight else (0.0, 0.0, 1.0))
        whitening = _whitening(covariances, index) if in_sight else ((0.0, 0.0), (0.0, 0.0))
        for axis in range(2):
            of_u, of_v = whitening[axis]
            by_point = plus(times(by_u, of_u), by_v, of_v)
            by_bearing = unrotated(poses, host, rotated(poses, frame, by_point))
            by_turn, by_host_turn = cross(by_point, point), cross(bearing, by_bearing)
            miss = of_u * (u - pixels[index, 0]) + of_v * (v - pixels[index, 1])
            residuals[index, axis] = miss if in_sight else _OUT_OF_SIGHT
            by_landmark[index, axis] = dot(by_point, baseline)
            for each in range(3):
                jacobians[index, axis, each] = -inverse_distance * by_point[each]
                jacobians[index, axis, 3 + each] = by_turn[each]
                jacobians[index, axis, POSE + each] = inverse_distance * by_bearing[each]
                jacobians[index, axis, POSE + 3 + each] = by_host_turn[each]
            if jacobians.shape[2] > 2 * POSE and in_sight:
                by_lens = _by_lens(lens, point, bearing, by_bearing, of_u, of_v)
                for each in range(INTRINSICS):
                    jacobians[index, axis, 2 * POSE + each] = by_lens[each]
        for each in range(POSE):
            columns[index, each] = INTRINSICS + FRAME * frame + each
            columns[index, POSE + each] = INTRINSICS + FRAME * host + each


@inlined
def _whitening(covariances: np.ndarray, index: int) -> tuple[tuple[float, float], tuple[float, float]]:
    """The inverse of the Cholesky factor: it turns a miss in pixels into two independent standard deviations."""
    slope = covariances[index, 0, 1] / covariances[index, 0, 0]
    second = 1 / np.sqrt(covariances[index, 1, 1] - slope * covariances[index, 0, 1])
    return (1 / np.sqrt(covariances[index, 0, 0]), 0.0), (-slope * second, second)


@inlined
def _by_lens(
    lens: np.ndarray, point: Vector, bearing: Vector, by_bearing: Vector, of_u: float, of_v: float
) -> np.ndarray:
    """The lens acts twice: it moves the pixel, and it turns the bearing behind the host's pixel."""
    _, _, by_u, by_v = project(lens, bearing)
    right, down = pseudo_inverse(by_u, by_v)
    (u, v), (host_u, host_v) = by_intrinsics(lens, point), by_intrinsics(lens, bearing)
    gradient = np.empty(INTRINSICS)
    for each in range(INTRINSICS):
        through_host = dot(by_bearing, right) * host_u[each] + dot(by_bearing, down) * host_v[each]
        gradient[each] = of_u * u[each] + of_v * v[each] - through_host
    return gradient


@compiled
def _misses(covariances: np.ndarray, residuals: np.ndarray, lengths: np.ndarray) -> None:
    for index in range(len(residuals)):
        (first, _), (mixed, second) = _whitening(covariances, index)
        u = residuals[index, 0] / first
        lengths[index] = np.sqrt(u**2 + ((residuals[index, 1] - mixed * u) / second) ** 2)


def in_pixels(residuals: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """The length of each residual of observations with these covariances."""
    _misses(covariances, residuals, lengths := np.empty(len(residuals)))
    return lengths


def isotropic(count: int, deviation: float) -> np.ndarray:
    """Covariances of observations that are as good in each direction."""
    return np.array([[[deviation**2, 0], [0, deviation**2]]], float).repeat(count, 0)


@dataclass(frozen=True)
class Reprojection:
    """N observations of the state's M landmarks."""

    hosts: np.ndarray
    """(M,) frames."""
    bearings: np.ndarray
    """(M, 3) in the hosts."""
    landmarks: np.ndarray
    frames: np.ndarray
    pixels: np.ndarray
    covariances: np.ndarray
    """(N, 2, 2) of those pixels."""
    least_cosine: float
    """Of the angle from the optical axis up to which the lens's model holds."""
    host_pixels: np.ndarray | None = None
    """(M, 2). With them the bearings follow the state's lens, which can then be estimated."""
    width = None

    def linearise(self, state: State) -> Linearisation:
        count, bearings = len(self.frames), self.bearings
        if self.host_pixels is None:
            jacobians, columns = np.empty((count, 2, 2 * POSE)), np.empty((count, 2 * POSE), int)
        else:
            bearings = bearings_of(state.lens, self.host_pixels)[0]
            jacobians = np.zeros((count, 2, 2 * POSE + INTRINSICS))
            columns = np.tile(np.arange(-2 * POSE, INTRINSICS), (count, 1))
        result = Linearisation(np.empty((count, 2)), jacobians, columns, self.landmarks, np.empty((count, 2)))
        _linearise(state, (self.hosts, bearings, self.frames, self.pixels, self.covariances), self.least_cosine, result)
        return result
