"""Wide, plain floors with a few things on them, seen from near by. Only those things tell such a floor from a wall."""

from __future__ import annotations

import math

import numpy as np

from defeat_ros.tools.rendering.furniture import piece
from defeat_ros.tools.rendering.lighting import room_light
from defeat_ros.tools.rendering.materials import CAN_MOVE, GROUND, Material
from defeat_ros.tools.rendering.model import Model, Vector, placement
from defeat_ros.tools.rendering.palette import Palette
from defeat_ros.tools.rendering.people import pedestrian
from defeat_ros.tools.rendering.scene import Scene, Shadows
from defeat_ros.tools.rendering.site import Area, Site, Viewpoint, World
from defeat_ros.tools.rendering.walls import Room, Wall, build_shell, flooring, wall_finish

_HALF_SIDES = 2.8, 8.0
"""Metres: from a cleared room to a hall."""
_KINDS = ["block"] * 5 + ["oddment", "oddment", "chair", "cabinet", "low_table", "table", "sofa", "plant", "person"]
_MIDDLE = 2.0
"""Metres to either side of the room's centre, in which the things stand that the camera looks at."""
_DISTANCES, _HEIGHTS = (0.8, 3.2), (0.5, 1.8)
"""Metres from such a thing to a hand-held camera: along the floor, and above it."""
_ON_A_ROBOT = 0.15
"""The share of views that are low and level."""


def open_floor(palette: Palette) -> World:
    rng, site = palette.rng, Site()
    room = _bare_room(palette)
    build_shell(palette, site, room, _floor(palette), wall_finish(palette))
    sights = _stand_things(palette, site)
    _line_walls(palette, site, room)
    _mark_floor(palette, site, room)
    lamps = [(*room.area.spot(rng), room.height - 0.6) for _ in range(3)]
    scene = Scene(site.model, room_light(rng, lamps, []), Shadows((0, 0, 0.5), 3 * _MIDDLE, 768))
    return World(scene, lambda: _viewpoint(palette, site, room, palette.pick(sights)))


def _bare_room(palette: Palette) -> Room:
    half_x, half_y = palette.rng.uniform(*_HALF_SIDES, 2).tolist()
    room = Room(Area(0, 0, half_x, half_y), palette.rng.uniform(2.6, 4.5))
    for x, y in ((1, 0), (0, 1), (-1, 0), (0, -1)):
        room.walls.append(Wall(x * half_x, y * half_y, math.atan2(-y, -x), 2 * (half_y if x else half_x), []))
    return room


def _floor(palette: Palette) -> Material:
    """Mostly linoleum, paint or polished concrete."""
    if palette.chance(0.25):
        return flooring(palette)
    colour, gloss = palette.colour(90, 240, palette.pick([4, 12, 22])), palette.rng.uniform(0.1, 0.9)
    return palette.surface(palette.pick(["plaster", "plaster", "concrete"]), colour, palette.rng.uniform(3, 9), gloss)


def _thing(palette: Palette, kind: str) -> Model:
    if kind == "person":
        return pedestrian(palette)
    if kind != "block" or palette.chance(0.3):
        return piece(palette, kind)
    model = Model(palette.rng.uniform([0.25, 0.3, 0.25], [0.9, 1.1, 1.1]))
    model.box((0, 0, 0), model.size, palette.pick([palette.plastic(), palette.board(), palette.surface("poster")]))
    return model


def _stand_things(palette: Palette, site: Site) -> list[Vector]:
    """Gives their centres. The first always finds room."""
    sights: list[Vector] = []
    for _ in range(palette.rng.integers(1, 5)):
        kind = palette.pick(_KINDS)
        model, yaw = _thing(palette, kind), palette.rng.uniform(0, 2 * np.pi)
        x, y = Area(0, 0, _MIDDLE, _MIDDLE).spot(palette.rng)
        if site.claim(Area.under(model.size, x, y, yaw)):
            site.model.add(model, placement((x, y, 0), yaw), CAN_MOVE if kind == "person" else None)
            sights.append((x, y, min(model.size[2] / 2, 0.6)))
    return sights


def _line_walls(palette: Palette, site: Site, room: Room) -> None:
    for _ in range(palette.rng.integers(0, 24)):
        wall, model = palette.pick(room.walls), piece(palette, palette.pick(["cabinet", "table", "oddment", "chair"]))
        x, y = wall.spot(0.1 + model.size[0] / 2, palette.rng.uniform(-0.4, 0.4) * wall.length)
        if site.claim(Area.under(model.size, x, y, wall.yaw)):
            site.model.add(model, placement((x, y, 0), wall.yaw))


def _mark_floor(palette: Palette, site: Site, room: Room) -> None:
    """Seams and strips of tape."""
    for _ in range(palette.pick([0, 0, 2, 6])):
        strip = Model()
        strip.box((0, 0, 0), (*palette.rng.uniform([0.3, 0.005], [4, 0.05]), 0.002), palette.plastic())
        site.model.add(strip, placement((*room.area.spot(palette.rng, 2), 0), palette.rng.uniform(0, np.pi)), GROUND)


def _viewpoint(palette: Palette, site: Site, room: Room, target: Vector) -> Viewpoint | None:
    rng = palette.rng
    yaw, distance = rng.uniform(0, 2 * np.pi), float(np.exp(rng.uniform(*np.log(_DISTANCES))))
    x, y = target[0] - distance * math.cos(yaw), target[1] - distance * math.sin(yaw)
    if not room.area.holds(Area(x, y, 0.3, 0.3)) or not site.is_free(Area(x, y, 0.2, 0.2)):
        return None
    if palette.chance(_ON_A_ROBOT):
        return Viewpoint((x, y, rng.uniform(0.15, 0.7)), yaw + rng.normal(0, 0.3), rng.normal(0.08, 0.08), 0)
    height = rng.uniform(*_HEIGHTS)
    pitch = math.atan2(height - target[2], distance) + rng.normal(0.03, 0.1)
    return Viewpoint((x, y, height), yaw + rng.normal(0, 0.18), pitch, rng.normal(0, 0.09))
