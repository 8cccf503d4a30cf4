"""Buildings, fences and street furniture. Each faces the road along x."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from defeat_ros.tools.rendering.materials import RUBBER, STEEL, Material
from defeat_ros.tools.rendering.mesh import BALL, CUSHION, CYLINDER, PANEL, Mesh, quads
from defeat_ros.tools.rendering.model import Model, Part, placement
from defeat_ros.tools.rendering.palette import Palette
from defeat_ros.tools.rendering.plants import hedge

_FOOTING = 1.5
"""Metres that walls reach below the ground, so that none floats on a slope."""
_GABLE = Mesh(
    np.array([[-1, -1, -1], [1, -1, -1], [0, -1, 1], [-1, 1, -1], [1, 1, -1], [0, 1, 1]]) / 2,
    np.array([[0, 1, 2], [3, 4, 5], [0, 2, 5], [0, 5, 3], [1, 2, 5], [1, 5, 4], [0, 1, 4], [0, 4, 3]]),
)


def _masonry(palette: Palette) -> Material:
    if palette.chance(0.4):
        return palette.surface(
            "bricks", palette.rng.uniform(130, 220) * palette.rng.uniform([1, 0.55, 0.45], [1, 0.85, 0.6]), 2
        )
    colour = palette.pale() if palette.chance(0.7) else palette.colour(90, 200, 6)
    return palette.surface(palette.pick(["plaster", "concrete"]), colour, 6)


def _windows(length: float, heights: np.ndarray, spacing: float, width: float, height: float) -> Mesh:
    """A grid of panes in the plane x = 0."""
    count = max(int(length / spacing), 1)
    y, z = np.meshgrid(spacing * (np.arange(count) - (count - 1) / 2), heights)
    feet = np.stack([0 * y, y, z], -1).reshape(-1, 1, 3)
    return quads(feet + np.array([[0, -0.5, 0], [0, 0.5, 0], [0, 0.5, 1], [0, -0.5, 1]]) * (0, width, height))


def building(palette: Palette, storeys: int, shops: bool) -> Model:
    rng, wall = palette.rng, _masonry(palette)
    depth, width, storey = rng.uniform([7, 7, 2.8], [14, 12 + 3 * min(storeys, 5), 3.4])
    height = storeys * storey + 0.6
    model = Model((depth, width, height))
    model.box((0, 0, -_FOOTING), (depth, width, height + _FOOTING), wall)
    trim = palette.surface("concrete", palette.colour(90, 240, 5), 3)
    model.box((0, 0, -_FOOTING), (depth + 0.1, width + 0.1, _FOOTING + 0.5), trim)
    if storeys < 5 and palette.chance(0.7):
        tiles = palette.surface("paving", palette.pick([(150, 80, 60), (85, 85, 90), (110, 80, 70)]), 2)
        model.box((0, 0, height), (depth + 0.8, width + 0.5, depth * rng.uniform(0.2, 0.45)), tiles, _GABLE)
        model.box((1, rng.uniform(-3, 3), height), (0.6, 0.8, 0.45 * depth), wall)
    else:
        model.box((0, 0, height), (depth + 0.4, width + 0.4, 0.3), trim)

    spacing, glass = rng.uniform(2.0, 3.4), palette.surface("window", gloss=0.7)
    pane = spacing * (0.95 if storeys > 3 and palette.chance(0.3) else rng.uniform(0.35, 0.6)), rng.uniform(1.2, 1.8)
    sills = 0.95 + storey * np.arange(storeys)
    for yaw, length, reach in ((0, width, depth), (np.pi / 2, depth, width), (-np.pi / 2, depth, width)):
        centre = (reach / 2 + 0.06) * np.array([np.cos(yaw), np.sin(yaw), 0])
        model.parts.append(Part(_windows(length - 0.5, sills, spacing, *pane), glass, placement(centre, yaw)))
    ledge, share = palette.pick([(0, 0), (0.3, 1), (2.2, 0.5)])
    for z in storey * np.arange(1, storeys if ledge else 0):
        model.box((depth / 2, 0, z), (ledge, share * width, 0.4 * ledge), trim)
    model.box((depth / 2, rng.uniform(-0.4, 0.4) * width, 0), (0.2, 1.1, 2.2), palette.board())
    if shops:
        front = _windows(width - 0.5, np.array([0.3]), 2.6, 2.4, 2.4)
        model.parts.append(Part(front, palette.surface("window", gloss=0.8), placement((depth / 2 + 0.08, 0, 0))))
        model.box((depth / 2, 0, 2.75), (palette.pick([0.3, 0.3, 2.2]), 0.8 * width, 0.6), palette.surface("poster"))
    return model


def boundary(palette: Palette, length: float) -> Model:
    """A hedge, a wall or a fence."""
    if palette.chance(0.4):
        return hedge(palette, length)
    height = palette.rng.uniform(0.7, 2.0)
    model = Model((0.3, length, height))
    if palette.chance(0.45):
        model.box((0, 0, -0.3), (0.3, length, height + 0.3), _masonry(palette))
        return model
    colour = palette.pick([palette.brown(), (40, 45, 42), (235, 235, 235), (130, 135, 135)])
    bars = replace(palette.surface("railings", colour), repeats=(length / 1.1, 1))
    model.shape(PANEL, (0, 0, height / 2), (1, length, height), bars)
    for y in np.linspace(-length / 2, length / 2, int(length / 2.2) + 2):
        model.box((0, y, -0.2), (0.08, 0.08, height + 0.25), Material(colour))
    return model


def guard_rail(length: float) -> Model:
    model = Model((0.2, length, 0.75))
    model.box((0.06, 0, 0.45), (0.06, length + 0.1, 0.3), STEEL)
    for y in (-length / 4, length / 4):
        model.box((0, y, -0.2), (0.1, 0.1, 0.9), STEEL)
    return model


def _pole(palette: Palette, height: float, width: float) -> tuple[Model, Material]:
    model, metal = Model((0.3, 0.3, height)), Material(palette.colour(35, 180, 4), gloss=0.3)
    model.box((0, 0, -0.2), (width, width, height + 0.2), metal, CYLINDER)
    return model, metal


def street_lamp(palette: Palette) -> Model:
    height, reach = palette.rng.uniform([4.5, 0.2], [9, 2.2])
    model, metal = _pole(palette, height, palette.rng.uniform(0.11, 0.22))
    model.rod((0, 0, height), (reach, 0, height + 0.3), 0.09, metal)
    model.shape(CUSHION, (reach + 0.2, 0, height + 0.3), (0.75, 0.3, 0.16), STEEL)
    return model


def _sign(palette: Palette) -> Model:
    height, width = palette.rng.uniform([2.1, 0.45], [3.2, 0.85])
    model, _ = _pole(palette, height, 0.07)
    paint = Material(palette.pick([(200, 30, 30), (25, 70, 170), (240, 200, 40), (30, 120, 70)]), gloss=0.3)
    if palette.chance(0.5):
        model.rod((0, -0.05, height), (0, 0.05, height), width, paint, CYLINDER)
        model.rod((0, -0.055, height), (0, 0.055, height), 0.7 * width, Material((240, 240, 240)), CYLINDER)
    else:
        face = palette.pick([paint, palette.surface("poster")])
        model.box((0, 0, height - 0.3), (width * palette.pick([1, 1, 2.5]), 0.09, width), face)
    return model


def _traffic_light(palette: Palette) -> Model:
    model, _ = _pole(palette, 3.3, 0.12)
    model.box((0, 0, 2.4), (0.32, 0.28, 0.95), RUBBER)
    colour, height = palette.pick([((255, 40, 30), 3.17), ((40, 255, 160), 2.58)])
    model.shape(BALL, (0, 0, height), (0.2, 0.36, 0.2), Material(colour, glow=2))
    return model


def _bollard(palette: Palette) -> Model:
    return _pole(palette, palette.rng.uniform(0.7, 1.1), palette.rng.uniform(0.08, 0.2))[0]


def _bin(palette: Palette) -> Model:
    model = Model(palette.rng.uniform([0.4, 0.4, 0.8], [0.7, 1.1, 1.4]))
    model.box((0, 0, -0.05), model.size, palette.plastic(), palette.pick([CUSHION, CYLINDER]))
    return model


def street_furniture(palette: Palette) -> Model:
    return palette.ready_made("street", 0.3) or palette.pick([_sign, _sign, _sign, _traffic_light, _bollard, _bin])(
        palette
    )
