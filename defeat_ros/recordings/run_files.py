"""What every run writes: `bag`, `trajectory.tum` and `preview.png`."""

from __future__ import annotations

import contextlib
import posixpath
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from defeat_ros.data import Failure, Result
from defeat_ros.geometry import rigid
from defeat_ros.messages import store
from defeat_ros.messages.diagnostics import Health
from defeat_ros.messages.outputs import NAMESPACE, Encoder
from defeat_ros.pictures import pack
from defeat_ros.pipeline import Perception
from defeat_ros.previews import draw_all
from defeat_ros.recordings.bag import write_bag
from defeat_ros.recordings.recording import Recording
from defeat_ros.trail import Trail

_LEAP = 3600 * 10**9


def tum_line(stamp: int, pose: np.ndarray) -> str:
    numbers = " ".join(f"{number:.9g}" for number in (*pose[:3, 3], *rigid.quaternion(pose)))
    return f"{stamp // 10**9}.{stamp % 10**9:09d} {numbers}\n"


def _time_of_recording(stamp: int, previous_stamp: int, previous_time: int) -> int:
    """The stamp, as a rule. Players sort by this time, so it goes on evenly where stamps loop or leap."""
    if 0 < stamp - previous_time < _LEAP:
        return stamp
    return previous_time + (stamp - previous_stamp if 0 < stamp - previous_stamp < _LEAP else 1_000_000)


@contextlib.contextmanager
def run_files(
    folder: Path, recording: Recording, perception: Perception
) -> Iterator[Callable[[Result | Failure], None]]:
    """Gives a function to call with each frame's outcome."""
    encode = Encoder(perception.settings, recording.robot.frames)
    health = Health(f"{NAMESPACE}/perception", perception.runtime.description)
    trail, shown = Trail[np.ndarray](), list[Result]()
    latest = previous = skipped = 0

    def add(result: Result | Failure) -> None:
        nonlocal latest, previous, skipped
        stamp, first = result.frame.stamp, not (health.processed or health.failed)
        latest, previous = stamp if first else _time_of_recording(stamp, previous, latest), stamp
        if first and recording.static_transforms:
            write("/tf_static", stamp, store.make(store.TF, recording.static_transforms))
        health.forget_fault()
        for _ in range(skipped, skipped := recording.skipped):
            health.fail(f"a frame was skipped: {recording.fault}")
        if isinstance(result, Failure):
            health.fail(f"a frame failed: {result.reason}")
        else:
            for topic, message in encode(result):
                write(posixpath.join(NAMESPACE, topic), latest, message)
            health.record(result, sum(result.seconds.values()))
            if result.motion:
                trajectory.write(tum_line(stamp, result.motion.start_from_camera))
                trail.add(result.motion.start_from_camera[:3, 3])
            if not shown or result.frame.number <= recording.length // 2:
                shown[:] = [result]
        write("/diagnostics", latest, health.encode(stamp))

    with write_bag(folder / "bag") as write, (folder / "trajectory.tum").open("w") as trajectory:
        yield add
    (folder / "preview.png").write_bytes(pack(draw_all(shown[0], np.array(trail.items)), ".png").data)
