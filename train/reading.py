"""All of a job's recordings and rendered sequences as clips, within the time that reading may take."""

from __future__ import annotations

import itertools
import logging
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from tqdm import tqdm

from defeat_ros.data import Frame
from defeat_ros.errors import InputError
from defeat_ros.networks.keypoint_net import KeypointNet
from defeat_ros.networks.model import Model
from defeat_ros.pipeline import Perception
from defeat_ros.recordings.ground_truth import DepthSource
from defeat_ros.recordings.recording import Recording
from defeat_ros.recordings.sources import open_recording
from defeat_ros.settings import Settings

from .clips import INDEX
from .labelling import rendered_drives, write_clip
from .parallax import check_parallax, glance

log = logging.getLogger(__name__)
_LEAST_FRAMES = 60
Networks = tuple[Model, KeypointNet]


def _until(deadline: float, recording: Recording, name: str) -> Iterator[Frame]:
    for number, frame in enumerate(
        tqdm(recording, f"Reading {name}", recording.length or None, leave=False, disable=None)
    ):
        if time.monotonic() > deadline and number >= _LEAST_FRAMES:
            log.warning("Only the first %d frames of %s are used: give more --minutes to read them all", number, name)
            return
        yield frame


def _depth_sensor(recording: Recording, topic: str) -> DepthSource | None:
    if not topic:
        return None
    from defeat_ros.evaluation.bag_truth import TrueDepths  # Only bags need `rosbags`.
    from defeat_ros.recordings.bag_recording import BagRecording

    if not isinstance(recording, BagRecording):
        raise InputError(f"--depth names a topic, but {recording.path} is no bag")
    return TrueDepths(recording.bag, "/" + topic.lstrip("/"), ())


def _read(recording: Recording, folder: Path, perception: Perception, deadline: float, depth_topic: str) -> None:
    """One clip for each calibration in turn. The first usable one is `folder`, which appears last."""
    name, usable = recording.path.resolve().name, list[Path]()
    fault = InputError(f"{name} has no calibration: record its camera_info, or set camera.calibration")
    sensor = _depth_sensor(recording, depth_topic)
    glance(recording, name, perception)
    for part, (camera, frames) in enumerate(
        itertools.groupby(_until(deadline, recording, name), lambda each: each.camera)
    ):
        if camera is None:
            continue
        place = folder.with_name(f"{folder.name}_{part}")
        try:
            check_parallax(write_clip(place, name, frames, perception, sensor=sensor))
            usable.append(place)
        except InputError as error:
            fault = error
            shutil.rmtree(place)
    if not usable:
        raise fault
    if sensor and not any(any(place.glob("*.depth.npy")) for place in usable):
        raise InputError(f"no depth on {depth_topic} of {name} is stamped within 20 ms of an image")
    if len(usable) <= part:
        log.warning("The camera of %s changes, and %d of its %d parts can be used", name, len(usable), part + 1)
    shutil.rmtree(folder, ignore_errors=True)
    usable[0].rename(folder)


def read_recordings(
    paths: list[Path], settings: Settings, folder: Path, networks: Networks, deadline: float, depth_topic: str = ""
) -> None:
    settings = settings.changed({"odometry.method": "refined", "depth.network": ""})
    recordings = [open_recording(path, settings) for path in paths]
    for number, recording in enumerate(recordings):
        if not (folder / f"{number}" / INDEX).exists():
            share = recording.length / max(1, sum(each.length for each in recordings[number:])) or 1
            own_deadline = time.monotonic() + share * (deadline - time.monotonic())
            perception = Perception(settings, recording.robot, networks)
            _read(recording, folder / f"{number}", perception, own_deadline, depth_topic)


def render(count: int, seed: int, settings: Settings, folder: Path, networks: Networks, deadline: float) -> None:
    plain = Perception(Settings(device=settings.device, precision=settings.precision), networks=networks)
    drives = itertools.islice(rendered_drives(seed), count)
    for number, drive in enumerate(tqdm(drives, "Rendering", count, leave=False, disable=None if count else True)):
        if time.monotonic() > deadline:
            log.warning("Only %d rendered sequences are used: give more --minutes for them all", number)
            break
        if not (folder / f"rendered{number}" / INDEX).exists():
            write_clip(folder / f"rendered{number}", "rendered", (shot.frame for shot in drive), plain, rendered=True)
