"""`defeat bench`."""

from __future__ import annotations

import argparse
import functools
import importlib.util
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from defeat_ros.data import Frame
from defeat_ros.evaluation.report import write_report
from defeat_ros.evaluation.table import Columns, table
from defeat_ros.exports.output import SETTINGS_FILE, begin_output, output_folder
from defeat_ros.geometry.camera import Size
from defeat_ros.geometry.images import check_size, resize, size_within
from defeat_ros.runtime.base import Runtime
from defeat_ros.runtime.devices import create_runtime
from defeat_ros.runtime.process import tune_process
from defeat_ros.settings import CameraSettings, Settings
from defeat_ros.tools.benchmark.baselines import time_defeat, time_depth, time_disk
from defeat_ros.tools.benchmark.footage import at_size, read_footage
from defeat_ros.tools.benchmark.interfaces import time_pose, time_python, time_run

log = logging.getLogger(__name__)
_SIZES = [(320, 240), (640, 480), (1242, 375), (1920, 1080), (3840, 2160)]
_NEEDS = {
    "pose": "torch",
    "python": "torch",
    "run": "rosbags",
    "live": "rclpy",
    "networks": "torch",
    "training": "tensorboard",
}
_LIVE_RATE = 20.0


Timing = tuple[str, dict[str, Any]]
"""A column of the report, and figures to add to it."""


def _column(size: Size) -> str:
    return "{}x{}".format(*size)


def _interfaces(frames: list[Frame], size: Size, settings: Settings, parts: list[str]) -> Iterator[Timing]:
    column, sized = _column(size), functools.partial(at_size, frames, size)
    log.info("Timing %s", column)
    if "pose" in parts:
        yield column, {"pose": time_pose(sized(), settings)}
    if "python" in parts:
        yield column, {"python": time_python(sized(), settings)}
    with tempfile.TemporaryDirectory() as scratch:
        # The frames come with their calibration and on topics of their own.
        own = {"camera": CameraSettings(mask=settings.camera.mask), "autostart": True}
        plain = settings.model_copy(update=own).changed({"scale.wheel_topic": ""})
        parameters = begin_output(Path(scratch, "settings"), plain) / SETTINGS_FILE
        if "run" in parts:
            yield column, {"command": time_run(sized(), parameters, Path(scratch))}
        if "live" in parts:
            from defeat_ros.tools.live.bench import time_live

            yield column, {"live": time_live(sized(), parameters, _LIVE_RATE)}


def _timings(
    frames: list[Frame], sizes: list[Size], settings: Settings, parts: list[str], runtime: Runtime
) -> Iterator[Timing]:
    threads = torch.get_num_threads()
    tune_process()
    for size in sizes:
        yield from _interfaces(frames, size, settings, parts)
    torch.set_num_threads(threads)
    if "networks" in parts:
        yield _column(sizes[0]), {"defeat_480x352": time_defeat(frames[0].rgb, runtime)}
        yield _column(sizes[0]), {"depth_640x480": time_depth(frames[0].rgb, runtime)}
        for size in sizes:
            working = resize(frames[0].rgb, size_within(size, settings.keypoints.max_pixels))
            yield _column(size), {"disk": time_disk(working, settings.keypoints.max, runtime)}
    if "training" in parts:
        from defeat_train.throughput import time_training

        with tempfile.TemporaryDirectory() as scratch:
            yield _column(sizes[0]), {"training": time_training(settings, Path(scratch))}


def _compare(figures: dict[str, Any], defeat: dict[str, float]) -> None:
    disk = figures["disk"]
    if "kornia_ms" in disk:
        for name in figures.keys() & {"python", "command"}:
            figures[name]["speed_up_on_kornia"] = disk["kornia_ms"] / figures[name]["mean_ms"]
        ours, theirs = disk["paper_ms"] + defeat["paper_ms"], disk["kornia_ms"] + defeat["eager_fp32_ms"]
        figures["four_paper_networks"] = {"ours_ms": ours, "baselines_ms": theirs, "speed_up": theirs / ours}


def main(arguments: argparse.Namespace, settings: Settings) -> None:
    sizes = list(dict.fromkeys(arguments.size or _SIZES))
    for size in sizes:
        check_size(size)
    parts = arguments.only or [part for part, needs in _NEEDS.items() if importlib.util.find_spec(needs)]
    if not arguments.only and (missing := [f"{part} needs {_NEEDS[part]}" for part in _NEEDS if part not in parts]):
        log.warning("Not timed: %s", "; ".join(missing))
    columns, failure = Columns(), None
    with output_folder(arguments.out, arguments.overwrite, filter(None, [arguments.input]), settings) as folder:
        frames = read_footage(arguments.input, settings, arguments.frames)
        runtime = create_runtime(settings.device, settings.precision)
        try:
            for column, figures in _timings(frames, sizes, settings, parts, runtime):
                columns.setdefault(column, {"device": runtime.description}).update(figures)
                if "disk" in figures:
                    _compare(columns[column], columns[_column(sizes[0])]["defeat_480x352"])
                # After each part, so that even a killed run leaves its timings, in the partial folder.
                write_report(folder, "Benchmark", columns, {}, {})
        except (Exception, KeyboardInterrupt) as error:
            if not columns:
                raise
            failure = error
    print(table(columns))
    if failure:
        log.warning("The benchmark stopped early. What it had timed is in %s", arguments.out)
        raise failure
