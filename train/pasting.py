"""Real people and cars, cut out of labelled pictures and stood on grounds whose depth is known."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from defeat_ros.data import Label

from .examples import Example, one_of

_LEAST_PIXELS = 45
"""The height of a cut-out."""
_ZOOMS = 0.4, 2.2
_TRIES = 8


class Kind(NamedTuple):
    heights: tuple[float, float]
    """Metres."""
    aspects: tuple[float, float]
    """Width over height. A patch of another shape is several things, or part of one."""
    is_person: bool


PERSON = Kind((1.5, 1.9), (0.2, 0.7), True)
CAR = Kind((1.35, 1.9), (0.9, 1.7), False)


class CutOut(NamedTuple):
    rgb: np.ndarray
    alpha: np.ndarray
    kind: Kind


def cut_out(rgb: np.ndarray, mask: np.ndarray, ground: np.ndarray, kind: Kind) -> Iterator[CutOut]:
    """The whole things in a bool mask that stand on `ground`."""
    _, things, boxes, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    for number, (left, top, width, height, _) in enumerate(boxes[1:].tolist(), 1):
        is_inside = min(left, top) > 0 and left + width < mask.shape[1] and top + height + 3 < len(mask)
        has_shape = height >= _LEAST_PIXELS and kind.aspects[0] < width / height < kind.aspects[1]
        if is_inside and has_shape and ground[top + height : top + height + 3, left : left + width].mean() > 0.6:
            box = np.s_[top : top + height, left : left + width]
            yield CutOut(rgb[box].copy(), (things[box] == number).astype(np.float32), kind)


def pasted(example: Example, thing: CutOut, rng: np.random.Generator) -> Example:
    """The example, in metres, with the thing upright on its ground at true size; unchanged if it has no place."""
    metres = rng.uniform(*thing.kind.heights)
    zooms = example.camera.fy * metres / np.exp(example.log_depth) / len(thing.rgb)
    is_ground = (example.allowed == one_of(Label.GROUND)) & (example.weight > 0)
    places = np.argwhere(is_ground & (zooms > _ZOOMS[0]) & (zooms < _ZOOMS[1]))
    for row, column in rng.permutation(places[:: len(places) // 200 + 1])[:_TRIES].tolist():
        zoom = float(zooms[row, column])
        half_width = round(zoom * thing.rgb.shape[1] / 2)
        if is_ground[row, max(0, column - half_width) : column + half_width + 1].mean() > 0.9:
            return _stood_at(example, thing, (column, row), zoom, rng)
    return example


def _stood_at(example: Example, thing: CutOut, foot: tuple[int, int], zoom: float, rng: np.random.Generator) -> Example:
    across = zoom * rng.choice([-1, 1])
    height, width = thing.alpha.shape
    placing = np.array([[across, 0, foot[0] - across * width / 2], [0, zoom, foot[1] - zoom * (height - 1)]])
    rgb = cv2.warpAffine(thing.rgb, placing, example.camera.size, borderMode=cv2.BORDER_REPLICATE)
    log_depth = example.log_depth[foot[1], foot[0]]
    in_front = (example.weight == 0) | (example.log_depth > log_depth - 0.02)
    alpha = cv2.warpAffine(thing.alpha, placing, example.camera.size) * in_front
    # The thing is lit as its new surroundings are, and darkens the ground at its foot.
    gain = np.clip(np.sqrt(example.rgb.mean() / (thing.rgb.mean() + 1)) * rng.uniform(0.7, 1.2), 0.7, 2.5)
    shadow = np.zeros_like(alpha)
    cv2.ellipse(shadow, foot, (round(0.6 * zoom * width), round(0.03 * zoom * height) + 1), 0, 0, 360, (0.5,), -1)
    behind = example.rgb * (1 - cv2.blur(shadow, (5, 5)))[..., None]
    solid = alpha > 0.5
    return replace(
        example,
        rgb=np.clip(behind + alpha[..., None] * (gain * rgb - behind), 0, 255).astype(np.uint8),
        log_depth=np.where(solid, log_depth, example.log_depth),
        weight=np.where(solid, np.float32(1), example.weight),
        allowed=np.where(solid, np.uint8(one_of(Label.CAN_MOVE)), example.allowed),
        things=None if example.things is None else np.where(solid, example.things.max() + 1, example.things),
    )
