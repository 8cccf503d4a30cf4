"""The landmarks as a frame is placed against them. It is a snapshot: no adjustment changes it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from defeat_ros.estimation.factors import DepthPrior, Factor, StepPrior
from defeat_ros.estimation.reprojection import Reprojection, is_in_sight, sighted
from defeat_ros.estimation.solver import Problem, Solution, solve
from defeat_ros.estimation.state import State, pose_columns
from defeat_ros.estimation.tables import Landmarks
from defeat_ros.estimation.tuning import WINDOW
from defeat_ros.geometry.camera import Camera
from defeat_ros.geometry.lens import project
from defeat_ros.geometry.vectors import dot, rotated, row, unrotated
from defeat_ros.runtime.compiled import compiled


@dataclass(frozen=True)
class Prediction:
    """Where constant velocity takes the camera."""

    map_from_camera: np.ndarray
    deviation: float
    """Of its position. Infinite while there is no velocity."""
    scene_depth: float


class Matches(NamedTuple):
    """Landmarks, by their rows in a local map, and where one frame shows them."""

    rows: np.ndarray
    pixels: np.ndarray
    covariances: np.ndarray

    def only(self, indices: np.ndarray) -> Matches:
        return Matches(*(column.take(indices, 0) for column in self))


class Expected(NamedTuple):
    """How each landmark should look from a pose."""

    points: np.ndarray
    """(M, 3) in the camera's axes, times the inverse distance from the host."""
    pixels: np.ndarray
    """NaN out of the lens's sight."""
    slopes: np.ndarray
    """(M, 2, 2) the change of the pixel with each pixel of the landmark's first view."""
    spreads: np.ndarray
    """Pixels by which one deviation of its distance moves it."""


def loosening(tracks: int | np.ndarray) -> np.ndarray:
    """Of a prior on a step to a frame with this many tracks."""
    return np.minimum(np.maximum(tracks / WINDOW.enough_tracks, 1), WINDOW.most_loosening)


class LocalMap:
    def __init__(self, camera: Camera, poses: np.ndarray, hosts: np.ndarray, landmarks: Landmarks) -> None:
        """`poses` are the keyframes', and `hosts` are rows of those."""
        self.camera, self.poses, self.landmarks = camera, poses, landmarks
        self.deviations, self.measured = landmarks.deviations, landmarks.measured
        self._hosts, self._lens = hosts, camera.lens

    def expected(self, map_from_camera: np.ndarray) -> Expected:
        marks, count = self.landmarks, len(self._hosts)
        result = Expected(np.empty((count, 3)), np.empty((count, 2)), np.empty((count, 2, 2)), np.empty(count))
        columns = self._hosts, marks.bearings, marks.tangents, marks.inverse_distances, self.deviations
        _expect(self._with(map_from_camera), self._lens, self.camera.least_cosine, columns, result)
        return result

    def place(self, matches: Matches, start: np.ndarray, prediction: Prediction, widths: Sequence[float]) -> Solution:
        """The pose of a frame, as the solution's last. The uncertainty of each landmark's distance is counted, so
        standing still and turning on the spot are no special cases.
        """
        rows, frame = matches.rows, len(self.poses)
        inverse_distances, count = self.landmarks.inverse_distances[rows], len(rows)
        factors: list[Factor] = [
            Reprojection(
                self._hosts[rows],
                self.landmarks.bearings.take(rows, 0),
                np.arange(count),
                np.full(count, frame),
                matches.pixels,
                matches.covariances,
                self.camera.least_cosine,
            ),
            DepthPrior(inverse_distances, self.deviations[rows]),
        ]
        if prediction.deviation < np.inf and count < WINDOW.most_loosening * WINDOW.enough_tracks:
            step = prediction.map_from_camera[None, :3, 3] - self.poses[-1, :3, 3]
            deviation = prediction.deviation * loosening(count)
            factors.append(StepPrior(np.array([[frame - 1, frame]]), step, np.array([deviation])))
        state = State(self._with(start), np.zeros(frame + 1), self._lens, inverse_distances)
        return solve(Problem(factors, pose_columns(np.array(frame)), prediction.scene_depth), state, widths)

    def _with(self, map_from_camera: np.ndarray) -> np.ndarray:
        return np.concatenate([self.poses, map_from_camera[None]])


@compiled
def _expect(
    poses: np.ndarray, lens: np.ndarray, least_cosine: float, landmarks: tuple[np.ndarray, ...], result: Expected
) -> None:
    hosts, bearings, tangents, inverse_distances, deviations = landmarks
    points, pixels, slopes, spreads = result
    frame = len(poses) - 1
    for index, host in enumerate(hosts):
        point, baseline = sighted(poses, host, row(bearings, index), inverse_distances[index], frame)
        points[index, 0], points[index, 1], points[index, 2] = point
        if not is_in_sight(point, least_cosine):
            pixels[index, 0] = pixels[index, 1] = spreads[index] = np.nan
            continue
        pixels[index, 0], pixels[index, 1], by_u, by_v = project(lens, point)
        spreads[index] = deviations[index] * np.sqrt(dot(by_u, baseline) ** 2 + dot(by_v, baseline) ** 2)
        for axis in range(2):
            tangent = tangents[index, axis, 0], tangents[index, axis, 1], tangents[index, axis, 2]
            tangent = unrotated(poses, frame, rotated(poses, host, tangent))
            slopes[index, 0, axis], slopes[index, 1, axis] = dot(by_u, tangent), dot(by_v, tangent)
