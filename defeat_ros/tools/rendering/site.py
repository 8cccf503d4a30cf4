"""A world under construction, with a plan of the ground that is taken."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from defeat_ros.tools.rendering.model import Model, Vector
from defeat_ros.tools.rendering.scene import Scene


class Area(NamedTuple):
    """A rectangle on the ground, along the axes."""

    x: float
    y: float
    half_x: float
    half_y: float

    @staticmethod
    def under(size: Vector, x: float, y: float, yaw: float = 0.0) -> Area:
        cos, sin = abs(math.cos(yaw)), abs(math.sin(yaw))
        return Area(x, y, (cos * size[0] + sin * size[1]) / 2, (sin * size[0] + cos * size[1]) / 2)

    def holds(self, other: Area) -> bool:
        return (
            abs(self.x - other.x) + other.half_x <= self.half_x and abs(self.y - other.y) + other.half_y <= self.half_y
        )

    def spot(self, rng: np.random.Generator, margin: float = 0.0) -> tuple[float, float]:
        x, y = rng.uniform(-1, 1, 2).tolist()
        return self.x + x * (self.half_x - margin), self.y + y * (self.half_y - margin)


class Site:
    def __init__(self) -> None:
        self.model = Model()
        self._taken: list[Area] = []

    def is_free(self, area: Area) -> bool:
        x, y, half_x, half_y = area
        return not any(abs(x - a) < half_x + c and abs(y - b) < half_y + d for a, b, c, d in self._taken)

    def reserve(self, area: Area) -> None:
        self._taken.append(area)

    def claim(self, area: Area) -> bool:
        """Reserve the area if it is free."""
        if free := self.is_free(area):
            self.reserve(area)
        return free


class Viewpoint(NamedTuple):
    position: Vector
    yaw: float
    pitch: float
    """Positive looks down."""
    roll: float


class World(NamedTuple):
    scene: Scene
    viewpoint: Callable[[], Viewpoint | None]
    """Draws a place for the camera, or None if that place was taken."""
