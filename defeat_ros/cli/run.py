"""`defeat run`."""

from __future__ import annotations

import argparse
import contextlib
import functools
import itertools
import logging
import operator
import time
from collections.abc import Callable, Collection, Generator
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from defeat_ros.data import Failure, Frame, Output, Result
from defeat_ros.errors import FrameError, InputError
from defeat_ros.exports.fused_cloud import cloud_file
from defeat_ros.exports.output import output_folder
from defeat_ros.exports.run_files import chosen_topics, run_files
from defeat_ros.exports.video import video_file
from defeat_ros.geometry.images import MAX_SIDE
from defeat_ros.messages.diagnostics import HOW_TO_GET_METRES, UNCALIBRATED
from defeat_ros.messages.outputs import TOPICS
from defeat_ros.pipeline import Perception
from defeat_ros.recordings.recording import Recording
from defeat_ros.recordings.sources import open_recording
from defeat_ros.runtime.process import tune_process
from defeat_ros.settings import Settings
from defeat_ros.tools.doctor.install import require

log = logging.getLogger(__name__)
_MOST_FAILURES = 100
"""In a row, before a run gives up."""
_LATE_CALIBRATION = 30
"""Frames that a driver may send before its first valid CameraInfo."""
_EMPTY_CLOUD = b"element vertex 0\n"


def _wanted(topics: Collection[str]) -> Output:
    """The odometry always runs: it gives the trajectory, and their scale to keypoints and depth."""
    needs = (TOPICS[topic].needs for topic in topics if topic in TOPICS)
    return functools.reduce(operator.or_, needs, Output.MOTION) if topics else Output.ALL


def _need_calibration(recording: Recording, option: str) -> None:
    for frame in itertools.islice(recording, _LATE_CALIBRATION):
        if frame.camera:
            return
    raise InputError(f"{option} needs a calibration. {why_uncalibrated(frame)}")


def why_uncalibrated(frame: Frame) -> str:
    if frame.calibration_fault:
        return f"The camera is uncalibrated: {frame.calibration_fault}"
    return f"The camera is {UNCALIBRATED}"


def run_recording(
    recording: Recording, settings: Settings, folder: Path, topics: Collection[str] = (), more: Output = Output.NONE
) -> Generator[Result]:
    """Every frame's result, each after it has been written. With `topics`, it holds only what they and `more` need."""
    wanted = _wanted(topics) | more
    if not wanted & (Output.KEYPOINTS | Output.FEATURES):
        _need_calibration(recording, "--only")
    tune_process()
    perception = Perception(settings, recording.robot)
    count, failures, in_a_row, reason, ever_metric, source = 0, 0, 0, "", False, "none"
    with run_files(folder, recording, perception, topics) as write:
        for result in tqdm(perception.stream(recording, wanted), "Frames", recording.length or None, disable=None):
            write(result)
            if isinstance(result, Failure):
                failures, in_a_row, reason = failures + 1, in_a_row + 1, result.reason
                if in_a_row == _MOST_FAILURES:
                    break
                continue
            if not count:
                source = result.motion.scale_source if result.motion else "none"
                if source == "none":
                    log.warning(HOW_TO_GET_METRES if result.motion else why_uncalibrated(result.frame))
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
    first, others = -1, 0

    def filtered(result: Result) -> None:
        nonlocal first, others
        if result.motion and first < 0:
            first = result.motion.trajectory
        is_other = result.motion is not None and result.motion.trajectory != first
        others = others + 1 if is_other else 0
        if others == 2:  # One such frame only has a wild stamp.
            log.warning(
                "A second trajectory starts at frame %d: %s uses only the first's poses", result.frame.number - 1, name
            )
        add(replace(result, motion=None) if is_other else result)

    return filtered


def _is_empty(path: Path) -> bool:
    """Of a trajectory without a pose, or a cloud without a point."""
    if path.suffix not in (".tum", ".ply"):
        return False
    with path.open("rb") as file:
        header = list(itertools.takewhile(lambda line: line != b"end_header\n", file))
    return not header or _EMPTY_CLOUD in header


def main(arguments: argparse.Namespace, settings: Settings) -> None:
    topics, recording = chosen_topics(arguments.only), open_recording(arguments.input, settings)
    if arguments.ply:
        _need_calibration(recording, "--ply")
    with (
        output_folder(arguments.out, arguments.overwrite, [arguments.input], settings) as folder,
        contextlib.ExitStack() as stack,
    ):
        extras, more = {}, Output.NONE
        if arguments.video:
            extras["video.mp4"] = stack.enter_context(video_file(folder / "video.mp4"))
            more |= Output.ALL
        if arguments.ply:
            extras["cloud.ply"] = _first_trajectory(stack.enter_context(cloud_file(folder / "cloud.ply")), "cloud.ply")
            more |= Output.DEPTH
        if arguments.sfm:
            require("h5py")
            from defeat_ros.exports.sfm import sfm_files

            extras["sfm"] = _first_trajectory(stack.enter_context(sfm_files(folder / "sfm")), "sfm")
            recording.stream.enough_pixels = MAX_SIDE**2
            more |= Output.KEYPOINTS
        count, first = 0, 0.0
        for result in stack.enter_context(contextlib.closing(run_recording(recording, settings, folder, topics, more))):
            count, first = count + 1, first or time.monotonic()
            for add in extras.values():
                add(result)
    pace = 1000 * (time.monotonic() - first) / max(1, count - 1)
    names = [name for name in ("bag", "trajectory.tum", "preview.png", *extras) if not _is_empty(arguments.out / name)]
    print(f"Wrote {count} frames to {arguments.out}: {', '.join(names)}")
    print(f"The first took {first - arguments.started:.2f} s with the start, and the others {pace:.2f} ms each")
