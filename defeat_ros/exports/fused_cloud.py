"""The depth of every frame, fused into one coloured cloud in a PLY file."""

from __future__ import annotations

import contextlib
import logging
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from defeat_ros.data import Depth, Result
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import ray_grid
from defeat_ros.geometry.images import sample

log = logging.getLogger(__name__)
_VOXEL, _REACH, _EDGE = 0.015, 2.5, 0.08
"""A voxel's side and the farthest point, over the median depth; and the largest relative step between pixels."""
_LEAST_FRAMES = 3
_STRIDE, _STRIDES, _AGREEMENT = 0.05, 4, 0.03
"""A frame is checked against the one this many strides back, each this share of the median depth, to this share."""
_VERTEX = np.dtype([("position", "<f4", 3), ("colour", "u1", 3)])
_SPAN = 1 << 21


def _merged(keys: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    unique, where = np.unique(keys, return_inverse=True)
    return unique, np.stack([np.bincount(where, column, len(unique)) for column in sums.T], 1)


class _Voxels:
    """Each row of sums holds a position, a colour, and the number of frames that gave them."""

    def __init__(self) -> None:
        self._side, self._parts, self._rows = 0.0, [(np.zeros(0, int), np.zeros((0, 7)))], 0

    def add(self, points: np.ndarray, colours: np.ndarray, scene_depth: float) -> None:
        self._side = self._side or _VOXEL * scene_depth
        keys = np.floor(points / self._side).astype(int) % _SPAN @ [_SPAN**2, _SPAN, 1]
        keys, sums = _merged(keys, np.column_stack([points, colours, np.ones(len(points))]))
        self._parts.append((keys, sums / sums[:, 6:]))
        self._rows += len(keys)
        if self._rows > len(self._parts[0][0]):
            self.sums()

    def sums(self) -> np.ndarray:
        self._parts, self._rows = [_merged(*map(np.concatenate, zip(*self._parts, strict=True)))], 0
        return self._parts[0][1]


def _contradicted(points: np.ndarray, start_from_camera: np.ndarray, depth: Depth) -> np.ndarray:
    """Which points another view shows at another depth. The sky and smeared edges fail this, as they have no place."""
    points = rigid.apply(rigid.inverse(start_from_camera), points)
    pixels = depth.camera.pixels(points[:, :2] / np.maximum(points[:, 2:], 1e-6))
    differs = np.abs(sample(depth.values, pixels) - points[:, 2]) > _AGREEMENT * points[:, 2]
    return differs & depth.camera.contains(pixels) & (points[:, 2] > 0)


@contextlib.contextmanager
def cloud_file(path: Path) -> Iterator[Callable[[Result], None]]:
    """Give it the results of one trajectory. The cloud is in that trajectory's frame and unit."""
    voxels, unit, earlier = _Voxels(), "none", deque[tuple[np.ndarray, Depth]](maxlen=_STRIDES)

    def add(result: Result) -> None:
        nonlocal unit
        motion, depth = result.motion, result.depth
        if not (motion and depth and motion.is_mappable):
            return
        values, unit = np.where(depth.certain, depth.values, np.nan), "metres" if motion.metric else "none"
        if np.isnan(values).all():
            return
        median = float(np.nanmedian(values))
        kept = (values < _REACH * median) & (np.hypot(*np.gradient(values)) < _EDGE * values)
        pose = motion.start_from_camera
        points = rigid.apply(pose, ray_grid(depth.camera)[kept] * values[kept, None])
        agreed = ~_contradicted(points, *earlier[0]) if earlier else slice(None)
        voxels.add(points[agreed], depth.rgb[kept][agreed], median)
        if not earlier or np.linalg.norm((pose - earlier[-1][0])[:3, 3]) > _STRIDE * median:
            earlier.append((pose, depth))

    yield add
    sums = voxels.sums()
    sums = sums[sums[:, 6] >= _LEAST_FRAMES]
    if not len(sums):
        log.warning("%s is empty: too few frames had depth and a tracked pose in the trajectory's unit", path.name)
    vertices = np.empty(len(sums), _VERTEX)
    vertices["position"], vertices["colour"] = np.split(sums[:, :6] / sums[:, 6:], 2, 1)
    properties = [f"float {name}" for name in "xyz"] + [f"uchar {name}" for name in ("red", "green", "blue")]
    lines = ["ply", "format binary_little_endian 1.0", f"comment unit: {unit}", f"element vertex {len(vertices)}"]
    lines += [*(f"property {each}" for each in properties), "end_header\n"]
    path.write_bytes("\n".join(lines).encode() + vertices.tobytes())
