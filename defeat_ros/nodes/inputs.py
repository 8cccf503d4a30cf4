"""What a node listens to: the camera, wherever and whenever it appears."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass

from rclpy.node import Node

from defeat_ros.data import Frame
from defeat_ros.errors import InputError
from defeat_ros.messages import store
from defeat_ros.messages.camera_stream import CameraStream, choose_image_topic, choose_info_topic
from defeat_ros.messages.store import deserialise
from defeat_ros.nodes.transport import MatchedSubscription, every, published_topics
from defeat_ros.settings import Settings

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
    _image: MatchedSubscription
    _info: MatchedSubscription

    def __init__(self, node: Node, settings: Settings, deliver: Callable[[Arrival], None]) -> None:
        self._node, self._settings, self._deliver = node, settings, deliver
        self._wanted = resolve(node, settings.camera.topic or "image")
        if not settings.camera.topic and self._wanted == "/image":
            self._wanted = ""
        CameraStream(settings, self._wanted)  # A bad calibration file is refused now, not when the camera starts.
        self._stream: CameraStream | None = None
        self._numbers = itertools.count()
        self._silence, self._heard = "", time.monotonic()
        every(node, 0.2, self._refresh)

    @property
    def waiting(self) -> str:
        """Why no images come, if none do."""
        return self._silence if time.monotonic() - self._heard > _SILENCE else ""

    def _refresh(self) -> None:
        """A camera that has gone may come back under another name or type, and its calibration may come late."""
        node, stream = self._node, self._stream
        if stream is None or stream.info is None or self.waiting:
            topics = published_topics(node)
            try:
                if stream is None or stream.image_topic not in topics or topics[stream.image_topic] != self._image.kind:
                    topic = choose_image_topic(topics, self._wanted)
                    self._connect(topic, topics[topic])
                self._find_calibration(topics)
            except InputError as error:
                self._silence = self._silence if stream else f"waiting for the camera: {error}"
        if self._stream:
            self._info.refresh()
            self._image.refresh()

    def _connect(self, topic: str, kind: str) -> None:
        node, stream = self._node, CameraStream(self._settings, topic)

        def on_image(data: bytes) -> None:
            self._heard = time.monotonic()
            now = node.get_clock().now().nanoseconds
            self._deliver(Arrival(next(self._numbers), data, kind, stream, now, self._heard))

        if self._stream:
            self._image.close()
            self._info.close()
        self._stream, self._image = stream, MatchedSubscription(node, topic, kind, on_image, 10)
        self._info = self._subscribe_to_info(stream, resolve(node, stream.info_topic))
        self._silence, self._heard = f"no images are arriving on {topic}", time.monotonic()

    def _find_calibration(self, topics: dict[str, str]) -> None:
        stream = self._stream
        if stream and not self._settings.camera.info_topic and self._info.topic == stream.info_topic:
            stream.info_topic = choose_info_topic(topics, stream.image_topic)
            if stream.info_topic != self._info.topic:
                self._info.close()
                self._info = self._subscribe_to_info(stream, stream.info_topic)

    def _subscribe_to_info(self, stream: CameraStream, topic: str) -> MatchedSubscription:
        def on_info(data: bytes) -> None:
            stream.info = deserialise(data, store.CAMERA_INFO)

        source = self._settings.camera.calibration or topic
        self._node.get_logger().info(f"Reading {stream.image_topic}, with the calibration from {source}")
        return MatchedSubscription(self._node, topic, store.CAMERA_INFO, on_info, 1)
