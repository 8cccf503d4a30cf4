"""The whole pipeline, through the Python call and through `defeat run`."""

from __future__ import annotations

import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from defeat_ros.data import Frame, Output
from defeat_ros.errors import DefeatError
from defeat_ros.messages.camera_stream import camera_messages
from defeat_ros.pipeline import Perception
from defeat_ros.settings import Settings
from defeat_ros.tools.benchmark.footage import WARM_UP
from defeat_ros.tools.benchmark.measures import megabytes, spread

_LONGEST_PERIOD = 0.1
"""Seconds. Slower recordings are hurried."""


def time_python(frames: Iterator[Frame], settings: Settings) -> dict[str, float]:
    perception, stages, totals = Perception(settings), [], []
    for number, frame in enumerate(frames):
        if number == 0:
            perception.prepare(frame)
        start = time.perf_counter()
        stages.append(perception(frame).seconds)
        totals.append(time.perf_counter() - start)
    stages = stages[WARM_UP:]
    means = {f"{name}_ms": 1000 * statistics.fmean(each.get(name, 0) for each in stages) for name in stages[0]}
    return means | spread(totals[WARM_UP:])


def time_pose(frames: Iterator[Frame], settings: Settings) -> dict[str, float]:
    """The pose alone, with the frames at their own rate, so that the mapper has the time that it would have live."""
    perception, totals, previous = Perception(settings), [], None
    processor = 0.0
    for frame in frames:
        perception.prepare(frame, Output.MOTION)
        start, processor_start = time.perf_counter(), time.process_time()
        perception(frame, Output.MOTION)
        totals.append(time.perf_counter() - start)
        period = (frame.stamp - previous.stamp) / 1e9 if previous else 0.0
        time.sleep(max(0.0, min(period, _LONGEST_PERIOD) - totals[-1]))
        processor, previous = processor + time.process_time() - processor_start, frame
    return spread(totals[WARM_UP:]) | {"cpu_ms": 1000 * processor / len(totals)}


def time_run(frames: Iterator[Frame], parameters: Path, scratch: Path) -> dict[str, float]:
    """From a bag of JPEG images to the output bag, in a process of its own."""
    from defeat_ros.recordings.bag import write_bag  # Only bags need `rosbags`.

    with write_bag(scratch / "input") as write:
        for frame in frames:
            for topic, message in camera_messages(frame):
                write(topic, frame.stamp, message)
    options = ["--out", str(scratch / "output"), "--config", str(parameters)]
    command, peak = [sys.executable, "-m", "defeat_ros", "run", str(scratch / "input"), *options], 0.0
    with (scratch / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        while process.poll() is None:
            peak = max(peak, megabytes(process.pid))
            time.sleep(0.05)
    printed = (scratch / "log").read_text()
    if not (pace := re.search(r"first took ([\d.]+) s .* others ([\d.]+) ms", printed)):
        raise DefeatError(f"defeat run failed: {printed}")
    return {"mean_ms": float(pace[2]), "start_s": float(pace[1]), "peak_memory_mb": peak}
