"""The camera's motion as that of the robot's base, in our fixed frame."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from defeat_ros.data import Motion
from defeat_ros.errors import InputError
from defeat_ros.geometry import rigid
from defeat_ros.geometry.frame_tree import FrameTree, Link
from defeat_ros.settings import OdometrySettings


@dataclass(frozen=True)
class BaseMotion:
    """As nav_msgs/Odometry has it: the pose's covariance along the fixed axes, the twist in the base's."""

    link: Link
    pose_covariance: np.ndarray
    twist: np.ndarray
    twist_covariance: np.ndarray


def base_motion(
    motion: Motion, camera_frame: str, frames: FrameTree, settings: OdometrySettings, origin: np.ndarray | None = None
) -> BaseMotion:
    """The base starts at `origin`, or else at the fixed frame. An optical frame as the base then looks along x."""
    base = settings.base_frame or frames.root(camera_frame)[0]
    base_from_camera = frames.lookup(base, camera_frame)
    if base_from_camera is None:
        raise InputError(
            f"no static transforms join odometry.base_frame '{base}' to the camera's frame '{camera_frame}'"
        )
    if motion.scale_source == "none":
        base_from_camera = rigid.scaled(base_from_camera, 0)  # The mount's metres cannot be added to another unit.
    odom_from_start = rigid.BODY_FROM_OPTICAL if base == camera_frame else base_from_camera
    if origin is not None:
        odom_from_start = origin @ base_from_camera
    odom_from_camera = odom_from_start @ motion.start_from_camera
    odom_from_base = odom_from_camera @ rigid.inverse(base_from_camera)

    to_pose = rigid.adjoint(rigid.transform(odom_from_start[:3, :3], odom_from_camera[:3, 3] - odom_from_base[:3, 3]))
    to_twist = rigid.adjoint(base_from_camera)
    return BaseMotion(
        Link(settings.odom_frame, base, odom_from_base),
        to_pose @ motion.pose_covariance @ to_pose.T,
        to_twist @ motion.twist,
        to_twist @ motion.twist_covariance @ to_twist.T,
    )


def for_tf(link: Link, frames: FrameTree) -> Link:
    """A frame may have only one parent, so if the base has one, our fixed frame becomes its child."""
    return (
        Link(link.child, link.parent, rigid.inverse(link.parent_from_child)) if frames.has_parent(link.child) else link
    )
