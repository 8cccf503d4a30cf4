"""What is known of the robot that carries the camera: its frames and its wheels."""

from __future__ import annotations

import threading
from collections import deque

import numpy as np

from defeat_ros.geometry import rigid
from defeat_ros.sensors.frame_tree import FrameTree, Link

_WHEEL_HISTORY = 5000
_WHEEL_REACH = 100_000_000
"""Nanoseconds by which wheel odometry may lag the camera, and is then extrapolated."""


class Robot:
    """Fed with /tf, /tf_static and wheel odometry, by one thread while another reads."""

    def __init__(self, odom_frame: str = "") -> None:
        self.frames = FrameTree()
        self._odom_frame = odom_frame
        self._wheels: deque[tuple[int, np.ndarray]] = deque(maxlen=_WHEEL_HISTORY)
        self._wheel_frame = ""
        self._lock = threading.Lock()

    def add_link(self, link: Link, static: bool) -> None:
        """Links of our own fixed frame are ours, heard back."""
        if self._odom_frame not in (link.parent, link.child):
            self.frames.add(link, static)

    def add_wheels(self, stamp: int, base_frame: str, odom_from_base: np.ndarray) -> None:
        with self._lock:
            while self._wheels and self._wheels[-1][0] >= stamp:
                self._wheels.pop()
            self._wheels.append((stamp, odom_from_base))
            self._wheel_frame = base_frame

    def wheel_pose(self, stamp: int, camera_frame: str) -> np.ndarray | None:
        """Where the wheels put the camera at that time; where they put the base, if TF lacks the mount."""
        with self._lock:
            after = len(self._wheels) - 1
            if after < 1 or not self._wheels[0][0] <= stamp <= self._wheels[-1][0] + _WHEEL_REACH:
                return None
            while after > 1 and self._wheels[after - 1][0] >= stamp:
                after -= 1
            (start, first), (end, second) = self._wheels[after - 1], self._wheels[after]
        if end - start > 5 * _WHEEL_REACH:
            return None
        pose = rigid.interpolate(first, second, (stamp - start) / (end - start))
        mount = self.frames.lookup(self._wheel_frame, camera_frame)
        return pose if mount is None else pose @ mount
