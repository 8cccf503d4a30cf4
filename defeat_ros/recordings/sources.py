"""Bags, videos and image folders, each as a sequence of frames."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from defeat_ros.data import STALE, Frame, is_stale
from defeat_ros.errors import InputError
from defeat_ros.geometry.images import check_size
from defeat_ros.messages.camera_stream import CameraStream, choose_image_topic
from defeat_ros.messages.poses import feed_transforms, feed_wheels
from defeat_ros.messages.store import CAMERA_INFO, ODOMETRY, Message, stamp_of
from defeat_ros.pictures import list_pictures
from defeat_ros.recordings.bag import Bag, is_bag
from defeat_ros.robot import Robot
from defeat_ros.settings import Settings

log = logging.getLogger(__name__)
_TF_LOOK_AHEAD = 1000
"""Messages that are read first, to learn whether the base has a parent."""


class Recording:
    """Iterating gives the frames, and keeps `robot` up to date with them."""

    def __init__(self, path: Path, settings: Settings, length: int, image_topic: str = "") -> None:
        self.path, self.length = path, length
        self.robot = Robot(settings.odometry.odom_frame)
        self.stream = CameraStream(settings.camera, image_topic)
        self.static_transforms: list[Message] = []
        self.skipped = 0
        self.position = 0
        """The number of the latest frame, with the skipped ones counted."""

    def _read(self) -> Iterator[Frame | InputError]:
        raise NotImplementedError

    def __iter__(self) -> Iterator[Frame]:
        """A frame that cannot be decoded, or is stale, is skipped; having none is an error."""
        stamp, fault, self.skipped = None, InputError("it is empty"), 0
        for position, frame in enumerate(self._read()):
            self.position = position
            if isinstance(frame, InputError):
                fault, self.skipped = frame, self.skipped + 1
            elif is_stale(frame.stamp, stamp):
                fault, self.skipped = InputError(STALE), self.skipped + 1
            else:
                stamp = frame.stamp
                yield frame
        if stamp is None:
            raise InputError(f"{self.path} has no usable frame: {fault}")
        if self.skipped:
            log.warning("Skipped %d frames of %s. The last reason: %s", self.skipped, self.path, fault)


class BagRecording(Recording):
    def __init__(self, path: Path, settings: Settings) -> None:
        self.bag = bag = Bag(path)
        topic = choose_image_topic(bag.topics, settings.camera.topic)
        super().__init__(path, settings, bag.counts[topic], topic)
        self.wheel_topic = settings.scale.wheel_topic and self._find(settings.scale.wheel_topic, ODOMETRY)
        infos = [name for name, kind in bag.topics.items() if kind == CAMERA_INFO]
        if settings.camera.info_topic:
            self.stream.info_topic = self._find(settings.camera.info_topic, CAMERA_INFO)
        elif (
            self.stream.info_topic not in infos
            and len(infos) == 1
            and topic.startswith(infos[0].removesuffix("camera_info"))
        ):
            self.stream.info_topic = infos[0]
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

    def _read(self) -> Iterator[Frame | InputError]:
        stream = self.stream
        stream.info = next((info for _, _, info in self.bag.messages([stream.info_topic])), None)
        # Each image waits for the next, so that the calibration and wheel readings recorded just after it count.
        held: tuple[Message, int] | None = None
        for topic, time, message in self.bag.messages([stream.image_topic, stream.info_topic, self.wheel_topic, "/tf"]):
            if topic == stream.image_topic:
                if held:
                    yield self._decode(*held)
                held = message, time
            elif topic == stream.info_topic:
                if held and stamp_of(message) > stamp_of(held[0]):
                    yield self._decode(*held)
                    held = None
                stream.info = message
            elif topic == "/tf":
                feed_transforms(self.robot, message, static=False)
            else:
                feed_wheels(self.robot, message)
        if held:
            yield self._decode(*held)

    def _decode(self, message: Message, time: int) -> Frame | InputError:
        try:
            return self.stream.decode(message, time)
        except InputError as error:
            return error


class FolderRecording(Recording):
    def __init__(self, path: Path, settings: Settings) -> None:
        self._files, self._rate = list_pictures(path), settings.camera.rate
        super().__init__(path, settings, len(self._files))

    def _read(self) -> Iterator[Frame | InputError]:
        for index, file in enumerate(self._files):
            try:
                yield self.stream.frame(
                    self.stream.decoder.from_file(np.fromfile(file, np.uint8)), round(index * 1e9 / self._rate)
                )
            except (InputError, OSError) as error:
                yield InputError(f"{file.name}: {error}")


class VideoRecording(Recording):
    def __init__(self, path: Path, settings: Settings) -> None:
        video = cv2.VideoCapture(str(path.resolve()))
        if not video.isOpened():
            raise InputError(f"{path} is not a bag, a video or a folder of images")
        check_size((int(video.get(cv2.CAP_PROP_FRAME_WIDTH)), int(video.get(cv2.CAP_PROP_FRAME_HEIGHT))))
        super().__init__(path, settings, max(0, int(video.get(cv2.CAP_PROP_FRAME_COUNT))))
        self._rate = video.get(cv2.CAP_PROP_FPS) or settings.camera.rate

    def _read(self) -> Iterator[Frame | InputError]:
        video, stamp = cv2.VideoCapture(str(self.path.resolve())), -1
        while (bgr := video.read()[1]) is not None:
            stated = max(0, round(video.get(cv2.CAP_PROP_POS_MSEC) * 1e6))
            stamp = stated if stated > stamp else stamp + round(1e9 / self._rate)
            yield self.stream.frame(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), stamp)


def open_recording(path: Path, settings: Settings) -> Recording:
    if not path.exists():
        raise InputError(f"there is no file or folder {path}")
    if path.name == "metadata.yaml":
        path = path.parent
    if is_bag(path):
        return BagRecording(path, settings)
    return FolderRecording(path, settings) if path.is_dir() else VideoRecording(path, settings)
