"""A bag as a sequence of frames."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from defeat_ros.data import Frame
from defeat_ros.errors import InputError
from defeat_ros.messages import topics
from defeat_ros.messages.camera_stream import CameraStream
from defeat_ros.messages.poses import encode_links, feed_transforms, feed_wheels
from defeat_ros.messages.store import CAMERA_INFO, ODOMETRY, Message, header_of, stamp_of
from defeat_ros.messages.video import VideoDecoder, is_video
from defeat_ros.recordings.bag import Bag
from defeat_ros.recordings.recording import Recording
from defeat_ros.settings import Settings

_TF_LOOK_AHEAD = 1000
"""Messages that are read first, to learn which links are fixed and whether the base has a parent."""


class BagRecording(Recording):
    def __init__(self, path: Path, settings: Settings) -> None:
        self.bag = bag = Bag(path)
        topic = self._find_images(settings.camera.topic)
        super().__init__(path, settings, bag.counts[topic], topic)
        self.stream = CameraStream(settings, topic, self.robot.frames)
        self.stream.info_topic = self._find_info(settings, topic)
        self.wheel_topic = settings.scale.wheel_topic and self._find(settings.scale.wheel_topic, ODOMETRY)
        self.tf_topics = topics.tf_topics(bag.topics, "tf", topic)
        self.static_tf_topics = topics.tf_topics(bag.topics, "tf_static", topic)
        self._read_mounts()

    def _firsts(self, names: Iterable[str]) -> dict[str, Message]:
        """The first message on each topic."""
        return {name: message for name in names for _, _, message in itertools.islice(self.bag.messages([name]), 1)}

    def _find_images(self, wanted: str) -> str:
        if wanted:
            return topics.named_image_topic(self.bag.topics, wanted)
        foreign = topics.without_our_outputs(self.bag.topics)
        firsts = self._firsts(topics.image_streams(foreign))
        return topics.only_camera(foreign, {name: topics.encoding_of(image) for name, image in firsts.items()})

    def _find_info(self, settings: Settings, image_topic: str) -> str:
        if settings.camera.info_topic:
            return self._find(settings.camera.info_topic, CAMERA_INFO)
        image = self._firsts([image_topic]).get(image_topic)
        if settings.camera.calibration or image is None:
            return topics.info_topic_beside(image_topic)
        foreign = topics.without_our_outputs(self.bag.topics)
        infos = self._firsts(topics.info_topics(foreign))
        return topics.choose_info_topic(foreign, infos, image_topic, header_of(image).frame_id)

    def _read_mounts(self) -> None:
        """What is sent once holds from the first frame, even if it was recorded later."""
        for topic in self.static_tf_topics:
            for _, _, message in self.bag.messages([topic]):
                feed_transforms(self.robot, message, static=True)
                self.static_transforms += message.transforms
        for _, _, message in itertools.islice(self.bag.messages(self.tf_topics), _TF_LOOK_AHEAD):
            feed_transforms(self.robot, message, static=False)

    def _find(self, topic: str, kind: str) -> str:
        names = [name for name in self.bag.topics if self.bag.topics[name] == kind]
        for name in (topic, f"/{topic}"):
            if name in names:
                return name
        raise InputError(f"{self.path} has no {kind} on {topic}; it has them on: {', '.join(names) or 'no topic'}")

    def _entries(self) -> Iterator[tuple[str, int, Message | InputError]]:
        """Those that a run needs, with a video's packets replaced by their images."""
        image_topic, video, time = self.stream.image_topic, VideoDecoder(), 0
        for topic, time, message in self.bag.entries(
            [image_topic, self.stream.info_topic, self.wheel_topic, *self.tf_topics]
        ):
            messages = [message]
            if topic == image_topic and not isinstance(message, InputError) and is_video(message):
                try:
                    messages = video.decode(message, time)
                except InputError as error:
                    messages = [error]
            yield from ((topic, time, each) for each in messages)
        yield from ((image_topic, time, each) for each in video.flush())

    def _read(self) -> Iterator[Callable[[], Frame]]:
        stream = self.stream
        stream.info = next((info for _, _, info in self.bag.messages([stream.info_topic])), None)
        # Each image waits for the next, so that the calibration and wheel readings recorded just after it count.
        held: Callable[[], Frame] | None = None
        stamp = 0
        for topic, time, message in self._entries():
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
            elif topic in self.tf_topics:
                feed_transforms(self.robot, message, static=False)
            else:
                feed_wheels(self.robot, message)
        if held:
            yield held

    def _decode(self, message: Message | InputError, time: int) -> Frame:
        if isinstance(message, InputError):
            raise message
        frames, known = self.robot.frames, self.robot.frames.own_link
        frame = self.stream.decode(message, time)
        if frames.own_link and frames.own_link is not known:
            self.static_transforms += encode_links(frame.stamp, [frames.own_link]).transforms
        return frame
