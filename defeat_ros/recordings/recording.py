"""What every kind of recording offers."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from defeat_ros.data import Frame
from defeat_ros.errors import InputError
from defeat_ros.messages.camera_stream import CameraStream
from defeat_ros.messages.store import Message
from defeat_ros.sensors.robot import Robot
from defeat_ros.sensors.timeline import Timeline
from defeat_ros.settings import Settings

log = logging.getLogger(__name__)
BAG_SUFFIXES = (".bag", ".bag.active", ".mcap", ".db3", ".mcap.zstd", ".db3.zstd")


class Recording:
    """Iterating gives the frames, and keeps `robot` up to date with them."""

    def __init__(self, path: Path, settings: Settings, length: int, image_topic: str = "") -> None:
        self.path, self.length = path, length
        self.robot = Robot(settings.odometry.odom_frame)
        self.stream = CameraStream(settings, image_topic)
        self.static_transforms: list[Message] = []
        self.skipped, self.fault = 0, "it is empty"
        self.invented_rate = 0.0
        """The frames a second that the stamps assume, if the input states no times."""

    def _invent_stamps(self, rate: float) -> None:
        self.invented_rate = rate
        log.warning(
            "%s states no times, so its frames are stamped from 0 at %g Hz. "
            "Stamps and velocities are right only at that rate: give the real one as camera.rate",
            self.path,
            rate,
        )

    def _read(self) -> Iterator[Callable[[], Frame]]:
        """For each frame, a function that decodes it. That must be called before the next is asked for."""
        raise NotImplementedError

    def __iter__(self) -> Iterator[Frame]:
        return self.frames()

    def frames(self, stride: int = 1) -> Iterator[Frame]:
        """A frame that cannot be decoded, or is stale, is skipped; having none is an error."""
        timeline, is_empty, self.skipped = Timeline(), True, 0
        for number, decode in enumerate(self._read()):
            if number % stride:
                continue
            try:
                frame = decode()
                timeline.advance(frame.stamp)
            except (InputError, OSError) as error:
                self.skipped, self.fault = self.skipped + 1, str(error)
            else:
                is_empty = False
                yield replace(frame, number=number)
        if is_empty and stride == 1:
            raise InputError(f"{self.path} has no usable frame: {self.fault}")
        if self.skipped and stride == 1:
            log.warning("Skipped %d frames of %s. The last reason: %s", self.skipped, self.path, self.fault)
