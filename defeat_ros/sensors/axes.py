"""Which way is up on the robot, and whether a frame has a body's axes or optical ones (REP 103)."""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np

from defeat_ros.geometry import rigid
from defeat_ros.sensors.frame_tree import FrameTree, Link

_SENSOR_FRAME = re.compile(r"optical|(^|[/_])imu|cam(era)?_?\d*$", re.IGNORECASE)
"""Such a frame may be turned any way, also where it is the root of a tree."""
_ALIGNED = float(np.sin(np.radians(15)))
"""The component up to which an axis counts as square to another."""
_SAME_ROTATION = np.radians(3)
NEARLY_OPTICAL = np.radians(45)
"""A frame that is turned less than this from an optical one is no body frame of the same camera."""


def level_from_frame(frames: FrameTree, frame: str, bases: Iterable[str]) -> np.ndarray | None:
    """The frame's pose in one whose z is up: the first of `bases` that it is fixed to, `base_link`, or its root."""
    root = frames.root(frame)[0]
    own = frames.own_link  # If that hardly turns, its parent is an optical frame, whatever its name.
    is_camera = own is not None and root == own.parent and rigid.angle(own.parent_from_child) < NEARLY_OPTICAL
    roots = [] if is_camera or _SENSOR_FRAME.search(root) else [root]
    for base in (*bases, "base_link", *roots):
        if base and (base != frame or base.endswith("base_link")):
            base_from_frame = frames.lookup(base, frame)
            if base_from_frame is not None and "optical" not in base:
                return base_from_frame
    return None


def _is_optical_joint(link: Link) -> bool:
    return bool(rigid.angle(rigid.BODY_FROM_OPTICAL.T @ link.parent_from_child) < _SAME_ROTATION)


def has_body_axes(frames: FrameTree, frame: str, bases: Iterable[str]) -> bool:
    """Whether the frame that a camera names has x along the view and z up, and not z along the view and y down."""
    if "optical" in frame.lower():
        return False
    for link in frames.links:
        if frame in (link.parent, link.child) and _is_optical_joint(link):
            return frame == link.parent
    level = level_from_frame(frames, frame, bases)
    if level is None:
        return False
    x_up, y_up, z_up = level[2, :3]
    if frame.endswith("link"):
        # The name says body. Only a mount that makes an upright optical frame, its x across the robot, overrules it.
        x_forward, x_left = level[:2, 0]
        is_upright_optical = abs(x_up) < _ALIGNED and y_up < _ALIGNED and z_up < -y_up + _ALIGNED
        return bool(not is_upright_optical or abs(x_left) < _ALIGNED < x_forward)
    # Taken as optical, this would be a camera that lies on its side and looks at the sky.
    return bool(z_up > _ALIGNED and abs(y_up) < _ALIGNED)


def looks_vertically_in_doubt(frames: FrameTree, frame: str, bases: Iterable[str]) -> bool:
    """Whether an optical frame's mount is also that of a level body frame, which is a common mistake."""
    level = level_from_frame(frames, frame, bases)
    if level is None or np.hypot(*level[2, :2]) > _ALIGNED:
        return False
    return bool(level[2, 2] > 0) or "optical" not in frame.lower()


def upright_turns(down: np.ndarray) -> int:
    """The counter-clockwise quarter turns that put `down`, given in the optical frame, at the picture's bottom."""
    if np.hypot(down[0], down[1]) < _ALIGNED:
        return 0  # The camera looks straight up or down.
    return round(float(np.arctan2(-down[0], down[1])) / (np.pi / 2)) % 4
