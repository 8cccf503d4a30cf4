"""What every run writes: `bag`, `trajectory.tum` and `preview.png`."""

from __future__ import annotations

import contextlib
import logging
import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

import numpy as np

from defeat_ros.data import Failure, Result
from defeat_ros.errors import SettingsError
from defeat_ros.geometry import rigid
from defeat_ros.messages import store
from defeat_ros.messages.diagnostics import Health
from defeat_ros.messages.outputs import NAMESPACE, STATIC_TF, TOPICS, Encoder
from defeat_ros.pipeline import Perception
from defeat_ros.recordings.bag import write_bag
from defeat_ros.recordings.recording import Recording
from defeat_ros.views.pictures import pack
from defeat_ros.views.previews import draw_all
from defeat_ros.views.trail import Trail

log = logging.getLogger(__name__)
_LEAP = 3600 * 10**9
_DIAGNOSTICS = "/diagnostics"


def chosen_topics(names: Iterable[str]) -> set[str]:
    """The topics that `--only` names, with or without our namespace, as `TOPICS` spells them."""
    known = {topic.lstrip("/"): topic for topic in (*TOPICS, STATIC_TF, _DIAGNOSTICS)}
    chosen = set()
    for name in names:
        short = name.strip("/").removeprefix(f"{NAMESPACE.lstrip('/')}/")
        if short not in known:
            raise SettingsError(f"--only takes one of {', '.join(known.values())}; not '{name}'")
        chosen.add(known[short])
    return chosen


def tum_line(stamp: int, pose: np.ndarray) -> str:
    numbers = " ".join(f"{number:.9g}" for number in (*pose[:3, 3], *rigid.quaternion(pose)))
    return f"{stamp // 10**9}.{stamp % 10**9:09d} {numbers}\n"


def _time_of_recording(stamp: int, previous_stamp: int, previous_time: int) -> int:
    """The stamp, as a rule. Players sort by this time, so it goes on evenly where stamps loop or leap."""
    if 0 < stamp - previous_time < _LEAP:
        return stamp
    return previous_time + (stamp - previous_stamp if 0 < stamp - previous_stamp < _LEAP else 1_000_000)


def _other_unit(topic: str) -> str:
    """Depth goes out under one of two names. Gives the hint for one who asked for the wrong one."""
    if f"relative_{topic}" in TOPICS:
        return f": depth that is not in metres is on relative_{topic}"
    return f": depth in metres is on {topic.removeprefix('relative_')}" if topic.startswith("relative_") else ""


@contextlib.contextmanager
def run_files(
    folder: Path, recording: Recording, perception: Perception, only: Collection[str] = ()
) -> Iterator[Callable[[Result | Failure], None]]:
    """Gives a function to call with each frame's outcome. The bag gets the topics in `only`, or else all."""
    topics, written = only or {*TOPICS, STATIC_TF, _DIAGNOSTICS}, set[str]()
    encode = Encoder(perception.settings, recording.robot.frames)
    health = Health(f"{NAMESPACE}/perception", perception.runtime.description)
    trail, shown = Trail[np.ndarray](), list[Result]()
    latest = previous = skipped = 0

    def record(topic: str, message: store.Message) -> None:
        if topic in topics:
            write(posixpath.join(NAMESPACE, topic), latest, message)
            written.add(topic)

    def add(result: Result | Failure) -> None:
        nonlocal latest, previous, skipped
        stamp, first = result.frame.stamp, not (health.processed or health.failed)
        latest, previous = stamp if first else _time_of_recording(stamp, previous, latest), stamp
        if first and recording.static_transforms:
            record(STATIC_TF, store.make(store.TF, recording.static_transforms))
        health.forget_fault()
        for _ in range(recording.skipped - skipped):
            health.fail(f"a frame was skipped: {recording.fault}")
        skipped = recording.skipped
        if isinstance(result, Failure):
            health.fail(f"a frame failed: {result.reason}")
        else:
            for topic, message in encode(result, topics):
                record(topic, message)
            health.record(result, sum(result.seconds.values()))
            if result.depth:
                health.record_depth(result.depth)
            if result.motion:
                trajectory.write(tum_line(stamp, result.motion.start_from_camera))
                trail.add(result.motion.start_from_camera[:3, 3])
            if not shown or result.frame.number <= recording.length // 2:
                shown[:] = [result]
        record(_DIAGNOSTICS, health.encode(stamp))

    with write_bag(folder / "bag") as write, (folder / "trajectory.tum").open("w") as trajectory:
        yield add
    (folder / "preview.png").write_bytes(pack(draw_all(shown[0], np.array(trail.items)), ".png").data)
    for topic in sorted(set(only) - written):
        log.warning("No frame gave a message on %s%s", topic, _other_unit(topic))
