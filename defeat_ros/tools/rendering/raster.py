"""The z-buffer: which triangle each pixel sees. It rasterises in homogeneous coordinates (Olano and Greer, 1997)."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from defeat_ros.geometry.camera import Camera
from defeat_ros.geometry.vectors import Vector, dot, times
from defeat_ros.tools.rendering.kernels import cross, exact, level_start, mix, read, transformed
from defeat_ros.tools.rendering.packing import Packed

NEAR = 0.05
"""Metres to the near clipping plane."""
_SMALLEST = 0.4
"""The radius in pixels below which a part is not drawn."""


class Visibility(NamedTuple):
    """Three (H, W) images."""

    inverse_depth: np.ndarray
    """0 where nothing is seen."""
    part: np.ndarray
    """−1 where nothing is seen."""
    triangle: np.ndarray


def rasterise(
    packed: Packed, camera: Camera, camera_from_world: np.ndarray, wanted: np.ndarray | bool = True
) -> Visibility:
    """`wanted` says for each part whether to draw it."""
    shape = camera.height, camera.width
    seen = Visibility(np.zeros(shape, np.float32), np.full(shape, -1, np.int32), np.zeros(shape, np.int32))
    pixel_from_world = camera.matrix @ camera_from_world[:3]
    depths = packed.centres @ pixel_from_world[2, :3] + pixel_from_world[2, 3]
    large = camera.focal * packed.radii > _SMALLEST * depths
    chosen = np.flatnonzero(_in_frustum(packed, camera, pixel_from_world) & large & wanted)
    nearest_first = chosen[np.argsort(depths[chosen])]
    _draw_parts(packed, nearest_first, pixel_from_world @ packed.world_from_part, seen)
    return seen


def _in_frustum(packed: Packed, camera: Camera, pixel_from_world: np.ndarray) -> np.ndarray:
    sides = np.array([[1, 0, 1], [-1, 0, camera.width], [0, 1, 1], [0, -1, camera.height], [0, 0, 1]])
    planes = sides @ pixel_from_world
    planes /= np.linalg.norm(planes[:, :3], axis=1, keepdims=True)
    return (packed.centres @ planes[:, :3].T + planes[:, 3]).min(1) > -packed.radii


@exact
def _draw_parts(packed: Packed, order: np.ndarray, pixel_from_part: np.ndarray, seen: Visibility) -> None:
    records, vertices, triangles, texels = packed.records, packed.vertices, packed.triangles, packed.texels
    inverse_depth, seen_part, seen_triangle = seen
    height, width = inverse_depth.shape
    projected = np.empty((len(vertices), 3))
    for part in order:
        record, matrix = records[part], pixel_from_part[part]
        for index in range(record.vertex_count):
            point = transformed(matrix, read(vertices, record.first_vertex + index, 0))
            projected[index, 0], projected[index, 1], projected[index, 2] = point

        for triangle in range(record.first_triangle, record.first_triangle + record.triangle_count):
            i, j, k = triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]
            a, b, c = read(projected, i, 0), read(projected, j, 0), read(projected, k, 0)
            left, top, right, bottom = _bounds(a, b, c, width, height)
            if left > right or top > bottom:
                continue
            volume = dot(a, cross(b, c))
            if abs(volume) < 1e-12:
                continue
            sign, scale = math.copysign(1.0, volume), 1 / abs(volume)
            edges = times(cross(b, c), sign), times(cross(c, a), sign), times(cross(a, b), sign)
            i, j, k = i + record.first_vertex, j + record.first_vertex, k + record.first_vertex
            us = times((vertices[i, 6], vertices[j, 6], vertices[k, 6]), record.repeat_u * 1.0)
            vs = times((vertices[i, 7], vertices[j, 7], vertices[k, 7]), record.repeat_v * 1.0)
            level = _alpha_level(us, vs, abs(volume / (a[2] * b[2] * c[2])), record.side) if record.has_holes else 0
            start, side = level_start(record.first_texel, record.side, level), record.side >> level

            for y in range(top, bottom + 1):
                first, last = _span(edges, y, left, right)
                for x in range(first, last + 1):
                    pixel = float(x), float(y), 1.0
                    weights = dot(edges[0], pixel), dot(edges[1], pixel), dot(edges[2], pixel)
                    total = weights[0] + weights[1] + weights[2]
                    if not inverse_depth[y, x] < total * scale <= 1 / NEAR:
                        continue
                    if record.has_holes:
                        column = math.floor(dot(us, weights) / total * side) & (side - 1)
                        row = math.floor(dot(vs, weights) / total * side) & (side - 1)
                        if texels[start + row * side + column, 3] < 128:
                            continue
                    inverse_depth[y, x], seen_part[y, x], seen_triangle[y, x] = total * scale, part, triangle


@exact
def _bounds(a: Vector, b: Vector, c: Vector, width: int, height: int) -> tuple[int, int, int, int]:
    """The first and last columns and rows round what is left of a triangle after clipping at the near plane."""
    left, top, right, bottom = float(width), float(height), -1.0, -1.0
    for start, end in ((a, b), (b, c), (c, a)):
        if start[2] >= NEAR:
            x, y = start[0] / start[2], start[1] / start[2]
            left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
        if (start[2] >= NEAR) != (end[2] >= NEAR):
            x, y, _ = times(mix(start, end, (NEAR - start[2]) / (end[2] - start[2])), 1 / NEAR)
            left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
    right, bottom = min(right, width - 1.0), min(bottom, height - 1.0)
    return math.ceil(max(left, 0.0)), math.ceil(max(top, 0.0)), math.floor(right), math.floor(bottom)


@exact
def _span(edges: tuple[Vector, Vector, Vector], y: int, left: int, right: int) -> tuple[int, int]:
    """The first and last columns of a row at which no edge function is negative."""
    first, last = float(left), float(right)
    for along_x, along_y, constant in edges:
        offset = along_y * y + constant
        if along_x > 0:
            first = max(first, -offset / along_x)
        elif along_x < 0:
            last = min(last, -offset / along_x)
        elif offset < 0:
            return 0, -1
    return (math.ceil(first), math.floor(last)) if first <= last else (0, -1)


@exact
def _alpha_level(us: Vector, vs: Vector, twice_area: float, side: int) -> int:
    """One mip level for a whole triangle, from its areas in texels and in pixels."""
    twice_texels = abs((us[1] - us[0]) * (vs[2] - vs[0]) - (us[2] - us[0]) * (vs[1] - vs[0])) * side * side
    level = 0
    while twice_texels > 2 * twice_area and side >> level > 8:
        twice_texels /= 4
        level += 1
    return level
