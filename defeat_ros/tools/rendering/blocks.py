"""Textured rectangles, and the boxes and flat plants that they make."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from defeat_ros.tools.rendering import textures
from defeat_ros.tools.rendering.materials import OTHER, Material, Texture
from defeat_ros.tools.rendering.mesh import quads
from defeat_ros.tools.rendering.model import Model, Part

TEXTURE_SIDE = 512
UP = np.array([0.0, 0.0, 1.0])
_WHOLE = np.array([[[0.0, 0.0], [1, 0], [1, 1], [0, 1]]])


def axes(heading: float) -> tuple[np.ndarray, np.ndarray]:
    """Ahead and left."""
    return np.array([np.cos(heading), np.sin(heading), 0]), np.array([-np.sin(heading), np.cos(heading), 0])


class Builder:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.model = Model()

    def paint(self, count: int, draw: Callable[[], np.ndarray]) -> list[Material]:
        return [Material(texture=Texture(draw(), mirrored=True)) for _ in range(count)]

    def grain(self, base: list[float], strength: float) -> np.ndarray:
        return textures.grain(self.rng, TEXTURE_SIDE, base, strength)

    def face(
        self,
        corner: np.ndarray,
        across: np.ndarray,
        up: np.ndarray,
        paints: list[Material],
        tile: float,
        label: int = OTHER,
        pieces: np.ndarray = _WHOLE,
    ) -> None:
        """The points corner + a·across + b·up, for (a, b) within the (Q, 4, 2) `pieces` of the unit square.

        The texture spans `tile` metres.
        """
        paint, offset, sides = self._choose(paints), self.rng.uniform(0, 2, 2), np.array([across, up])
        mesh = quads(corner + pieces @ sides, offset + pieces * np.linalg.norm(sides, axis=1) / tile)
        self.model.parts.append(Part(mesh, paint, label=label))

    def box(
        self,
        centre: np.ndarray,
        heading: float,
        size: np.ndarray,
        paints: list[Material],
        tile: float,
        label: int = OTHER,
    ) -> None:
        """`centre` is that of the bottom; `size` is length, width and height."""
        ahead, left = axes(heading)
        along, across, up, paint = ahead * size[0], left * size[1], UP * size[2], self._choose(paints)
        near, far = centre - (along + across) / 2, centre + (along + across) / 2
        sides = [
            (near, along, up),
            (near, across, up),
            (far, -along, up),
            (far, -across, up),
            (near + up, along, across),
        ]
        for corner, first, second in sides:
            self.face(corner, first, second, [paint], tile, label)

    def plant(self, foot: np.ndarray, width: float, height: float, paints: list[Material], trunk: bool) -> None:
        x, y = np.meshgrid(*[np.linspace(-1, 1, 128)] * 2)
        radius = np.hypot(x, (y - 0.3) / 0.7 if trunk else (y + 0.5) / 1.4)
        crown = radius < 0.8 + 0.13 * textures.clouds(self.rng, 128, 0.85)
        outline = crown | (trunk & (np.abs(x) < 0.06) & (y < 0))
        pieces = _runs(outline[:-1, :-1])
        for axis in axes(self.rng.uniform(0, np.pi)):
            self.face(foot - axis * width / 2, axis * width, UP * height, paints, self.rng.uniform(4, 9), pieces=pieces)

    def _choose(self, paints: list[Material]) -> Material:
        return paints[self.rng.choice(len(paints))]


def _runs(mask: np.ndarray) -> np.ndarray:
    """(Q, 4, 2) rectangles of the unit square, one for each run of true cells in a row of a square mask."""
    steps = np.diff(mask.astype(np.int8), prepend=0, append=0)
    (row, start), (_, end) = np.nonzero(steps > 0), np.nonzero(steps < 0)
    return np.array([[start, row], [end, row], [end, row + 1], [start, row + 1]]).transpose(2, 0, 1) / len(mask)
