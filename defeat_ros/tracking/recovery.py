"""A first pose from descriptors, where the prediction or the flow cannot be trusted."""

from __future__ import annotations

from collections.abc import Iterator

import cv2
import numpy as np

from defeat_ros.estimation.local_map import LocalMap, Matches, Prediction
from defeat_ros.estimation.reprojection import isotropic
from defeat_ros.estimation.solver import Solution
from defeat_ros.geometry import rigid
from defeat_ros.tracking.matching import mutual_neighbours, nearby_neighbours
from defeat_ros.tracking.tuning import RECOVERY, TRACKING
from defeat_ros.tracking.view import View

_LEAST_FORWARD = 0.1
"""OpenCV's solvers take only bearings in front of the camera: those with at least this cosine."""
_FARTHEST = 100.0
"""Mean distances, at which P3P is given a landmark at infinity."""


def match_descriptors(view: View, rows: np.ndarray, descriptors: np.ndarray, expected: np.ndarray) -> Matches:
    """Near where the landmarks are `expected`, if that is where they turn out to be; else over the whole frame."""
    (keypoints, theirs), reach = view.keypoints(), RECOVERY.reach * view.camera.width
    ours, found = nearby_neighbours(descriptors, expected, theirs, keypoints, reach, RECOVERY.least_cosine)
    near = np.sum(np.abs(keypoints[found] - expected[ours]).max(1) < reach / 2)
    if near <= max(RECOVERY.plenty, RECOVERY.nearby_share * len(ours)):
        ours, found = mutual_neighbours(descriptors, theirs, RECOVERY.least_cosine)
    order = np.argsort(ours)
    return Matches(rows[ours[order]], keypoints[found[order]], isotropic(len(ours), TRACKING.rough_deviation))


def agrees(solution: Solution) -> np.ndarray:
    return solution.errors * TRACKING.rough_deviation < TRACKING.rough_tolerance


def is_young(local_map: LocalMap, rows: np.ndarray) -> bool:
    known = local_map.deviations[rows] < TRACKING.known * local_map.landmarks.inverse_distances[rows]
    return bool(np.count_nonzero(known) < TRACKING.young_share * len(rows))


def best_placement(
    local_map: LocalMap, matches: Matches, prediction: Prediction, posenet: np.ndarray | None
) -> Solution:
    """Refines the predicted pose. Where that leaves many matches unexplained, or the landmarks have little parallax
    yet, PoseNet's pose and those of two minimal solvers compete with it.
    """
    # With no velocity yet, PoseNet's motion is a better start than standing still.
    start = prediction.map_from_camera if posenet is None or np.isfinite(prediction.deviation) else posenet
    best = first = local_map.place(matches, start, prediction, TRACKING.rough_widths)
    if is_young(local_map, matches.rows) or np.mean(agrees(first)) < RECOVERY.doubtful_share:
        for rival in (posenet, *_minimal_solutions(local_map, matches)):
            if rival is not None and np.isfinite(rival).all():
                solution = local_map.place(matches, rival, prediction, TRACKING.rough_widths[1:])
                best = min(best, solution, key=lambda each: each.cost)
    # Facing one wall, two motions fit about equally. The one that carries on from the last frame is the likelier.
    # Wrong matches add the same cost to every solution, so where they are many, only the count tells.
    explains_more = agrees(best).sum() > RECOVERY.clearly_more * agrees(first).sum() + 2 * TRACKING.least_inliers
    has_failed = agrees(first).sum() < TRACKING.least_inliers
    return best if has_failed or explains_more or best.cost < RECOVERY.clearly_better * first.cost else first


def _minimal_solutions(local_map: LocalMap, matches: Matches) -> Iterator[np.ndarray | None]:
    map_from_keyframe, camera = local_map.poses[-1], local_map.camera
    points, bearings = local_map.expected(map_from_keyframe).points[matches.rows], camera.bearings(matches.pixels)
    front = (points[:, 2] > _LEAST_FORWARD) & (bearings[:, 2] > _LEAST_FORWARD)
    if front.sum() < TRACKING.least_inliers:
        return
    points, rays = points[front], bearings[front] / bearings[front, 2:]
    inverse_distances = local_map.landmarks.inverse_distances[matches.rows[front]]
    for solver in (_by_p3p, _by_essential_matrix):
        camera_from_keyframe = solver(points, inverse_distances, rays, TRACKING.rough_tolerance / camera.focal)
        yield None if camera_from_keyframe is None else map_from_keyframe @ rigid.inverse(camera_from_keyframe)


def _by_p3p(points: np.ndarray, inverse_distances: np.ndarray, rays: np.ndarray, tolerance: float) -> np.ndarray | None:
    points = points / np.maximum(inverse_distances, inverse_distances.mean() / _FARTHEST + 1e-9)[:, None]
    found, turn, shift, _ = cv2.solvePnPRansac(
        points,
        np.ascontiguousarray(rays[:, :2]),
        np.eye(3),
        np.zeros(4),
        iterationsCount=RECOVERY.ransac_draws,
        reprojectionError=2 * tolerance,
        flags=cv2.SOLVEPNP_AP3P,
    )
    return rigid.from_step(np.concatenate([shift, turn]).ravel()) if found else None


def _by_essential_matrix(
    points: np.ndarray, inverse_distances: np.ndarray, rays: np.ndarray, tolerance: float
) -> np.ndarray | None:
    """It needs no depth: the landmarks give only the length of the translation."""
    before = points / points[:, 2:]
    essential, inliers = cv2.findEssentialMat(
        before[:, :2].copy(),
        rays[:, :2].copy(),
        np.eye(3),
        cv2.USAC_DEFAULT,
        0.99,
        tolerance / 2,
        RECOVERY.ransac_draws,
    )
    if essential is None or essential.shape != (3, 3):
        return None
    *rotations, direction = cv2.decomposeEssentialMat(essential)
    rotation, keep = max(rotations, key=np.trace), inliers.ravel() > 0
    flow = np.cross(rays[keep], before[keep] @ rotation.T)
    lever = np.cross(rays[keep], direction.ravel()) * (inverse_distances / points[:, 2])[keep, None]
    length = np.median(-(flow * lever).sum(1) / ((lever * lever).sum(1) + 1e-12))
    return rigid.transform(rotation, length * direction)
