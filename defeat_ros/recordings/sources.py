"""Videos and image folders as sequences of frames, and opening a recording of any kind."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np

from defeat_ros.data import Frame
from defeat_ros.errors import InputError
from defeat_ros.geometry.images import check_size
from defeat_ros.pictures import list_pictures
from defeat_ros.recordings.recording import BAG_SUFFIXES, Recording
from defeat_ros.settings import Settings

log = logging.getLogger(__name__)


class FolderRecording(Recording):
    def __init__(self, path: Path, settings: Settings) -> None:
        self._files, self._rate = list_pictures(path), settings.camera.rate
        super().__init__(path, settings, len(self._files))

    def _read(self) -> Iterator[Callable[[], Frame]]:
        return (functools.partial(self._decode, index) for index in range(self.length))

    def _decode(self, index: int) -> Frame:
        try:
            return self.stream.decode_file(np.fromfile(self._files[index], np.uint8), round(index * 1e9 / self._rate))
        except InputError as error:
            raise InputError(f"{self._files[index].name}: {error}") from error


class VideoRecording(Recording):
    def __init__(self, path: Path, settings: Settings) -> None:
        video = cv2.VideoCapture(str(path.resolve()))
        if not video.isOpened():
            raise InputError(f"{path} is not a bag, a video or a folder of images")
        check_size((int(video.get(cv2.CAP_PROP_FRAME_WIDTH)), int(video.get(cv2.CAP_PROP_FRAME_HEIGHT))))
        super().__init__(path, settings, max(0, int(video.get(cv2.CAP_PROP_FRAME_COUNT))))
        self._rate = video.get(cv2.CAP_PROP_FPS) or settings.camera.rate

    def _read(self) -> Iterator[Callable[[], Frame]]:
        video, stamp, count = cv2.VideoCapture(str(self.path.resolve())), -1, 0

        def decode() -> Frame:
            if (bgr := video.retrieve()[1]) is None:
                raise InputError("a frame of the video is damaged")
            return self.stream.frame(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), stamp)

        while video.grab():
            stated = max(0, round(video.get(cv2.CAP_PROP_POS_MSEC) * 1e6))
            stamp, count = stated if stated > stamp else stamp + round(1e9 / self._rate), count + 1
            yield decode
        if 0 < count < 0.95 * self.length:
            log.warning("%s is cut short or damaged: %d of its %d frames could be read", self.path, count, self.length)


def _is_bag(path: Path) -> bool:
    if path.is_dir():
        return any(each.name == "metadata.yaml" or each.name.endswith(BAG_SUFFIXES) for each in path.iterdir())
    return path.name.endswith(BAG_SUFFIXES)


def open_recording(path: Path, settings: Settings) -> Recording:
    if not path.exists():
        raise InputError(f"there is no file or folder {path}")
    if path.name == "metadata.yaml":
        path = path.parent
    if _is_bag(path):
        from defeat_ros.recordings.bag_recording import BagRecording  # Only bags need `rosbags`.

        return BagRecording(path, settings)
    return FolderRecording(path, settings) if path.is_dir() else VideoRecording(path, settings)
