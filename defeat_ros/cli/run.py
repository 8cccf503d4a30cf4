"""`defeat run`."""

from __future__ import annotations

import argparse
import logging
from collections.abc import Iterator
from pathlib import Path

from tqdm import tqdm

from defeat_ros.data import Result
from defeat_ros.messages.diagnostics import HOW_TO_GET_METRES, UNCALIBRATED
from defeat_ros.pipeline import Perception
from defeat_ros.recordings.output import output_folder, written
from defeat_ros.recordings.sources import Recording, open_recording
from defeat_ros.runtime.process import tune_process
from defeat_ros.settings import Settings

log = logging.getLogger(__name__)


def run_recording(recording: Recording, settings: Settings, folder: Path) -> Iterator[Result]:
    """Every frame's result, each after it has been written."""
    tune_process()
    perception = Perception(settings, recording.robot)

    def results() -> Iterator[Result]:
        ever_metric, source = False, "none"
        for number, frame in enumerate(tqdm(recording, "Frames", recording.length or None, disable=None)):
            if number == 0:
                if frame.camera is None:
                    log.warning("The camera is %s", UNCALIBRATED)
                elif (source := perception.scale_sources(frame).name) == "none":
                    log.warning(HOW_TO_GET_METRES)
                log.info("Running on %s", perception.runtime.description)
                perception.prepare(frame)
            result = perception(frame)
            ever_metric |= bool(result.motion and result.motion.metric)
            yield result
        if source != "none" and not ever_metric:
            log.warning(
                "The %s never gave a scale, so the position stayed at the origin and all depth is relative", source
            )

    return written(results(), folder, recording, perception)


def main(arguments: argparse.Namespace, settings: Settings) -> None:
    recording = open_recording(arguments.input, settings)
    with output_folder(arguments.out, arguments.overwrite, [arguments.input], settings) as folder:
        count = sum(1 for _ in run_recording(recording, settings, folder))
    print(f"Wrote {count} frames to {arguments.out}: bag, trajectory.tum and preview.png")
