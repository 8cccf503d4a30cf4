"""A folder of pictures as a sequence of frames."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from defeat_ros.data import Frame
from defeat_ros.errors import InputError
from defeat_ros.messages.calibration import encode_camera, read_calibration
from defeat_ros.messages.images import ImageDecoder
from defeat_ros.messages.store import header
from defeat_ros.recordings.datasets import open_sequence
from defeat_ros.recordings.recording import Recording
from defeat_ros.recordings.stamps import SECOND
from defeat_ros.settings import Settings
from defeat_ros.views.pictures import reduction_for, upright

log = logging.getLogger(__name__)


class FolderRecording(Recording):
    """A data set's own calibration stands in for CameraInfo, so `camera.calibration` goes before it."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self.sequence = sequence = open_sequence(path, settings.camera.topic)
        super().__init__(path, settings, len(sequence.files), sequence.topic)
        self._decoder = ImageDecoder()
        if sequence.stamps is None:
            self._invent_stamps(settings.camera.rate)
        else:
            log.info("Reading %s", sequence.description)
        calibration = None if settings.camera.calibration else sequence.calibration()
        if isinstance(calibration, Path):
            self.stream.info = read_calibration(calibration, sequence.topic)
        elif calibration:
            self.stream.info = encode_camera(header(0, ""), calibration)

    def _read(self) -> Iterator[Callable[[], Frame]]:
        stamps = self.sequence.stamps or [round(index * SECOND / self.invented_rate) for index in range(self.length)]
        for file, stamp in zip(self.sequence.files, stamps, strict=True):
            yield functools.partial(self._decode, file, stamp)

    def _decode(self, file: Path, stamp: int) -> Frame:
        content = np.fromfile(file, np.uint8)
        try:
            reduction = reduction_for(content, self.stream.enough_pixels)
            rgb = upright(self._decoder.from_file(content, reduction=reduction), content)
            return self.stream.frame(rgb, stamp, reduction=reduction)
        except InputError as error:
            raise InputError(f"{file.name}: {error}") from error
