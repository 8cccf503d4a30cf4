"""What a depth network learns from: a picture with what is known of it, and random views of that picture."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np

from defeat_ros.data import Label
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Camera, Size, ray_grid
from defeat_ros.geometry.images import resize
from defeat_ros.tools.rendering.sensor import by_night

from . import augment

_MOST_ZOOM = 1.45
_TURN_DEVIATION = np.array([0.25, 0.25, 0.2])
"""Radians about each optical axis, for each unit by which the zoom exceeds 1."""


def one_of(*labels: Label) -> int:
    """A set of labels, as the bits of `Example.allowed`."""
    return sum(1 << label for label in labels)


ANY_LABEL = one_of(*Label)


@dataclass(frozen=True)
class Example:
    """All maps have the size of the pinhole `camera`."""

    rgb: np.ndarray
    camera: Camera
    log_depth: np.ndarray
    """float32, up to an offset unless `metric`; finite everywhere."""
    weight: np.ndarray
    """float32 in 0..1: the trust in each depth. It is 0 where there is none."""
    allowed: np.ndarray
    """uint8: the set of labels that each pixel may have."""
    metric: bool = False
    things: np.ndarray | None = None
    """uint8: a number for each person or vehicle whose depth follows only from where it stands; 0 elsewhere."""

    @classmethod
    def exact(cls, rgb: np.ndarray, camera: Camera, depth: np.ndarray, allowed: np.ndarray, metric: bool) -> Example:
        """`depth` is unknown where it is not finite and positive."""
        known = np.isfinite(depth) & (depth > 0)
        log_depth = np.log(np.where(known, depth, 1), dtype=np.float32)
        return cls(rgb, camera, log_depth, known.astype(np.float32), allowed, metric)


def seen_by(example: Example, camera: Camera, virtual_from_real: np.ndarray) -> Example:
    """The example through another camera at the same place. `virtual_from_real` is 3x3, and may mirror or shear."""
    real, zoom = example.camera, min(1.0, camera.fx / example.camera.fx)
    sharp = real.resized((round(real.width * zoom), round(real.height * zoom)))
    from_sharp, from_real = (camera.matrix @ virtual_from_real @ np.linalg.inv(each.matrix) for each in (sharp, real))
    rgb = cv2.warpPerspective(
        resize(example.rgb, sharp.size), from_sharp, camera.size, flags=cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT
    )

    def warped(values: np.ndarray, outside: float) -> np.ndarray:
        return cv2.warpPerspective(values, from_real, camera.size, flags=cv2.INTER_NEAREST, borderValue=outside)

    real_over_virtual_depth = ray_grid(camera) @ np.linalg.inv(virtual_from_real)[2].astype(np.float32)
    log_depth = warped(example.log_depth, 0) - np.log(real_over_virtual_depth)
    weight, allowed = warped(example.weight, 0), warped(example.allowed, ANY_LABEL)
    things = None if example.things is None else warped(example.things, 0)
    return Example(rgb, camera, log_depth, weight, allowed, example.metric, things)


def plain_view(example: Example, size: Size) -> Example:
    return seen_by(example, example.camera.resized(size), np.eye(3))


def random_view(
    example: Example,
    size: Size,
    rng: np.random.Generator,
    most_zoom: float = _MOST_ZOOM,
    roll: float = 0.0,
    slope: float = 0.0,
) -> Example:
    """A crop of this size, which may have another shape than the picture: turned a little, and perhaps mirrored.

    `roll` is the deviation in radians of a further turn about the optical axis. `slope` is that of a gradient which
    the ground is given across the view, while what stands on it stays upright.
    """
    real, zoom = example.camera, max(1.0, rng.uniform(2 - most_zoom**0.5, most_zoom))
    scale = zoom * max(size[0] / real.width, size[1] / real.height)
    whole = real.resized((round(real.width * scale), round(real.height * scale)))
    margin = np.subtract(whole.size, size)
    left, top = margin / 2 + rng.uniform(-1, 1, 2) * (margin - np.multiply(size, zoom - 1) / 2) / 2
    turn = rng.normal(0, _TURN_DEVIATION * (zoom - 1) * min(size) / max(size) / 2)
    turn[2] += rng.normal(0, roll) if roll else 0
    mirrored = rng.random() < 0.5
    cx = size[0] - 1 - (whole.cx - left) if mirrored else whole.cx - left
    virtual_from_real = np.diag([-1 if mirrored else 1, 1, 1]) @ rigid.from_step(np.r_[0, 0, 0, turn])[:3, :3]
    shear = np.array([[1, 0, 0], [rng.normal(0, slope), 1, 0], [0, 0, 1]])
    return seen_by(example, Camera(*size, whole.fx, whole.fy, cx, whole.cy - top), virtual_from_real @ shear)


def in_other_light(example: Example, rng: np.random.Generator, night_share: float) -> Example:
    if rng.random() >= night_share:
        return replace(example, rgb=augment.recolour(example.rgb, rng))
    # Headlights that fall off with the true depth would give it away, so most nights are lit as a level road is.
    lit_by_depth = example.metric and example.weight.mean() > 0.5 and rng.random() < 0.4
    depth = np.where(example.weight > 0, np.exp(example.log_depth), np.inf) if lit_by_depth else None
    return replace(example, rgb=by_night(example.rgb, depth, example.camera, rng, 10 ** rng.uniform(-1.6, -0.8)))
