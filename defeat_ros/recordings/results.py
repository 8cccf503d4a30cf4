"""Our outputs read back from a bag that was recorded from the live node."""

from __future__ import annotations

import itertools
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from defeat_ros.data import UNKNOWN_VARIANCE, Depth, Frame, Motion, Result, State
from defeat_ros.errors import InputError
from defeat_ros.geometry import rigid
from defeat_ros.geometry.images import size_of
from defeat_ros.messages.calibration import decode_camera
from defeat_ros.messages.clouds import decode_keypoints
from defeat_ros.messages.images import decode_floats, decode_labels
from defeat_ros.messages.outputs import TOPICS
from defeat_ros.messages.poses import decode_pose
from defeat_ros.messages.store import Message, stamp_of
from defeat_ros.recordings.bag import Bag
from defeat_ros.sensors.frame_tree import FrameTree
from defeat_ros.sensors.mount import has_optical_base

_READ = (
    "odom",
    "keypoints",
    "features/image",
    *(
        f"{prefix}depth/{name}"
        for prefix in ("", "relative_")
        for name in ("image", "camera_info", "deviation", "labels")
    ),
)
_LAG = 60
"""Frames that may be incomplete at once, since topics are recorded in no fixed order and depth comes late."""


class _Scale(NamedTuple):
    has_source: bool
    """Whether the node had a source of metres, and so added the mount's offset to every pose of the trajectory."""
    is_known: bool
    trajectory: int


def _scales(bag: Bag, topic: str) -> dict[int, _Scale]:
    """By stamp. A lost or starting frame states no velocity, so only the rest of its trajectory shows its unit."""
    trajectories: list[dict[int, bool]] = [{}]
    for _, _, odometry in bag.messages([topic]):
        has_velocity = bool(odometry.twist.covariance[0] < UNKNOWN_VARIANCE / 2)
        if not has_velocity and np.allclose(decode_pose(odometry), np.eye(4)):
            trajectories.append({})
        trajectories[-1][stamp_of(odometry)] = has_velocity or bool(odometry.pose.covariance[0] < UNKNOWN_VARIANCE / 2)
    scales: dict[int, _Scale] = {}
    for number, in_metres in enumerate(trajectories):
        known = list(itertools.accumulate(in_metres.values(), max))
        scales |= {stamp: _Scale(known[-1], is_known, number) for stamp, is_known in zip(in_metres, known, strict=True)}
    return scales


def _by_stamp(bag: Bag, namespace: str) -> Iterator[tuple[int, dict[str, Message]]]:
    names = {posixpath.join("/", namespace, name): name for name in _READ}
    if not any(bag.topics.get(topic) == TOPICS[name].kind for topic, name in names.items()):
        raise InputError(f"{bag.path} has none of our topics under {namespace}")
    waiting: dict[int, dict[str, Message]] = defaultdict(dict)
    for topic, _, message in bag.messages(names):
        waiting[stamp_of(message)][names[topic]] = message
        if len(waiting) > _LAG:
            yield (oldest := min(waiting)), waiting.pop(oldest)
    yield from sorted(waiting.items())


def recorded_results(bag: Bag, namespace: str, frames: Iterable[Frame], tree: FrameTree) -> Iterator[Result]:
    """A result for each of `frames` that the node answered."""
    answers, scales = _by_stamp(bag, namespace), _scales(bag, posixpath.join("/", namespace, "odom"))
    answer = next(answers, None)
    for frame in frames:
        while answer and answer[0] < frame.stamp:
            answer = next(answers, None)
        if answer and answer[0] == frame.stamp:
            found = answer[1]
            keypoints = decode_keypoints(found["keypoints"]) if "keypoints" in found else None
            features = decode_floats(found["features/image"]) if "features/image" in found else None
            yield Result(
                frame,
                keypoints,
                _depth(found),
                features,
                _motion(found["odom"], frame, tree, scales[frame.stamp]) if "odom" in found else None,
            )


def _depth(found: dict[str, Message]) -> Depth | None:
    for prefix in ("depth", "relative_depth"):
        if f"{prefix}/image" in found and f"{prefix}/camera_info" in found:
            values = decode_floats(found[f"{prefix}/image"])[..., 0]
            camera = decode_camera(found[f"{prefix}/camera_info"], size_of(values), rectified=True)
            if camera:
                deviation, labels = found.get(f"{prefix}/deviation"), found.get(f"{prefix}/labels")
                return Depth(
                    values,
                    np.zeros((*values.shape, 3), np.uint8),
                    camera,
                    prefix == "depth",
                    deviation and decode_floats(deviation)[..., 0],
                    labels and decode_labels(labels),
                )
    return None


def _motion(odometry: Message, frame: Frame, tree: FrameTree, scale: _Scale) -> Motion:
    base_from_camera = tree.lookup(odometry.child_frame_id, frame.frame_id)
    if base_from_camera is None:
        raise InputError(
            f"the odometry is of '{odometry.child_frame_id}', and /tf_static does not say where the camera is on it"
        )
    pose_covariance, twist_covariance = (part.covariance.reshape(6, 6) for part in (odometry.pose, odometry.twist))
    base_from_camera = rigid.scaled(base_from_camera, scale.has_source)
    to_camera, velocity = rigid.adjoint(rigid.inverse(base_from_camera)), odometry.twist.twist
    twist = to_camera @ [getattr(part, axis) for part in (velocity.linear, velocity.angular) for axis in "xyz"]
    start_from_odom = rigid.inverse(
        rigid.BODY_FROM_OPTICAL if has_optical_base(tree, odometry.child_frame_id, frame.frame_id) else base_from_camera
    )
    pose = start_from_odom @ decode_pose(odometry) @ base_from_camera
    twist_covariance = to_camera @ twist_covariance @ to_camera.T
    return Motion(
        pose,
        pose_covariance,
        twist,
        twist_covariance,
        State.TRACKING,
        scale.is_known,
        "recorded",
        trajectory=scale.trajectory,
    )
