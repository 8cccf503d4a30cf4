"""A step that rests on tracks."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from defeat_ros.data import State
from defeat_ros.estimation.local_map import LocalMap
from defeat_ros.estimation.tables import Landmarks
from defeat_ros.geometry import rigid
from defeat_ros.mapping.keyframe import MapUpdate
from defeat_ros.odometry.step import Sightings, Step
from defeat_ros.odometry.tuning import MOTION, TRAJECTORY
from defeat_ros.tracking.tracker import Fix


def tracked_step(fix: Fix, local_map: LocalMap, previous: Step) -> Step:
    ratios = np.sqrt(np.einsum("ni,ni->n", fix.points, fix.points))
    # Far from the optical axis a depth says little of the distance, so it counts as at least half of that.
    inverse_depth = _typical(fix.inverse_distances / np.maximum(fix.points[:, 2], ratios / 2))
    error_ratio = max(fix.error, TRAJECTORY.least_error) / TRAJECTORY.usual_error
    return Step(
        state=State.TRACKING,
        camera=previous.camera,
        map_from_camera=fix.map_from_camera,
        previous_from_current=rigid.inverse(previous.map_from_camera) @ fix.map_from_camera,
        covariance=np.linalg.inv(fix.hessian) * error_ratio**2,
        scene_depth=1 / max(inverse_depth, 1 / (MOTION.most_deepening * previous.scene_depth)),
        map_from_learnt=previous.map_from_learnt,
        drifts=False,
        sightings=_sightings(local_map.landmarks, fix.matches.rows, fix.matches.pixels, ratios),
        inliers=len(fix),
        reprojection_error=fix.error / previous.camera.focal,
    )


def with_keyframe_landmarks(step: Step, update: MapUpdate) -> Step:
    """The step of a keyframe, with its landmarks as adjusted, and with those that start in it."""
    local, new = update.map.local, update.new_tracks
    rows = local.landmarks.ids.searchsorted(np.concatenate([step.sightings.ids, new.ids]))
    ratios = np.linalg.norm(local.expected(local.poses[-1]).points[rows], axis=1)
    pixels = np.concatenate([step.sightings.pixels, new.pixels])
    return replace(step, sightings=_sightings(local.landmarks, rows, pixels, ratios))


def _typical(inverse_depths: np.ndarray) -> float:
    """The median, unless that is far beyond the nearest things, as where most tracks are on clouds."""
    ordered = np.sort(inverse_depths)
    middle = len(ordered) // 2
    return float(max(ordered[middle], ordered[max(middle, len(ordered) - MOTION.foreground)] / MOTION.most_beyond))


def _sightings(landmarks: Landmarks, rows: np.ndarray, pixels: np.ndarray, ratios: np.ndarray) -> Sightings:
    """`ratios` are of each landmark's distance from the frame to that from its host."""
    inverse_distances, information = landmarks.inverse_distances[rows], landmarks.information[rows]
    return Sightings(landmarks.ids[rows], pixels, inverse_distances / ratios, information * np.square(ratios**2))
