"""Dense labels: optical flow to two neighbours, triangulated with our odometry's poses.

Landmarks alone say nothing of most surfaces, and the warp losses find them only slowly.
"""

from __future__ import annotations

import io

import cv2
import numpy as np

from defeat_ros.files import write_whole
from defeat_ros.geometry.camera import ray_grid
from defeat_ros.geometry.images import resize, size_within
from defeat_ros.odometry.flow import triangulate

from .clips import Clip

_PIXELS = 120_000
_COUNT = 3000


def _triangulate(clip: Clip, frame: int) -> np.ndarray:
    others = dict.fromkeys(clip.neighbours(frame, 0.06) + clip.neighbours(frame, 0.03) + clip.neighbours(frame, 0.12))
    if len(others) < 2:
        return np.zeros((0, 4), np.float32)
    camera = clip.camera.resized(size_within(clip.camera.size, _PIXELS))
    grey, *neighbours = (resize(clip.image(each, cv2.IMREAD_GRAYSCALE), camera.size) for each in [frame, *others][:3])
    guess = resize(clip.nearness(frame), camera.size)
    usable, floor = np.isfinite(guess), 0.2 / clip.scene_depths[frame]
    (first, first_deviation), (second, second_deviation) = (
        triangulate(grey, image, camera, clip.motion(other, frame), np.nan_to_num(guess))[:2]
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
        np.save(content := io.BytesIO(), np.concatenate([clip.landmarks(frame), _triangulate(clip, frame)]))
        write_whole(file, content.getbuffer(), durable=False)
    return np.load(file)
