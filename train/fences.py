"""Wire fences, drawn into examples. A camera sees through one, but a robot cannot pass, so its depth is solid."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from defeat_ros.data import Label
from defeat_ros.depth.obstacles import camera_from_scan, fit_ground
from defeat_ros.geometry.camera import ray_grid
from defeat_ros.sensors.mount import UPRIGHT

from .examples import Example, one_of

_LEAST_GROUND = 500
"""Pixels."""
_GAP = 0.1
"""Metres between the ground and the mesh."""


def _stripes(place: np.ndarray, spacing: float, width: float) -> np.ndarray:
    """The share of each pixel that stripes across `place` cover. All three are in metres."""
    footprint = np.hypot(*np.gradient(place)) + 1e-6

    def covered_up_to(end: np.ndarray) -> np.ndarray:
        return np.floor(end / spacing) * width + np.minimum(end % spacing, width)

    return (covered_up_to(place + footprint / 2) - covered_up_to(place - footprint / 2)) / footprint


def _mesh(
    along: np.ndarray, up: np.ndarray, height: float, thickening: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """How opaque each pixel is: welded wire or chain link, between posts and under a rail."""
    wire, cell = rng.uniform(0.003, 0.009), rng.uniform(0.05, 0.12)
    if rng.random() < 0.6:
        wires = [_stripes(along, cell, wire) * thickening, _stripes(up, rng.uniform(0.1, 0.3), wire)]
    else:
        wires = [_stripes(along + sign * up, cell, wire) * thickening**0.5 for sign in (-1, 1)]
    posts = _stripes(along, rng.uniform(2, 3.5), rng.uniform(0.04, 0.09)) * thickening
    rail = rng.uniform(0.01, 0.045)
    frame = [posts, _stripes(up - _GAP, height - _GAP - rail, rail)]
    return 1 - np.prod([1 - np.clip(each, 0, 1) for each in wires + frame], 0)


def with_fence(example: Example, rng: np.random.Generator) -> Example:
    """The metric example with a fence on its ground, mostly along the road."""
    rays, is_ground = ray_grid(example.camera), (example.allowed == one_of(Label.GROUND)) & (example.weight > 0)
    near_ground = is_ground & (example.log_depth < np.log(25))
    if near_ground.sum() < _LEAST_GROUND:
        return example
    ground = fit_ground(rays[near_ground] * np.exp(example.log_depth[near_ground, None]), UPRIGHT)
    ahead, left, rise = np.moveaxis(rays @ camera_from_scan(ground), -1, 0)

    is_across = rng.random() < 0.15
    bearing = rng.normal(0, 0.4) if is_across else rng.choice([-1, 1]) * rng.normal(np.pi / 2, 0.08)
    distance, height = rng.uniform(5, 14) if is_across else rng.uniform(2, 8), rng.uniform(1.2, 2.3)
    towards = np.maximum(ahead * np.cos(bearing) + left * np.sin(bearing), 1e-3)
    depth = distance / towards
    along, up = depth * (left * np.cos(bearing) - ahead * np.sin(bearing)), ground.height + depth * rise
    in_front = (example.weight == 0) | (np.log(depth) < example.log_depth)
    fence = in_front & (up > _GAP) & (up < height) & (depth < rng.uniform(25, 60))

    colour = rng.choice([rng.uniform(110, 220), rng.uniform(20, 80)], p=[0.7, 0.3]) * rng.normal(1, 0.06, 3)
    alpha = _mesh(along, up, height, np.minimum(np.hypot(ahead, left) / towards, 5), rng) * fence
    alpha = cv2.GaussianBlur(alpha.astype(np.float32), (3, 3), 0.5)[..., None]
    return replace(
        example,
        rgb=np.clip(example.rgb + alpha * (colour - example.rgb), 0, 255).astype(np.uint8),
        log_depth=np.where(fence, np.log(depth), example.log_depth).astype(np.float32),
        weight=np.where(fence, np.float32(1), example.weight),
        allowed=np.where(fence, np.uint8(one_of(Label.OTHER)), example.allowed),
    )
