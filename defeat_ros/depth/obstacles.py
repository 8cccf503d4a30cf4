"""What a robot must not drive into: the ground's plane, the points that stand on it, and a scan of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from defeat_ros.data import Depth, Label
from defeat_ros.depth.maps import DepthMap
from defeat_ros.geometry.camera import Camera, ray_grid
from defeat_ros.sensors.mount import Stance

_LEAST_GROUND, _AMPLE_GROUND = 0.01, 0.08
"""The shares of the view from which a plane is fitted, and from which it may contradict the scale."""
_FIT_POINTS, _FIT_ROUNDS, _FIT_TOLERANCE = 1500, 5, 0.03
_MOST_TILT = np.radians(60)
"""From the down that is assumed. Without TF, a camera may look this far down."""
_LEAST_HEIGHT = 0.6
"""A plane at under this share of the camera's known height is a table, not the floor."""
_CLEARANCE = 0.03, 0.01
"""Metres, and metres for each metre of depth, that a point must rise above the ground."""
_GROUND_CLEARANCE = 0.12, 0.05
"""The same for a point that looks like ground, as on a ramp or a kerb."""
_FINEST_STEP, _COLUMNS_A_BEAM = np.radians(0.5), 1.5
_IN_FRONT = 0.75
"""An uncertain thing at under this share of a beam's range makes that beam unknown."""


@dataclass(frozen=True)
class Obstacles:
    """(h, w) maps over every `stride`-th row and column of a depth."""

    points: np.ndarray
    """(h, w, 3) in the optical frame; NaN where there is no finite depth."""
    certain: np.ndarray
    """Which are certain enough to act on."""
    standing: np.ndarray
    """Which are not ground, certain or not."""
    ground: Stance
    """As it is seen, or else as it is mounted."""
    stride: int

    @property
    def marked(self) -> np.ndarray:
        return self.standing & self.certain


def find_obstacles(depth: Depth, stance: Stance, stride: int) -> Obstacles:
    """`depth` is in metres."""
    every = np.s_[::stride, ::stride]
    values, rays = depth.values[every], ray_grid(depth.camera)[every]
    values = np.where(np.isfinite(values), values, np.float32("nan"))
    certain, labels = depth.certain[every], np.zeros(values.shape) if depth.labels is None else depth.labels[every]
    points, looks_like_ground = rays * values[..., None], labels == Label.GROUND
    candidates = may_be_ground(depth, stance, stride) & certain
    ground = fit_ground(points[candidates], stance) if candidates.mean() > _LEAST_GROUND else stance
    standing = np.isfinite(values) & ~looks_like_ground
    if ground.height:
        elevation = ground.height - values * _along(rays, ground.down[:, None])[0]
        clearance = np.where(
            looks_like_ground,
            _GROUND_CLEARANCE[0] + _GROUND_CLEARANCE[1] * values,
            _CLEARANCE[0] + _CLEARANCE[1] * values,
        )
        standing = (elevation > clearance) | (standing & (labels == Label.CAN_MOVE))
    return Obstacles(points, certain, standing, ground, stride)


def seen_height(learnt: DepthMap, camera: Camera, stance: Stance) -> float:
    """The camera's height over the labelled ground, in the map's unit; 0 unless much ground shows."""
    every = np.s_[::8, ::8]
    is_ground = learnt.shows(Label.GROUND)[every]
    if is_ground.mean() < _AMPLE_GROUND:
        return 0.0
    points = ray_grid(camera)[every][is_ground] * np.exp(learnt.log_depth[every][is_ground, None])
    return fit_ground(points, stance._replace(height=0.0)).height


def may_be_ground(depth: Depth, stance: Stance, stride: int) -> np.ndarray:
    """Without labels, the lowest third of the view."""
    if depth.labels is not None:
        return depth.labels[::stride, ::stride] == np.uint8(Label.GROUND)
    drop = ray_grid(depth.camera)[::stride, ::stride] @ stance.down
    return drop > np.quantile(drop[::4, ::4], 2 / 3)


def fit_ground(points: np.ndarray, stance: Stance) -> Stance:
    """The plane m · point = 1 through most of (N, 3) points; `stance` if that is too steep to be the ground."""
    points = points[:: len(points) // _FIT_POINTS + 1].astype(float)
    trust = 1 / points[:, 2]
    for _ in range(_FIT_ROUNDS):
        plane = np.linalg.lstsq(points * trust[:, None], trust, rcond=None)[0]
        trust = 1 / points[:, 2] / np.hypot(1, (points @ plane - 1) / _FIT_TOLERANCE)
    height = 1 / float(np.linalg.norm(plane))
    if plane @ stance.down * height < np.cos(_MOST_TILT):
        return stance
    return Stance(plane * height, height if height > _LEAST_HEIGHT * stance.height else stance.height)


def camera_from_scan(stance: Stance) -> np.ndarray:
    """3x3: a level frame at the camera, with x along its view and z up."""
    ahead = np.array([0.0, 0, 1]) if abs(stance.down[2]) < 0.99 else np.array([0, -stance.down[2], 0])
    left = np.cross(ahead, stance.down)
    left /= np.linalg.norm(left)
    return np.column_stack([np.cross(stance.down, left), left, -stance.down])


class Scan(NamedTuple):
    """In the frame of `camera_from_scan`. Bearings are in radians."""

    first_bearing: float
    step: float
    ranges: np.ndarray
    """+Inf where the view is clear out to the sky or beyond range; NaN where nothing certain is known."""


class _Fan(NamedTuple):
    """The beams of a scan. Beam number n has the bearing (first + n) · step."""

    first: int
    beams: int
    step: float

    @classmethod
    def across(cls, camera: Camera, stance: Stance, stride: int) -> _Fan:
        step = max(_FINEST_STEP, _COLUMNS_A_BEAM * stride / camera.focal)
        corners = ray_grid(camera)[[0, 0, -1, -1], [0, -1, 0, -1]] @ camera_from_scan(stance)
        edges = np.arctan2(corners[:, 1], corners[:, 0]) if corners[:, 0].min() > 0 else np.array([-np.pi, np.pi])
        first, last = round(edges.min() / step), round(edges.max() / step)
        return cls(first, last - first + 1, step)

    def beam(self, ahead: np.ndarray, left: np.ndarray) -> np.ndarray:
        return np.clip(np.rint(np.arctan2(left, ahead) / self.step).astype(int) - self.first, 0, self.beams - 1)

    def ranges(self, beams: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """From (N,) returns: each beam's second nearest, so that one stray pixel stops no robot; else its only one."""
        nearest, second = np.full((2, self.beams), np.inf, np.float32)
        np.minimum.at(nearest, beams, distances)
        is_nearest = distances == nearest[beams]
        np.minimum.at(second, beams[~is_nearest], distances[~is_nearest])
        is_shared = np.bincount(beams[is_nearest], minlength=self.beams) > 1
        return np.where(is_shared | np.isinf(second), nearest, second)


def scan(obstacles: Obstacles, depth: Depth, stance: Stance, most_height: float) -> Scan:
    every, ground = np.s_[:: obstacles.stride, :: obstacles.stride], obstacles.ground
    fan = _Fan.across(depth.camera, stance, obstacles.stride)
    ahead, left, up = _along(ray_grid(depth.camera)[every], camera_from_scan(ground))
    beams, depths = fan.beam(ahead, left), obstacles.points[..., 2]
    distances = depths * np.sqrt(ahead**2 + left**2)

    in_the_way = obstacles.standing & (ground.height + depths * up < most_height)
    certainly = in_the_way & obstacles.certain
    ranges = fan.ranges(beams[certainly], distances[certainly])

    is_hidden = fan.ranges(beams[in_the_way], distances[in_the_way]) < _IN_FRONT * ranges
    is_open = np.bincount(beams[np.isposinf(depth.values[every])], minlength=fan.beams) > 0
    is_unknown = is_hidden | (np.isinf(ranges) & ~is_open)
    return Scan(fan.first * fan.step, fan.step, np.where(is_unknown, np.float32("nan"), ranges))


def _along(rays: np.ndarray, axes: np.ndarray) -> list[np.ndarray]:
    """The (h, w) parts of a pinhole camera's (h, w, 3) rays along each column of `axes`."""
    x, y = rays[0, :, 0], rays[:, :1, 1]
    return [axis[0] * x + (axis[1] * y + axis[2]) for axis in axes.T.astype(np.float32)]
