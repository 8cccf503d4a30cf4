"""The G-buffer: the colour and the normal of what each pixel sees."""

from __future__ import annotations

import math

import numpy as np

from defeat_ros.geometry.vectors import Vector, dot, plus, times, unit
from defeat_ros.tools.rendering.kernels import (
    bilinear,
    cross,
    fast,
    level_start,
    mix,
    product,
    read,
    transformed,
    weighted,
)
from defeat_ros.tools.rendering.packing import Packed
from defeat_ros.tools.rendering.raster import Visibility

Triples = tuple[Vector, Vector, Vector]
_CREASE = 0.6
"""The cosine between a vertex normal and its face, below which the corner counts as sharp."""


@fast
def surfaces(
    packed: Packed, seen: Visibility, pixel_from_part: np.ndarray, softness: float
) -> tuple[np.ndarray, np.ndarray]:
    """(H, W, 3) colours in 0..255, and (H, W, 3) unit normals in the world, of either sign.

    `softness` scales a pixel's footprint in choosing the mip level.
    """
    records, vertices, triangles, texels = packed.records, packed.vertices, packed.triangles, packed.texels
    _, seen_part, seen_triangle = seen
    height, width = seen_part.shape
    colours, normals = np.zeros((height, width, 3), np.float32), np.zeros((height, width, 3), np.float32)
    for y in range(height):
        end = 0
        while end < width:
            start, part, triangle = end, seen_part[y, end], seen_triangle[y, end]
            while end < width and seen_part[y, end] == part and seen_triangle[y, end] == triangle:
                end += 1
            if part < 0:
                continue

            record, world_from_part, matrix = records[part], packed.world_from_part[part], pixel_from_part[part]
            first = record.first_vertex
            i, j, k = first + triangles[triangle, 0], first + triangles[triangle, 1], first + triangles[triangle, 2]
            corners = read(vertices, i, 0), read(vertices, j, 0), read(vertices, k, 0)
            a, b, c = transformed(matrix, corners[0]), transformed(matrix, corners[1]), transformed(matrix, corners[2])
            per_x, per_y, constant = _transposed((cross(b, c), cross(c, a), cross(a, b)))
            face = unit(cross(plus(corners[1], corners[0], -1.0), plus(corners[2], corners[0], -1.0)))
            normal_a = _world_normal(world_from_part, read(vertices, i, 3), face)
            normal_b = _world_normal(world_from_part, read(vertices, j, 3), face)
            normal_c = _world_normal(world_from_part, read(vertices, k, 3), face)
            if record.tile > 0:
                us, vs = _box_mapping(world_from_part, corners, face, record.tile)
            else:
                us = times(_column(vertices, i, j, k, 6), record.repeat_u)
                vs = times(_column(vertices, i, j, k, 7), record.repeat_v)
            tint = times((record.red, record.green, record.blue), 1.0)

            for x in range(start, end):
                weights = plus(plus(constant, per_y, y), per_x, x)
                scale = 1 / (weights[0] + weights[1] + weights[2])
                weights = times(weights, scale)
                colour = tint
                if record.side:
                    u, v = dot(us, weights), dot(vs, weights)
                    change = _change(us, u, per_x, per_y) + _change(vs, v, per_x, per_y)
                    footprint = softness * record.side * math.sqrt(change) * abs(scale)
                    texel = _trilinear(texels, record.first_texel, record.side, record.mirrored, u, v, footprint)
                    colour = times(product(tint, texel), 1 / 255)
                colours[y, x, 0], colours[y, x, 1], colours[y, x, 2] = colour
                normal = unit(weighted(normal_a, normal_b, normal_c, weights))
                normals[y, x, 0], normals[y, x, 1], normals[y, x, 2] = normal
    return colours, normals


@fast
def _transposed(rows: Triples) -> Triples:
    a, b, c = rows
    return (a[0], b[0], c[0]), (a[1], b[1], c[1]), (a[2], b[2], c[2])


@fast
def _column(array: np.ndarray, i: int, j: int, k: int, column: int) -> Vector:
    return np.float64(array[i, column]), np.float64(array[j, column]), np.float64(array[k, column])


@fast
def _axes(matrix: np.ndarray) -> Triples:
    return _column(matrix, 0, 1, 2, 0), _column(matrix, 0, 1, 2, 1), _column(matrix, 0, 1, 2, 2)


@fast
def _world_normal(world_from_part: np.ndarray, normal: Vector, face: Vector) -> Vector:
    x, y, z = _axes(world_from_part)
    agreement = dot(normal, face)
    normal = times(normal, agreement) if abs(agreement) > _CREASE else face
    return unit(weighted(cross(y, z), cross(z, x), cross(x, y), normal))


@fast
def _box_mapping(world_from_part: np.ndarray, corners: Triples, face: Vector, tile: float) -> tuple[Vector, Vector]:
    """The corners' texture coordinates: distances along the two axes of the part that lie most nearly in the face."""
    x, y, z = _axes(world_from_part)
    if abs(face[2]) >= max(abs(face[0]), abs(face[1])):
        across, down = unit(x), unit(y)
    else:
        across, down = unit(y if abs(face[0]) > abs(face[1]) else x), times(unit(z), -1.0)
    a, b = transformed(world_from_part, corners[0]), transformed(world_from_part, corners[1])
    c = transformed(world_from_part, corners[2])
    us, vs = (dot(a, across), dot(b, across), dot(c, across)), (dot(a, down), dot(b, down), dot(c, down))
    return times(us, 1 / tile), times(vs, 1 / tile)


@fast
def _change(values: Vector, here: float, per_x: Vector, per_y: Vector) -> float:
    """The squared gradient of a perspective-correct value, times the squared sum of the edge functions."""
    relative = values[0] - here, values[1] - here, values[2] - here
    return dot(relative, per_x) ** 2 + dot(relative, per_y) ** 2


@fast
def _trilinear(
    texels: np.ndarray, first: int, side: int, mirrored: int, u: float, v: float, footprint: float
) -> Vector:
    if footprint <= 1:
        return bilinear(texels, first, side, mirrored, u, v)
    level = math.log2(np.float32(min(footprint, 0.99 * side)))
    finer = int(level)
    fine = bilinear(texels, level_start(first, side, finer), side >> finer, mirrored, u, v)
    coarse = bilinear(texels, level_start(first, side, finer + 1), side >> (finer + 1), mirrored, u, v)
    return mix(fine, coarse, level - finer)
