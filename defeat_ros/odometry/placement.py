"""The pose of one frame from its matches with the map, when no single guess can be trusted."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import homogeneous
from defeat_ros.odometry.adjustment import Solution, adjust
from defeat_ros.odometry.types import PoseGuess
from defeat_ros.odometry.window import Coasting, Window

LEAST_INLIERS = 15
_WIDTHS = (24.0, 8.0, 3.0, 1.5, 1.5)
CLEARLY_BETTER = 0.7
TOLERANCE = 3.0
"""Pixels within which a keypoint, not yet refined, agrees with a pose."""


@dataclass(frozen=True)
class Matches:
    rows: np.ndarray
    rays: np.ndarray
    focal: float
    miss: float
    """Pixels by which half of them miss the place that constant velocity gives."""


def place(window: Window, matches: Matches, coasting: Coasting, posenet: PoseGuess) -> Solution:
    """Refines the pose that constant velocity gives. Where that leaves many matches unexplained, or the
    landmarks have little parallax yet, PoseNet's pose and those of two minimal solvers compete with it.
    """
    problem = window.placing(matches.rows, matches.rays, np.full(len(matches.rows), 2.0), matches.focal, coasting)

    def refine(start: np.ndarray, widths: tuple[float, ...]) -> Solution:
        return adjust(problem, np.concatenate([window.poses, start[None]]), 1, [width / 2 for width in widths])

    # With no velocity yet, PoseNet's motion is a better start than standing still.
    start = posenet() if np.isinf(coasting.deviation) else None
    start = coasting.map_from_camera if start is None else start
    best = first = refine(start, _WIDTHS if matches.miss > _WIDTHS[2] else _WIDTHS[1:4])
    young = np.mean(problem.prior_deviation < 0.2 * problem.nearness) < 0.25
    if young or np.mean(agrees(best)) < 0.5:
        for start in (posenet(), *_from_landmarks(window, matches), *_from_last_keyframe(window, matches)):
            if start is not None and np.isfinite(start).all():
                best = min(best, refine(start, _WIDTHS[1:]), key=lambda solution: solution.cost)
    # Facing one wall, two motions fit about equally. The one that carries on from the last frame is the likelier.
    # Wrong matches add the same cost to every solution, so where they are many, only the count tells.
    explains_more = agrees(best).sum() > 1.1 * agrees(first).sum() + 2 * LEAST_INLIERS
    return best if explains_more or best.cost < CLEARLY_BETTER * first.cost else first


def agrees(solution: Solution) -> np.ndarray:
    return 2 * solution.errors < TOLERANCE


def _from_landmarks(window: Window, matches: Matches) -> Iterator[np.ndarray]:
    nearness = window.landmarks.nearness[matches.rows]
    points = (
        window.points(window.poses[-1])[matches.rows] / np.maximum(nearness, 1e-2 * nearness.mean() + 1e-9)[:, None]
    )
    found, turn, shift, _ = cv2.solvePnPRansac(
        points,
        matches.rays,
        np.eye(3),
        np.zeros(4),
        None,
        None,
        False,
        200,
        2 * TOLERANCE / matches.focal,
        flags=cv2.SOLVEPNP_AP3P,
    )
    if found:
        yield window.poses[-1] @ rigid.inverse(rigid.from_step(np.concatenate([shift, turn]).ravel()))


def _from_last_keyframe(window: Window, matches: Matches) -> Iterator[np.ndarray]:
    """By the essential matrix, which needs no depth: the landmarks give only the length of the translation."""
    points = window.points(window.poses[-1])[matches.rows]
    front = points[:, 2] > 0.1
    if front.sum() < LEAST_INLIERS:
        return
    before, after = points[front, :2] / points[front, 2:], matches.rays[front]
    essential, inliers = cv2.findEssentialMat(
        before, after, np.eye(3), cv2.USAC_DEFAULT, 0.99, 1.5 / matches.focal, 200
    )
    if essential is None or essential.shape != (3, 3):
        return
    *rotations, direction = cv2.decomposeEssentialMat(essential)
    rotation, keep = max(rotations, key=np.trace), inliers.ravel() > 0
    nearness = (window.landmarks.nearness[matches.rows][front] / points[front, 2])[keep]
    seen = homogeneous(after[keep])
    flow, lever = (
        np.cross(seen, homogeneous(before[keep]) @ rotation.T),
        np.cross(seen, direction.ravel()) * nearness[:, None],
    )
    length = np.median(-(flow * lever).sum(1) / ((lever * lever).sum(1) + 1e-12))
    yield window.poses[-1] @ rigid.inverse(rigid.transform(rotation, length * direction))
