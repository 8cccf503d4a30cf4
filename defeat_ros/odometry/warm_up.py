"""Compiling or loading every kernel before the first frame, by tracking a few made-up ones."""

from __future__ import annotations

import functools
import logging
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np

from defeat_ros.data import Keypoints
from defeat_ros.geometry.camera import Camera, pixel_grid
from defeat_ros.odometry.bundle import Bundle
from defeat_ros.odometry.odometry import Odometry
from defeat_ros.runtime.compiled import is_first_start
from defeat_ros.sensors.sources import ScaleSources
from defeat_ros.sensors.timeline import Tick
from defeat_ros.tracking.pyramid import Pyramid
from defeat_ros.tracking.view import View

log = logging.getLogger(__name__)
_CAMERA = Camera(160, 120, 100.0, 100.0, 79.5, 59.5)
_SHIFT = 4
"""Pixels by which a wall moves sideways between the two frames."""


class _Wall:
    """The networks' answers for a wall at distance 1."""

    def __init__(self, shift: int) -> None:
        self._pixels = pixel_grid(_CAMERA.size)[15:-15:12, 15:-15:12].reshape(-1, 2) - np.array([shift, 0], np.float32)

    def keypoints(self) -> Keypoints:
        count = len(self._pixels)
        return Keypoints.untracked(self._pixels, np.ones(count), np.eye(count, 128, dtype=np.float32))

    def nearness(self) -> np.ndarray:
        return np.ones((12, 16), np.float32)

    def motion_from(self, previous: _Wall) -> None:
        return None


@functools.cache
def warm_up() -> None:
    if is_first_start():
        log.warning("Compiling the odometry for this machine. That takes up to a minute, and only this once")
    noise = np.random.default_rng(0).integers(256, size=(30, 45), dtype=np.uint8)
    wall, sources = cv2.resize(noise, None, fx=4, fy=4), ScaleSources(camera_height=1.0)

    def bundle(index: int) -> Bundle:
        grey = np.ascontiguousarray(wall[:, _SHIFT * index :][:, : _CAMERA.width])
        view = View(index, _CAMERA, grey, Pyramid.of(grey), None, _Wall(_SHIFT * index), _CAMERA.size)
        return Bundle(view, Tick(0, 0, index / 10, 0.0), sources, lambda _: None)

    with ThreadPoolExecutor(1) as thread:
        Odometry(bundle(0), True, 0, thread).advance(bundle(1))
