"""For `defeat doctor`: a few frames of the live camera, received as a node would."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from defeat_ros.data import Frame
from defeat_ros.errors import InputError
from defeat_ros.nodes.inputs import Arrival, CameraInput
from defeat_ros.nodes.main import ros
from defeat_ros.nodes.robot_input import RobotInput
from defeat_ros.sensors.robot import Robot
from defeat_ros.settings import Settings

_SECONDS = 4.0


@contextlib.contextmanager
def doctor_node() -> Iterator[tuple[Node, Callable[[float], Iterator[None]]]]:
    """A node, and `spin(seconds)`, which yields after each of its callbacks until that time is up."""
    with ros([]) as running:
        node, executor = Node("defeat_doctor"), SingleThreadedExecutor()
        executor.add_node(node)

        def spin(seconds: float) -> Iterator[None]:
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline:
                if not running():
                    raise KeyboardInterrupt
                executor.spin_once(timeout_sec=0.1)
                yield

        try:
            yield node, spin
        finally:
            node.destroy_node()


def listen_for_frames(settings: Settings, robot: Robot, count: int) -> list[Frame]:
    arrivals: list[Arrival] = []
    with doctor_node() as (node, spin):
        camera = CameraInput(node, settings, arrivals.append, robot.frames)
        RobotInput(node, robot, settings, lambda: camera.topic)
        for _ in spin(_SECONDS):
            del arrivals[:-count]
    if not arrivals:
        raise InputError(camera.waiting or "the camera has only just appeared")
    return [each.decode() for each in arrivals]
