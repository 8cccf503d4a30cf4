"""Things put together from meshes. Lengths are metres; a thing stands on its origin, with z up, and faces along x."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from defeat_ros.tools.rendering.materials import OTHER, Material
from defeat_ros.tools.rendering.mesh import BOX, LIMB, Mesh

Vector = Sequence[float] | np.ndarray
_IDENTITY = np.eye(4)


class Part(NamedTuple):
    mesh: Mesh
    material: Material
    model_from_mesh: np.ndarray = _IDENTITY
    label: int = OTHER
    casts_shadow: bool = True


def placement(position: Vector, yaw: float = 0.0, scale: Vector = (1, 1, 1), pitch: float = 0.0) -> np.ndarray:
    """The 4x4 matrix that scales, pitches nose down, turns left, and then moves."""
    cos, sin, level, dip = math.cos(yaw), math.sin(yaw), math.cos(pitch), math.sin(pitch)
    x, y, z = scale
    return np.array(
        [
            [cos * level * x, -sin * y, cos * dip * z, position[0]],
            [sin * level * x, cos * y, sin * dip * z, position[1]],
            [-dip * x, 0, level * z, position[2]],
            [0, 0, 0, 1],
        ]
    )


@dataclass
class Model:
    size: Vector = (0.0, 0.0, 0.0)
    """Depth, width and height of the space that it needs."""
    parts: list[Part] = field(default_factory=list)
    shelves: list[float] = field(default_factory=list)
    """Heights at which other things can stand on it."""

    def shape(self, mesh: Mesh, centre: Vector, size: Vector, material: Material, yaw: float = 0.0) -> None:
        self.parts.append(Part(mesh, material, placement(centre, yaw, size)))

    def box(self, foot: Vector, size: Vector, material: Material, mesh: Mesh = BOX) -> None:
        """A unit shape standing on `foot`."""
        self.shape(mesh, (foot[0], foot[1], foot[2] + size[2] / 2), size, material)

    def rod(self, start: Vector, end: Vector, width: float, material: Material, mesh: Mesh = LIMB) -> None:
        """A unit shape between two points. Limbs overshoot, so that their joints close."""
        x, y, z = end[0] - start[0], end[1] - start[1], end[2] - start[2]
        length = math.hypot(x, y, z) + (0.8 * width if mesh is LIMB else 0)
        centre = start[0] + x / 2, start[1] + y / 2, start[2] + z / 2
        matrix = placement(centre, math.atan2(y, x), (width, width, length), math.atan2(math.hypot(x, y), z))
        self.parts.append(Part(mesh, material, matrix))

    def add(self, other: Model, model_from_other: np.ndarray = _IDENTITY, label: int | None = None) -> None:
        self.parts += [
            Part(mesh, material, model_from_other @ matrix, own if label is None else label, casts)
            for mesh, material, matrix, own, casts in other.parts
        ]
