"""Opening a recording of any kind."""

from __future__ import annotations

from pathlib import Path

from defeat_ros.errors import InputError
from defeat_ros.recordings.folder_recording import FolderRecording
from defeat_ros.recordings.recording import BAG_SUFFIXES, Recording
from defeat_ros.recordings.video_recording import VideoRecording
from defeat_ros.settings import Settings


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
