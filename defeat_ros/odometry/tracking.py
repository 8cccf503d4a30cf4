"""Finding the map's landmarks in a new frame, to a fraction of a pixel, and starting new ones."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from defeat_ros.geometry.camera import Camera
from defeat_ros.odometry import patches
from defeat_ros.odometry.adjustment import adjust
from defeat_ros.odometry.placement import LEAST_INLIERS, Matches, agrees, place
from defeat_ros.odometry.types import PoseGuess, View
from defeat_ros.odometry.window import LENGTH, PATIENCE, Coasting, Landmarks, Window
from defeat_ros.tracking.matching import mutual_neighbours, nearby_neighbours

_CELLS = 1100
"""The image is cut into this many cells, and a new landmark starts only in an empty one."""
_LEAST_NOISE, _SLIP_NOISE = 0.5, 10.0
_ENOUGH = 550
_LEAST_SHARPNESS = 0.4
_LEAST_COSINE = 0.6
_REACH = 0.05
"""Of the first search for a landmark, as a share of the image's width."""
_PLENTY = 200
"""Matches that this search must give. With fewer, repeated texture could pass for the expected place."""
_LEAST_CORRELATION = 0.8
_UNREFINED_NOISE = 6.0
_PRIOR_DEVIATION = 1.0


@dataclass(frozen=True)
class Tracks:
    """The landmarks found in a frame, all in agreement with its pose."""

    map_from_camera: np.ndarray
    covariance: np.ndarray
    rows: np.ndarray
    keypoints: np.ndarray
    rays: np.ndarray
    noise: np.ndarray
    nearness: np.ndarray
    """In each landmark's host, with this frame's parallax counted."""
    error: float
    """The median reprojection error, in pixels."""
    width: float
    """Of the robust kernel that suits this frame's sharpness."""


def track(
    window: Window,
    view: View,
    image: np.ndarray,
    previous: View,
    coasting: Coasting,
    posenet: PoseGuess,
) -> Tracks | None:
    """`image` is the view's, smoothed. Updates what the landmarks remember of their last sighting."""
    marks, camera = window.landmarks, view.camera
    keypoint = np.full(len(marks), -1)
    alive = marks.missed <= PATIENCE
    points = window.points(coasting.map_from_camera)
    pixels = camera.pixels(points[:, :2] / np.maximum(points[:, 2:], 0.05))
    sought = np.flatnonzero(alive & (marks.current | ((points[:, 2] > 0.05) & camera.contains(pixels))))
    rows, found = _match(marks.descriptor[sought], pixels[sought], view)
    rays = camera.rays(view.xy[found])
    valid = np.isfinite(rays[:, 0])
    rows, found, rays = sought[rows[valid]], found[valid], rays[valid]
    coarse = None
    if len(rows) >= LEAST_INLIERS:
        miss = float(np.median(np.hypot(*(view.xy[found] - pixels[rows]).T)))
        coarse = place(window, Matches(rows, rays, camera.focal, miss), coasting, posenet)
    if coarse is not None and (inliers := agrees(coarse)).sum() >= LEAST_INLIERS:
        pose, keypoint[rows[inliers]] = coarse.poses[-1], found[inliers]
    else:
        pose = coasting.map_from_camera if (guess := posenet()) is None else guess

    pixels, slopes, in_front = _project(window, pose, camera)
    expected, matched = alive & in_front & view.sees(pixels, patches.RADIUS), keypoint >= 0
    pixels[matched] = view.xy[keypoint[matched]]
    followed = np.flatnonzero(expected & ~matched & marks.current)
    pixels[followed] = _follow(previous.grey, view.grey, marks.pixel[followed], pixels[followed])
    rows = np.flatnonzero(in_front & (matched | expected) & view.sees(pixels, patches.RADIUS))

    starts = np.concatenate([slopes[rows] @ marks.shape[rows], pixels[rows, :, None]], 2)
    warps, correlation = patches.align(image, marks.patch[rows], marks.solver[rows], starts)
    area = warps[:, 0, 0] * warps[:, 1, 1] - warps[:, 0, 1] * warps[:, 1, 0]
    refined = (
        (correlation > _LEAST_CORRELATION)
        & (np.hypot(*(warps[..., 2] - pixels[rows]).T) < 3)
        & (area > 0.25)
        & (area < 6)
    )
    pixels[rows[refined]] = warps[refined, :, 2]
    marks.shape[rows[refined]] = np.linalg.solve(slopes[rows[refined]], warps[refined, :, :2])
    noise = np.where(
        refined,
        np.minimum(
            np.hypot(_LEAST_NOISE, _SLIP_NOISE * patches.slip(marks.solver[rows], correlation)), _UNREFINED_NOISE
        ),
        _UNREFINED_NOISE,
    )
    rays = camera.rays(pixels[rows])
    # A keypoint alone is good to a pixel, which is worth having only while sharp tracks are scarce.
    keep = (refined | (matched[rows] & (refined.sum() < 150))) & np.isfinite(rays[:, 0])
    rows, rays, noise = rows[keep], rays[keep], noise[keep]

    marks.current[:] = False
    if len(view.xy) >= 2 * LEAST_INLIERS:  # A frame with nothing in it says nothing against a landmark.
        marks.missed[expected] += (view.stamp - previous.stamp) / 1e9
    if len(rows) < LEAST_INLIERS:
        return None
    solution = adjust(
        window.placing(rows, rays, noise, camera.focal, coasting),
        np.concatenate([window.poses, pose[None]]),
        1,
        (3.0, 1.2, 0.6, 0.6),
    )
    width = float(np.clip(2.5 * np.median(solution.errors), 0.4, 1.0))
    good = solution.errors < 3 * width
    if good.sum() < max(LEAST_INLIERS, 0.3 * len(rows)) or not np.isfinite(solution.poses).all():
        return None
    rows, error = rows[good], float(np.median((solution.errors * noise)[good]))
    marks.current[rows], marks.missed[rows], marks.pixel[rows] = True, 0, pixels[rows]
    renewed = rows[matched[rows]]
    marks.descriptor[renewed] = view.descriptors[keypoint[renewed]]
    return Tracks(
        solution.poses[-1],
        solution.covariance,
        rows,
        keypoint[rows],
        rays[good],
        noise[good],
        solution.nearness[good],
        error,
        width,
    )


def _match(descriptors: np.ndarray, expected: np.ndarray, view: View) -> tuple[np.ndarray, np.ndarray]:
    """Near where the landmarks are expected, if that is where they turn out to be; else over the whole frame."""
    reach = _REACH * view.camera.width
    rows, found = nearby_neighbours(descriptors, expected, view.descriptors, view.xy, reach, _LEAST_COSINE)
    if np.sum(np.abs(view.xy[found] - expected[rows]).max(1) < reach / 2) > max(_PLENTY, 0.6 * len(rows)):
        return rows, found
    return mutual_neighbours(descriptors, view.descriptors, _LEAST_COSINE)


def _project(window: Window, map_from_camera: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each landmark's pixel, the (M, 2, 2) derivative of that by its ray, and whether it is in front."""
    points = np.stack([window.points(map_from_camera, offset) for offset in 1e-4 * np.eye(3, 2, -1)])
    pixels = camera.pixels(points[..., :2] / np.maximum(points[..., 2:], 0.05))
    slopes = (pixels[1:] - pixels[0]).transpose(1, 2, 0) / 1e-4
    return pixels[0], slopes, (points[0, :, 2] > 0.05) & (np.linalg.det(slopes) > 1)


def _follow(before: np.ndarray, after: np.ndarray, pixels: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """Optical flow, for landmarks on which no keypoint fell this time."""
    if not len(pixels):
        return guesses
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.1)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        before,
        after,
        pixels.astype(np.float32),
        guesses.astype(np.float32),
        None,
        None,
        (16, 16),
        1,
        stop,
        cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    return np.where(found > 0, moved, guesses)


def fresh_keypoints(view: View, image: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """Keypoints to start landmarks on, spread among the `taken` pixels: more densely if texture is scarce."""
    # Keypoints on bare walls fill cells and give no tracks.
    sharp = patches.sharpness(image, view.xy) > _LEAST_SHARPNESS
    for cells in (_CELLS, 2 * _CELLS, 4 * _CELLS):
        fresh = _best_in_empty_cells(view, sharp, taken, np.sqrt(view.camera.width * view.camera.height / cells))
        if len(fresh) + len(taken) >= _ENOUGH:
            break
    return fresh


def _best_in_empty_cells(view: View, sharp: np.ndarray, taken: np.ndarray, side: float) -> np.ndarray:
    occupied = np.zeros((int(view.camera.height / side * 4) + 2, int(view.camera.width / side * 4) + 2), np.uint8)
    x, y = (np.clip(taken, 0, np.subtract(view.camera.size, 1)) / side * 4).astype(int).T
    occupied[y, x] = 1
    x, y = (view.xy / side * 4).astype(int).T
    free = np.flatnonzero(
        (cv2.dilate(occupied, np.ones((5, 5), np.uint8))[y, x] == 0) & sharp & view.sees(view.xy, patches.RADIUS + 1)
    )
    return free[np.unique(y[free] // 4 * occupied.shape[1] + x[free] // 4, return_index=True)[1]]


def prior_deviation(learnt: np.ndarray) -> np.ndarray:
    return _PRIOR_DEVIATION * np.hypot(learnt, np.median(learnt) if len(learnt) else 0)


def new_landmarks(
    view: View, image: np.ndarray, keypoints: np.ndarray, host: int, map_from_learnt: float, first_id: int
) -> tuple[Landmarks, np.ndarray]:
    """Landmarks at the learnt depth, on those of these keypoints that can be tracked; and which those are."""
    xy = view.xy[keypoints].astype(float)
    patch, solver = patches.cut(image, xy)
    rays, right, below = (view.camera.rays(xy + offset) for offset in np.eye(3, 2, -1))
    shape = np.stack([right - rays, below - rays], 2)
    keep = (np.abs(rays).max(1, initial=0) < 3) & np.isfinite(shape).all((1, 2))
    count = int(keep.sum())
    nearness = view.learnt_nearness(rays[keep]) / map_from_learnt
    landmarks = Landmarks(
        id=first_id + np.arange(count),
        host=np.full(count, host),
        ray=rays[keep],
        nearness=nearness,
        information=np.zeros(count),
        prior=nearness.copy(),
        prior_deviation=prior_deviation(nearness),
        seen=np.zeros((count, LENGTH, 2)),
        noise=np.zeros((count, LENGTH)),
        descriptor=view.descriptors[keypoints[keep]],
        patch=patch[keep],
        solver=solver[keep],
        shape=shape[keep],
        pixel=xy[keep],
        current=np.ones(count, bool),
        missed=np.zeros(count),
    )
    return landmarks, keypoints[keep]
