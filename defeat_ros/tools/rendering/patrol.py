"""A wheeled robot's run down a furnished room, with a person who crosses ahead of it."""

from __future__ import annotations

import math

import numpy as np

from defeat_ros.geometry import rigid
from defeat_ros.tools.rendering.furnishing import Furnisher
from defeat_ros.tools.rendering.lighting import room_light
from defeat_ros.tools.rendering.model import Model, placement
from defeat_ros.tools.rendering.palette import Palette
from defeat_ros.tools.rendering.people import Person, walking
from defeat_ros.tools.rendering.scene import Actor, Scene, Shadows
from defeat_ros.tools.rendering.site import Area, Site
from defeat_ros.tools.rendering.walls import Room, Wall, build_shell, flooring, wall_finish

_SPEED = 0.4
"""Metres a second."""
_WEAVE, _WEAVE_LENGTH = 0.12, 6.0
"""Metres: the amplitude and the wavelength of the robot's path."""
_AHEAD = 2.5
"""Metres from the robot to the person, along the room."""
_CROSSING, _CROSSING_TIME = 1.4, 3.0
"""The person walks from this many metres to the left to as many to the right in this many seconds, and then back."""
_STEPS_A_SECOND = 1.7
_HALF_WIDTH, _HEIGHT = 3.2, 2.7
_BEHIND, _BEYOND = 1.0, 3.0
"""Metres of room behind the robot's start, and beyond the person's last crossing."""


def patrol(rng: np.random.Generator, times: np.ndarray, height: float, person: bool) -> tuple[Scene, list[np.ndarray]]:
    """The floor is z = 0. The camera is level, `height` above it, and travels along x from the origin."""
    palette, site = Palette(rng), Site()
    reach = _SPEED * times.max(initial=0) + _AHEAD
    room = _room(-_BEHIND, reach + _BEYOND)
    site.reserve(Area(reach / 2, 0, reach / 2 + 0.5, _CROSSING + 0.35))
    build_shell(palette, site, room, flooring(palette), wall_finish(palette))
    for use in ("office", "living"):
        Furnisher(palette, site, room, use, peopled=False).furnish()
    light, walker = room_light(rng, room.lamps, room.windows), _walker(Person(palette))
    shadows = Shadows((room.area.x, 0, 0), math.hypot(room.area.half_x, _HALF_WIDTH))
    scene = Scene(site.model, light, shadows, walker if person else None)
    return scene, [_pose(_SPEED * time, height) for time in times]


def _room(start: float, end: float) -> Room:
    middle, length = (start + end) / 2, end - start
    walls = [
        Wall(start, 0, 0, 2 * _HALF_WIDTH, []),
        Wall(end, 0, np.pi, 2 * _HALF_WIDTH, []),
        Wall(middle, -_HALF_WIDTH, np.pi / 2, length, []),
        Wall(middle, _HALF_WIDTH, -np.pi / 2, length, []),
    ]
    return Room(Area(middle, 0, length / 2, _HALF_WIDTH), _HEIGHT, walls)


def _pose(x: float, height: float) -> np.ndarray:
    wavenumber = 2 * np.pi / _WEAVE_LENGTH
    y, slope = _WEAVE * (1 - math.cos(wavenumber * x)), _WEAVE * wavenumber * math.sin(wavenumber * x)
    return placement((x, y, height), math.atan(slope)) @ rigid.BODY_FROM_OPTICAL


def _walker(person: Person) -> Actor:
    def at(seconds: float) -> Model:
        crossings, share = divmod(seconds / _CROSSING_TIME, 1)
        leftward = 1 if crossings % 2 else -1
        position = _AHEAD + _SPEED * seconds, leftward * _CROSSING * (2 * share - 1), 0
        yaw = math.atan2(leftward * 2 * _CROSSING / _CROSSING_TIME, _SPEED)
        model = Model()
        model.add(person.posed(walking(np.pi * _STEPS_A_SECOND * seconds)), placement(position, yaw))
        return model

    return at
