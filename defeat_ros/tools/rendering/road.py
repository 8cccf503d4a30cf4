"""The road: its bends and slopes, its surface, kerbs and markings."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from defeat_ros.tools.rendering.materials import GROUND, Material
from defeat_ros.tools.rendering.mesh import quads
from defeat_ros.tools.rendering.model import Model, Part, placement
from defeat_ros.tools.rendering.palette import Palette
from defeat_ros.tools.rendering.site import Area, Site

END = 400.0
"""Metres along the road, either way, to where the ground ends."""
_KNOTS = np.concatenate([np.arange(-END, -120, 20), np.arange(-120, 160, 4), np.arange(160, END + 1, 20)])
_PAINT_THICKNESS = 0.004
_BANKED, _BANK_SLOPE = 0.8, 0.08
"""The share of verges that are not level, away from junctions; and the deviation of their gradient."""
Span = tuple[float, float]


class Bank(NamedTuple):
    """The ground's profile beyond the pavement, in metres."""

    distances: tuple[float, ...]
    """From the middle of the road."""
    heights: tuple[float, ...]
    """Above the kerb."""


class Road(Site):
    """Things are laid out as if the road ran straight and level along x; they are then sheared to follow it."""

    def __init__(self, palette: Palette, lanes: int, parking: float, pavement: float) -> None:
        """`parking` and `pavement` are the widths at each side, in metres."""
        super().__init__()
        rng = palette.rng
        lane_width = rng.uniform(2.8, 3.7)
        self.lanes = lane_width * (np.arange(lanes) - (lanes - 1) / 2)
        self.lane_width, self.parking, self.pavement = lane_width, parking, pavement
        self.half_width = lanes * lane_width / 2 + parking
        self.kerb = rng.uniform(0.07, 0.15) if pavement else 0.0
        self.junction: Span | None = None
        if pavement and palette.chance(0.4):
            start = rng.uniform(0, 45)
            self.junction = start, start + rng.uniform(7, 14)
        self.banks = {
            side: _bank(palette, self.half_width + 0.15 + pavement, self.junction is None) for side in (1, -1)
        }
        self._bend = _wave(rng, palette.pick([0, 0.05, 0.2, 0.4]), rng.uniform(40, 100))
        self._rise = _wave(rng, palette.pick([0, 0.01, 0.02, 0.045]), rng.uniform(35, 100))

    def at(self, x: float, y: float) -> tuple[np.ndarray, float, float]:
        """The point on the ground, and the road's heading and its pitch there."""
        bend, rise = np.interp([x, x + 1], _KNOTS, self._bend), np.interp([x, x + 1], _KNOTS, self._rise)
        on_side_road = self.junction and self.junction[0] < x < self.junction[1]
        kerb = self.kerb if abs(y) > self.half_width and not on_side_road else 0
        height = rise[0] + kerb + np.interp(abs(y), *self.banks[1 if y > 0 else -1])
        return np.array([x, y + bend[0], height]), math.atan(bend[1] - bend[0]), math.atan(rise[0] - rise[1])

    def put(self, model: Model, x: float, y: float, yaw: float = 0, label: int | None = None, scale: float = 1) -> None:
        foot, heading, pitch = self.at(x, y)
        self.model.add(model, placement(foot, heading + yaw, (scale, scale, scale), pitch * math.cos(yaw)), label)

    def fit(self, model: Model, x: float, y: float, yaw: float = 0, label: int | None = None) -> bool:
        """Put it there if there is room."""
        if fits := self.claim(Area.under(model.size, x, y, yaw)):
            self.put(model, x, y, yaw, label)
        return fits

    def strips(self, spans: list[Span], ys: Span, zs: Span, material: Material) -> None:
        """Ground over each span of x, from (ys[0], zs[0]) across to (ys[1], zs[1])."""
        cuts = [np.array([start, *_KNOTS[(start < _KNOTS) & (end > _KNOTS)], end]) for start, end in spans]
        starts, ends = np.concatenate([cut[:-1] for cut in cuts]), np.concatenate([cut[1:] for cut in cuts])
        x = np.stack([starts, ends, ends, starts], 1)
        y, z = np.broadcast_to(np.repeat(ys, 2), x.shape), np.repeat(zs, 2)
        corners = np.stack([x, y + np.interp(x, _KNOTS, self._bend), z + np.interp(x, _KNOTS, self._rise)], -1)
        mesh = quads(corners, np.stack([x, y + z], -1) / (material.tile or 1))
        self.model.parts.append(Part(mesh, replace(material, tile=0), label=GROUND, casts_shadow=False))

    def mark(self, spans: list[Span], y: float, width: float, paint: Material) -> None:
        self.strips(spans, (y - width / 2, y + width / 2), (_PAINT_THICKNESS, _PAINT_THICKNESS), paint)

    @property
    def blocks(self) -> list[Span]:
        """The stretches on either side of the junction."""
        return [(-END, self.junction[0]), (self.junction[1], END)] if self.junction else [(-END, END)]


def _bank(palette: Palette, start: float, may_slope: bool) -> Bank:
    """Level, a low mound, or a slope up or down. It begins `start` metres from the middle of the road."""
    width = palette.rng.uniform(2, 10)
    height = width * palette.rng.normal(0.03, _BANK_SLOPE) if may_slope and palette.chance(_BANKED) else 0.0
    beyond = height * palette.pick([0, 1, 1, 2])
    return Bank((start, start + width, start + 3 * width, END), (0, height, beyond, beyond))


def _wave(rng: np.random.Generator, slope: float, length: float) -> np.ndarray:
    return slope * length * np.sin(_KNOTS / length + rng.uniform(0, 2 * np.pi))


def pave(palette: Palette, road: Road, paved_beyond: bool) -> None:
    rng, edge, kerb = palette.rng, road.half_width, road.kerb
    asphalt = palette.surface("asphalt", palette.colour(80, 155, 2), rng.uniform(5, 10), palette.pick([0, 0.1, 0.35]))
    if palette.chance(0.07):
        asphalt = palette.surface("paving", palette.colour(110, 180, 8), 1.5)
    slabs = palette.surface(palette.pick(["paving", "paving", "asphalt"]), palette.colour(120, 205, 6), 2.4)
    stone = palette.surface("concrete", palette.colour(150, 215, 3), 2)
    grass = palette.surface("grass", np.array(palette.green()) + rng.random() * np.array([35, 12, 18]), 4)
    road.strips([(-END, END)], (-edge, edge), (0, 0), asphalt)
    for side in (1, -1):
        back = edge + 0.15 + road.pavement
        road.strips(road.blocks, (side * edge, side * edge), (0, kerb), stone)
        road.strips(road.blocks, (side * edge, side * (edge + 0.15)), (kerb, kerb), stone)
        road.strips(road.blocks, (side * (edge + 0.15), side * back), (kerb, kerb), slabs)
        verge, bank = slabs if paved_beyond else grass, road.banks[side]
        for (inner, outer), (first, last) in zip(pairwise(bank.distances), pairwise(bank.heights), strict=True):
            road.strips(road.blocks, (side * inner, side * outer), (kerb + first, kerb + last), verge)
        if road.junction:
            start, end = road.junction
            road.strips([(start - 0.5, end + 0.5)], (side * edge, side * END), (0, 0), asphalt)
            for x in road.junction:
                kerbstone = Model()
                kerbstone.box((0, side * END / 2, 0), (0.15, END, kerb + 0.003), stone)
                road.model.add(kerbstone, placement(road.at(x, side * edge)[0]), GROUND)


def paint_markings(palette: Palette, road: Road) -> None:
    rng = palette.rng
    white = palette.surface("concrete", palette.colour(205, 255, 2), 1)
    yellow = palette.surface("concrete", (235, 195, 70), 1)
    dash, period, width = rng.uniform(1.5, 4), rng.uniform(5, 12), rng.uniform(0.1, 0.18)
    dashes = [(x, x + dash) for x in np.arange(-80, 160, period)]
    for y in road.lanes[1:] - road.lane_width / 2:
        solid = abs(y) < 0.1 and palette.chance(0.35)
        road.mark(road.blocks if solid else dashes, y, width, palette.pick([white, yellow]) if solid else white)
    if palette.chance(0.6):
        paint = palette.pick([white, white, yellow])
        for side in (1, -1):
            road.mark(road.blocks, side * (road.half_width - road.parking - 0.3), width, paint)
    crossing = road.junction[0] - 4 if road.junction else rng.uniform(-10, 50)
    if road.pavement and palette.chance(0.4):
        for y in np.arange(0.6 - road.half_width, road.half_width - 0.4, 1.0):
            road.mark([(crossing, crossing + 3)], y, 0.5, white)
    if road.junction:
        road.mark([(crossing - 2, crossing - 1.6)], -road.half_width / 2, road.half_width, white)
