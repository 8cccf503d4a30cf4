"""What AbsRel hides: obstacles that read too far, and ground that is marked as an obstacle."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from defeat_ros.data import Depth
from defeat_ros.depth.obstacles import find_obstacles, fit_ground, may_be_ground
from defeat_ros.sensors.mount import UPRIGHT

_HEIGHTS, _REACH = (0.25, 1.2), 18.0
"""Where true obstacles are looked for, in camera heights. From a car that is 0.4 to 2 m high, and within 30 m."""
_FLAT, _GROUND_REACH = 0.03, 8.0
"""Which true points are ground, likewise."""
_TOO_FAR = 1.25
_LEAST_POINTS = 50


def score_obstacles(depth: Depth, scale: float, points: np.ndarray) -> dict[str, float]:
    """Against (N, 3) true points in its view. `scale` takes the depth to their metres."""
    columns, rows = np.rint(depth.camera.pixels(points[:, :2] / points[:, 2:])).astype(int).T
    on_ground = may_be_ground(depth, UPRIGHT, 1)[rows, columns]
    ground = fit_ground(points[on_ground], UPRIGHT) if on_ground.sum() >= _LEAST_POINTS else UPRIGHT
    if not ground.height:
        return {}
    elevation, distance = 1 - points @ ground.down / ground.height, points[:, 2] / ground.height
    deviation = None if depth.deviation is None else depth.deviation * np.float32(scale)
    scaled = replace(depth, values=depth.values * np.float32(scale), deviation=deviation)
    is_missed = ~(scaled.values[rows, columns] <= _TOO_FAR * points[:, 2])
    is_marked = find_obstacles(scaled, UPRIGHT, 1).marked[rows, columns]
    is_obstacle = (elevation > _HEIGHTS[0]) & (elevation < _HEIGHTS[1]) & (distance < _REACH)
    is_ground = (np.abs(elevation) < _FLAT) & (distance < _GROUND_REACH)
    shares = {
        "missed_percent": is_missed[is_obstacle],
        "marked_percent": is_marked[is_obstacle],
        "ground_marked_percent": is_marked[is_ground],
    }
    return {name: 100 * float(hits.mean()) for name, hits in shares.items() if len(hits) >= _LEAST_POINTS}
