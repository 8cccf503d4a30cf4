"""A video of the four outputs."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np

from defeat_ros.data import Result
from defeat_ros.errors import OutputError
from defeat_ros.geometry.images import size_of
from defeat_ros.views.previews import draw_all
from defeat_ros.views.trail import Trail

_FIRST = 10
"""Frames from whose stamps the video's rate is taken."""


@contextlib.contextmanager
def video_file(path: Path) -> Iterator[Callable[[Result], None]]:
    trail, writer, stamps, waiting = Trail[np.ndarray](), cv2.VideoWriter(), list[int](), list[np.ndarray]()
    size, count = (0, 0), 0

    def flush() -> None:
        nonlocal size, count
        if not count:
            size, period = size_of(waiting[0]), np.median(np.abs(np.diff(stamps))) if len(stamps) > 1 else 1e8
            rate = round(float(np.clip(1e9 / period, 1, 120)), 2)
            writer.open(str(path), cv2.VideoWriter.fourcc(*"mp4v"), rate, size)
        for picture in waiting:
            writer.write(cv2.cvtColor(cv2.resize(picture, size), cv2.COLOR_RGB2BGR))
        count += len(waiting)
        waiting.clear()

    def add(result: Result) -> None:
        if result.motion:
            trail.add(result.motion.start_from_camera[:3, 3])
        waiting.append(draw_all(result, np.array(trail.items)))
        stamps[_FIRST:] = [result.frame.stamp]
        if len(waiting) == _FIRST:
            flush()

    try:
        yield add
        flush()
    finally:
        writer.release()
    # OpenCV's writer reports no failure, not even a full disk.
    if cv2.VideoCapture(str(path)).get(cv2.CAP_PROP_FRAME_COUNT) != count:
        raise OutputError(f"could not write all of {path.name}: is the disk full?")
