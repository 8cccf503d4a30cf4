"""Plain streets and rooms of textured rectangles, each with a path for the camera."""

from __future__ import annotations

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from defeat_ros.geometry import rigid
from defeat_ros.tools.rendering import textures
from defeat_ros.tools.rendering.blocks import TEXTURE_SIDE, UP, Builder, axes
from defeat_ros.tools.rendering.materials import CAN_MOVE, GROUND, Material
from defeat_ros.tools.rendering.model import Model, placement
from defeat_ros.tools.rendering.scene import Actor, FlatLight, Scene

DRIVING_HEIGHT = 1.65


def _wander(rng: np.random.Generator, count: int, smoothness: float, deviation: float) -> np.ndarray:
    noise = gaussian_filter1d(rng.standard_normal(count), smoothness)
    return deviation * noise * np.sqrt(2 * np.sqrt(np.pi) * smoothness)


def _poses(positions: np.ndarray, yaw_pitch_roll: np.ndarray) -> list[np.ndarray]:
    rotations = Rotation.from_euler("ZYX", yaw_pitch_roll).as_matrix()
    return [rigid.transform(*pair) @ rigid.BODY_FROM_OPTICAL for pair in zip(rotations, positions, strict=True)]


def street(rng: np.random.Generator, frames: int, step: float, traffic: bool) -> tuple[Scene, list[np.ndarray]]:
    """A drive along +x that bends left after 15 m, then right, and so on. `step` is metres a frame."""
    distance = np.arange(-10, frames * step + 90, 0.25)
    bends = (
        np.sin(np.pi * np.clip((distance - 15) % 70 / 30, 0, 1)) ** 2
        * (-1.0) ** ((distance - 15) // 70)
        * (distance > 15)
    )
    heading = np.cumsum(bends) * 0.25 * rng.uniform(0.04, 0.07)
    centre = np.cumsum(0.25 * np.stack([np.cos(heading), np.sin(heading), 0 * heading], 1), 0)

    build = Builder(rng)
    asphalt = build.paint(2, lambda: _road(build))
    verge = build.paint(1, lambda: build.grain(textures.colour(rng, 70, 140, 15), 0.2))
    leaves = build.paint(
        3, lambda: build.grain((rng.uniform(35, 110) * rng.normal([0.85, 1.1, 0.6], 0.08)).tolist(), 0.5)
    )
    walls = build.paint(5, lambda: textures.facade(rng, TEXTURE_SIDE))
    things = build.paint(3, lambda: textures.collage(rng, TEXTURE_SIDE, 300))
    build.face(np.array([-300, -600, -0.01]), np.array([1500.0, 0, 0]), np.array([0, 1500.0, 0]), verge, 14, GROUND)
    half_width, built_up = rng.uniform(3, 5), rng.uniform(0.15, 1)

    for index in range(0, len(distance), 16):
        ahead, left = axes(heading[index])
        corner = centre[index] - 2.6 * ahead - half_width * left - UP * 1e-4 * (index // 16 % 4)
        build.face(corner, 5.2 * ahead, 2 * half_width * left, asphalt, 9, GROUND)
        if index % 32 == 0:
            build.face(centre[index] + 1.6 * left + UP * 0.002, 2.5 * ahead, 0.14 * left, walls, 200, GROUND)
        for outward in (left, -left):
            kerb = centre[index] + half_width * outward
            if index % 48 == 0 and rng.random() < built_up:
                size = rng.uniform([8, 6, 4], [13, 9, 14])
                build.box(
                    kerb + outward * (size[1] / 2 + rng.uniform(2.5, 7)),
                    heading[index],
                    size,
                    walls,
                    rng.uniform(9, 15),
                )
            if rng.random() < 0.22:
                _car(build, kerb + outward * rng.uniform(-0.3, 0.8), heading[index], things)
            elif rng.random() < 0.25:
                build.box(
                    kerb + outward * rng.uniform(0.3, 2), 0, rng.uniform([0.1, 0.1, 2], [0.25, 0.25, 6]), things, 20
                )
            for _ in range(rng.poisson(1.1 - 0.8 * built_up)):
                tall, width = rng.random() < 0.6, rng.uniform(3, 8)
                foot = kerb + outward * (width / 3 + rng.exponential(6)) + ahead * rng.uniform(-2, 2)
                build.plant(foot, width, rng.uniform(6, 14) if tall else rng.uniform(1, 4), leaves, trunk=tall)
    actor = _passing_car(rng, centre[40] + np.array([5, 2.6, 0]), things, 13 * step) if traffic else None

    travelled = np.arange(frames) * step
    x, y, yaw = (np.interp(travelled, distance, each) for each in (centre[:, 0], centre[:, 1], heading))
    angles = np.stack([yaw, _wander(rng, frames, 3, 0.004), _wander(rng, frames, 3, 0.004)], 1)
    sky = rng.uniform([90, 140, 210], [200, 220, 255]).tolist()
    scene = Scene(build.model, FlatLight(sky), actor=actor)
    return scene, _poses(np.stack([x, y, 0 * x + DRIVING_HEIGHT], 1), angles)


def _road(build: Builder) -> np.ndarray:
    shadows = cv2.GaussianBlur((textures.clouds(build.rng, TEXTURE_SIDE) > 0.9).astype(np.float32), (0, 0), 2)
    return (build.grain([115, 115, 120], 0.13) * (1 - 0.45 * shadows[..., None])).astype(np.uint8)


def _car(build: Builder, centre: np.ndarray, heading: float, paints: list[Material]) -> None:
    size = build.rng.uniform([3.8, 1.6, 0.8], [4.8, 1.9, 1.1])
    build.box(centre, heading, size, paints, 12, CAN_MOVE)
    build.box(centre + UP * size[2], heading, size * [0.6, 0.9, 0.65], paints, 12, CAN_MOVE)


def _passing_car(rng: np.random.Generator, start: np.ndarray, paints: list[Material], speed: float) -> Actor:
    build = Builder(rng)
    _car(build, start, 0, paints)

    def at(seconds: float) -> Model:
        moved = Model()
        moved.add(build.model, placement((speed * seconds, 0, 0)))
        return moved

    return at


def room(rng: np.random.Generator, frames: int, step: float, grain: float = 1.0) -> tuple[Scene, list[np.ndarray]]:
    """A walk round a furnished room with nearly plain walls, looking about. `step` is metres a frame.

    `grain` scales the texture of the walls, the floor and the furniture.
    """
    build = Builder(rng)
    plaster = build.paint(2, lambda: build.grain(textures.colour(rng, 150, 220, 10), grain * 0.015))
    surfaces = build.paint(4, lambda: build.grain(textures.colour(rng, 50, 200), grain * rng.uniform(0.03, 0.2)))
    things = build.paint(6, lambda: textures.collage(rng, TEXTURE_SIDE, int(rng.integers(100, 1200))))
    size = rng.uniform([6, 5, 2.5], [10, 8, 3.2])
    build.box(np.zeros(3), 0, size, plaster, 4)
    build.face(-size * [0.5, 0.5, 0], size * [1, 0, 0], size * [0, 1, 0], surfaces, 4, GROUND)
    for heading in np.arange(4) * np.pi / 2:
        outward, along = axes(heading)
        wall, length = outward * np.abs(outward @ size) / 2, np.abs(along @ size)
        for _ in range(3):
            spot = wall + along * length * rng.uniform(-0.42, 0.42)
            build.box(
                spot + UP * rng.uniform(0.9, 1.6), heading, rng.uniform([0.04, 0.4, 0.4], [0.3, 1.2, 0.9]), things, 2
            )
            spot = wall * 0.9 + along * length * rng.uniform(-0.45, 0.45)
            build.box(spot, heading, rng.uniform([0.4, 0.5, 0.5], [0.9, 1.6, 2.0]), surfaces + things, 3)
    for _ in range(4):
        spot, table = rng.uniform(-0.12, 0.12, 3) * size * [1, 1, 0], rng.uniform([0.6, 0.6, 0.4], [1.6, 1.0, 0.9])
        build.box(spot, rng.uniform(0, np.pi), table, surfaces, 2)
        for _ in range(4):
            on_top = spot + rng.uniform(-0.25, 0.25, 3) * [1, 1, 0] + UP * table[2]
            build.box(on_top, rng.uniform(0, np.pi), rng.uniform(0.05, 0.35, 3), things, 1)

    around = np.arange(frames) * step / (0.3 * size[:2].mean())
    height = rng.uniform(1.1, 1.7) + _wander(rng, frames, 0.3 / step, 0.04)
    positions = np.stack([0.3 * size[0] * np.cos(around), 0.3 * size[1] * np.sin(around), height], 1)
    yaw = around + 2.0 + _wander(rng, frames, 0.35 / step, 0.6)
    angles = np.stack([yaw, 0.25 + _wander(rng, frames, 0.3 / step, 0.15), _wander(rng, frames, 0.3 / step, 0.05)], 1)
    return Scene(build.model, FlatLight([0, 0, 0])), _poses(positions, angles)
