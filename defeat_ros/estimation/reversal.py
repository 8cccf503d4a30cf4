"""The check for a map that is inside out: the Necker reversal.

Two views are explained nearly as well if near and far swap places and the camera goes the other way, turning to make up
for it. Adjustment cannot leave that solution by small steps, so the opposite one is solved too, and the two compete.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from defeat_ros.estimation.factors import DepthPrior
from defeat_ros.estimation.reprojection import Reprojection, isotropic
from defeat_ros.estimation.solver import Problem, Solution, solve
from defeat_ros.estimation.state import State, pose_columns
from defeat_ros.estimation.tables import KeyframeObservations, Landmarks, Observations
from defeat_ros.estimation.tuning import REVERSAL, WINDOW
from defeat_ros.estimation.window import Window, rehosted
from defeat_ros.geometry import rigid
from defeat_ros.geometry.lens import pixels_of


def undo_reversal(window: Window, seen: Observations, learnt: np.ndarray, width: float) -> bool:
    """If the window is inside out, restarts it from two keyframes and the landmarks that the newest has `seen`.

    `learnt` is the network's inverse distance for each of those, and `width` the kernel's that suited them.
    """
    keyframes, before = window.keyframes, window.landmarks[window.landmarks.ids.searchsorted(seen.ids)]
    marks = rehosted(before, np.full(len(seen), keyframes.ids[-1]), keyframes)
    own = marks.inverse_distances
    is_like_learnt = np.cov(own, learnt)[0, 1] >= REVERSAL.suspect_correlation * own.std() * learnt.std()
    if is_like_learnt and width < REVERSAL.suspect_width and len(keyframes) > WINDOW.young:
        return False
    earlier = _earlier_view(window, before)
    if earlier is None:
        return False

    shared, row = seen.ids.searchsorted(earlier.ids), int(keyframes.rows(earlier.keyframes[0]))
    priors = learnt * (own[shared].mean() + 1e-9) / learnt[shared].mean()
    fresh = Landmarks.at_learnt(
        seen.ids, keyframes.ids[-1], window.camera.bearings(seen.pixels), marks.tangents, priors
    )
    earlier = replace(earlier, covariances=earlier.covariances + seen.covariances[shared])
    pose = rigid.inverse(keyframes.poses[-1]) @ keyframes.poses[row]
    better = _opposite_solution(window, fresh[shared], earlier, pose, own[shared])
    if better is None:
        return False

    inverse_distances, information = priors.copy(), np.zeros(len(priors))
    inverse_distances[shared], information[shared] = better.state.inverse_distances, better.information
    poses = keyframes.poses[row] @ np.array([np.eye(4), rigid.inverse(better.state.poses[1])])
    fresh = replace(fresh, inverse_distances=inverse_distances, information=information)
    window.restart(replace(keyframes[np.array([row, -1])], poses=poses), fresh, earlier)
    return True


def _earlier_view(window: Window, landmarks: Landmarks) -> KeyframeObservations | None:
    """These landmarks in the oldest recent keyframe that saw enough of them, as their host or not."""
    hosted = KeyframeObservations(
        landmarks.ids,
        pixels_of(window.camera.lens, landmarks.bearings),
        isotropic(len(landmarks), REVERSAL.host_deviation),
        landmarks.hosts,
    )
    views = window.observations[np.isin(window.observations.ids, landmarks.ids)] + hosted
    counts = np.bincount(window.keyframes.rows(views.keyframes), minlength=len(window.keyframes))[:-1]
    usable = np.flatnonzero(counts >= max(REVERSAL.least_shared, len(landmarks) / 2))
    if not len(usable):
        return None
    row = usable[usable >= min(len(counts) - REVERSAL.reach, usable[-1])][0]
    return views[views.keyframes == window.keyframes.ids[row]].by_id()


def _opposite_solution(
    window: Window, landmarks: Landmarks, seen: Observations, pose: np.ndarray, inverse_distances: np.ndarray
) -> Solution | None:
    """One that travels the other way than `pose`, if it fits clearly better than that does with `inverse_distances`."""
    if np.linalg.norm(pose[:3, 3]) * inverse_distances.mean() < REVERSAL.least_parallax:
        return None
    count, camera = len(seen), window.camera
    hosts, frames = np.zeros(count, int), np.ones(count, int)
    reprojection = Reprojection(
        hosts, landmarks.bearings, np.arange(count), frames, seen.pixels, seen.covariances, camera.least_cosine
    )
    factors = reprojection, DepthPrior(landmarks.priors, landmarks.prior_deviations)
    problem = Problem(factors, pose_columns(np.array(1)), 1 / float(np.median(landmarks.priors)))

    def solved(start: np.ndarray, guesses: np.ndarray, widths: tuple[float, ...]) -> Solution:
        return solve(problem, State(np.array([np.eye(4), start]), np.zeros(2), camera.lens, guesses), widths)

    held = solved(pose, inverse_distances, REVERSAL.widths[-1:])
    starts = pose, _mirrored(pose, landmarks.bearings.mean(0) / landmarks.priors.mean())
    best = min((solved(start, landmarks.priors, REVERSAL.widths) for start in starts), key=lambda each: each.cost)
    is_opposite = pose[:3, 3] @ best.state.poses[1, :3, 3] < 0
    is_better = best.cost < min(REVERSAL.clearly_better * held.cost, held.cost - REVERSAL.least_gain)
    return best if is_opposite and is_better else None


def _mirrored(pose: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The camera on the other side of the line of sight to `centre`, turned so that it sees that point as before."""
    sight, position = centre / np.linalg.norm(centre), pose[:3, 3]
    opposite = 2 * sight * (sight @ position) - position
    before, after = ((centre - each) / np.linalg.norm(centre - each) for each in (position, opposite))
    turn = rigid.from_step(np.concatenate([np.zeros(3), np.cross(before, after)]))
    return rigid.transform(turn[:3, :3] @ pose[:3, :3], opposite)
