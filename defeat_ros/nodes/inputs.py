"""What a node listens to: the camera, wherever and whenever it appears."""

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
from defeat_ros.messages.camera_stream import CameraStream, choose_image_topic, choose_info_topic, info_topics
from defeat_ros.messages.store import Message, deserialise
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
    decode: Callable[[], Frame]
    monotonic: float


def resolve(node: Node, topic: str) -> str:
    """A relative name is taken from the root, unless it is remapped: cameras are not in our namespace."""
    remapped = node.resolve_topic_name(topic)
    return remapped if remapped != node.resolve_topic_name(topic, only_expand=True) else "/" + topic.lstrip("/")


class _Calibrations:
    """The latest CameraInfo on each topic that may be the camera's. One may be sent once, before any image."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._subscriptions: dict[str, MatchedSubscription] = {}
        self.latest: dict[str, Message] = {}

    def follow(self, topics: set[str]) -> None:
        for topic in self._subscriptions.keys() - topics:
            self._subscriptions.pop(topic).close()
            self.latest.pop(topic, None)
        for topic in topics - self._subscriptions.keys():
            heard = functools.partial(self._on_info, topic)
            self._subscriptions[topic] = MatchedSubscription(self._node, topic, store.CAMERA_INFO, heard, 1)
        for subscription in self._subscriptions.values():
            subscription.refresh()

    def _on_info(self, topic: str, data: bytes) -> None:
        self.latest[topic] = deserialise(data, store.CAMERA_INFO)


class CameraInput:
    """A camera that has gone may come back under another name or type, and its calibration may come late."""

    def __init__(self, node: Node, settings: Settings, deliver: Callable[[Arrival], None]) -> None:
        self._node, self._settings, self._deliver = node, settings, deliver
        self._wanted = resolve(node, settings.camera.topic or "image")
        if not settings.camera.topic and self._wanted == "/image":
            self._wanted = ""
        # Made here, so that a bad calibration file is refused now and not when the camera starts.
        self._stream = CameraStream(settings, self._wanted)
        self._info_topic = resolve(node, self._stream.info_topic)
        self._calibrations, self._numbers = _Calibrations(node), itertools.count()
        self._image: MatchedSubscription | None = None
        self._silence, self._heard = "", time.monotonic()
        every(node, 0.2, self._refresh)
        self._refresh()

    @property
    def waiting(self) -> str:
        """Why no images come, if none do."""
        return self._silence if time.monotonic() - self._heard > _SILENCE else ""

    def _refresh(self) -> None:
        others: list[str] = []
        # A calibration from elsewhere serves only until the camera's own appears.
        settled = resolve(self._node, self._stream.info_topic) in self._calibrations.latest
        if self._image is None or not settled or self.waiting:
            topics = published_topics(self._node)
            try:
                if self._image is None or topics.get(self._image.topic) != self._image.kind:
                    topic = choose_image_topic(topics, self._wanted)
                    self._connect(topic, topics[topic])
                named = self._settings.camera.info_topic or choose_info_topic(topics, self._stream.image_topic)
                self._info_topic = resolve(self._node, named)
            except InputError as error:
                self._silence = self._silence if self._image else f"waiting for the camera: {error}"
                others = info_topics(topics)
        self._calibrations.follow({self._info_topic, *others})
        if self._image:
            self._image.refresh()

    def _connect(self, topic: str, kind: str) -> None:
        node, stream = self._node, CameraStream(self._settings, topic)

        def decode(data: bytes, received: int) -> Frame:
            stream.info = self._calibrations.latest.get(self._info_topic)
            return stream.decode(deserialise(data, kind), received)

        def on_image(data: bytes) -> None:
            self._heard = time.monotonic()
            later = functools.partial(decode, data, node.get_clock().now().nanoseconds)
            self._deliver(Arrival(next(self._numbers), data, kind, later, self._heard))

        if self._image:
            self._image.close()
        self._stream, self._image = stream, MatchedSubscription(node, topic, kind, on_image, 10)
        self._silence, self._heard = f"no images are arriving on {topic}", time.monotonic()
        node.get_logger().info(f"Reading {topic}")
