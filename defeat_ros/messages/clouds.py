"""Points as messages: keypoints, the coloured cloud of a depth map, and a scan."""

from __future__ import annotations

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from defeat_ros.data import Depth, Keypoints
from defeat_ros.geometry.camera import ray_grid
from defeat_ros.messages.store import CLOUD, SCAN, Message, make

KEYPOINT = np.dtype(
    [*((name, "<f4") for name in ("x", "y", "z", "u", "v", "score")), ("track_id", "<i4"), ("descriptor", "<f4", 128)]
)
_COLOURED = np.dtype([(name, "<f4") for name in ("x", "y", "z", "rgb")])
_DATATYPE = {"i": 5, "f": 7}
_LEAST_RANGE = 0.01


def _encode(header: Message, points: np.ndarray, dense: bool) -> Message:
    fields = [
        make("sensor_msgs/msg/PointField", name, offset, _DATATYPE[kind.base.kind], kind.itemsize // 4)
        for name, (kind, offset, *_) in (points.dtype.fields or {}).items()
    ]
    return make(
        CLOUD, header, 1, len(points), fields, False, points.itemsize, points.nbytes, points.view(np.uint8), dense
    )


def encode_keypoints(header: Message, keypoints: Keypoints) -> Message:
    points = np.empty(len(keypoints), KEYPOINT)
    points["x"], points["y"], points["z"] = keypoints.points.T
    points["u"], points["v"] = keypoints.xy.T
    points["score"], points["track_id"], points["descriptor"] = (
        keypoints.scores,
        keypoints.track_ids,
        keypoints.descriptors,
    )
    return _encode(header, points, dense=False)


def decode_keypoints(message: Message) -> Keypoints:
    points = np.frombuffer(message.data, KEYPOINT).copy()
    xy, xyz = (structured_to_unstructured(points[list(names)]) for names in ("uv", "xyz"))
    return Keypoints(xy, points["score"], points["descriptor"], xyz, points["track_id"])


def encode_cloud(header: Message, depth: Depth, stride: int, chosen: np.ndarray | None = None) -> Message:
    """`chosen` is a mask of the thinned pixels. By default it is those that are certain."""
    values, rays, rgb = (each[::stride, ::stride] for each in (depth.values, ray_grid(depth.camera), depth.rgb))
    valid = depth.certain[::stride, ::stride] if chosen is None else chosen
    points = np.zeros((int(valid.sum()), 4), np.float32)
    points[:, :3] = rays[valid] * values[valid, None]
    points.view(np.uint8)[:, 12:15] = rgb[valid][:, ::-1]
    return _encode(header, points.view(_COLOURED).ravel(), dense=True)


def encode_scan(header: Message, first: float, step: float, ranges: np.ndarray, most_range: float) -> Message:
    """Bearings are in radians. All beams are of one instant."""
    last, no_intensities = first + step * (len(ranges) - 1), np.zeros(0, np.float32)
    return make(SCAN, header, first, last, step, 0.0, 0.0, _LEAST_RANGE, most_range, ranges, no_intensities)
