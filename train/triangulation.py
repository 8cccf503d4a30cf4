"""Dense labels: optical flow to two neighbours, triangulated with our odometry's poses.

Landmarks alone say nothing of most surfaces, and the warp losses find them only slowly.
"""

from __future__ import annotations

import io

import cv2
import numpy as np

from defeat_ros.depth.flow import triangulate
from defeat_ros.geometry.camera import Camera, ray_grid
from defeat_ros.geometry.images import resize, size_within
from defeat_ros.runtime.files import write_whole

from .clips import Clip

_PIXELS = 120_000
_COUNT = 3000
NEAR_PARALLAX, FAR_PARALLAX = 0.06, 0.25
"""Travel over the scene's depth. Near things leave the view before far ones have moved enough to be measured."""


def flow_camera(clip: Clip) -> Camera:
    return clip.camera.resized(size_within(clip.camera.size, _PIXELS))


def measure_nearness(
    clip: Clip, frame: int, guess: np.ndarray, parallax: float = NEAR_PARALLAX
) -> tuple[np.ndarray, np.ndarray]:
    """Nearness and its deviation as `flow_camera` sees them, starting from a guess of that size."""
    others = dict.fromkeys(other for factor in (1, 0.5, 2) for other in clip.neighbours(frame, factor * parallax))
    if len(others) < 2:
        return guess, np.full_like(guess, np.inf)
    camera = flow_camera(clip)
    grey, *neighbours = (resize(clip.image(each, cv2.IMREAD_GRAYSCALE), camera.size) for each in [frame, *others][:3])
    first, second = (
        triangulate(grey, image, camera, clip.motion(other, frame), guess)
        for image, other in zip(neighbours, others, strict=False)
    )
    first_weight, second_weight = first.deviation**-2.0, second.deviation**-2.0
    information = first_weight + second_weight + 1e-12
    nearness = (first.nearness * first_weight + second.nearness * second_weight) / information
    # Where both see the pixel, their disagreement counts as error. Where only one does, nothing checks it.
    both, disagreement = np.isfinite(first.deviation + second.deviation), (first.nearness - second.nearness) / 3
    return nearness, np.where(both, np.hypot(information**-0.5, disagreement), 2 * information**-0.5)


def _triangulate(clip: Clip, frame: int) -> np.ndarray:
    camera = flow_camera(clip)
    guess, floor = resize(clip.nearness(frame), camera.size), 0.2 / clip.scene_depths[frame]
    nearness, deviation = measure_nearness(clip, frame, np.nan_to_num(guess))
    good = np.flatnonzero(np.isfinite(guess) & (nearness > -floor) & (deviation < 0.15 * np.maximum(nearness, floor)))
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
