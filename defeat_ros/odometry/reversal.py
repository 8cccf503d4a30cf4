"""The check for a map that is inside out.

Two views are explained nearly as well if near and far swap places and the camera goes the other way, turning to make up
for it. Adjustment cannot leave that solution by small steps, so the opposite one is solved too, and the two compete.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import homogeneous
from defeat_ros.odometry.adjustment import Problem, Solution, adjust
from defeat_ros.odometry.placement import CLEARLY_BETTER, LEAST_INLIERS
from defeat_ros.odometry.posenet import LEAST_PARALLAX
from defeat_ros.odometry.tracking import Tracks, prior_deviation
from defeat_ros.odometry.window import FREE, Window

_WIDTHS = (8.0, 4.0, 2.0, 1.0, 0.6, 0.6, 0.6)
_SUSPECT = 0.3
"""The correlation with the learnt depth below which landmarks are checked. The learnt depth does not decide."""
_POOR_FIT = 0.9
"""The `Tracks.width` from which they are checked all the same, as they are in a new map."""
_LEAST_GAIN = 20.0
"""In cost. A few tracks can favour any solution by chance."""


def turned_right(window: Window, tracks: Tracks, learnt: np.ndarray, focal: float) -> Window | None:
    """If the window is inside out, one to replace it: two keyframes, and the landmarks of `tracks` in their order.

    `tracks` are those of the newest keyframe, and `learnt` is the network's nearness for each.
    """
    newest = len(window.poses) - 1
    own = (window.landmarks.nearness / window.depth_ratios(window.poses[newest]))[tracks.rows]
    like_learnt = np.cov(own, learnt)[0, 1] >= _SUSPECT * own.std() * learnt.std()
    if like_learnt and tracks.width < _POOR_FIT and newest > 3:
        return None
    marks = window.rehosted(tracks.rows, np.full(len(own), newest))
    usable = np.flatnonzero(np.count_nonzero(marks.noise[:, :newest], axis=0) >= max(2 * LEAST_INLIERS, len(own) / 2))
    if not len(usable):
        return None
    earlier = usable[usable >= min(newest - FREE, usable[-1])][0]
    shared = np.flatnonzero(marks.noise[:, earlier])
    marks.ray, marks.prior = tracks.rays.copy(), learnt * (own[shared].mean() + 1e-9) / learnt[shared].mean()
    marks.prior_deviation, both = prior_deviation(marks.prior), marks[shared]
    problem = Problem(
        host=np.zeros_like(shared),
        ray=both.ray,
        nearness=both.prior,
        prior=both.prior,
        prior_deviation=marks.prior_deviation[shared],
        frame=np.ones_like(shared),
        landmark=np.arange(len(shared)),
        observed=both.seen[:, earlier],
        noise=np.hypot(both.noise[:, earlier], tracks.noise[shared]),
        focal=focal,
        inertia=np.zeros((0, 5)),
    )
    better = _rival(problem, rigid.inverse(window.poses[-1]) @ window.poses[earlier], both.nearness)
    if better is None:
        return None
    marks.seen[:, 0], marks.noise[:, 0] = marks.seen[:, earlier], marks.noise[:, earlier]
    marks.host[:], marks.noise[:, 1:], marks.nearness[:], marks.information[:] = 1, 0, marks.prior, 0
    marks.nearness[shared], marks.information[shared] = better.nearness, better.information
    return Window(marks, window.poses[earlier] @ np.array([np.eye(4), rigid.inverse(better.poses[1])]))


def _rival(problem: Problem, pose: np.ndarray, nearness: np.ndarray) -> Solution | None:
    """A solution that travels the other way than `pose`, if one fits clearly better than it does with `nearness`."""
    if np.linalg.norm(pose[:3, 3]) * nearness.mean() < LEAST_PARALLAX:
        return None  # A camera that mostly turns has little to reverse, and blur can pass for either direction.
    held = adjust(replace(problem, nearness=nearness), np.array([np.eye(4), pose]), 1, _WIDTHS[-1:])
    starts = pose, _mirrored(pose, homogeneous(problem.ray.mean(0)) / problem.prior.mean())
    solutions = (adjust(problem, np.array([np.eye(4), start]), 1, _WIDTHS) for start in starts)
    best = min(solutions, key=lambda solution: solution.cost)
    opposite = pose[:3, 3] @ best.poses[1, :3, 3] < 0
    return best if opposite and best.cost < min(CLEARLY_BETTER * held.cost, held.cost - _LEAST_GAIN) else None


def _mirrored(pose: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The camera on the other side of the line of sight to `centre`, turned so that it sees that point as before."""
    sight, position = centre / np.linalg.norm(centre), pose[:3, 3]
    opposite = 2 * sight * (sight @ position) - position
    before, after = ((centre - each) / np.linalg.norm(centre - each) for each in (position, opposite))
    turn = rigid.from_step(np.concatenate([np.zeros(3), np.cross(before, after)]))
    return rigid.transform(turn[:3, :3] @ pose[:3, :3], opposite)
