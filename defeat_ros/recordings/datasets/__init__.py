"""Folders of pictures: public data sets as they are downloaded, and plain ones."""

from __future__ import annotations

import os
from pathlib import Path

from defeat_ros.recordings.datasets import euroc, kitti, tum
from defeat_ros.recordings.datasets.sequence import PictureSequence, PlainFolder

__all__ = ["PictureSequence", "open_sequence"]


def open_sequence(folder: Path, camera: str) -> PictureSequence:
    """`folder` is a sequence's own, or that of one of its cameras. `camera` names one of several, or is empty."""
    whole = Path(os.path.abspath(folder))  # Links are not followed: a data set may be put together from them.
    for find in (tum.find, kitti.find_odometry, kitti.find_raw, euroc.find):
        if sequence := find(whole, camera):
            return sequence
    return PlainFolder(folder)
