"""What a node listens to: the camera, wherever and whenever it appears, and the robot."""

from __future__ import annotations

import functools
import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass

from rclpy.node import Node

from defeat_ros.data import Frame
from defeat_ros.errors import InputError
from defeat_ros.messages import store
from defeat_ros.messages.camera_stream import CameraStream, choose_image_topic
from defeat_ros.messages.poses import feed_transforms, feed_wheels
from defeat_ros.messages.store import deserialise
from defeat_ros.nodes.transport import LATCHED, MatchedSubscription, every, listen
from defeat_ros.robot import Robot
from defeat_ros.settings import CameraSettings

_SILENCE = 2.0
"""Seconds without an image before it is reported."""


@dataclass(frozen=True)
class Arrival:
    """An image that is not decoded yet, since it may be dropped."""

    number: int
    data: bytes
    kind: str
    stream: CameraStream
    ros_time: int
    monotonic: float

    def decode(self) -> Frame:
        return self.stream.decode(deserialise(self.data, self.kind), self.ros_time)


def resolve(node: Node, topic: str) -> str:
    """A relative name is taken from the root, unless it is remapped: cameras are not in our namespace."""
    remapped = node.resolve_topic_name(topic)
    return remapped if remapped != node.resolve_topic_name(topic, only_expand=True) else "/" + topic.lstrip("/")


class CameraInput:
    def __init__(self, node: Node, settings: CameraSettings, deliver: Callable[[Arrival], None]) -> None:
        self._node, self._settings, self._deliver = node, settings, deliver
        self._wanted = resolve(node, settings.topic or "image")
        if not settings.topic and self._wanted == "/image":
            self._wanted = ""
        CameraStream(settings, self._wanted)  # A bad calibration file is refused now, not when the camera starts.
        self._subscriptions: list[MatchedSubscription] = []
        self._silence, self._heard = "", time.monotonic()
        every(node, 0.2, self._refresh)

    @property
    def waiting(self) -> str:
        """Why no images come, if none do."""
        return self._silence if time.monotonic() - self._heard > _SILENCE else ""

    def _refresh(self) -> None:
        if not self._subscriptions:
            node = self._node
            topics = {
                name: kinds[0]
                for name, kinds in node.get_topic_names_and_types()
                if node.get_publishers_info_by_topic(name)
            }
            try:
                topic = choose_image_topic(topics, self._wanted)
                self._connect(topic, topics[topic])
            except InputError as error:
                self._silence = f"waiting for the camera: {error}"
        for subscription in self._subscriptions:
            subscription.refresh()

    def _connect(self, topic: str, kind: str) -> None:
        node, stream, numbers = self._node, CameraStream(self._settings, topic), itertools.count()

        def on_info(data: bytes) -> None:
            stream.info = deserialise(data, store.CAMERA_INFO)

        def on_image(data: bytes) -> None:
            self._heard = time.monotonic()
            self._deliver(Arrival(next(numbers), data, kind, stream, node.get_clock().now().nanoseconds, self._heard))

        info_topic = resolve(node, stream.info_topic)
        self._subscriptions = [
            MatchedSubscription(node, info_topic, store.CAMERA_INFO, on_info, 1),
            MatchedSubscription(node, topic, kind, on_image, 10),
        ]
        self._silence, self._heard = f"no images are arriving on {topic}", time.monotonic()
        node.get_logger().info(f"Reading {topic}, with the calibration from {self._settings.calibration or info_topic}")


def listen_to_robot(node: Node, robot: Robot, wheel_topic: str) -> None:
    def on_transforms(static: bool, data: bytes) -> None:
        feed_transforms(robot, deserialise(data, store.TF), static)

    listen(node, "/tf", store.TF, functools.partial(on_transforms, False), 100)
    listen(node, "/tf_static", store.TF, functools.partial(on_transforms, True), LATCHED)
    if wheel_topic:
        wheels = MatchedSubscription(
            node,
            resolve(node, wheel_topic),
            store.ODOMETRY,
            lambda data: feed_wheels(robot, deserialise(data, store.ODOMETRY)),
            50,
        )
        every(node, 0.2, wheels.refresh)
