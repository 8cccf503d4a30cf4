"""The two public sets of single pictures that the shipped depth networks learn from, as examples."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from defeat_ros.data import Label
from defeat_ros.geometry.camera import Camera, ray_grid
from defeat_ros.views.pictures import read_picture

from .examples import ANY_LABEL, Example, one_of
from .pasting import CAR, PERSON, CutOut, cut_out

_NYU_CAMERA = Camera(336, 252, 311.3, 311.7, 170.5, 123.2)
_CAMVID_CAMERA = Camera(480, 360, 480.0, 480.0, 239.5, 179.5)
_CAMVID_MOVERS = 8, 9, 10
_CAMVID_LABELS = {0: Label.SKY, 3: Label.GROUND, 4: Label.GROUND} | dict.fromkeys(_CAMVID_MOVERS, Label.CAN_MOVE)
_LEAST_THING = 16
"""Pixels of height."""
_CAMVID_UNLABELLED = 11
_CAMVID_GROUND, _CAMVID_UPRIGHT = (3, 4), (1, 2, 7)
_CAMVID_HEIGHT, _CAMVID_HORIZONS = 1.2, {"0001TP": 230.0, "0006R0": 174.0, "0016E5": 178.0}
"""Metres; and the row for each drive at which the heights of its pedestrians shrink to nothing."""
_ROUGH_WEIGHT, _HIGH_UP = 0.4, 0.5
"""The trust in depth that follows from labels; and the share of it that is left above three camera heights."""
_LEVEL = np.cos(np.radians(20))
_LEAST_FLOOR = 0.015
"""A share of the picture."""
_LEAST_CAMERA_HEIGHT = 0.2
"""Over the depth of the far wall. A level surface nearer to the camera than this is a table or a counter."""


def _beside(picture: Path, suffix: str) -> np.ndarray:
    return np.asarray(cv2.imread(str(picture.with_suffix(suffix)), cv2.IMREAD_UNCHANGED))


def camvid(picture: Path) -> Example:
    """Labels, and a rough depth that follows from them."""
    allowed = np.array([one_of(_CAMVID_LABELS.get(kind, Label.OTHER)) for kind in range(12)], np.uint8)
    allowed[_CAMVID_UNLABELLED] = ANY_LABEL
    classes = _beside(picture, ".classes.png")
    things = _things(classes)
    log_depth, weight = _street_depth(classes, things, _CAMVID_HORIZONS[picture.name[:6]])
    return Example(read_picture(picture), _CAMVID_CAMERA, log_depth, weight, allowed[classes], things=things)


def _things(classes: np.ndarray) -> np.ndarray:
    """A number for each patch of cars, of pedestrians or of cyclists, specks apart."""
    things = np.zeros_like(classes)
    for kind in _CAMVID_MOVERS:
        _, patches, boxes, _ = cv2.connectedComponentsWithStats((classes == kind).view(np.uint8))
        for patch in 1 + np.flatnonzero(boxes[1:, cv2.CC_STAT_HEIGHT] >= _LEAST_THING):
            things[patches == patch] = things.max() + 1
    return things


def _street_depth(classes: np.ndarray, things: np.ndarray, horizon: float) -> tuple[np.ndarray, np.ndarray]:
    """Log depth and its weight: the ground is level, and a wall, pole, fence or narrow thing is as far as its foot."""
    rows = np.arange(len(classes), dtype=np.float32)[:, None]
    is_ground, foot = np.isin(classes, _CAMVID_GROUND), np.zeros(classes.shape, np.float32)
    for row in reversed(range(len(classes) - 1)):
        is_same_thing = (classes[row] == classes[row + 1]) | is_ground[row + 1]
        on_foot = np.isin(classes[row], _CAMVID_UPRIGHT) & is_same_thing
        foot[row] = np.where(is_ground[row], row, foot[row + 1] * on_foot)
    for number in range(1, things.max() + 1):
        left, top, width, height = cv2.boundingRect((things == number).view(np.uint8))
        if width < height and is_ground[top + height : top + height + 1, left : left + width].any():
            foot[things == number] = top + height
    drop = np.maximum(foot - horizon, 1)
    # Near the horizon, a bump in the road is a large error of depth. High up, another building may show.
    weight = _ROUGH_WEIGHT * np.clip((drop - 15) / 40, 0, 1) * np.where(foot - rows < 3 * drop, 1, _HIGH_UP)
    return np.log(_CAMVID_CAMERA.fy * _CAMVID_HEIGHT / drop), weight.astype(np.float32)


def camvid_cut_outs(picture: Path) -> list[CutOut]:
    rgb, classes = read_picture(picture), _beside(picture, ".classes.png")
    ground, kinds = np.isin(classes, _CAMVID_GROUND), {8: CAR, 9: PERSON, 10: PERSON}
    return [thing for number, kind in kinds.items() for thing in cut_out(rgb, classes == number, ground, kind)]


def nyu(picture: Path) -> Example:
    """Depth in a scale of its own. The floor is found from that; people are not known."""
    depth = _beside(picture, ".depth.png") + np.float32(0.5)
    allowed = np.full(depth.shape, one_of(Label.OTHER, Label.CAN_MOVE), np.uint8)
    floor, maybe_floor = _floor(depth)
    allowed[maybe_floor] |= one_of(Label.GROUND)
    allowed[floor] = one_of(Label.GROUND)
    return Example.exact(read_picture(picture), _NYU_CAMERA, depth / 50, allowed, False)


def _floor(depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which pixels are surely on the floor, and which may be: it is the level surface with nothing below it."""
    points = ray_grid(_NYU_CAMERA) * cv2.GaussianBlur(depth, (0, 0), 2)[..., None]
    normals = np.cross(np.gradient(points, axis=1), np.gradient(points, axis=0))
    normals /= np.linalg.norm(normals, axis=2, keepdims=True) + 1e-9
    down = np.array([0, np.cos(0.2), np.sin(0.2)])
    for cosine in (0.8, 0.9, _LEVEL, _LEVEL):
        down = down + normals[normals @ down > cosine].sum(0)
        down /= np.linalg.norm(down)
    drop, level = points @ down, normals @ down > _LEVEL
    lowest = np.quantile(drop, 0.99)
    floor = level & (drop > 0.9 * lowest)
    is_floor = floor.mean() > _LEAST_FLOOR and lowest > _LEAST_CAMERA_HEIGHT * np.quantile(depth, 0.95)
    # From a hand's height, a floor that fills the bottom of a shallow view is more likely a bed.
    is_floor = is_floor and np.quantile(depth[floor], 0.9) > 1.9 * lowest
    return floor & is_floor, drop > 0.8 * lowest
