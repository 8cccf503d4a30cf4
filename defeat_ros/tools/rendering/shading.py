"""Deferred shading: sun and shadow map, lamps, ambient occlusion, reflections of the sky, and haze."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from defeat_ros.geometry.vectors import Vector, dot, plus, times, unit
from defeat_ros.tools.rendering.kernels import bilinear, fast, mix, product, read, rotated, transformed
from defeat_ros.tools.rendering.raster import Visibility

SKY_DIP = 0.3
"""The sky's picture shows the direction (x, y, z) at 0.5 + 0.5·SKY_DIP·(x, y) / (z + SKY_DIP)."""
_OCCLUSION_TAPS = 8
_SHADOW_TAPS = 4
_TURNS = np.array([0, 4, 7, 6, 2, 1, 3, 8, 5]) / 9
"""Each pixel of a 3x3 block turns its taps differently, so that a 3x3 mean removes the pattern."""
_STEPS = np.arange(_OCCLUSION_TAPS) + _TURNS[:, None]
_ANGLES = 2.4 * np.arange(_OCCLUSION_TAPS) + 2 * np.pi * np.arange(9)[:, None] / 9
_SPIRAL = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], -1) * ((_STEPS + 0.5) / _OCCLUSION_TAPS)[..., None]
_LAMP_SIZE = 1.0
"""Square metres added to a lamp's squared distance: it is not a point."""


class Light(NamedTuple):
    """Colours are linear. A white surface that faces light of colour 1 shows 1."""

    to_sun: Vector
    """A unit vector. Indoors the sun stands for the light from overhead."""
    sun: Vector
    from_above: Vector
    from_below: Vector
    lamps: np.ndarray
    """(L, 6) positions, and colours at 1 m."""
    sky: np.ndarray
    """(side · side, 3) uint8, gamma-encoded."""
    sky_gain: float
    haze: Vector
    visibility: float
    """Metres at which half of what is seen is haze."""
    penumbra: float
    """In texels of the shadow map."""
    occlusion_radius: float
    """Metres."""


class ShadowMap(NamedTuple):
    inverse_depth: np.ndarray
    pixel_from_world: np.ndarray
    texel: float
    """Metres."""


@fast
def _facing(normals: np.ndarray, y: int, x: int, ray: Vector) -> Vector:
    normal = np.float64(normals[y, x, 0]), np.float64(normals[y, x, 1]), np.float64(normals[y, x, 2])
    return times(normal, -1.0) if dot(normal, ray) > 0.1 else normal


@fast
def exposure_to_light(
    inverse_depth: np.ndarray,
    normals: np.ndarray,
    world_from_pixel: np.ndarray,
    focal: float,
    light: Light,
    shadows: ShadowMap,
) -> np.ndarray:
    """(H / 2, W / 2, 2) the shares of ambient light and of sunlight that arrive, with a 3x3 pattern of noise."""
    height, width = inverse_depth.shape
    shares = np.ones((height // 2, width // 2, 2), np.float32)
    for row in range(height // 2):
        for column in range(width // 2):
            y, x, turn = 2 * row, 2 * column, row % 3 * 3 + column % 3
            if inverse_depth[y, x] == 0:
                continue
            ray = rotated(world_from_pixel, (x * 1.0, y * 1.0, 1.0))
            offset, normal = times(ray, 1 / inverse_depth[y, x]), _facing(normals, y, x, ray)

            reach, hidden = min(light.occlusion_radius * focal * inverse_depth[y, x], width / 5), 0.0
            for tap in range(_OCCLUSION_TAPS):
                u, v = int(x + reach * _SPIRAL[turn, tap, 0]), int(y + reach * _SPIRAL[turn, tap, 1])
                u, v = min(max(u, 0), width - 1), min(max(v, 0), height - 1)
                other = times(rotated(world_from_pixel, (u * 1.0, v * 1.0, 1.0)), 1 / (inverse_depth[v, u] + 1e-6))
                towards = plus(other, offset, -1.0)
                squared = dot(towards, towards) + 1e-5
                elevation = max(dot(towards, normal) / math.sqrt(squared) - 0.1, 0.0)
                hidden += elevation / (1 + squared / light.occlusion_radius**2)
            shares[row, column, 0] = max(1 - 2.2 * hidden / _OCCLUSION_TAPS, 0.1)

            eye = world_from_pixel[0, 3], world_from_pixel[1, 3], world_from_pixel[2, 3]
            lifted = plus(plus(eye, offset, 1.0), normal, shadows.texel * (1 + 0.6 * light.penumbra))
            shares[row, column, 1] = _sunlit(shadows, lifted, light.penumbra, turn)
    return shares


@fast
def _sunlit(shadows: ShadowMap, point: Vector, penumbra: float, turn: int) -> float:
    x, y, depth = transformed(shadows.pixel_from_world, point)
    side, lit = len(shadows.inverse_depth), 0
    for tap in range(0, _OCCLUSION_TAPS, _OCCLUSION_TAPS // _SHADOW_TAPS):
        u = int(x / depth + 0.5 + penumbra * _SPIRAL[turn, tap, 0])
        v = int(y / depth + 0.5 + penumbra * _SPIRAL[turn, tap, 1])
        lit += not (0 <= u < side and 0 <= v < side and shadows.inverse_depth[v, u] * (depth - shadows.texel) > 1)
    return lit / _SHADOW_TAPS


@fast
def _sky(sky: np.ndarray, side: int, direction: Vector) -> Vector:
    scale = 0.5 * SKY_DIP / (max(direction[2], 0.0) + SKY_DIP)
    colour = bilinear(sky, 0, side, 1, 0.5 + scale * direction[0], 0.5 + scale * direction[1])
    return times(product(colour, colour), 1 / 255**2)


@fast
def _highlight(mirrored: Vector, to_light: Vector, gloss: float) -> float:
    """Phong's lobe in Schlick's rational form."""
    cosine, sharpness = max(dot(mirrored, to_light), 0.0), 4 + 120 * gloss * gloss
    return 3 * gloss * gloss * (cosine / (sharpness - sharpness * cosine + cosine)) ** 2


@fast
def shade(
    seen: Visibility,
    records: np.ndarray,
    colours: np.ndarray,
    normals: np.ndarray,
    shares: np.ndarray,
    world_from_pixel: np.ndarray,
    light: Light,
) -> np.ndarray:
    """(H, W, 3) linear radiance. `shares` is (H, W, 2), as from `exposure_to_light`."""
    inverse_depth, parts, _ = seen
    lamps, sky, side = light.lamps, light.sky, int(math.sqrt(len(light.sky)))
    eye = world_from_pixel[0, 3], world_from_pixel[1, 3], world_from_pixel[2, 3]
    radiance = np.empty_like(colours)
    for y in range(len(parts)):
        for x in range(parts.shape[1]):
            ray = rotated(world_from_pixel, (x * 1.0, y * 1.0, 1.0))
            view = unit(ray)
            if parts[y, x] < 0:
                radiance[y, x, 0], radiance[y, x, 1], radiance[y, x, 2] = times(_sky(sky, side, view), light.sky_gain)
                continue
            gloss, glow, depth = records[parts[y, x]].gloss, records[parts[y, x]].glow, 1 / inverse_depth[y, x]
            point, normal = plus(eye, ray, depth), _facing(normals, y, x, view)
            facing = -dot(view, normal)
            mirrored, unoccluded = plus(view, normal, 2 * facing), shares[y, x, 0]

            diffuse = times(mix(light.from_below, light.from_above, 0.5 + 0.5 * normal[2]), unoccluded)
            sunlit = shares[y, x, 1] * max(dot(normal, light.to_sun), 0.0)
            diffuse = plus(diffuse, light.sun, sunlit * (0.5 + 0.5 * unoccluded))
            specular = times(light.sun, sunlit * _highlight(mirrored, light.to_sun, gloss))
            for lamp in range(len(lamps)):
                towards = plus(read(lamps, lamp, 0), point, -1.0)
                strength, to_lamp = unoccluded / (dot(towards, towards) + _LAMP_SIZE), unit(towards)
                diffuse = plus(diffuse, read(lamps, lamp, 3), strength * max(0.85 * dot(normal, to_lamp) + 0.15, 0.0))
                if gloss > 0:
                    specular = plus(specular, read(lamps, lamp, 3), strength * _highlight(mirrored, to_lamp, gloss))
            if gloss > 0.3:
                around = mix(light.from_below, _sky(sky, side, mirrored), min(max(5 * mirrored[2], 0.0), 1.0))
                specular = plus(specular, around, gloss * unoccluded * (0.05 + 0.5 * (1 - abs(facing)) ** 4))

            colour = times((colours[y, x, 0], colours[y, x, 1], colours[y, x, 2]), 1 / 255)
            total = plus(product(product(colour, colour), plus(diffuse, (1.0, 1.0, 1.0), glow)), specular, 1.0)
            total = mix(total, light.haze, depth / (depth + light.visibility))
            radiance[y, x, 0], radiance[y, x, 1], radiance[y, x, 2] = total
    return radiance
