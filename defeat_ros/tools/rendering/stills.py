"""Endless single pictures of random rooms and streets, with exact depth and labels, to train on."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Camera
from defeat_ros.tools.rendering import sensor
from defeat_ros.tools.rendering.interiors import interior
from defeat_ros.tools.rendering.library import Library, load_library
from defeat_ros.tools.rendering.lighting import photograph
from defeat_ros.tools.rendering.open_floors import open_floor
from defeat_ros.tools.rendering.palette import Palette
from defeat_ros.tools.rendering.scene import View
from defeat_ros.tools.rendering.site import Viewpoint, World
from defeat_ros.tools.rendering.streets import street

__all__ = ["Library", "Still", "load_library", "near_stills", "stills"]

_VIEWS, _TRIES = 7, 30
"""For each world, at most."""
_BLANK, _BLANK_FLOOR = 0.7, 0.93
"""The share of a picture that one part may fill; and that an open floor may."""
_OPEN_FLOORS = 0.6
"""The share of the near views' worlds."""
_TOO_NEAR = 0.25
"""Metres. A camera with more than a few pixels this near is inside something."""
_LEAST_MEDIAN_INDOORS, _LEAST_MEDIAN_OUTDOORS = 0.5, 2.5
"""Metres of depth."""
_OFF_CENTRE = 0.08
"""The most that a principal point outdoors is off centre, as a share of the picture's height."""


class Still(NamedTuple):
    rgb: np.ndarray
    """(H, W, 3) uint8, by day."""
    depth: np.ndarray
    """(H, W) float32 metres along z, +Inf in the sky."""
    labels: np.ndarray
    """(H, W) uint8: 0 other, 1 ground, 2 sky, 3 can move."""
    camera: Camera
    world_from_camera: np.ndarray


def stills(seed: int, indoors: bool, library: Library | None = None, camera: Camera | None = None) -> Iterator[Still]:
    """Several pictures in a row show the same world. Without a `camera`, each has a random one."""
    palette = Palette(np.random.default_rng([seed, indoors]), library)
    while True:
        yield from _views(palette, interior(palette) if indoors else street(palette), indoors, _BLANK, camera)


def near_stills(seed: int, library: Library | None = None) -> Iterator[Still]:
    """Indoors, mostly looking down: at things on open floors, and at furniture from within reach."""
    palette = Palette(np.random.default_rng([seed, 2]), library)
    while True:
        if palette.chance(_OPEN_FLOORS):
            yield from _views(palette, open_floor(palette), True, _BLANK_FLOOR)
        else:
            yield from _views(palette, interior(palette, close_ups=True), True, _BLANK)


def _views(
    palette: Palette, world: World, indoors: bool, most_blank: float, camera: Camera | None = None
) -> Iterator[Still]:
    rng, views = palette.rng, 0
    for _ in range(_TRIES):
        if (viewpoint := world.viewpoint()) is None:
            continue
        view = world.scene.view(camera or (_room_camera(rng) if indoors else _street_camera(rng)), _pose(viewpoint))
        if not _is_useful(view, _LEAST_MEDIAN_INDOORS if indoors else _LEAST_MEDIAN_OUTDOORS, most_blank):
            continue
        rgb = sensor.by_day(photograph(world.scene.colours(view), rng), rng)
        yield Still(rgb, view.depth, view.labels, view.camera, view.world_from_camera)
        views += 1
        if views == _VIEWS:
            return


def _pose(viewpoint: Viewpoint) -> np.ndarray:
    rotation = Rotation.from_euler("ZYX", [viewpoint.yaw, viewpoint.pitch, viewpoint.roll]).as_matrix()
    return rigid.transform(rotation, np.asarray(viewpoint.position)) @ rigid.BODY_FROM_OPTICAL


def _is_useful(view: View, least_median: float, most_blank: float) -> bool:
    depth, parts = view.depth[::4, ::4], view.seen.part[::4, ::4]
    blank = np.bincount(parts.ravel() + 1).max() > most_blank * parts.size
    return bool(not blank and np.mean(depth < _TOO_NEAR) < 0.01 and np.median(depth) > least_median)


def _camera(width: int, height: int, degrees_across: float, offset: np.ndarray) -> Camera:
    focal = width / 2 / math.tan(math.radians(degrees_across) / 2)
    x, y = (offset * height).tolist()
    return Camera(width, height, focal, focal, (width - 1) / 2 + x, (height - 1) / 2 + y)


def _room_camera(rng: np.random.Generator) -> Camera:
    size = (512, 384) if rng.random() < 0.9 else (576, 320)
    return _camera(*size, rng.uniform(55, 70) if rng.random() < 0.7 else rng.uniform(50, 100), rng.normal(0, 0.01, 2))


def _street_camera(rng: np.random.Generator) -> Camera:
    kind, offset = rng.random(), rng.uniform(-_OFF_CENTRE, _OFF_CENTRE, 2)
    if kind < 0.4:
        return _camera(800, 256, rng.uniform(76, 86), offset)
    if kind < 0.7:
        return _camera(576, 320, rng.uniform(60, 75 if rng.random() < 0.75 else 100), offset)
    return _camera(512, 384, rng.uniform(50, 75), offset)
