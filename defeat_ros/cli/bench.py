"""`defeat bench`."""

from __future__ import annotations

import argparse
import functools
import importlib.util
import logging
import tempfile
from pathlib import Path
from typing import Any

import torch

from defeat_ros.benchmark.baselines import time_defeat, time_disk
from defeat_ros.benchmark.footage import at_size, read_footage
from defeat_ros.benchmark.interfaces import time_python, time_run
from defeat_ros.data import Frame
from defeat_ros.evaluation.report import write_report
from defeat_ros.evaluation.table import Columns, table
from defeat_ros.geometry.camera import Size
from defeat_ros.geometry.images import check_size, resize, size_within
from defeat_ros.recordings.output import SETTINGS_FILE, begin_output, output_folder
from defeat_ros.runtime import create_runtime
from defeat_ros.runtime.process import tune_process
from defeat_ros.settings import CameraSettings, Settings

log = logging.getLogger(__name__)
_SIZES = [(320, 240), (640, 480), (1242, 375), (1920, 1080), (3840, 2160)]
_NEEDS = {"python": "torch", "run": "rosbags", "live": "rclpy", "networks": "torch", "training": "tensorboard"}
_LIVE_RATE = 20.0


def _interfaces(frames: list[Frame], size: Size, settings: Settings, parts: list[str]) -> dict[str, Any]:
    figures, sized = {}, functools.partial(at_size, frames, size)
    if "python" in parts:
        figures["python"] = time_python(sized(), settings)
    with tempfile.TemporaryDirectory() as scratch:
        # The frames come with their calibration and on topics of their own.
        own = {"camera": CameraSettings(mask=settings.camera.mask), "autostart": True}
        plain = settings.model_copy(update=own).changed({"scale.wheel_topic": ""})
        parameters = begin_output(Path(scratch, "settings"), plain) / SETTINGS_FILE
        if "run" in parts:
            figures["command"] = time_run(sized(), parameters, Path(scratch))
        if "live" in parts:
            from defeat_ros.nodes.bench import time_live

            figures["live"] = time_live(sized(), parameters, _LIVE_RATE)
    return figures


def _compare(figures: dict[str, Any], defeat: dict[str, float]) -> None:
    disk = figures["disk"]
    if "kornia_ms" in disk:
        for name in figures.keys() & {"python", "command"}:
            figures[name]["speed_up_on_kornia"] = disk["kornia_ms"] / figures[name]["mean_ms"]
        ours, theirs = disk["paper_ms"] + defeat["paper_ms"], disk["kornia_ms"] + defeat["eager_fp32_ms"]
        figures["four_paper_networks"] = {"ours_ms": ours, "baselines_ms": theirs, "speed_up": theirs / ours}


def main(arguments: argparse.Namespace, settings: Settings) -> None:
    sizes = arguments.size or _SIZES
    for size in sizes:
        check_size(size)
    parts = arguments.only or [part for part, needs in _NEEDS.items() if importlib.util.find_spec(needs)]
    if not arguments.only and (missing := [f"{part} needs {_NEEDS[part]}" for part in _NEEDS if part not in parts]):
        log.warning("Not timed: %s", "; ".join(missing))
    with output_folder(arguments.out, arguments.overwrite, filter(None, [arguments.input]), settings) as folder:
        frames, threads = read_footage(arguments.input, settings, arguments.frames), torch.get_num_threads()
        runtime, columns = create_runtime(settings.device, settings.precision), Columns()
        tune_process()
        for size in sizes:
            log.info("Timing %dx%d", *size)
            columns["{}x{}".format(*size)] = {"device": runtime.description} | _interfaces(
                frames, size, settings, parts
            )
        torch.set_num_threads(threads)
        first = next(iter(columns.values()))
        if "networks" in parts:
            first["defeat_480x352"] = defeat = time_defeat(frames[0].rgb, runtime)
            for size, figures in zip(dict.fromkeys(sizes), columns.values(), strict=True):
                working = resize(frames[0].rgb, size_within(size, settings.keypoints.max_pixels))
                figures["disk"] = time_disk(working, settings.keypoints.max, runtime)
                _compare(figures, defeat)
        if "training" in parts:
            from defeat_train.throughput import time_training

            with tempfile.TemporaryDirectory() as scratch:
                first["training"] = time_training(settings, Path(scratch))
        write_report(folder, "Benchmark", columns, {}, {})
    print(table(columns))
