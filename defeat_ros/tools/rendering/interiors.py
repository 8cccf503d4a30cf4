"""Random floors of flats and offices, and where a camera would be in them."""

from __future__ import annotations

import math
from itertools import product

import numpy as np

from defeat_ros.tools.rendering.furnishing import Furnisher
from defeat_ros.tools.rendering.lighting import room_light
from defeat_ros.tools.rendering.model import Vector, placement
from defeat_ros.tools.rendering.palette import Palette
from defeat_ros.tools.rendering.scene import Scene, Shadows
from defeat_ros.tools.rendering.site import Area, Site, Viewpoint, World
from defeat_ros.tools.rendering.walls import DOOR_HEIGHT, Opening, Room, Wall, build_shell, flooring, wall_finish

_PEOPLED = 0.45
"""The share of rooms with people. Not every view shows them."""
_HAND_HELD, _ON_A_ROBOT = 0.6, 0.25
"""Shares of the views. The rest are close-ups."""
_CORRIDOR = 2.3
"""Metres across, below which a room is a corridor."""
_HALL = 8.0
"""Metres across, above which it is a hall."""
_MOST_WINDOW_LIGHTS = 2
"""Each light costs time at every pixel."""


def interior(palette: Palette, close_ups: bool = False) -> World:
    """With `close_ups`, every view is one."""
    rng, site = palette.rng, Site()
    rooms = _floor_plan(palette)
    floor, finish, sights = flooring(palette), wall_finish(palette), []
    for room in rooms:
        own_floor = floor if palette.chance(0.75) else flooring(palette)
        build_shell(palette, site, room, own_floor, finish if palette.chance(0.7) else wall_finish(palette))
    for room in rooms:
        furnisher = Furnisher(palette, site, room, _use(palette, room), palette.chance(_PEOPLED))
        furnisher.furnish()
        sights.append(furnisher.sights)

    lamps = [room.lamps[0] for room in rooms] + [lamp for room in rooms for lamp in room.lamps[1:]]
    windows = [window for room in rooms for window in room.windows[:1]]
    light = room_light(rng, lamps[: len(rooms) + 1], windows[:_MOST_WINDOW_LIGHTS])
    x, y, half_x, half_y = rooms[-1].area
    shadows = Shadows(((x + half_x) / 2, (y + half_y) / 2, 0.5), math.hypot(x + half_x, y + half_y) / 2, 640)
    weights = np.sqrt([room.area.half_x * room.area.half_y for room in rooms])

    def viewpoint() -> Viewpoint | None:
        index = rng.choice(len(rooms), p=weights / weights.sum())
        if close_ups and sights[index]:
            return _close_up(palette, rooms[index], palette.pick(sights[index]))
        return _viewpoint(palette, site, rooms[index], sights[index])

    return World(Scene(site.model, light, shadows), viewpoint)


def _use(palette: Palette, room: Room) -> str:
    narrowest = 2 * min(room.area.half_x, room.area.half_y)
    if narrowest < _CORRIDOR:
        return "corridor"
    if narrowest > _HALL:
        return palette.pick(["hall", "hall", "office", "dining"])
    small = ["bathroom", "bedroom"] if narrowest < 3.2 else ["living"]
    return palette.pick(["living", "office", "office", "kitchen", "bedroom", "dining", *small])


def _floor_plan(palette: Palette) -> list[Room]:
    """Two rooms by two, of which two may be one corridor; or a single hall."""
    rng = palette.rng
    widths, depths, height = rng.uniform(2.6, 6.2, 2), rng.uniform(2.8, 7, 2), rng.uniform(2.35, 3.0)
    if palette.chance(0.14):
        widths, depths, height = rng.uniform(_HALL, 14, 1), rng.uniform(_HALL, 18, 1), rng.uniform(2.8, 5.5)
    elif palette.chance(0.4):
        widths[0], depths = rng.uniform(1.2, _CORRIDOR), depths * rng.uniform(1, 1.5)
    rooms = {}
    for (column, width), (row, depth) in product(enumerate(widths), enumerate(depths)):
        x, y = widths[:column].sum() + width / 2, depths[:row].sum() + depth / 2
        rooms[column, row] = Room(Area(float(x), float(y), float(width / 2), float(depth / 2)), height)

    for (column, row), room in rooms.items():
        for step_x, step_y in ((1, 0), (0, 1), (-1, 0), (0, -1)):
            x, y, half_x, half_y = room.area
            length, neighbour = 2 * (half_y if step_x else half_x), rooms.get((column + step_x, row + step_y))
            wall = Wall(x + step_x * half_x, y + step_y * half_y, math.atan2(-step_y, -step_x), length, [])
            if neighbour is None:
                room.walls.append(wall._replace(openings=_outer_openings(palette, length, height)))
            elif step_x + step_y > 0 and length > _CORRIDOR and palette.chance(0.82):
                opening = _passage(palette, length, height)
                room.walls.append(wall._replace(openings=[opening]))
                mirrored = opening._replace(centre=-opening.centre)
                neighbour.walls.append(wall._replace(yaw=wall.yaw + np.pi, openings=[mirrored]))
    return list(rooms.values())


def _passage(palette: Palette, length: float, height: float) -> Opening:
    if palette.chance(0.7):
        kind, width, top = palette.pick(["door", "door", "door", "shut"]), palette.rng.uniform(0.75, 0.95), DOOR_HEIGHT
    else:
        kind, width, top = "gap", palette.rng.uniform(1.1, 0.65 * length), palette.pick([DOOR_HEIGHT, height])
    return Opening(kind, palette.rng.uniform(-0.5, 0.5) * (length - width - 0.3), width, 0, top)


def _outer_openings(palette: Palette, length: float, height: float) -> list[Opening]:
    rng, bays, openings = palette.rng, max(int(length / 2.8), 1), []
    glazed, sill, width = palette.chance(0.45), palette.pick([0.2, 0.85, 0.9, 1.0]), rng.uniform(0.8, 2.0)
    for centre in (np.arange(bays) + 0.5) * length / bays - length / 2:
        if glazed and width < length - 0.6:
            openings.append(Opening("window", centre, width, sill, height - 0.35))
        elif palette.chance(0.2):
            openings.append(Opening("shut", centre, 0.85, 0, DOOR_HEIGHT))
    return openings


def _viewpoint(palette: Palette, site: Site, room: Room, sights: list[Vector]) -> Viewpoint | None:
    rng, style = palette.rng, palette.rng.random()
    target = palette.pick(sights) if sights and palette.chance(0.75) else (*room.area.spot(rng, 0.5), 1.0)
    if style > _HAND_HELD + _ON_A_ROBOT:
        return _close_up(palette, room, target)
    for _ in range(20):
        x, y = room.area.spot(rng, 0.3)
        distance = math.hypot(target[0] - x, target[1] - y)
        if 1.3 < distance < 7 and site.is_free(Area(x, y, 0.1, 0.1)):
            break
    else:
        return None
    yaw = math.atan2(target[1] - y, target[0] - x) + rng.normal(0, 0.22)
    if style > _HAND_HELD:
        return Viewpoint((x, y, rng.uniform(0.15, 1.0)), yaw, rng.normal(0.02, 0.06), rng.normal(0, 0.015))
    height = rng.uniform(1.1, 1.8)
    pitch = np.clip(math.atan2(height - target[2], distance) + rng.normal(0, 0.16), *np.radians([-10, 45]))
    roll = rng.normal(0, 0.4) if palette.chance(0.04) else np.clip(rng.normal(0, 0.055), *np.radians([-8, 8]))
    return Viewpoint((x, y, height), yaw, pitch, roll)


def _close_up(palette: Palette, room: Room, target: Vector) -> Viewpoint | None:
    """From above and beside a thing, whose own bulk takes up part of the distance."""
    rng = palette.rng
    yaw, pitch, distance = rng.uniform(0, 2 * np.pi), rng.uniform(0.1, 0.95), rng.uniform(0.6, 1.9)
    position = np.array(target) - distance * placement((0, 0, 0), yaw, pitch=pitch)[:3, 0]
    if not room.area.holds(Area(position[0], position[1], 0.25, 0.25)) or position[2] > room.height - 0.3:
        return None
    return Viewpoint(position, yaw + rng.normal(0, 0.15), pitch, rng.normal(0, 0.09))
