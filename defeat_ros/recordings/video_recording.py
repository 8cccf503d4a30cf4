"""A video as a sequence of frames."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2

from defeat_ros.data import Frame
from defeat_ros.errors import InputError
from defeat_ros.geometry.images import check_size
from defeat_ros.recordings.recording import Recording
from defeat_ros.recordings.stamps import SECOND
from defeat_ros.settings import Settings

log = logging.getLogger(__name__)
_BARE_STREAMS = (".h264", ".264", ".avc", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg")
"""Without a container, as a Raspberry Pi records, frames have no times. FFmpeg would make them up, at 25 Hz."""
_WHOLE = 0.95
"""The share of its stated frames that a sound video gives: containers only estimate their number."""


def _open(path: Path) -> cv2.VideoCapture:
    video = cv2.VideoCapture(str(path.resolve()))
    if not video.isOpened():
        raise InputError(f"{path} is not a bag, a video or a folder of images")
    video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # Not every release of OpenCV turns a phone's video upright unasked.
    return video


class VideoRecording(Recording):
    def __init__(self, path: Path, settings: Settings) -> None:
        video = _open(path)
        check_size((int(video.get(cv2.CAP_PROP_FRAME_WIDTH)), int(video.get(cv2.CAP_PROP_FRAME_HEIGHT))))
        super().__init__(path, settings, max(0, int(video.get(cv2.CAP_PROP_FRAME_COUNT))))
        self._rate = video.get(cv2.CAP_PROP_FPS) or settings.camera.rate
        if path.suffix.lower() in _BARE_STREAMS:
            self._invent_stamps(settings.camera.rate)

    def _read(self) -> Iterator[Callable[[], Frame]]:
        video, stamp, count, unstamped = _open(self.path), -1, 0, 0

        def decode() -> Frame:
            if (bgr := video.retrieve()[1]) is None:
                raise InputError("a frame of the video is damaged")
            return self.stream.frame(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), stamp)

        while video.grab():
            stated = max(0, round(video.get(cv2.CAP_PROP_POS_MSEC) * 1e6))
            if self.invented_rate:
                stamp = round(count * SECOND / self.invented_rate)
            elif stated > stamp:
                stamp = stated
            else:
                stamp += round(SECOND / self._rate)
                unstamped += 1
            count += 1
            yield decode
        if unstamped:
            log.warning("%d frames of %s state no time, and were stamped at %g Hz", unstamped, self.path, self._rate)
        if 0 < count < _WHOLE * self.length:
            log.warning("%s is cut short or damaged: %d of its %d frames could be read", self.path, count, self.length)
