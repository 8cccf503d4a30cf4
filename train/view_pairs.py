"""Pairs of views for training keypoints."""

from __future__ import annotations

import cv2
import numpy as np

from defeat_ros.depth.flow import landing
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import pixel_grid
from defeat_ros.geometry.images import resize

from . import augment
from .clips import Clip

SIDE = 160
_CENTRE = (SIDE - 1) / 2
_GRID = pixel_grid((SIDE, SIDE))

Pair = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The fields of one of `disk_loss.Pairs`."""


def _crop_from_image(rng: np.random.Generator, centre: np.ndarray, strength: float) -> np.ndarray:
    jitter = rng.normal(_CENTRE, 6, 2)
    return augment.shift(*jitter) @ augment.viewpoint(rng, strength) @ augment.shift(*-centre)


def _view(grey: np.ndarray, crop_from_image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    crop = cv2.warpPerspective(grey, crop_from_image, (SIDE, SIDE), borderMode=cv2.BORDER_REFLECT)
    return augment.degrade(augment.relight(crop, rng), rng, blur=3.0)


def _somewhere(grey: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    size = np.array(grey.shape[::-1])
    margin = np.minimum(SIDE * 0.55, size / 2)
    return rng.uniform(margin, size - margin)


def homography_pair(grey: np.ndarray, rng: np.random.Generator) -> Pair:
    """Two random views of one picture, between which the truth is exact."""
    if rng.random() < 0.4:
        shrink = max(rng.uniform(0.5, 1), min(1, 1.3 * SIDE / min(grey.shape)))
        grey = resize(grey, (round(grey.shape[1] * shrink), round(grey.shape[0] * shrink)))
    centre, strength = _somewhere(grey, rng), rng.uniform(0.1, 1.3)
    common = (
        augment.shift(_CENTRE, _CENTRE) @ augment.turn(np.pi / 2 * rng.integers(4)) @ augment.shift(-_CENTRE, -_CENTRE)
    )
    first, second = (common @ _crop_from_image(rng, centre, strength) for _ in range(2))
    second_from_first = second @ np.linalg.inv(first)
    lands = [cv2.perspectiveTransform(_GRID, each) for each in (second_from_first, np.linalg.inv(second_from_first))]
    images = np.stack([_view(grey, first, rng), _view(grey, second, rng)])
    return images, np.stack(lands).transpose(0, 3, 1, 2), np.zeros((3, 3), np.float32)


def scene_pair(clip: Clip, frame: int, rng: np.random.Generator, with_depth: bool) -> Pair:
    """Crops of two frames around one place, related by our odometry's poses and, if asked, our depth."""
    other = int(rng.choice(clip.neighbours(frame, rng.uniform(0.03, 0.15))))
    greys = [clip.image(each, cv2.IMREAD_GRAYSCALE) for each in (frame, other)]
    forward, backward = _landing(clip, frame, other), _landing(clip, other, frame)
    centre = _somewhere(greys[0], rng)
    there = np.clip(np.nan_to_num(forward[int(centre[1]), int(centre[0])]), 0, clip.camera.size)
    first, second = _crop_from_image(rng, centre, 0.3), _crop_from_image(rng, there, 0.3)

    lands = np.full((2, SIDE, SIDE, 2), np.nan, np.float32)
    for side, (landed, source, target) in enumerate(
        [(forward, first, second), (backward, second, first)] if with_depth else []
    ):
        cropped = cv2.warpPerspective(landed, source, (SIDE, SIDE), borderValue=(np.nan, np.nan))
        lands[side] = np.where(np.isnan(cropped), np.nan, cv2.perspectiveTransform(cropped, target))
    motion = clip.motion(other, frame)
    ray_from_first, ray_from_second = (np.linalg.inv(crop @ clip.camera.matrix) for crop in (first, second))
    fundamental = ray_from_second.T @ rigid.skew(motion[:3, 3]) @ motion[:3, :3] @ ray_from_first
    images = np.stack([_view(greys[0], first, rng), _view(greys[1], second, rng)])
    return images, lands.transpose(0, 3, 1, 2), (fundamental / np.abs(fundamental).max()).astype(np.float32)


def _landing(clip: Clip, frame: int, other: int) -> np.ndarray:
    pixels, depth_ratio = landing(clip.camera, clip.motion(other, frame), clip.nearness(frame))
    return np.where(depth_ratio[..., None] > 0.1, pixels, np.float32("nan"))
