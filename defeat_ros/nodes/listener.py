"""For `defeat doctor`: a few frames of the live camera, received as a node would."""

from __future__ import annotations

import time

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from defeat_ros.data import Frame
from defeat_ros.errors import InputError
from defeat_ros.nodes.inputs import Arrival, CameraInput
from defeat_ros.nodes.main import ros
from defeat_ros.nodes.robot_input import RobotInput
from defeat_ros.robot import Robot
from defeat_ros.settings import Settings

_SECONDS = 4.0


def listen_for_frames(settings: Settings, robot: Robot, count: int) -> list[Frame]:
    arrivals: list[Arrival] = []
    with ros([]) as running:
        node, executor, deadline = Node("defeat_doctor"), SingleThreadedExecutor(), time.monotonic() + _SECONDS
        try:
            camera = CameraInput(node, settings, arrivals.append)
            RobotInput(node, robot, settings)
            executor.add_node(node)
            while running() and time.monotonic() < deadline:
                executor.spin_once(timeout_sec=0.1)
                del arrivals[:-count]
        finally:
            node.destroy_node()
        if not running():
            raise KeyboardInterrupt
    if not arrivals:
        raise InputError(camera.waiting or "the camera has only just appeared")
    return [each.decode() for each in arrivals]
