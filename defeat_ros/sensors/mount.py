"""The camera on the robot: how it stands to the ground, and its motion as that of the base, in our fixed frame."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from defeat_ros.data import Motion
from defeat_ros.errors import InputError
from defeat_ros.geometry import rigid
from defeat_ros.sensors.axes import NEARLY_OPTICAL, level_from_frame
from defeat_ros.sensors.frame_tree import FrameTree, Link
from defeat_ros.settings import OdometrySettings, Settings


class Stance(NamedTuple):
    down: np.ndarray
    """(3,) of unit length, in the optical frame. Without TF, that of an upright, level camera."""
    height: float
    """Metres above the ground; 0 if unknown."""


UPRIGHT = Stance(np.array([0.0, 1, 0]), 0.0)
"""A level camera of unknown height."""


def camera_stance(frames: FrameTree, camera_frame: str, settings: Settings) -> Stance:
    """Any base tells which way is down. Only the footprint lies on the ground, and so tells the height."""
    level_from_camera = level_from_frame(frames, camera_frame, settings.level_frames)
    footprint_from_camera = frames.lookup(settings.scale.footprint_frame, camera_frame)
    down = UPRIGHT.down if level_from_camera is None else -level_from_camera[2, :3]
    mounted = 0.0 if footprint_from_camera is None else max(0.0, float(footprint_from_camera[2, 3]))
    return Stance(down, settings.scale.camera_height or mounted)


def has_optical_base(frames: FrameTree, base: str, camera_frame: str) -> bool:
    """Whether the base is the camera's optical frame or its like, such as that of a stereo pair's other camera."""
    if base == camera_frame:
        return True
    base_from_camera = frames.lookup(base, camera_frame)
    if base_from_camera is None or level_from_frame(frames, camera_frame, ()) is not None:
        return False
    return bool(rigid.angle(base_from_camera) < NEARLY_OPTICAL)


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
    odom_from_start = rigid.BODY_FROM_OPTICAL if has_optical_base(frames, base, camera_frame) else base_from_camera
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
