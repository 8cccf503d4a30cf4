"""Where furniture, clutter and people go in a room."""

from __future__ import annotations

import math

import numpy as np

from defeat_ros.tools.rendering.furniture import piece
from defeat_ros.tools.rendering.materials import CAN_MOVE, GLASS, GROUND
from defeat_ros.tools.rendering.mesh import BOX, PANEL
from defeat_ros.tools.rendering.model import Model, Part, Vector, placement
from defeat_ros.tools.rendering.palette import Palette
from defeat_ros.tools.rendering.people import SITTING, Person, pedestrian
from defeat_ros.tools.rendering.site import Area, Site
from defeat_ros.tools.rendering.walls import THICKNESS, Opening, Room

_USES = {
    # What stands against the walls, with the most important first, and what stands free.
    "living": (["sofa", "cabinet", "sofa", "low_table", "plant", "oddment", "table"], ["low_table", "sofa", "table"]),
    "office": (["table", "cabinet", "table", "cabinet", "oddment", "chair"], ["table", "table", "chair"]),
    "kitchen": (["counter", "counter", "counter", "counter", "oddment"], ["table"]),
    "bedroom": (["bed", "cabinet", "low_table", "cabinet", "table", "oddment", "chair"], ["oddment"]),
    "dining": (["cabinet", "plant", "chair", "oddment"], ["table"]),
    "bathroom": (["bathroom", "bathroom", "bathroom", "cabinet"], []),
    "corridor": (["oddment", "cabinet", "plant", "chair"], []),
    "hall": (["oddment", "cabinet", "table", "block"], ["block", "block", "oddment"]),
}
_SPARSE = {"corridor": 0.25, "hall": 0.2}
"""The share of the usual amount of furniture."""
_TRIES = 6
_CLEAR = THICKNESS + 0.02


class Furnisher:
    def __init__(self, palette: Palette, site: Site, room: Room, use: str, peopled: bool) -> None:
        self._palette, self._site, self._room, self._use, self._peopled = palette, site, room, use, peopled
        self._rng = palette.rng
        self._untidiness = self._rng.uniform(0.4, 2.0)
        self._floor = room.area._replace(half_x=room.area.half_x - THICKNESS, half_y=room.area.half_y - THICKNESS)
        self.sights: list[Vector] = []
        """Points worth looking at."""

    def furnish(self) -> None:
        along_walls, free_standing = _USES[self._use]
        fullness = _SPARSE.get(self._use, 1.0) * self._rng.uniform(0.6, 1.3)
        half_x, half_y = self._floor.half_x, self._floor.half_y
        self._against_wall(along_walls[0])
        for _ in range(math.ceil(0.55 * half_x * half_y * fullness**2) if free_standing else 0):
            kind = self._palette.pick(free_standing)
            self._free_standing(piece(self._palette, kind), kind, 0.7)
        for _ in range(self._rng.integers(1, 3) if self._peopled else 0):
            self._free_standing(pedestrian(self._palette), "person", 0.2)
        for index in range(round(3 * (half_x + half_y) * fullness)):
            self._against_wall(along_walls[(index + 1) % len(along_walls)])
        for _ in range(self._rng.poisson(2 * self._untidiness * fullness)):
            kind = self._palette.pick(["clutter", "clutter", "oddment", "chair"])
            self._free_standing(piece(self._palette, kind), kind, 0.0)
        for _ in range(self._rng.poisson(1.6 * (half_x + half_y) * self._untidiness)):
            self._hang()
        if self._use not in _SPARSE and self._palette.chance(0.4):
            self._rug()

    def _against_wall(self, kind: str) -> None:
        model = piece(self._palette, kind)
        depth, width, height = model.size
        for _ in range(_TRIES):
            wall = self._palette.pick(self._room.walls)
            along = np.clip(self._rng.uniform(-0.6, 0.6), -0.5, 0.5) * (wall.length - width - 2 * _CLEAR)
            spot = wall.spot(_CLEAR + depth / 2, along)
            if wall.is_solid(along, width, height) and self._put(model, kind, *spot, wall.yaw):
                return

    def _free_standing(self, model: Model, kind: str, margin: float) -> None:
        for _ in range(_TRIES):
            square = kind in ("table", "sofa", "low_table") and self._palette.chance(0.8)
            yaw = self._rng.integers(4) * np.pi / 2 if square else self._rng.uniform(0, 2 * np.pi)
            if self._put(model, kind, *self._floor.spot(self._rng, margin + 0.3), yaw):
                return

    def _put(self, model: Model, kind: str, x: float, y: float, yaw: float) -> bool:
        area = Area.under(model.size, x, y, yaw)
        if model.size[2] > self._room.height or not (self._floor.holds(area) and self._site.claim(area)):
            return False
        world_from_model = placement((x, y, 0), yaw)
        self._site.model.add(model, world_from_model, CAN_MOVE if kind == "person" else None)
        self.sights += [(x, y, min(0.8 * model.size[2], 1.2))] * (3 if kind in ("person", "block", "bed") else 1)
        if kind != "block":
            self._load(model, world_from_model, kind)
        if kind == "table":
            self._seat(model, world_from_model, yaw)
        return True

    def _load(self, model: Model, world_from_model: np.ndarray, kind: str) -> None:
        """Put things on its shelves."""
        depth, width, _ = model.size
        for height in model.shelves:
            if kind in ("table", "cabinet") and 0.5 < height < 0.9 and depth > 0.45 and self._palette.chance(0.5):
                place = placement(
                    (-0.15 * depth, self._rng.uniform(-0.2, 0.2) * width, height), self._rng.normal(0, 0.2)
                )
                self._site.model.add(piece(self._palette, "screen"), world_from_model @ place)
            for _ in range(self._rng.poisson((1.5 + 3 * depth) * width * self._untidiness)):
                thing = piece(self._palette, "clutter")
                x, y = self._rng.uniform(-0.36, 0.36, 2) * (depth, width)
                if max(thing.size) < depth:
                    place = placement((x * (1 - thing.size[0] / depth), y, height), self._rng.uniform(0, 2 * np.pi))
                    self._site.model.add(thing, world_from_model @ place)

    def _seat(self, table: Model, world_from_table: np.ndarray, yaw: float) -> None:
        chair, (depth, width, _) = piece(self._palette, "chair"), table.size
        for side in (1, -1):
            for along in [0] if width < 1.3 or self._use == "office" else [-width / 4, width / 4]:
                x, y, _, _ = world_from_table @ (side * (depth / 2 + self._rng.uniform(0, 0.35)), along, 0, 1)
                facing = yaw + (side > 0) * np.pi + self._rng.normal(0, 0.3)
                area = Area.under(chair.size, x, y, facing)
                if self._floor.holds(area) and self._palette.chance(0.8):
                    self._site.reserve(area)
                    self._site.model.add(chair, placement((x, y, 0), facing))
                    if self._peopled and self._palette.chance(0.25):
                        self._site.model.add(Person(self._palette).posed(SITTING), placement((x, y, 0), facing))

    def _hang(self) -> None:
        palette, wall = self._palette, self._palette.pick(self._room.walls)
        model = palette.ready_made("fitting", 0.25) or self._wall_hanging()
        depth, width, height = model.size
        along, bottom = self._rng.uniform(-0.5, 0.5) * wall.length, self._rng.uniform(1.2, 1.8) - height / 2
        if wall.is_solid(along, width + 0.2, self._room.height):
            place = placement((*wall.spot(THICKNESS + depth / 2, along), bottom), wall.yaw)
            self._site.model.add(model, place)
            self._load(model, place, "shelf")
            wall.openings.append(Opening("hanging", along, width, bottom, bottom + height))

    def _wall_hanging(self) -> Model:
        """A shelf, a picture or a dark screen."""
        palette, (width, height) = self._palette, self._rng.uniform(0.22, [1.3, 0.9])
        is_shelf = palette.chance(0.2)
        model = Model((0.26, width + 0.3, 0.03), shelves=[0.03]) if is_shelf else Model((0.025, width, height))
        model.box((0, 0, 0), model.size, palette.board())
        if not is_shelf:
            border = palette.pick([0, 0.04, 0.1])
            picture = palette.surface("poster") if palette.chance(0.88) else GLASS
            model.shape(PANEL, (0.014, 0, height / 2), (1, width - border, height - border), picture)
        return model

    def _rug(self) -> None:
        x, y, half_x, half_y = self._floor
        size = *self._rng.uniform(0.6, 1.4, 2) * (half_x, half_y), 0.016
        self._site.model.parts.append(
            Part(BOX, self._palette.fabric(), placement((x, y, 0), scale=size), GROUND, False)
        )
