"""Dense labels: optical flow to two neighbours, triangulated with our odometry's poses.

Landmarks alone say nothing of most surfaces, and the warp losses find them only slowly.
"""

from __future__ import annotations

import os

import cv2
import numpy as np

from defeat_ros.geometry.camera import Camera, pixel_grid, ray_grid
from defeat_ros.geometry.images import resize, sample, size_within

from .clips import Clip

_PIXELS = 120_000
_COUNT = 3000
_FLOW_NOISE = 0.3
"""Pixels, where the texture is good."""


def _measure(
    grey: np.ndarray, other: np.ndarray, camera: Camera, motion: np.ndarray, guess: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's nearness and its deviation. The neighbour is first warped by `guess`, which leaves little flow."""
    projection = (camera.matrix @ motion[:3]).astype(np.float32)
    turned, shift = cv2.transform(ray_grid(camera), projection[:, :3]), projection[:, 3]
    points = turned + guess[..., None] * shift
    z = np.maximum(points[..., 2:], 0.05)
    guessed = points[..., :2] / z
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flow.setFinestScale(0)
    flow.setGradientDescentIterations(12)
    flow.setVariationalRefinementIterations(2)
    flow.setPatchStride(4)
    landed = sample(guessed, pixel_grid(camera.size) + flow.calc(grey, sample(other, guessed), None))  # type: ignore[call-overload]

    along, gap = shift[:2] - landed * shift[2], landed * turned[..., 2:] - turned[..., :2]
    length = np.hypot(along[..., 0], along[..., 1]) + 1e-6
    nearness = (along[..., 0] * gap[..., 0] + along[..., 1] * gap[..., 1]) / length**2
    off_line = np.abs(along[..., 0] * gap[..., 1] - along[..., 1] * gap[..., 0]) / length

    ours, theirs = grey.astype(np.float32), sample(other, landed).astype(np.float32)
    slope = (cv2.Scharr(ours, -1, 1, 0) * along[..., 0] + cv2.Scharr(ours, -1, 0, 1) * along[..., 1]) / (32 * length)
    mismatch = np.maximum(cv2.blur((ours - theirs) ** 2, (5, 5)) - cv2.blur(ours - theirs, (5, 5)) ** 2, 0)
    noise = np.sqrt(_FLOW_NOISE**2 + off_line**2 + (mismatch + 1) / (cv2.blur(slope**2, (5, 5)) + 1e-3) / 2)
    return nearness, np.where(camera.contains(landed, 1), noise * z[..., 0] / length, np.inf)


def _triangulate(clip: Clip, frame: int) -> np.ndarray:
    others = dict.fromkeys(clip.neighbours(frame, 0.06) + clip.neighbours(frame, 0.03) + clip.neighbours(frame, 0.12))
    if len(others) < 2:
        return np.zeros((0, 4), np.float32)
    camera = clip.camera.resized(size_within(clip.camera.size, _PIXELS))
    grey, *neighbours = (resize(clip.image(each, cv2.IMREAD_GRAYSCALE), camera.size) for each in [frame, *others][:3])
    guess = resize(clip.nearness(frame), camera.size)
    usable, floor = np.isfinite(guess), 0.2 / clip.scene_depths[frame]
    (first, first_deviation), (second, second_deviation) = (
        _measure(grey, image, camera, clip.motion(other, frame), np.nan_to_num(guess))
        for image, other in zip(neighbours, others, strict=False)
    )
    first_weight, second_weight = first_deviation**-2.0, second_deviation**-2.0
    information = first_weight + second_weight + 1e-12
    nearness = (first * first_weight + second * second_weight) / information
    # Where both see the pixel, their disagreement counts as error. Where only one does, nothing checks it.
    both = np.isfinite(first_deviation + second_deviation)
    deviation = np.where(both, np.hypot(information**-0.5, (first - second) / 3), 2 * information**-0.5)
    good = np.flatnonzero(usable & (nearness > -floor) & (deviation < 0.15 * np.maximum(nearness, floor)))
    chosen = np.random.default_rng(frame).permutation(good)[:_COUNT]
    return np.column_stack(
        [ray_grid(camera).reshape(-1, 3)[chosen, :2], nearness.ravel()[chosen], deviation.ravel()[chosen]]
    ).astype(np.float32)


def depth_labels(clip: Clip, frame: int) -> np.ndarray:
    """The frame's landmarks, then more rows of the same kind from flow. These are made on first use, and kept."""
    file = clip.folder / f"{frame}.npy"
    if not file.exists():
        partial = file.with_stem(f"partial{os.getpid()}")
        np.save(partial, np.concatenate([clip.landmarks(frame), _triangulate(clip, frame)]))
        partial.replace(file)
    return np.load(file)
