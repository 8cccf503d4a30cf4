"""What a node listens to: the camera, wherever and whenever it appears."""

from __future__ import annotations

import functools
import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from rclpy.node import Node
from rosbags.serde import SerdeError

from defeat_ros.data import Frame
from defeat_ros.errors import InputError, one_line
from defeat_ros.messages import store, topics
from defeat_ros.messages.camera_stream import CameraStream
from defeat_ros.messages.store import Message, deserialise
from defeat_ros.messages.video import VideoDecoder, is_video
from defeat_ros.nodes.transport import MatchedSubscription, every, foreign_topics, published_topics
from defeat_ros.sensors.frame_tree import FrameTree
from defeat_ros.settings import Settings

_SILENCE = 2.0
"""Seconds without an image before it is reported."""
_DRIVER_START = 15.0
"""Seconds that a camera may take to send its first image, before it counts as dead."""
_IMAGE_QUEUE = 10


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


class _Subscriptions:
    """A set of subscriptions that changes. `callback` is given the topic, its type and the message."""

    def __init__(self, node: Node, callback: Callable[[str, str, bytes], None], depth: int) -> None:
        self._node, self._callback, self._depth = node, callback, depth
        self._open: dict[tuple[str, str], MatchedSubscription] = {}

    def follow(self, kinds: topics.Topics) -> None:
        for key in self._open.keys() - kinds.items():
            self._open.pop(key).close()
        for topic, kind in kinds.items() - self._open.keys():
            heard = functools.partial(self._callback, topic, kind)
            self._open[topic, kind] = MatchedSubscription(self._node, topic, kind, heard, self._depth)
        for subscription in self._open.values():
            subscription.refresh()


class _Calibrations:
    """The camera's latest CameraInfo. One may be sent once, before any image, so all are heard until it is known."""

    def __init__(self, node: Node, named: str) -> None:
        self.named, self._subscriptions = named, _Subscriptions(node, self._on_info, 1)
        self._topics: topics.Topics = {}
        self._latest: dict[str, Message] = {}

    def is_settled(self, image_topic: str) -> bool:
        """A calibration from elsewhere serves only until the camera's own appears."""
        return (self.named or topics.info_topic_beside(image_topic)) in self._latest

    def refresh(self, foreign: topics.Topics, image_topic: str, image_frame: str) -> None:
        """A calibration outlives its publisher, which may have sent it once and gone."""
        self._topics = dict.fromkeys(self._latest, store.CAMERA_INFO) | dict(foreign)
        beside = topics.info_topic_beside(image_topic)
        if self.named:
            names = [self.named]
        elif beside in self._latest and store.frame_name(self._latest[beside].header.frame_id) == image_frame:
            names = [beside]
        else:
            names = topics.info_topics(self._topics) + [beside] * bool(image_topic)
        self._subscriptions.follow(dict.fromkeys(names, store.CAMERA_INFO))
        self._latest = {name: info for name, info in self._latest.items() if name in names}

    def of(self, image_topic: str, image_frame: str) -> Message | None:
        """May be asked from another thread."""
        latest = dict(self._latest)
        known = dict.fromkeys(latest, store.CAMERA_INFO) | dict(self._topics)
        return latest.get(self.named or topics.choose_info_topic(known, latest, image_topic, image_frame))

    def _on_info(self, topic: str, kind: str, data: bytes) -> None:
        self._latest[topic] = deserialise(data, kind)


class CameraInput:
    """A camera that has gone may come back under another name or type, and its calibration may come late.

    Without `camera.topic`, it hears one message of each image topic, whose encoding tells depth from a camera.
    """

    def __init__(
        self, node: Node, settings: Settings, deliver: Callable[[Arrival], None], frames: FrameTree | None = None
    ) -> None:
        self._node, self._settings, self._deliver, self._frames = node, settings, deliver, frames
        self._wanted = resolve(node, settings.camera.topic or "image")
        if not settings.camera.topic and self._wanted == "/image":
            self._wanted = ""
        # Made here, so that a bad calibration file is refused now and not when the camera starts.
        self._stream, self._video = CameraStream(settings, self._wanted, frames), VideoDecoder()
        self.topic = ""
        """Of the images, once it is found."""
        self._kind = self._frame = ""
        self._calibrations = _Calibrations(node, self._named_info_topic())
        self._images, self._numbers = _Subscriptions(node, self._on_image, _IMAGE_QUEUE), itertools.count()
        self._published: topics.Topics = {}
        self._foreign: topics.Topics = {}
        self._encodings: dict[str, str] = {}
        self._silence, self._heard, self._has_worked = "", time.monotonic(), False
        every(node, 0.2, self._refresh)
        self._refresh()

    @property
    def waiting(self) -> str:
        """Why no images come, if none do."""
        return self._silence if time.monotonic() - self._heard > _SILENCE else ""

    @property
    def is_dead(self) -> bool:
        return time.monotonic() - self._heard > (_SILENCE if self._has_worked else _DRIVER_START)

    def _named_info_topic(self, image_topic: str = "") -> str:
        """By a setting, or by remapping the one beside the images."""
        if self._settings.camera.info_topic:
            return resolve(self._node, self._settings.camera.info_topic)
        beside = topics.info_topic_beside(image_topic or self._wanted)
        remapped = resolve(self._node, beside)
        return "" if remapped.lstrip("/") == beside.lstrip("/") else remapped

    def _refresh(self) -> None:
        if not self.topic or not self._calibrations.is_settled(self.topic) or self.waiting:
            self._published, self._foreign = published_topics(self._node), foreign_topics(self._node)
            self._encodings = {name: each for name, each in self._encodings.items() if name in self._published}
        if self._is_searching:
            self._search()
        kinds = {self.topic: self._kind} if self.topic else {}
        if self._is_searching and not self._wanted:
            unheard = set(topics.image_streams(self._foreign)) - self._encodings.keys()
            kinds |= {name: self._foreign[name] for name in unheard}
        try:
            self._images.follow(kinds)
        except ImportError as error:
            self._silence = f"the camera's message type is not installed: {one_line(error)}"
        self._calibrations.refresh(self._foreign, self.topic or self._wanted, self._frame)

    @property
    def _is_searching(self) -> bool:
        return self._published.get(self.topic) != self._kind

    def _search(self) -> None:
        try:
            if self._wanted:
                self._connect(topics.named_image_topic(self._published, self._wanted))
            elif (topic := topics.only_camera(self._foreign, self._encodings)) in self._encodings:
                self._connect(topic)
            else:
                self._silence = f"no images are arriving on {topic}"
        except InputError as error:
            self._silence = self._silence if self.topic else f"waiting for the camera: {error}"

    def _connect(self, topic: str) -> None:
        self._stream, self._video = CameraStream(self._settings, topic, self._frames), VideoDecoder()
        self.topic, self._kind = topic, self._published[topic]
        self._calibrations.named = self._named_info_topic(topic)
        self._silence = f"no images are arriving on {topic}"
        self._node.get_logger().info(f"Reading {topic}")

    def _on_image(self, topic: str, kind: str, data: bytes) -> None:
        if (topic, kind) != (self.topic, self._kind) and self._is_searching:
            self._encodings[topic] = topics.encoding_of(deserialise(data, kind))
            self._search()
        if (topic, kind) != (self.topic, self._kind):
            return
        self._heard, self._has_worked = time.monotonic(), True
        received = self._node.get_clock().now().nanoseconds
        try:
            message = deserialise(data, kind)
            self._frame = store.frame_name(store.header_of(message).frame_id)
            if is_video(message):  # It cannot wait for the worker, which drops frames.
                for image in self._video.decode(message, received):
                    self._post(store.serialise(image), store.IMAGE, self._decoder(image, received))
            else:
                self._post(data, kind, self._decoder(message, received))
        except (SerdeError, InputError) as error:
            self._post(data, kind, functools.partial(_fail, one_line(error)))

    def _post(self, data: bytes, kind: str, decode: Callable[[], Frame]) -> None:
        self._deliver(Arrival(next(self._numbers), data, kind, decode, self._heard))

    def _decoder(self, image: Message, received: int) -> Callable[[], Frame]:
        stream = self._stream

        def decode() -> Frame:
            try:
                stream.info, fault = self._calibrations.of(stream.image_topic, image.header.frame_id), ""
            except InputError as error:
                stream.info, fault = None, str(error)
            frame = stream.decode(image, received)
            return replace(frame, calibration_fault=fault) if fault and not frame.camera else frame

        return decode


def _fail(reason: str) -> Frame:
    raise InputError(reason)
