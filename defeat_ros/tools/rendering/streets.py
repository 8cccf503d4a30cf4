"""Random towns, suburbs, car parks and country roads, and where a camera would be in them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from defeat_ros.tools.rendering import plants, roadside, vehicles
from defeat_ros.tools.rendering.lighting import daylight
from defeat_ros.tools.rendering.materials import CAN_MOVE
from defeat_ros.tools.rendering.mesh import BALL
from defeat_ros.tools.rendering.model import Model
from defeat_ros.tools.rendering.palette import Palette
from defeat_ros.tools.rendering.people import pedestrian
from defeat_ros.tools.rendering.road import END, Road, paint_markings, pave
from defeat_ros.tools.rendering.scene import Scene, Shadows
from defeat_ros.tools.rendering.site import Area, Viewpoint, World


class _District(NamedTuple):
    lanes: tuple[int, ...]
    parking: tuple[float, ...]
    """Metres at each side, to choose from."""
    pavement: float
    storeys: tuple[int, int]
    built_up: float
    """The share of plots with a building."""
    setback: float
    """The most metres from the pavement to a building."""
    trees: int
    people: int


_TOWN = _District((2, 2, 3, 4), (0, 2.1), 3.2, (2, 7), 0.95, 0.8, 15, 34)
_SUBURB = _District((1, 2, 2), (0, 2.0, 2.0), 1.8, (1, 3), 0.8, 8, 70, 16)
_AVENUE = _District((3, 4, 4), (0, 2.1), 3.5, (2, 12), 0.6, 16, 80, 22)
_CAR_PARK = _District((2,), (5.0, 5.0, 16.0), 1.8, (1, 5), 0.6, 10, 40, 16)
_COUNTRY = _District((2,), (0,), 0, (1, 2), 0.08, 25, 150, 4)
_PARKWAY = _District((1, 2, 2, 3), (0,), 0.6, (1, 8), 0.2, 45, 45, 8)
_MOTORWAY = _District((4, 6), (0,), 0, (1, 4), 0.05, 40, 130, 0)
_DISTRICTS = [_TOWN] * 4 + [_SUBURB] * 4 + [_AVENUE] * 3 + [_CAR_PARK] * 3 + [_PARKWAY] * 5 + [_COUNTRY] * 2
_DISTRICTS += [_MOTORWAY]
_CAMERAS = -25.0, 25.0
"""The stretch of road that cameras are on. They look towards greater x, mostly."""
_DETAILED = -35.0, 110.0
_IN_A_CAR = 0.8


def street(palette: Palette) -> World:
    district = palette.pick(_DISTRICTS)
    pavement = district.pavement * palette.rng.uniform(0.7, 1.4)
    road = Road(palette, palette.pick(district.lanes), palette.pick(district.parking), pavement)
    pave(palette, road, district is _TOWN or (district is _CAR_PARK and palette.chance(0.5)))
    if district is not _SUBURB or palette.chance(0.5):
        paint_markings(palette, road)
    _traffic(palette, road, district)
    if road.junction:
        start, end = road.junction
        for side in (1, -1):
            road.reserve(Area((start + end) / 2, side * (END + road.half_width - road.parking), (end - start) / 2, END))
    cars = [vehicles.car(palette) for _ in range(10)]
    for side in (1, -1):
        _parked_cars(palette, road, side, cars)
        _plots(palette, road, district, side)
        _kerbside(palette, road, district, side)
    _people(palette, road, district)
    _greenery(palette, road, district)
    _backdrop(palette, road)
    x, y, z = road.at(20, 0)[0]
    scene = Scene(road.model, daylight(palette.rng), Shadows((x, y, z), 62.0, 1536))
    return World(scene, lambda: _viewpoint(palette, road))


def _traffic(palette: Palette, road: Road, district: _District) -> None:
    rng, keep = palette.rng, palette.pick([1, 1, -1])
    gap = rng.uniform(14, 60) * (3 if district is _CAR_PARK or len(road.lanes) == 1 else 1)
    for lane in road.lanes:
        x = _DETAILED[0] + rng.exponential(gap)
        while x < _DETAILED[1] + 40:
            model = vehicles.heavy_vehicle(palette) if palette.chance(0.12) else vehicles.car(palette)
            road.fit(model, x, lane + rng.normal(0, 0.15), np.pi * (keep * lane > 0) + rng.normal(0, 0.02), CAN_MOVE)
            x += 7 + rng.exponential(gap)
    if road.junction:
        for y in rng.normal(0, 14, rng.poisson(4)):
            yaw = palette.pick([1, -1]) * rng.normal(np.pi / 2, 0.15)
            road.fit(vehicles.car(palette), sum(road.junction) / 2 + rng.uniform(-2, 2), y, yaw, CAN_MOVE)
    for _ in range(rng.poisson(district.people / 7)):
        y = palette.pick([1, -1]) * (road.half_width - road.parking - rng.uniform(0.4, 1.8))
        yaw = rng.uniform(0, 2 * np.pi) if palette.chance(0.2) else np.pi * (keep * y > 0)
        road.fit(vehicles.cyclist(palette), rng.uniform(-20, 55), y, yaw, CAN_MOVE)


def _parked_cars(palette: Palette, road: Road, side: int, cars: list[Model]) -> None:
    rng, occupancy, in_bays = palette.rng, palette.rng.uniform(0.3, 0.95), road.parking > 4
    rows = np.arange(2.5, road.parking, 11.0) if in_bays else [road.parking / 2] * (road.parking > 0)
    for row in rows:
        y, slots = side * (road.half_width - row), np.arange(*_DETAILED, 2.7 if in_bays else 5.9)
        if in_bays:
            road.mark([(x + 1.3, x + 1.4) for x in slots], y, 4.8, palette.surface("concrete"))
        for x in slots[rng.random(len(slots)) < occupancy]:
            yaw = np.pi / 2 * palette.pick([1, -1]) if in_bays else np.pi * (side > 0)
            road.fit(palette.pick(cars), x, y + rng.normal(0, 0.12), yaw + rng.normal(0, 0.025), CAN_MOVE)


def _plots(palette: Palette, road: Road, district: _District, side: int) -> None:
    rng, back, facing = palette.rng, road.half_width + road.pavement + 0.3, -side * np.pi / 2
    for x, end in road.blocks:
        x, end = max(x, -60) + road.pavement, min(end, 190) - road.pavement
        while x < end - 7:
            storeys = int(rng.integers(district.storeys[0], district.storeys[1] + 1))
            house = roadside.building(palette, storeys, district is _TOWN and palette.chance(0.6))
            depth, width, _ = house.size
            setback = district.setback * rng.uniform(0.35, 1)
            if palette.chance(district.built_up):
                road.fit(house, x + width / 2, side * (back + 0.3 + setback + depth / 2), facing)
            if setback > 1.5 and x < _DETAILED[1] and palette.chance(0.65 if road.pavement else 0.2):
                length = min(0.8 * width, 12)
                road.fit(roadside.boundary(palette, length), x + width / 2, side * (back + 0.6), facing)
            x += width + 0.01 + rng.uniform(0, 0.7) * min(district.setback, 10)


def _kerbside(palette: Palette, road: Road, district: _District, side: int) -> None:
    rng, facing, y = palette.rng, -side * np.pi / 2, side * (road.half_width + 0.55)
    if road.pavement:
        lamp = roadside.street_lamp(palette)
        for x in np.arange(rng.uniform(-40, -15), 150, rng.uniform(18, 35)):
            road.fit(lamp, x, y, facing)
    elif district is _MOTORWAY or palette.chance(0.3):
        rail = roadside.guard_rail(4)
        for x in range(-40, 160, 4):
            road.put(rail, x, y, facing)
    for x in rng.uniform(*_DETAILED, rng.poisson(4 + 3 * road.pavement)):
        road.fit(roadside.street_furniture(palette), x, y + side * rng.uniform(0.1, 0.8), facing)
    for x in rng.uniform(-20, 60, rng.poisson(0.4 * road.pavement)):
        if parked := palette.ready_made("two_wheeler"):
            road.fit(parked, x, y + side * 0.6, rng.uniform(0, 2 * np.pi), CAN_MOVE)


def _people(palette: Palette, road: Road, district: _District) -> None:
    rng = palette.rng
    for _ in range(rng.poisson(district.people * rng.uniform(0.5, 1.4))):
        x, yaw = rng.uniform(-22, 60), palette.pick([0, np.pi]) + rng.normal(0, 0.5)
        y = palette.pick([1, -1]) * (road.half_width + 0.3 + rng.random() * max(road.pavement - 0.5, 0))
        if palette.chance(0.25):
            y, yaw = rng.uniform(-1, 1) * road.half_width, yaw + np.pi / 2
        road.fit(pedestrian(palette), x, y, yaw, CAN_MOVE)


def _greenery(palette: Palette, road: Road, district: _District) -> None:
    rng, back = palette.rng, road.half_width + road.pavement
    trees = [plants.tree(palette) for _ in range(5)]
    bushes = [plants.bush(palette, rng.uniform([1.2, 1.2, 1], [4, 4, 3.5])) for _ in range(3)]

    def plant(model: Model, x: float, y: float, stem: float) -> None:
        if road.claim(Area(x, y, stem, stem)):
            road.put(model, x, y, rng.uniform(0, 2 * np.pi), scale=rng.uniform(0.8, 1.15))

    for side in (1, -1):
        if palette.chance(0.8 if district is _AVENUE else 0.2):
            for x in np.arange(rng.uniform(-45, -35), 150, rng.uniform(8, 16)):
                plant(trees[0], x, side * (road.half_width + 1.3), 0.3)
    lawn = rng.uniform(6, 30) if district is _PARKWAY else 1.7
    for _ in range(round(district.trees * rng.uniform(0.2, 1.4))):
        side = palette.pick([1, -1])
        plant(palette.pick(trees), rng.uniform(-45, 180), side * (back + 1.8 + rng.exponential(9)), 0.5)
        plant(palette.pick(bushes), rng.uniform(*_DETAILED), side * (back + lawn + rng.exponential(4)), 0.5)
    # Trees close most views, and not only from afar.
    woods = palette.pick([40, 70, 130])
    for bearing, distance in rng.uniform([-2, woods], [2, 2.3 * woods], (110, 2)):
        x, y = distance * np.cos(bearing), distance * np.sin(bearing)
        if abs(y) > back + 6 and road.is_free(Area(x, y, 1, 1)):
            road.put(palette.pick(trees), x, y, bearing, scale=rng.uniform(1, 1.7))


def _backdrop(palette: Palette, road: Road) -> None:
    """Blocks of flats and hills, which hide where the ground ends."""
    rng = palette.rng
    for bearing in rng.uniform(-1.2, 1.2, palette.pick([0, 6, 14]) if road.pavement else 0):
        block, distance = roadside.building(palette, int(rng.integers(3, 12)), False), rng.uniform(190, 280)
        road.put(block, distance * np.cos(bearing), distance * np.sin(bearing), np.pi)
    woods, height = palette.surface("grass", 0.75 * np.array(palette.green()), 90), palette.pick([15, 25, 70])
    for bearing in np.linspace(0, 2 * np.pi, 14, endpoint=False):
        centre = road.at(1.15 * END * np.cos(bearing), 1.15 * END * np.sin(bearing))[0]
        road.model.shape(BALL, centre, (240, 420, 2 * height * rng.uniform(0.4, 1)), woods, bearing)


def _viewpoint(palette: Palette, road: Road) -> Viewpoint | None:
    rng, x = palette.rng, palette.rng.uniform(*_CAMERAS)
    if palette.chance(_IN_A_CAR):
        y, height = palette.pick(road.lanes.tolist()) + rng.normal(0, 0.35), rng.uniform(1.2, 2.0)
        yaw = rng.uniform(-1.3, 1.3) if palette.chance(0.17) else rng.normal(0, 0.06)
        pitch, roll, clearance = np.radians(rng.uniform(-3, 3)), rng.normal(0, 0.012), (2.5, 0.6)
    else:
        y, yaw = rng.uniform(-1, 1) * (road.half_width + road.pavement), rng.normal(0, 0.6)
        height = rng.uniform(0.25, 1.0) if palette.chance(0.5) else rng.uniform(1.2, 1.8)
        pitch, roll, clearance = rng.normal(0.05 * height, 0.08), rng.normal(0, 0.03), (0.5, 0.5)
    if not road.is_free(Area(x, y, *clearance)):
        return None
    foot, heading, slope = road.at(x, y)
    return Viewpoint(foot + np.array([0, 0, height]), heading + yaw, pitch + slope * np.cos(yaw), roll)
