"""`defeat eval`."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from pathlib import Path

from defeat_ros.cli.run import run_recording
from defeat_ros.data import Result
from defeat_ros.detector import KeypointDetector
from defeat_ros.errors import InputError
from defeat_ros.evaluation.pairs import find_scenes, score_pairs
from defeat_ros.evaluation.score_report import report_scores
from defeat_ros.evaluation.scorer import Scorer, Scores
from defeat_ros.evaluation.table import table
from defeat_ros.evaluation.truth import TrueDepths, find_poses, read_pose_file
from defeat_ros.recordings.bag import Bag
from defeat_ros.recordings.bag_recording import BagRecording
from defeat_ros.recordings.output import output_folder
from defeat_ros.recordings.recording import Recording
from defeat_ros.recordings.results import recorded_results
from defeat_ros.recordings.sources import open_recording
from defeat_ros.settings import Settings


def _scorer(recording: Recording, arguments: argparse.Namespace, settings: Settings) -> Scorer:
    file, poses, depths = Path(arguments.truth).expanduser(), None, None
    if file.is_file():
        poses = read_pose_file(file, recording.length)
    if isinstance(recording, BagRecording):
        # Neither our own outputs nor the wheels that give us our scale can be the truth.
        ours = (
            f"/{arguments.namespace.strip('/')}/",
            settings.odometry.odom_frame,
            *filter(None, [recording.wheel_topic]),
        )
        poses = poses or find_poses(
            recording.bag, arguments.truth, next(iter(recording)).frame_id, recording.robot.frames, ours
        )
        depths = TrueDepths(recording.bag, arguments.truth_depth, ours)
    elif arguments.truth and not poses:
        raise InputError(f"there is no file {file}")
    return Scorer(recording.length, poses, depths)


def _score_recording(arguments: argparse.Namespace, settings: Settings, folder: Path) -> Scores:
    recording = open_recording(arguments.input, settings)
    scorer = _scorer(recording, arguments, settings)
    results: Iterable[Result]
    if arguments.recorded:
        results = recorded_results(Bag(arguments.recorded), arguments.namespace, recording, recording.robot.frames)
    else:
        results = run_recording(recording, settings, folder)
    for result in results:
        scorer.add(result)
    return scorer.finish()


def main(arguments: argparse.Namespace, settings: Settings) -> None:
    inputs = [arguments.input, *filter(None, [arguments.recorded, arguments.truth and Path(arguments.truth)])]
    with output_folder(arguments.out, arguments.overwrite, inputs, settings) as folder:
        if scenes := find_scenes(arguments.input):
            detect = KeypointDetector(
                settings.keypoint_weights, settings.keypoints.max, settings.precision, settings.device, 9_000_000
            )
            scores = Scores(score_pairs(scenes, detect))
        else:
            scores = _score_recording(arguments, settings, folder)
        name = arguments.input.resolve().name
        report_scores(folder, name, scores)
    print(table({name: scores.metrics}))
    print(f"Wrote metrics.json and report.html to {arguments.out}")
