"""The frames that are timed."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from defeat_ros.data import Frame
from defeat_ros.errors import InputError
from defeat_ros.geometry.camera import Size
from defeat_ros.geometry.images import resize
from defeat_ros.recordings.sources import open_recording
from defeat_ros.settings import Settings
from defeat_ros.tools.rendering.drive import Drive

WARM_UP = 3
"""Frames at the start that are not counted."""


def read_footage(path: Path | None, settings: Settings, count: int) -> list[Frame]:
    source = open_recording(path, settings) if path else (shot.frame for shot in Drive(count))
    frames = list(itertools.islice(source, count))
    if len(frames) < WARM_UP + 2:
        raise InputError(f"timing needs at least {WARM_UP + 2} frames")
    return frames


def at_size(frames: list[Frame], size: Size) -> Iterator[Frame]:
    """Stretched, with their calibration. One at a time, since they may be large."""
    for each in frames:
        yield replace(each, rgb=resize(each.rgb, size), camera=each.camera and each.camera.resized(size), reduction=1)
