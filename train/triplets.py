"""Samples for DeFeat-Net: a target frame and two neighbours, through a randomly changed virtual camera."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
from torch import Tensor

from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Camera, Size, homogeneous
from defeat_ros.geometry.images import resize
from defeat_ros.tools.rendering.sensor import by_night

from . import augment
from .clips import LEAST_PARALLAX, Clip
from .triangulation import depth_labels

_LANDMARKS = 4000
_NIGHT_SHARE = 0.05


class Triplets(NamedTuple):
    """B samples. Along the axis of length 3 come the target and its two neighbours."""

    images: Tensor
    """(B, 3, H, W, 3) uint8 RGB, which the losses compare."""
    inputs: Tensor
    """The same, under changed light, which the networks see."""
    usable: Tensor
    """(B, 3, H, W) bool."""
    intrinsics: Tensor
    is_later: Tensor
    """(B, 2) bool."""
    motions: Tensor
    """(B, 2, 4, 4) neighbour_from_target, by our odometry."""
    landmarks: Tensor
    """(B, L, 4): x and y in the target, nearness, and weight, which is 0 in unused rows."""
    clip: Tensor


def _virtual_camera(clip: Clip, size: Size, rng: np.random.Generator) -> tuple[Camera, np.ndarray]:
    """A crop with its intrinsics, and virtual_from_real: a roll, and in half the samples a mirror."""
    whole, zoom = clip.camera.resized(size), 1 + max(0, rng.uniform(-0.15, 0.35))
    cx, cy = (np.array([whole.cx, whole.cy]) + 0.5) * zoom - 0.5 - rng.uniform(0, zoom - 1, 2) * size
    mirrored = rng.random() < 0.5
    roll = rigid.from_step(np.array([0, 0, 0, 0, 0, rng.normal(0, 0.6 * (zoom - 1) * (min(size) / max(size)) ** 2)]))
    camera = Camera(*size, whole.fx * zoom, whole.fy * zoom, size[0] - 1 - cx if mirrored else cx, cy)
    return camera, np.diag([-1 if mirrored else 1, 1, 1, 1]) @ roll


def _view(clip: Clip, frame: int, camera: Camera, virtual_from_real: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frame through the virtual camera, and which of its pixels are usable."""
    source = clip.camera
    sharp = source.resized((round(source.width * camera.fx / source.fx), round(source.height * camera.fy / source.fy)))
    warps = [camera.matrix @ virtual_from_real[:3, :3] @ np.linalg.inv(each.matrix) for each in (sharp, source)]
    bgr = cv2.warpPerspective(
        resize(clip.image(frame), sharp.size), warps[0], camera.size, borderMode=cv2.BORDER_REPLICATE
    )
    usable = cv2.warpPerspective(clip.usable.view(np.uint8), warps[1], camera.size, flags=cv2.INTER_NEAREST)
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), usable > 0


def triplet(
    clip: Clip, number: int, frame: int, size: Size, rng: np.random.Generator | None, matched: bool
) -> tuple[np.ndarray, ...]:
    """The fields of one of `Triplets`; unchanged without `rng`.

    Only a `matched` sample has neighbours: the others repeat the target. They may be turned aside, as in a quick turn.
    """
    camera, virtual_from_real = _virtual_camera(clip, size, rng) if rng else (clip.camera.resized(size), np.eye(4))
    neighbours = (
        (clip.neighbours(frame, rng.uniform(LEAST_PARALLAX, 0.08) if rng else 0.05) * 2)[:2] if matched else [frame] * 2
    )
    turns = [virtual_from_real] * 3
    if rng and rng.random() < 0.3:
        turns[1:] = [
            rigid.from_step(rng.normal(0, [0, 0, 0, 0.03, 0.06, 0.04])) @ virtual_from_real for _ in neighbours
        ]
    views = [
        _view(clip, each, camera, turn)
        for each, turn in zip([frame, *neighbours] if matched else [frame], turns, strict=False)
    ]
    ambient = 10 ** rng.uniform(-2, -1) if rng and rng.random() < _NIGHT_SHARE else 0

    def changed(image: np.ndarray) -> np.ndarray:
        if rng is None:
            return image
        return by_night(image, None, camera, rng, ambient) if ambient else augment.recolour(image, rng)

    views_and_inputs = [(image, usable, changed(image)) for image, usable in views]
    images, usable, inputs = zip(*(views_and_inputs * 3)[:3], strict=True)
    motions = [
        turn @ clip.motion(other, frame) @ rigid.inverse(virtual_from_real)
        for other, turn in zip(neighbours, turns[1:], strict=True)
    ]

    labels = depth_labels(clip, frame)
    points = homogeneous(labels[:, :2]) @ virtual_from_real[:3, :3].T
    pixels = camera.pixels(points[:, :2] / points[:, 2:])
    nearness = np.maximum(labels[:, 2] / points[:, 2], 0.1 / clip.scene_depths[frame])
    weight = 1 / (1 + (labels[:, 3] / (0.07 * nearness)) ** 2)
    chosen = np.column_stack([pixels, nearness, weight])[camera.contains(pixels)][:_LANDMARKS]
    landmarks = np.tile(np.array([0, 0, 1, 0], np.float32), (_LANDMARKS, 1))
    landmarks[: len(chosen)] = chosen
    later = np.array(neighbours) > frame
    return (
        np.stack(images),
        np.stack(inputs),
        np.stack(usable),
        camera.intrinsics,
        later,
        np.array(motions, np.float32),
        landmarks,
        np.array(number),
    )
