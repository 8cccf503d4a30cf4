"""The shell of a room: floor, ceiling, and walls with doors and windows."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from defeat_ros.geometry.vectors import Vector
from defeat_ros.tools.rendering.materials import GROUND, RUBBER, STEEL, Material
from defeat_ros.tools.rendering.mesh import BALL, BOX, PANEL, sheet
from defeat_ros.tools.rendering.model import Model, Part, placement
from defeat_ros.tools.rendering.palette import Palette
from defeat_ros.tools.rendering.site import Area, Site

THICKNESS = 0.07
"""Metres of a wall that belong to each of its two rooms."""
DOOR_HEIGHT = 2.05


class Opening(NamedTuple):
    kind: str
    """`door`, `shut` for a closed door, `gap`, `window`, or `hanging` for a stretch that a picture takes."""
    centre: float
    """Metres along the wall from its middle."""
    width: float
    bottom: float
    top: float


class Wall(NamedTuple):
    """In a wall's frame, the origin is the middle of its foot, x points into the room, and y runs along it."""

    x: float
    y: float
    yaw: float
    length: float
    openings: list[Opening]

    def spot(self, inward: float, along: float) -> tuple[float, float]:
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        return self.x + cos * inward - sin * along, self.y + sin * inward + cos * along

    def is_solid(self, along: float, width: float, top: float) -> bool:
        """Whether a thing of this width and height can be put against it."""
        covered = (abs(along - each.centre) < (width + each.width) / 2 and top > each.bottom for each in self.openings)
        return abs(along) + width / 2 < self.length / 2 and not any(covered)


@dataclass
class Room:
    area: Area
    height: float
    walls: list[Wall] = field(default_factory=list)
    lamps: list[Vector] = field(default_factory=list)
    windows: list[Vector] = field(default_factory=list)
    """Where their light seems to come from."""


def flooring(palette: Palette) -> Material:
    rng, kind = palette.rng, palette.pick(["wood", "wood", "tiles", "carpet", "carpet", "plain"])
    if kind == "wood":
        return palette.surface(kind, palette.brown(), rng.uniform(1.2, 2.4), rng.uniform(0.2, 0.6))
    if kind == "tiles":
        colour = palette.pale() if palette.chance(0.6) else palette.colour(80, 200, 12)
        return palette.surface(kind, colour, rng.uniform(1.0, 2.4), rng.uniform(0.2, 0.7))
    if kind == "carpet":
        return palette.surface(kind, 0.5 * np.add(palette.colour(50, 230, 20), palette.brown()), rng.uniform(0.7, 2))
    return palette.surface(palette.pick(["plaster", "concrete"]), palette.colour(90, 220, 10), 4, rng.uniform(0, 0.6))


def wall_finish(palette: Palette) -> Material:
    pattern = palette.pick(["plaster"] * 16 + ["ornament", "bricks", "tiles", "wood"])
    return palette.surface(pattern, palette.brown() if pattern == "wood" else palette.pale(), 1.6, 0.08)


def build_shell(palette: Palette, site: Site, room: Room, floor: Material, finish: Material) -> None:
    x, y, half_x, half_y = room.area
    size = 2 * half_x, 2 * half_y, 0.1
    site.model.parts.append(Part(BOX, floor, placement((x, y, -0.05), scale=size), GROUND, False))
    ceiling = palette.surface(
        palette.pick(["plaster", "plaster", "plaster", "tiles"]), palette.colour(230, 255, 2), 2.4
    )
    site.model.parts.append(Part(BOX, ceiling, placement((x, y, room.height + 0.05), scale=size), casts_shadow=False))
    trim = Material((240, 238, 232), gloss=0.3) if palette.chance(0.6) else palette.board()
    skirting = palette.rng.uniform(0.05, 0.13)
    for wall in room.walls:
        model = _masonry(wall, room.height, finish if palette.chance(0.9) else wall_finish(palette), trim, skirting)
        for opening in wall.openings:
            if opening.kind == "window":
                _window(palette, model, opening, trim)
                room.windows.append((*wall.spot(0.7, opening.centre), 1.5))
                continue
            site.reserve(Area.under((1.2, min(opening.width, 1.2)), *wall.spot(0, opening.centre), wall.yaw))
            if opening.kind != "gap":
                _door(palette, model, opening, trim)
        model.parts = [part._replace(casts_shadow=False) for part in model.parts]
        site.model.add(model, placement((wall.x, wall.y, 0), wall.yaw))
    _ceiling_lamps(palette, site.model, room)


def _masonry(wall: Wall, height: float, finish: Material, trim: Material, skirting: float) -> Model:
    model, start = Model(), -wall.length / 2

    def block(left: float, right: float, bottom: float, top: float) -> None:
        if right - left > 1e-3 and top - bottom > 1e-3:
            model.box((THICKNESS / 2, (left + right) / 2, bottom), (THICKNESS, right - left, top - bottom), finish)
            if bottom == 0:
                model.box((THICKNESS, (left + right) / 2, 0), (0.03, right - left, skirting), trim)

    for _, centre, width, bottom, top in sorted(wall.openings, key=lambda opening: opening.centre):
        block(start, centre - width / 2, 0, height)
        start = centre + width / 2
        block(start - width, start, 0, bottom)
        block(start - width, start, top, height)
    block(start, wall.length / 2, 0, height)
    return model


def _frame(model: Model, opening: Opening, trim: Material) -> None:
    _, centre, width, bottom, top = opening
    for side in (-1, 1):
        model.box((0.045, centre + side * width / 2, bottom), (0.09, 0.08, top - bottom), trim)
    model.box((0.045, centre, top - 0.02), (0.092, width + 0.08, 0.08), trim)


def _door(palette: Palette, model: Model, opening: Opening, trim: Material) -> None:
    _frame(model, opening, trim)
    if opening.kind == "door" and palette.chance(0.7):
        return
    leaf, board, width = Model(), palette.pick([trim, palette.board()]), opening.width
    leaf.box((0, width / 2, 0), (0.04, width, opening.top), board)
    leaf.box((0, width - 0.13, 1.02), (0.13, 0.11, 0.025), STEEL)
    for bottom, height in palette.pick([[], [(0.2, 0.65), (1.1, 0.75)]]):
        leaf.box((0, width / 2, bottom), (0.06, width - 0.3, height), board)
    swing = 0 if opening.kind == "shut" else palette.rng.uniform(1.2, 2.2)
    model.add(leaf, placement((0.02, opening.centre - width / 2, 0), -swing))


def _window(palette: Palette, model: Model, opening: Opening, trim: Material) -> None:
    """The pane is opaque and shines, as a window does in a picture exposed for the room."""
    rng, (_, centre, width, bottom, top) = palette.rng, opening
    _frame(model, opening, trim)
    outside = palette.surface(palette.pick(["grass", "concrete", "pleats"]), palette.colour(215, 255, 8))
    pane = replace(outside, glow=rng.uniform(0.8, 5)) if palette.chance(0.9) else RUBBER
    model.shape(PANEL, (0.002, centre, (bottom + top) / 2), (1, width, top - bottom), pane)
    model.box((0.07, centre, bottom - 0.03), (0.14, width + 0.12, 0.04), trim)
    for y in np.linspace(-width / 2, width / 2, round(width / 0.6) + 1)[1:-1]:
        model.box((0.02, centre + y, bottom), (0.04, 0.05, top - bottom), trim)
    if palette.chance(0.3):
        slat = Material(palette.pale(), glow=0.3)
        for z in np.arange(rng.uniform(bottom, top - 0.3), top, 0.06):
            model.box((0.06, centre, z), (0.02, width, 0.045), slat)
    elif palette.chance(0.6):
        y, z = np.meshgrid(np.linspace(-0.5, 0.5, 40), [0, 1])
        folds, cloth = sheet(np.stack([0.035 * np.sin(40 * y + np.sin(9 * y)), y, z], -1)), palette.fabric()
        hem, wide = palette.pick([0.05, bottom - 0.1]), rng.uniform(0.25, 0.55) * width
        for side in (-1, 1):
            model.shape(
                folds, (0.19, centre + side * (width - wide + 0.3) / 2, hem), (1, wide, top + 0.12 - hem), cloth
            )


def _ceiling_lamps(palette: Palette, model: Model, room: Room) -> None:
    mesh, size = palette.pick([(BALL, (0.35, 0.35, 0.2)), (BOX, (1.2, 0.3, 0.06)), (BOX, (0.6, 0.6, 0.03))])
    for _ in range(1 + (room.area.half_x * room.area.half_y > 6)):
        x, y = room.area.spot(palette.rng, 0.6)
        shining = Material(glow=palette.pick([0, 3, 3]))
        model.parts.append(Part(mesh, shining, placement((x, y, room.height), scale=size), casts_shadow=False))
        room.lamps.append((x, y, room.height - 0.6))
