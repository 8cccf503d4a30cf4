"""Trees, bushes and pot plants, as cards that each show a spray of leaves."""

from __future__ import annotations

import numpy as np

from defeat_ros.tools.rendering.mesh import CYLINDER, Mesh, quads
from defeat_ros.tools.rendering.model import Model, Vector, placement
from defeat_ros.tools.rendering.palette import Palette

_SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2


def _cards(rng: np.random.Generator, centres: np.ndarray, outward: np.ndarray, side: float) -> Mesh:
    """Cards turned at random, which are lit as if they faced `outward`."""
    facing = outward + rng.normal(0, 0.55, centres.shape)
    facing /= np.linalg.norm(facing, axis=1, keepdims=True)
    across = np.cross(facing, rng.normal(size=centres.shape))
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    corners = centres[:, None] + side * _SQUARE @ np.stack([across, np.cross(facing, across)], 1)
    return quads(corners, normals=np.repeat(outward, 4, 0))


def _crown(rng: np.random.Generator, count: int, side: float, taper: float = 0.0) -> Mesh:
    """Lumps of foliage in the unit cube."""
    outward = rng.normal(size=(count, 3))
    outward /= np.linalg.norm(outward, axis=1, keepdims=True)
    lumps = rng.uniform(-0.25, 0.25, (9, 3))
    centres = lumps[rng.integers(0, len(lumps), count)] + outward * rng.uniform(0.1, 0.23, (count, 1))
    centres[:, :2] *= 1 - taper * 2 * centres[:, 2:]
    return _cards(rng, centres, outward, side)


def tree(palette: Palette) -> Model:
    rng = palette.rng
    height, conifer, bare = rng.uniform(5, 17), palette.chance(0.15), palette.chance(0.1)
    width, clear = height * rng.uniform(0.5, 0.9) * (0.6 if conifer else 1), rng.uniform(1.8, 0.4 * height + 1)
    model, bark = Model((width, width, height)), palette.surface("grass", np.array(palette.brown()) * 0.25 + 35, 1.0)
    trunk, fork = height * rng.uniform(0.02, 0.04), np.array([*rng.normal(0, 0.15, 2), clear + 0.15 * height])
    model.rod((0, 0, -0.3), fork, trunk, bark)
    for tip in rng.uniform([-0.25, -0.25, 0.6], [0.25, 0.25, 0.85], (5, 3)) * model.size:
        model.rod(fork, tip, 0.45 * trunk, bark)
        for twig in rng.normal([0, 0, 0.07], 0.09, (7 * bare, 3)) * height:
            start = fork + rng.uniform(0.3, 1) * (tip - fork)
            model.rod(start, start + twig, 0.16 * trunk, bark)
    if not bare:
        leaves = palette.surface("leaves", palette.green() if palette.chance(0.92) else palette.brown())
        crown = _crown(rng, int(rng.integers(130, 330)), 0.2, 0.8 * conifer)
        model.shape(crown, (0, 0, (height + clear) / 2), (width, width, height - clear), leaves)
    return model


def bush(palette: Palette, size: Vector) -> Model:
    model = Model(size)
    model.shape(_crown(palette.rng, 110, 0.3), (0, 0, 0.4 * size[2]), size, palette.surface("leaves", palette.green()))
    return model


def hedge(palette: Palette, length: float) -> Model:
    rng, green = palette.rng, np.array(palette.green())
    size = np.array([rng.uniform(0.6, 1.2), length, rng.uniform(0.8, 2.2)])
    model = Model(size)
    model.box((0, 0, -0.3), size, palette.surface("grass", 0.55 * green, 1.5))
    points = rng.uniform(-1, 1, (int(30 * length), 3))
    points /= np.abs(points).max(1, keepdims=True)
    leaves = _cards(rng, points * size / 2, points**5, 0.65)
    model.shape(leaves, (0, 0, size[2] / 2 - 0.25), (1, 1, 1), palette.surface("leaves", green))
    return model


def pot_plant(palette: Palette) -> Model:
    height = palette.rng.uniform(0.5, 1.4)
    model = Model((0.5, 0.5, height + 0.3))
    model.box((0, 0, 0), (0.3, 0.3, 0.3), palette.plastic(), CYLINDER)
    model.add(bush(palette, (0.6, 0.6, height)), placement((0, 0, 0.3)))
    return model
