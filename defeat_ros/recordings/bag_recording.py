"""A bag as a sequence of frames."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

from defeat_ros.data import Frame
from defeat_ros.errors import InputError
from defeat_ros.messages.camera_stream import choose_image_topic, choose_info_topic
from defeat_ros.messages.poses import feed_transforms, feed_wheels
from defeat_ros.messages.store import CAMERA_INFO, ODOMETRY, Message, stamp_of
from defeat_ros.recordings.bag import Bag
from defeat_ros.recordings.recording import Recording
from defeat_ros.settings import Settings

_TF_LOOK_AHEAD = 1000
"""Messages that are read first, to learn whether the base has a parent."""


class BagRecording(Recording):
    def __init__(self, path: Path, settings: Settings) -> None:
        self.bag = bag = Bag(path)
        topic = choose_image_topic(bag.topics, settings.camera.topic)
        super().__init__(path, settings, bag.counts[topic], topic)
        self.wheel_topic = settings.scale.wheel_topic and self._find(settings.scale.wheel_topic, ODOMETRY)
        info_topic = settings.camera.info_topic
        self.stream.info_topic = (
            self._find(info_topic, CAMERA_INFO) if info_topic else choose_info_topic(bag.topics, topic)
        )
        # What is sent once holds from the first frame, even if it was recorded later.
        for _, _, message in bag.messages(["/tf_static"]):
            feed_transforms(self.robot, message, static=True)
            self.static_transforms += message.transforms
        for _, _, message in itertools.islice(bag.messages(["/tf"]), _TF_LOOK_AHEAD):
            feed_transforms(self.robot, message, static=False)

    def _find(self, topic: str, kind: str) -> str:
        names = [name for name in self.bag.topics if self.bag.topics[name] == kind]
        for name in (topic, f"/{topic}"):
            if name in names:
                return name
        raise InputError(f"{self.path} has no {kind} on {topic}; it has them on: {', '.join(names) or 'no topic'}")

    def _read(self) -> Iterator[Callable[[], Frame]]:
        stream = self.stream
        stream.info = next((info for _, _, info in self.bag.messages([stream.info_topic])), None)
        # Each image waits for the next, so that the calibration and wheel readings recorded just after it count.
        held: Callable[[], Frame] | None = None
        stamp = 0
        for topic, time, message in self.bag.entries([stream.image_topic, stream.info_topic, self.wheel_topic, "/tf"]):
            if topic == stream.image_topic:
                if held:
                    yield held
                held = functools.partial(self._decode, message, time)
                stamp = 0 if isinstance(message, InputError) else stamp_of(message)
            elif isinstance(message, InputError):
                continue
            elif topic == stream.info_topic:
                if held and stamp_of(message) != stamp:
                    yield held
                    held = None
                stream.info = message
            elif topic == "/tf":
                feed_transforms(self.robot, message, static=False)
            else:
                feed_wheels(self.robot, message)
        if held:
            yield held

    def _decode(self, message: Message | InputError, time: int) -> Frame:
        if isinstance(message, InputError):
            raise message
        return self.stream.decode(message, time)
