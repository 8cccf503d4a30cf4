"""The estimator: a sliding window of keyframes, the landmarks that they see, and the scale."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from defeat_ros.estimation.factors import DepthPrior, Factor, StepPrior
from defeat_ros.estimation.local_map import LocalMap, loosening
from defeat_ros.estimation.prior import Prior
from defeat_ros.estimation.reprojection import Reprojection
from defeat_ros.estimation.scale import Readings, Scale, scale_factors
from defeat_ros.estimation.solver import Problem, solve, without_landmarks
from defeat_ros.estimation.state import State, pose_columns, scale_columns
from defeat_ros.estimation.tables import KeyframeObservations, Keyframes, Landmarks, Observations
from defeat_ros.estimation.tuning import SCALE, SOLVER, WINDOW
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Camera

_NO_LANDMARKS = np.zeros(0)


class Window:
    """For each keyframe: `add_keyframe`, `add_drift`, `adjust`, any `add_reading`, `update_scale`, `forget`, `retire`
    and `add_landmarks`.
    """

    def __init__(self, camera: Camera, first: Keyframes, source: str) -> None:
        self.camera, self.keyframes, self.landmarks = camera, first, Landmarks.none()
        self.observations: KeyframeObservations = Observations.none().in_keyframe(0)
        self.scale = Scale(source)
        self._readings, self._rejected = Readings.none(), 0
        self._prior = Prior.empty(self._state())
        self._width = 1.0
        """Of the kernel that suited the latest keyframe."""

    def local_map(self) -> LocalMap:
        return LocalMap(self.camera, self.keyframes.poses, self.keyframes.rows(self.landmarks.hosts), self.landmarks)

    def add_landmarks(self, new: Landmarks) -> None:
        self.landmarks += new

    def add_keyframe(
        self, stamp: int, map_from_camera: np.ndarray, seen: Observations, inverse_distances: np.ndarray
    ) -> int:
        """Gives its id. `inverse_distances` are first guesses for the landmarks `seen`."""
        keyframe, log_scale = int(self.keyframes.ids[-1]) + 1, float(self.keyframes.log_scales[-1])
        self.keyframes += Keyframes.one(keyframe, stamp, map_from_camera, log_scale, 0.0)
        self.observations += seen.in_keyframe(keyframe)
        guesses = _changed(
            self.landmarks.inverse_distances, self.landmarks.ids.searchsorted(seen.ids), inverse_distances
        )
        self.landmarks = replace(self.landmarks, inverse_distances=guesses)
        self._prior = self._prior.with_frame(map_from_camera, log_scale)
        return keyframe

    def adjust(self, width: float, scene_depth: float) -> None:
        """Bundle adjustment of poses, landmarks and scale. Observations that still disagree are dropped."""
        count = len(self.keyframes)
        free = np.arange(max(1, count - WINDOW.free), count)
        active = self._seen_since(free[0])
        if not active.any():
            return
        landmarks, used = self.landmarks[active], active[self.landmarks.ids.searchsorted(self.observations.ids)]
        factors = [*self._vision(landmarks, self.observations[used]), self._step_prior(free, scene_depth)]
        columns = pose_columns(free).ravel()
        if not self.scale.waiting:
            factors += scale_factors(self._readings, self.keyframes)
            columns = np.sort(np.concatenate([columns, scale_columns(np.arange(count))]))
        widths = [width] * WINDOW.steps if count > WINDOW.young else [2 * width] * WINDOW.steps + [width] * 5
        solution = solve(Problem(factors, columns, scene_depth, self._prior), self._state(landmarks), widths)

        state, information = solution.state, solution.information
        if count <= WINDOW.unanchored:
            state, information = _in_the_same_unit(state, information, landmarks)
        self._width = width
        self.keyframes = replace(self.keyframes, poses=state.poses, log_scales=state.log_scales)
        self.observations = self.observations[_changed(~used, used, solution.errors < SOLVER.outlier_widths * width)]
        self._update_landmarks(active, state.inverse_distances, information)

    def add_reading(self, reading: Readings) -> None:
        """Of the scale. One that contradicts the estimate is left out, but a run of them makes it give way."""
        later = self.keyframes.rows(reading.keyframes)[0, 1]
        innovation = float(reading.log_scales(self.keyframes)[0] - self.keyframes.log_scales[later])
        variance = float(reading.deviations[0]) ** 2
        if innovation**2 <= SCALE.gate**2 * (self.scale.variance + variance):
            self._readings, self._rejected = self._readings + reading, 0
            if self.scale.waiting:
                self.scale = replace(self.scale, variance=variance)
                self.update_scale()
            return
        self._rejected += 1
        if self._rejected >= SCALE.run:
            self.add_drift(min(abs(innovation) / 4, SCALE.doubt))

    def add_drift(self, drift: float) -> None:
        """To the scale at the newest keyframe."""
        drifts = _changed(self.keyframes.drifts, -1, math.hypot(self.keyframes.drifts[-1], drift))
        self.keyframes = replace(self.keyframes, drifts=drifts)
        self.scale = replace(self.scale, variance=self.scale.variance + drift**2)

    def update_scale(self) -> None:
        """With the poses held, since what is wanted is the scale of the map as it now stands."""
        if self.scale.waiting:
            return
        columns = scale_columns(np.arange(len(self.keyframes)))
        problem = Problem(scale_factors(self._readings, self.keyframes), columns, 1.0, self._prior)
        solution = solve(problem, self._state(), [np.inf])
        self.keyframes = replace(self.keyframes, log_scales=solution.state.log_scales)
        variance = float(np.linalg.inv(solution.hessian)[-1, -1])
        self.scale = Scale(self.scale.source, math.exp(solution.state.log_scales[-1]), variance)

    def forget(self, given_up: np.ndarray) -> None:
        """Marginalises the landmarks that no recent keyframe has seen, and that will not be found again: those with
        the ids `given_up`, and those that the camera has left behind.
        """
        marks, poses = self.landmarks, self.keyframes.poses
        zoom = np.log(np.linalg.norm(self.local_map().expected(poses[-1]).points, axis=1) + 1e-9)
        travel = np.linalg.norm(poses[:, :3, 3] - poses[-1, :3, 3], axis=1)[self.keyframes.rows(marks.hosts)]
        left_behind = np.maximum(np.abs(zoom), travel * marks.inverse_distances) > WINDOW.most_zoom
        recent = max(0, len(self.keyframes) - WINDOW.recent)
        gone = (left_behind | np.isin(marks.ids, given_up)) & ~self._seen_since(recent)
        of_gone = gone[marks.ids.searchsorted(self.observations.ids)]
        if of_gone.any():
            factors = self._vision(marks[gone], self.observations[of_gone])
            self._prior = without_landmarks(factors, self._state(marks[gone]), self._width, self._prior)
        self.landmarks, self.observations = marks[~gone], self.observations[~of_gone]

    def retire(self, scene_depth: float) -> Keyframes:
        """Marginalises the oldest keyframe if the window is full, and hands it on."""
        retired = self.keyframes[: int(len(self.keyframes) > WINDOW.length)]
        if not len(retired):
            return retired
        self._rehost(int(retired.ids[0]))
        own = self._readings.keyframes[:, 0] == retired.ids[0]
        factors: list[Factor] = [self._step_prior(np.array([1]), scene_depth)]
        factors += scale_factors(self._readings[own], self.keyframes[:2])
        self._prior = without_landmarks(factors, self._state(), self._width, self._prior).without_oldest()
        self.keyframes, self._readings = self.keyframes[1:], self._readings[~own]
        return retired

    def restart(self, keyframes: Keyframes, landmarks: Landmarks, observations: KeyframeObservations) -> None:
        """Replaces a map that was wrong. Its scale carries over as a guess."""
        self.keyframes, self.landmarks, self.observations = keyframes, landmarks, observations
        self._prior, self._readings = Prior.empty(self._state()), Readings.none()
        if not self.scale.waiting:
            self._readings = Readings.of_unit(keyframes.ids[0], self.scale.unit, math.sqrt(self.scale.variance))

    def _state(self, landmarks: Landmarks | None = None) -> State:
        inverse_distances = _NO_LANDMARKS if landmarks is None else landmarks.inverse_distances
        return State(self.keyframes.poses, self.keyframes.log_scales, self.camera.lens, inverse_distances)

    def _seen_since(self, row: int) -> np.ndarray:
        """Which landmarks the keyframes from this row on have seen, other than as their host."""
        first = self.observations.keyframes.searchsorted(self.keyframes.ids[row])
        seen = np.zeros(len(self.landmarks), bool)
        seen[self.landmarks.ids.searchsorted(self.observations.ids[first:])] = True
        return seen

    def _vision(self, landmarks: Landmarks, seen: KeyframeObservations) -> list[Factor]:
        reprojection = Reprojection(
            self.keyframes.rows(landmarks.hosts),
            landmarks.bearings,
            landmarks.ids.searchsorted(seen.ids),
            self.keyframes.rows(seen.keyframes),
            seen.pixels,
            seen.covariances,
            self.camera.least_cosine,
        )
        return [reprojection, DepthPrior(landmarks.priors, landmarks.prior_deviations)]

    def _step_prior(self, later: np.ndarray, scene_depth: float) -> StepPrior:
        """Holds the step to each of these keyframes loosely as it is."""
        positions = self.keyframes.poses[:, :3, 3]
        steps = positions[later] - positions[later - 1]
        tracks = np.bincount(self.keyframes.rows(self.observations.keyframes), minlength=len(positions))[later]
        lengths = np.linalg.norm(steps, axis=1) + WINDOW.least_step * scene_depth
        return StepPrior(np.column_stack([later - 1, later]), steps, WINDOW.step_freedom * lengths * loosening(tracks))

    def _update_landmarks(self, chosen: np.ndarray, inverse_distances: np.ndarray, information: np.ndarray) -> None:
        marks = self.landmarks
        inverse_distances = _changed(marks.inverse_distances, chosen, inverse_distances)
        information = _changed(marks.information, chosen, information)
        # Learnt depth errs in patterns, so once parallax knows better, its pull would add up to a drift of scale.
        priors = np.where(
            information * marks.prior_deviations**2 > WINDOW.outweighing**2, inverse_distances, marks.priors
        )
        self.landmarks = replace(marks, inverse_distances=inverse_distances, information=information, priors=priors)

    def _rehost(self, oldest: int) -> None:
        """Its landmarks move to the next keyframe that saw them, and what it saw is dropped."""
        seen = self.observations[self.observations.keyframes != oldest]
        marks, rows = self.landmarks, self.landmarks.ids.searchsorted(seen.ids)
        orphans = marks.hosts == oldest
        candidates = np.flatnonzero(orphans[rows])
        moving, first = np.unique(rows[candidates], return_index=True)
        moved = rehosted(marks[moving], seen.keyframes[candidates[first]], self.keyframes)
        self.landmarks = (marks[~orphans] + moved).by_id()
        self.observations = seen[_changed(np.ones(len(seen), bool), candidates[first], False)]


def rehosted(landmarks: Landmarks, heirs: np.ndarray, keyframes: Keyframes) -> Landmarks:
    """The landmarks as given in other keyframes, with what is known of them as their prior."""
    heir_from_map = rigid.inverse(keyframes.poses)[keyframes.rows(heirs)]
    heir_from_host = (heir_from_map @ keyframes.poses[keyframes.rows(landmarks.hosts)])[:, :3]
    points = np.einsum("mij,mj->mi", heir_from_host, np.column_stack([landmarks.bearings, landmarks.inverse_distances]))
    ratios = np.maximum(np.linalg.norm(points, axis=1), 1e-3)
    inverse_distances = landmarks.inverse_distances / ratios
    return Landmarks(
        landmarks.ids,
        heirs,
        points / ratios[:, None],
        np.einsum("mij,mkj->mki", heir_from_host[..., :3], landmarks.tangents, order="C") / ratios[:, None, None],
        inverse_distances,
        landmarks.information * ratios**4,
        inverse_distances,
        np.minimum(WINDOW.rehosting_doubt * landmarks.deviations, landmarks.prior_deviations) / ratios**2,
    )


def _in_the_same_unit(state: State, information: np.ndarray, before: Landmarks) -> tuple[State, np.ndarray]:
    """In a new map little holds the unit, so it is set back to that of the landmarks already measured."""
    if before.measured.sum() <= WINDOW.least_measured:
        return state, information
    growth = float(np.median(state.inverse_distances[before.measured] / before.inverse_distances[before.measured]))
    if not 1 / WINDOW.most_growth < growth < WINDOW.most_growth:
        return state, information
    poses = state.poses.copy()
    poses[:, :3, 3] += (growth - 1) * (poses[:, :3, 3] - poses[0, :3, 3])
    return state._replace(poses=poses, inverse_distances=state.inverse_distances / growth), information * growth**2


def _changed(column: np.ndarray, rows: np.ndarray | int, values: np.ndarray | float) -> np.ndarray:
    """A copy, since snapshots share the tables' columns."""
    column = column.copy()
    column[rows] = values
    return column
