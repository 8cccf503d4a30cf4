"""Cars, vans, buses, lorries and cyclists."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from defeat_ros.tools.rendering.materials import GLASS, RUBBER, STEEL, Material
from defeat_ros.tools.rendering.mesh import CUSHION, CYLINDER, PANEL, Mesh, lathe, sheet
from defeat_ros.tools.rendering.model import Model, Part, placement
from defeat_ros.tools.rendering.palette import Palette
from defeat_ros.tools.rendering.people import CYCLING, Person

_TAIL_LIGHT = Material((170, 20, 18), gloss=0.7, glow=0.15)
_HEADLIGHT = Material((225, 228, 232), gloss=0.9)
_PLATE = Material((235, 232, 205))
_TYRE = lathe([0.88, 0.94, 1, 0.94, 0.88], [0, -0.5, 0, 0.5, 0])
_BODIES = [
    # Least and most size; the height of the waist; the cabin's foot and its roof, from tail to nose; all as shares.
    ((4.3, 1.72, 1.38), (4.9, 1.88, 1.5), 0.64, (-0.38, 0.24), (-0.22, 0.06)),
    ((3.6, 1.62, 1.42), (4.4, 1.8, 1.55), 0.63, (-0.48, 0.28), (-0.37, 0.08)),
    ((4.2, 1.78, 1.5), (4.9, 1.95, 1.85), 0.62, (-0.49, 0.24), (-0.43, 0.09)),
]
_VAN = (4.6, 1.85, 1.9), (5.6, 2.05, 2.4), 0.62, (-0.48, 0.38), (-0.46, 0.24)


def _paint(palette: Palette) -> Material:
    if palette.chance(0.72):
        return Material(palette.pick([22, 35, 70, 120, 170, 200, 240]) + palette.rng.uniform(0, 8, 3), gloss=0.8)
    return Material(palette.pick([(160, 25, 28), (25, 50, 120), (30, 70, 55), palette.colour(50, 180, 55)]), gloss=0.8)


def _hull(xs: list[float], widths: list[float], bottoms: list[float], tops: list[float]) -> Mesh:
    """Rounded cross-sections along x."""
    around = np.array([0, 0.9, 1, 0.98, 0.9, 0.6, 0, -0.6, -0.9, -0.98, -1, -0.9, 0]) / 2
    rise = np.array([0, 0, 0.3, 0.75, 0.94, 0.99, 1, 0.99, 0.94, 0.75, 0.3, 0, 0])
    z = np.outer(bottoms, 1 - rise) + np.outer(tops, rise)
    return sheet(np.stack([np.outer(xs, np.ones_like(rise)), np.outer(widths, around), z], -1))


def _wheel(model: Model, x: float, y: float, diameter: float) -> None:
    for material, width, reach in ((RUBBER, diameter, 0.0), (STEEL, 0.6 * diameter, 0.008)):
        model.rod(
            (x, y - 0.2 * np.sign(y), diameter / 2),
            (x, y + reach * np.sign(y), diameter / 2),
            width,
            material,
            CYLINDER,
        )


def _trim(model: Model, lamp_height: float, wheel: float) -> None:
    """Wheels, lights, number plates and bumpers."""
    length, width, _ = model.size
    for end, lamp in ((1, _HEADLIGHT), (-1, _TAIL_LIGHT)):
        model.shape(CUSHION, (end * (length / 2 - 0.08), 0, 0.33), (0.2, 0.84 * width, 0.2), RUBBER)
        model.shape(PANEL, (end * (length / 2 + 0.022), 0, 0.52), (1, 0.5, 0.11), _PLATE)
        for side in (1, -1):
            _wheel(model, end * 0.3 * length, side * (width / 2 + 0.005), wheel)
            centre = end * (length / 2 - 0.1), side * (width / 2 - 0.3), lamp_height - 0.05 * end
            model.shape(CUSHION, centre, (0.22, 0.36, 0.15), lamp)


def car(palette: Palette) -> Model:
    paint = _paint(palette)
    if ready := palette.ready_made("car", 0.7):
        return _repainted(ready, paint)
    least, most, waist, foot, roof = _VAN if palette.chance(0.12) else palette.pick(_BODIES)
    size = palette.rng.uniform(least, most)
    body = _hull(
        [-0.5, -0.498, -0.47, -0.35, foot[1], 0.46, 0.497, 0.5],
        [0, 0.82, 0.95, 1, 1, 0.95, 0.78, 0],
        [0.35, 0.2, 0.16, 0.13, 0.13, 0.14, 0.17, 0.3],
        [0.35, 0.88 * waist, waist, waist, waist, 0.84 * waist, 0.72 * waist, 0.3],
    )
    rows = [(-0.46, foot, waist - 0.04), (-0.37, roof, 0.975), (0.37, roof, 0.975), (0.46, foot, waist - 0.04)]
    corners = np.array([[(x, y, z) for x in span] for y, span, z in rows])
    cabin = sheet(np.array([corners[[0, 3], 0], corners[[1, 2], 0], corners[[1, 2], 1], corners[[0, 3], 1]]), False)
    model, stretch = Model(size), placement((0, 0, 0), scale=size)
    model.parts += [
        Part(body, paint, stretch),
        Part(cabin, GLASS, stretch),
        Part(sheet(corners, False), GLASS, stretch),
    ]
    model.shape(CUSHION, size * [np.mean(roof), 0, 0.975], size * [1.08 * (roof[1] - roof[0]), 0.8, 0.05], paint)
    for low, high in (corners[[0, 1]] * size, corners[[3, 2]] * size):
        for share in (0, 0.5, 1):
            model.rod(low[0] + share * (low[1] - low[0]), high[0] + share * (high[1] - high[0]), 0.09, paint)
        model.shape(CUSHION, low[1] * [0.85, 1.17, 1.12], (0.08, 0.2, 0.12), paint)
    _trim(model, 0.78 * waist * size[2], 0.65)
    return model


def _repainted(model: Model, paint: Material) -> Model:
    """The paintwork is taken to be the plain material that covers most of the upper flanks and the top."""

    def upper_area(part: Part) -> float:
        a, b, c = part.mesh.vertices[part.mesh.triangles[::5].T, :3]
        areas = np.linalg.norm(np.cross(b - a, c - a), axis=1)
        return float(areas[a[:, 2] > 0.45 * model.size[2]].sum()) * (part.material is not GLASS)

    body = max(model.parts[:5], key=upper_area)
    if body.material.texture:
        return model
    return Model(model.size, [part._replace(material=paint) if part is body else part for part in model.parts])


def heavy_vehicle(palette: Palette) -> Model:
    """A bus or a lorry."""
    if ready := palette.ready_made("lorry", 0.5):
        return ready
    length, width, height = size = palette.rng.uniform([6.5, 2.3, 2.9], [12, 2.55, 3.7])
    model, paint = Model(size), _paint(palette)
    if palette.chance(0.5):
        model.box((0, 0, 0.3), (length, width, height - 0.3), paint)
        model.box((0, 0, 1.4), (length + 0.02, width - 0.3, 1.1), GLASS)
        for x in np.arange(-length / 2 + 1, length / 2 - 0.7, 1.4):
            model.box((x, 0, 1.4), (1.25, width + 0.02, 1.05), GLASS)
    else:
        load = palette.surface("poster") if palette.chance(0.3) else Material(palette.pale())
        model.box((-1, 0, 1), (length - 2, width, height - 1), load)
        model.box((0, 0, 0.4), (length - 0.1, width - 0.3, 0.6), RUBBER)
        model.box((length / 2 - 0.95, 0, 0.45), (1.9, width - 0.1, 2.1), paint)
        model.box((length / 2 - 0.6, 0, 1.55), (1.22, width - 0.08, 0.75), GLASS)
    _trim(model, 0.85, 0.95)
    return model


def cyclist(palette: Palette) -> Model:
    model, paint = Model((1.8, 0.6, 1.75)), palette.plastic()
    rear, front, crank, saddle, stem = (-0.3, 0, 0.34), (0.78, 0, 0.34), (0.15, 0, 0.3), (0, 0, 0.88), (0.6, 0, 1.0)
    for x, _, z in (rear, front):
        model.rod((x, -0.025, z), (x, 0.025, z), 2 * z, RUBBER, _TYRE)
    for start, end in pairwise([crank, rear, saddle, crank, stem, saddle, stem, front]):
        model.rod(start, end, 0.04, paint, CYLINDER)
    model.rod((0.6, -0.28, 1.0), (0.6, 0.28, 1.0), 0.03, RUBBER, CYLINDER)
    model.add(Person(palette).posed(CYCLING))
    return model
