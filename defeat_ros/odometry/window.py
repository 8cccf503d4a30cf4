"""The map: the latest keyframes, and the landmarks that they see."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import homogeneous
from defeat_ros.odometry.adjustment import Problem, adjust

LENGTH = 30
FREE = 7
"""The newest keyframes, which the adjustment moves. The older ones hold its place and scale."""
_STEP_FREEDOM = 0.05
PATIENCE = 0.25
"""Seconds for which a landmark may be in view and not be found."""


@dataclass
class Landmarks:
    """A table with one row for each landmark."""

    id: np.ndarray
    host: np.ndarray
    """The keyframe in which `ray` and `nearness` are given."""
    ray: np.ndarray
    nearness: np.ndarray
    information: np.ndarray
    """The inverse variance of the nearness, from parallax."""
    prior: np.ndarray
    prior_deviation: np.ndarray
    seen: np.ndarray
    """(M, LENGTH, 2) rays in the other keyframes."""
    noise: np.ndarray
    """(M, LENGTH) of those rays; 0 where there is none."""
    descriptor: np.ndarray
    patch: np.ndarray
    solver: np.ndarray
    shape: np.ndarray
    """(M, 2, 2) from offsets in the patch to offsets of `ray`."""
    pixel: np.ndarray
    """Where it was last found."""
    current: np.ndarray
    """Whether that was in the previous frame."""
    missed: np.ndarray
    """Seconds since then for which it should have been in sight. Infinite once it is given up."""

    def __len__(self) -> int:
        return len(self.id)

    def __getitem__(self, rows: np.ndarray) -> Landmarks:
        return Landmarks(*(getattr(self, column.name)[rows] for column in fields(self)))

    def __setitem__(self, rows: np.ndarray, other: Landmarks) -> None:
        for column in fields(self):
            getattr(self, column.name)[rows] = getattr(other, column.name)

    def __add__(self, other: Landmarks) -> Landmarks:
        return Landmarks(
            *(np.concatenate([getattr(each, column.name) for each in (self, other)]) for column in fields(self))
        )

    @property
    def deviation(self) -> np.ndarray:
        """Of the nearness, with the prior, and with a share for the errors of the poses behind it."""
        return np.hypot((self.information + self.prior_deviation**-2.0) ** -0.5, 0.01 * self.nearness)


def _slack(tracks: int | np.ndarray) -> np.ndarray:
    """Inertia is for frames with few tracks. Where there are many, it would only make the estimate lag."""
    return np.clip(np.asarray(tracks) / 150, 1, 3)


@dataclass(frozen=True)
class Coasting:
    """Where constant velocity would have taken the camera, and the deviation of that position."""

    map_from_camera: np.ndarray
    deviation: float


class Window:
    def __init__(self, landmarks: Landmarks, poses: np.ndarray) -> None:
        self.landmarks, self.poses = landmarks, poses

    def points(self, map_from_camera: np.ndarray, offset: np.ndarray | float = 0.0) -> np.ndarray:
        """(M, 3): each landmark in a camera's frame, times its nearness, so that infinity is no special case."""
        marks = self.landmarks
        camera_from_host = (rigid.inverse(map_from_camera) @ self.poses)[marks.host, :3]
        return np.einsum(
            "mij,mj->mi", camera_from_host, np.column_stack([homogeneous(marks.ray + offset), marks.nearness])
        )

    def depth_ratios(self, map_from_camera: np.ndarray) -> np.ndarray:
        """Each landmark's depth from a camera, over its depth from its host."""
        return np.maximum(self.points(map_from_camera)[:, 2], 0.05)

    def rehosted(self, rows: np.ndarray, heirs: np.ndarray) -> Landmarks:
        """Copies of these landmarks, given in other keyframes, with what is known of them as their prior."""
        marks, every = self.landmarks[rows], np.arange(len(rows))
        heir_from_host = (rigid.inverse(self.poses)[heirs] @ self.poses[marks.host])[:, :3]
        points = np.einsum("mij,mj->mi", heir_from_host, np.column_stack([homogeneous(marks.ray), marks.nearness]))
        z = np.maximum(points[:, 2], 0.05)
        rays = points[:, :2] / z[:, None]
        slope = (heir_from_host[:, :2, :2] - rays[:, :, None] * heir_from_host[:, 2:, :2]) / z[:, None, None]
        marks.seen[every, marks.host], marks.noise[every, marks.host] = marks.ray, 1
        marks.prior_deviation = np.minimum(3 * marks.deviation, marks.prior_deviation) / z**2
        marks.prior, marks.nearness = marks.nearness / z, marks.nearness / z
        marks.ray, marks.shape, marks.host = rays, slope @ marks.shape, heirs
        return marks

    def placing(
        self, rows: np.ndarray, rays: np.ndarray, noise: np.ndarray, focal: float, coasting: Coasting
    ) -> Problem:
        """The problem of placing one more frame, which sees these landmarks on these rays."""
        marks, frame = self.landmarks, np.full(len(rows), len(self.poses))
        nearness = marks.nearness[rows]
        inertia = np.concatenate([np.zeros(len(self.poses)), [1], coasting.map_from_camera[:3, 3]])[None] / (
            coasting.deviation * _slack(len(rows))
        )
        return Problem(
            marks.host[rows],
            marks.ray[rows],
            nearness,
            nearness,
            marks.deviation[rows],
            frame,
            np.arange(len(rows)),
            rays,
            noise,
            focal,
            inertia,
        )

    def add_keyframe(self, map_from_camera: np.ndarray, rows: np.ndarray, rays: np.ndarray, noise: np.ndarray) -> None:
        """Rows keep their numbers until `prune`."""
        if len(self.poses) == LENGTH:
            self._drop_oldest()
        self.landmarks.seen[rows, len(self.poses)], self.landmarks.noise[rows, len(self.poses)] = rays, noise
        self.poses = np.concatenate([self.poses, map_from_camera[None]])
        self.landmarks.noise[np.arange(len(self.landmarks)), self.landmarks.host] = 0

    def _drop_oldest(self) -> None:
        """Its landmarks move to the next keyframe that saw them."""
        marks = self.landmarks
        rows = np.flatnonzero(marks.host == 0)
        marks.missed[rows[~marks.noise[rows].any(1)]] = np.inf
        marks[rows] = self.rehosted(rows, np.maximum((marks.noise[rows] > 0).argmax(1), 1))
        marks.host -= 1
        marks.noise[:, 0] = 0
        marks.seen, marks.noise, self.poses = np.roll(marks.seen, -1, 1), np.roll(marks.noise, -1, 1), self.poses[1:]

    def adjust(self, focal: float, width: float, scene_depth: float) -> None:
        """Refine poses and depths, and forget the observations that still disagree."""
        marks = self.landmarks
        rows = np.flatnonzero(self._bearing())
        if not len(rows):
            return
        landmark, frame = np.nonzero(marks.noise[rows])
        where = rows[landmark], frame
        columns = (marks.host, marks.ray, marks.nearness, marks.prior, marks.prior_deviation)
        host, ray, nearness, prior, deviation = (column[rows] for column in columns)
        problem = Problem(
            host,
            ray,
            nearness,
            prior,
            deviation,
            frame,
            landmark,
            marks.seen[where],
            marks.noise[where],
            focal,
            self._inertia(scene_depth),
        )
        widths = [width] * 3 if len(self.poses) > 4 else [2 * width] * 3 + [width] * 5
        solution = adjust(problem, self.poses, min(FREE, len(self.poses) - 1), widths)
        # While a single keyframe is fixed, nothing holds the unit. The landmarks already measured keep theirs.
        known = marks.information[rows] * nearness**2 > 100
        growth = float(np.median(solution.nearness[known] / nearness[known])) if known.sum() > 20 else 1.0
        if len(self.poses) > FREE + 1 or not 0.2 < growth < 5:
            growth = 1.0
        self.poses = solution.poses
        self.poses[:, :3, 3] += (growth - 1) * (self.poses[:, :3, 3] - self.poses[0, :3, 3])
        marks.nearness[rows], marks.information[rows] = solution.nearness / growth, solution.information * growth**2
        marks.noise[where] *= solution.errors < 3 * width
        # Learnt depth errs in patterns, so once parallax knows better, its pull would add up to a drift of scale.
        settled = marks.information * marks.prior_deviation**2 > 4
        marks.prior[settled] = marks.nearness[settled]

    def _inertia(self, scene_depth: float) -> np.ndarray:
        """One row for each step between keyframes, which holds it loosely at the length that tracking gave it."""
        differences = np.diff(np.eye(len(self.poses)), axis=0)[-FREE:]
        steps = differences @ self.poses[:, :3, 3]
        deviation = _STEP_FREEDOM * (np.linalg.norm(steps, axis=1, keepdims=True) + 0.02 * scene_depth)
        seen = np.count_nonzero(self.landmarks.noise[:, 1 : len(self.poses)], axis=0)[-FREE:, None]
        return np.hstack([differences, steps]) / (deviation * _slack(seen))

    def _bearing(self) -> np.ndarray:
        """Which landmarks a free keyframe has seen."""
        return np.count_nonzero(self.landmarks.noise[:, max(0, len(self.poses) - FREE) :], axis=1) > 0

    def prune(self) -> None:
        """Forget the landmarks that bear on no free keyframe, and that turning the camera would not bring back."""
        marks = self.landmarks
        range_ratio = np.linalg.norm(self.points(self.poses[-1]), axis=1) / np.linalg.norm(
            homogeneous(marks.ray), axis=1
        )
        travel = np.linalg.norm(self.poses[marks.host, :3, 3] - self.poses[-1, :3, 3], axis=1) * marks.nearness
        findable = (marks.missed <= PATIENCE) & (marks.current | ((np.abs(np.log(range_ratio)) < 0.5) & (travel < 0.5)))
        self.landmarks = marks[self._bearing() | findable]
