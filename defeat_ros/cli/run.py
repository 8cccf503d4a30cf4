"""`defeat run`."""

from __future__ import annotations

import argparse
import contextlib
import logging
import time
from collections.abc import Callable, Generator
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from defeat_ros.data import Failure, Result
from defeat_ros.errors import FrameError
from defeat_ros.geometry.images import MAX_SIDE
from defeat_ros.messages.diagnostics import HOW_TO_GET_METRES, UNCALIBRATED
from defeat_ros.pipeline import Perception
from defeat_ros.recordings.fused_cloud import cloud_file
from defeat_ros.recordings.output import output_folder
from defeat_ros.recordings.recording import Recording
from defeat_ros.recordings.run_files import run_files
from defeat_ros.recordings.sources import open_recording
from defeat_ros.recordings.video import video_file
from defeat_ros.runtime.process import tune_process
from defeat_ros.settings import Settings

log = logging.getLogger(__name__)
_MOST_FAILURES = 100
"""In a row, before a run gives up."""


def run_recording(recording: Recording, settings: Settings, folder: Path) -> Generator[Result]:
    """Every frame's result, each after it has been written."""
    tune_process()
    perception = Perception(settings, recording.robot)
    count, failures, in_a_row, reason, ever_metric, source = 0, 0, 0, "", False, "none"
    with run_files(folder, recording, perception) as write:
        for result in tqdm(perception.stream(recording), "Frames", recording.length or None, disable=None):
            write(result)
            if isinstance(result, Failure):
                failures, in_a_row, reason = failures + 1, in_a_row + 1, result.reason
                if in_a_row == _MOST_FAILURES:
                    break
                continue
            if not count:
                source = result.motion.scale_source if result.motion else "none"
                if source == "none":
                    log.warning(HOW_TO_GET_METRES if result.motion else f"The camera is {UNCALIBRATED}")
                log.info("Running on %s", perception.runtime.description)
            count, in_a_row, ever_metric = count + 1, 0, ever_metric or bool(result.motion and result.motion.metric)
            yield result
        if in_a_row == _MOST_FAILURES or not count:
            raise FrameError(f"{in_a_row} frames in a row failed: {reason}")
    if failures:
        log.warning("%d frames failed, and have no output. The last reason: %s", failures, reason)
    if source != "none" and not ever_metric:
        log.warning("The %s never gave a scale, so the position stayed at the origin and all depth is relative", source)


def _first_trajectory(add: Callable[[Result], None], name: str) -> Callable[[Result], None]:
    """Poses of two trajectories share no frame, so later ones are withheld."""
    starts = 0

    def filtered(result: Result) -> None:
        nonlocal starts
        if result.motion and result.motion.at_origin and (starts := starts + 1) == 2:
            log.warning(
                "A second trajectory starts at frame %d: %s uses only the first's poses", result.frame.number, name
            )
        add(result if starts < 2 else replace(result, motion=None))

    return filtered


def main(arguments: argparse.Namespace, settings: Settings) -> None:
    recording = open_recording(arguments.input, settings)
    with (
        output_folder(arguments.out, arguments.overwrite, [arguments.input], settings) as folder,
        contextlib.ExitStack() as stack,
    ):
        extras = {}
        if arguments.video:
            extras["video.mp4"] = stack.enter_context(video_file(folder / "video.mp4"))
        if arguments.ply:
            extras["cloud.ply"] = _first_trajectory(stack.enter_context(cloud_file(folder / "cloud.ply")), "cloud.ply")
        if arguments.sfm:
            from defeat_ros.recordings.sfm import sfm_files

            extras["sfm"] = _first_trajectory(stack.enter_context(sfm_files(folder / "sfm")), "sfm")
            recording.stream.enough_pixels = MAX_SIDE**2
        count, first = 0, 0.0
        for result in stack.enter_context(contextlib.closing(run_recording(recording, settings, folder))):
            count, first = count + 1, first or time.monotonic()
            for add in extras.values():
                add(result)
    pace = 1000 * (time.monotonic() - first) / max(1, count - 1)
    print(f"Wrote {count} frames to {arguments.out}: {', '.join(['bag', 'trajectory.tum', 'preview.png', *extras])}")
    print(f"The first took {first - arguments.started:.2f} s with the start, and the others {pace:.2f} ms each")
