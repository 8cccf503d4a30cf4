"""Poses in messages: TF, Odometry and Path."""

from __future__ import annotations

import contextlib

import numpy as np

from defeat_ros.errors import InputError
from defeat_ros.geometry import rigid
from defeat_ros.messages.store import ODOMETRY, POSE, TF, Message, frame_name, header, make, stamp_of
from defeat_ros.sensors.frame_tree import Link
from defeat_ros.sensors.robot import Robot


def _geometry(name: str, *values: object) -> Message:
    return make(f"geometry_msgs/msg/{name}", *values)


def _placement(name: str, position: str, matrix: np.ndarray) -> Message:
    rotation = _geometry("Quaternion", *rigid.quaternion(matrix).tolist())
    return _geometry(name, _geometry(position, *matrix[:3, 3].tolist()), rotation)


def _matrix(position: Message, rotation: Message) -> np.ndarray:
    numbers = np.array([position.x, position.y, position.z, rotation.x, rotation.y, rotation.z, rotation.w])
    if not (np.isfinite(numbers).all() and numbers[3:].any()):
        raise InputError("a pose in the input is not finite, or its quaternion is all zeros")
    return rigid.from_quaternion(numbers[:3], numbers[3:])


def decode_pose(message: Message) -> np.ndarray:
    """The pose in a PoseStamped, PoseWithCovarianceStamped, Odometry or TransformStamped."""
    if hasattr(message, "transform"):
        return _matrix(message.transform.translation, message.transform.rotation)
    while hasattr(message, "pose"):
        message = message.pose
    return _matrix(message.position, message.orientation)


def decode_link(transform: Message) -> Link:
    return Link(frame_name(transform.header.frame_id), frame_name(transform.child_frame_id), decode_pose(transform))


def feed_transforms(robot: Robot, message: Message, static: bool) -> None:
    for transform in message.transforms:
        with contextlib.suppress(InputError):  # tf2 drops such a transform too.
            robot.add_link(decode_link(transform), static)


def feed_wheels(robot: Robot, odometry: Message) -> None:
    with contextlib.suppress(InputError):  # The scale then goes without this reading.
        robot.add_wheels(stamp_of(odometry), frame_name(odometry.child_frame_id), decode_pose(odometry))


def encode_pose(head: Message, matrix: np.ndarray) -> Message:
    return make(POSE, head, _placement("Pose", "Point", matrix))


def encode_links(stamp: int, links: list[Link]) -> Message:
    transforms = [
        _geometry(
            "TransformStamped",
            header(stamp, link.parent),
            link.child,
            _placement("Transform", "Vector3", link.parent_from_child),
        )
        for link in links
    ]
    return make(TF, transforms)


def encode_odometry(
    stamp: int, link: Link, pose_covariance: np.ndarray, twist: np.ndarray, twist_covariance: np.ndarray
) -> Message:
    pose = _geometry("PoseWithCovariance", _placement("Pose", "Point", link.parent_from_child), pose_covariance.ravel())
    velocity = _geometry("Twist", *(_geometry("Vector3", *part.tolist()) for part in (twist[:3], twist[3:])))
    return make(
        ODOMETRY,
        header(stamp, link.parent),
        link.child,
        pose,
        _geometry("TwistWithCovariance", velocity, twist_covariance.ravel()),
    )
