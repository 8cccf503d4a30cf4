"""Furniture and small things, at their true sizes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np

from defeat_ros.tools.rendering.materials import GLASS, RUBBER, STEEL, Material
from defeat_ros.tools.rendering.mesh import BALL, BOTTLE, BOX, CUSHION, CYLINDER, PANEL, SHADE
from defeat_ros.tools.rendering.model import Model, Part, Vector, placement
from defeat_ros.tools.rendering.palette import Palette
from defeat_ros.tools.rendering.plants import pot_plant

_READY_MADE = {"cabinet": 0.4, "counter": 0.3, "table": 0.45, "screen": 0.4, "oddment": 0.55, "clutter": 0.55}
"""The share of each kind that comes from the library, where that is not `_USUALLY_READY_MADE`."""
_USUALLY_READY_MADE = 0.7


def _legs(model: Model, height: float, thickness: float, material: Material) -> None:
    for x, y in product((-1, 1), repeat=2):
        foot = x * (model.size[0] / 2 - thickness), y * (model.size[1] / 2 - thickness), 0
        model.box(foot, (thickness, thickness, height), material)


def _table(palette: Palette, least: Vector, most: Vector) -> Model:
    depth, width, height = size = palette.rng.uniform(least, most)
    model, board = Model(size, shelves=[height]), palette.board()
    model.box((0, 0, height - 0.035), (depth, width, 0.035), board)
    _legs(model, height - 0.035, palette.rng.uniform(0.03, 0.07), palette.pick([board, board, STEEL, RUBBER]))
    if palette.chance(0.3):
        model.box((0, width / 2 - 0.23, 0.05), (depth - 0.06, 0.42, height - 0.09), board)
    return model


def _chair(palette: Palette) -> Model:
    height = palette.rng.uniform(0.8, 1.05)
    model, frame = Model((0.48, 0.46, height)), palette.pick([palette.board(), STEEL, RUBBER])
    seat, back = palette.fabric() if palette.chance(0.6) else frame, palette.rng.uniform(0.15, 0.42)
    model.box((0, 0, 0.42), (0.48, 0.46, 0.06), seat, CUSHION)
    model.box((-0.2, 0, height - back), (0.05, 0.44, back), seat, CUSHION)
    for side in (-1, 1):
        model.box((-0.215, 0.19 * side, 0.43), (0.03, 0.03, height - 0.47), frame)
    if palette.chance(0.6):
        _legs(model, 0.43, 0.033, frame)
        return model
    model.box((0, 0, 0.08), (0.05, 0.05, 0.35), RUBBER, CYLINDER)
    for angle in np.arange(5) * 2 * np.pi / 5:
        model.rod((0, 0, 0.1), (0.3 * np.cos(angle), 0.3 * np.sin(angle), 0.03), 0.04, RUBBER)
    return model


def _sofa(palette: Palette) -> Model:
    seats, cover = palette.pick([1, 2, 3]), palette.fabric()
    width, height = 0.62 * seats + 0.36, palette.rng.uniform(0.75, 0.95)
    model = Model((0.9, width, height))
    model.box((0, 0, 0.04), (0.84, width - 0.1, 0.26), cover)
    for y in 0.62 * (np.arange(seats) - (seats - 1) / 2):
        model.box((0.1, y, 0.28), (0.7, 0.64, 0.18), cover, CUSHION)
        model.box((-0.3, y, 0.25), (0.3, 0.68, height - 0.25), cover, CUSHION)
    for side in (-1, 1):
        model.box((0, side * (width / 2 - 0.1), 0.02), (0.9, 0.22, 0.6), cover, CUSHION)
    return model


def _bed(palette: Palette) -> Model:
    width, top = palette.pick([0.95, 1.4, 1.6, 1.85]), palette.rng.uniform(0.45, 0.68)
    model, board, pillow = Model((2.1, width, 1.0)), palette.board(), palette.fabric()
    model.box((0, 0, 0.08), (2.04, width - 0.08, 0.25), board)
    model.box((-1.02, 0, 0), (0.06, width, palette.rng.uniform(0.8, 1.3)), board)
    model.box((0.02, 0, 0.15), (2.1, width + 0.06, top - 0.15), palette.fabric(), CUSHION)
    for y in [0] if width < 1 else [-width / 4, width / 4]:
        place = placement((-0.75, y, top + 0.08), scale=(0.42, 0.62, 0.15), pitch=palette.rng.uniform(0.1, 0.9))
        model.parts.append(Part(CUSHION, pillow, place))
    return model


def cupboard(palette: Palette, size: Vector, board: Material) -> Model:
    """With doors or drawers."""
    depth, width, height = size
    model = Model(size, shelves=[height])
    model.box((-0.01, 0, 0), (depth - 0.02, width, height), board)
    model.shape(PANEL, (depth / 2 - 0.018, 0, height / 2), (1, width - 0.03, height - 0.03), RUBBER)
    columns, rows = max(round(width / 0.5), 1), palette.pick([1, 1, 2, 4] if height < 1.4 else [1, 2])
    wide, high = width / columns, height / rows
    for column, row in product(range(columns), range(rows)):
        y, z = (column + 0.5) * wide - width / 2, row * high
        model.box((depth / 2 - 0.01, y, z + 0.004), (0.02, wide - 0.008, high - 0.008), board)
        model.box((depth / 2 + 0.01, y, z + 0.65 * high), (0.02, 0.12, 0.015), STEEL)
    return model


def _bookcase(palette: Palette) -> Model:
    depth, width, height = size = palette.rng.uniform([0.28, 0.6, 0.8], [0.42, 1.6, 2.2])
    model, board = Model(size), palette.board()
    model.box((0.01 - depth / 2, 0, 0), (0.02, width, height), board)
    for side in (-1, 1):
        model.box((0, side * width / 2, 0), (depth, 0.025, height), board)
    for z in np.linspace(0.08, height, round(height / 0.37) + 1):
        model.box((0, 0, z - 0.025), (depth, width, 0.025), board)
        if z < height and palette.chance(0.6):
            row = width * palette.rng.uniform(0.5, 0.97)
            foot = 0, palette.rng.uniform(-1, 1) * (width - row) / 2, z
            model.box(foot, (0.7 * depth, row, 0.27), replace(palette.surface("books"), repeats=(row, 1)))
        else:
            model.shelves.append(z)
    return model


def _cabinet(palette: Palette) -> Model:
    if palette.chance(0.5):
        return _bookcase(palette)
    return cupboard(
        palette, palette.rng.uniform([0.4, 0.45, 0.6], [0.62, 1.7, palette.pick([1.1, 2.2])]), palette.board()
    )


def _counter(palette: Palette) -> Model:
    width, board = palette.rng.uniform(1.0, 2.8), palette.board()
    model = Model((0.62, width, 2.2), shelves=[0.91, 0.91])
    model.box((-0.04, 0, 0), (0.5, width, 0.1), RUBBER)
    model.add(cupboard(palette, (0.58, width, 0.77), board), placement((0, 0, 0.1)))
    model.box((0, 0, 0.87), (0.63, width, 0.04), palette.surface("carpet", palette.colour(40, 250, 8), 0.6, 0.5))
    model.box((-0.3, 0, 0.91), (0.01, width, 0.55), palette.surface("tiles", palette.pale(), 0.5, 0.5))
    model.add(cupboard(palette, (0.34, width, 0.72), board), placement((-0.14, 0, 1.45)))
    return model


def _screen(palette: Palette) -> Model:
    width = palette.rng.uniform(0.38, 0.7)
    model = Model((0.25, width, 0.6 * width + 0.12))
    model.box((0, 0, 0), (0.18, 0.22, 0.015), RUBBER)
    model.box((-0.03, 0, 0), (0.03, 0.06, 0.2), RUBBER)
    model.box((0, 0, 0.12), (0.035, width, 0.6 * width), RUBBER)
    picture = replace(palette.surface("poster"), glow=0.5) if palette.chance(0.5) else GLASS
    model.shape(PANEL, (0.019, 0, 0.12 + 0.3 * width), (1, width - 0.03, 0.6 * width - 0.03), picture)
    model.box((0.22, 0, 0), (0.14, 0.43, 0.02), palette.surface("tiles", palette.colour(40, 230, 2), 0.08))
    return model


def _solid(palette: Palette, size: np.ndarray) -> Model:
    model = Model(size)
    mesh = palette.pick([BOX, BOX, BOX, CYLINDER, CUSHION] + [BOTTLE, BALL] * int(size.max() < 0.35))
    finish = palette.pick([palette.plastic, palette.board, palette.fabric, lambda: palette.surface("poster")])
    model.box((0, 0, 0), size, finish(), mesh)
    return model


def _clutter(palette: Palette) -> Model:
    """A book or a sheaf of paper, or something upright."""
    if palette.chance(0.4):
        return _solid(palette, palette.rng.uniform([0.14, 0.2, 0.004], [0.22, 0.3, 0.06]))
    width = palette.rng.uniform(0.06, 0.2)
    return _solid(palette, np.array([width, width, palette.rng.uniform(0.08, 0.3)]))


def _oddment(palette: Palette) -> Model:
    if palette.chance(0.8):
        return _solid(palette, palette.rng.uniform(0.25, 0.7, 3))
    lamp = Model((0.4, 0.4, 1.65))
    lamp.box((0, 0, 0), (0.28, 0.28, 0.03), STEEL, CYLINDER)
    lamp.box((0, 0, 0), (0.025, 0.025, 1.4), STEEL, CYLINDER)
    lamp.box((0, 0, 1.38), (0.4, 0.4, 0.27), Material(palette.pale(), glow=palette.pick([0, 1.5])), SHADE)
    return lamp


def _block(palette: Palette) -> Model:
    """A plain cabinet or crate."""
    model = Model(palette.rng.uniform([0.35, 0.4, 0.4], [0.8, 1.2, 1.3]))
    model.box((0, 0, 0), model.size, palette.board())
    return model


_MAKERS: dict[str, Callable[[Palette], Model]] = {
    "bathroom": _cabinet,
    "bed": _bed,
    "block": _block,
    "cabinet": _cabinet,
    "chair": _chair,
    "clutter": _clutter,
    "counter": _counter,
    "low_table": lambda palette: _table(palette, (0.4, 0.45, 0.38), (0.65, 1.2, 0.58)),
    "oddment": _oddment,
    "plant": pot_plant,
    "screen": _screen,
    "sofa": _sofa,
    "table": lambda palette: _table(palette, (0.6, 0.9, 0.71), (1.0, 2.0, 0.78)),
}


def piece(palette: Palette, kind: str) -> Model:
    return palette.ready_made(kind, _READY_MADE.get(kind, _USUALLY_READY_MADE)) or _MAKERS[kind](palette)
