"""`defeat eval`."""

from __future__ import annotations

import argparse
import logging
from collections.abc import Iterable
from pathlib import Path

from defeat_ros.cli.run import run_recording, why_uncalibrated
from defeat_ros.data import Frame, Result
from defeat_ros.evaluation.pairs import find_scenes, score_pairs
from defeat_ros.evaluation.scorer import Scorer, Scores
from defeat_ros.evaluation.table import table
from defeat_ros.evaluation.truth import Truth, find_truth
from defeat_ros.exports.output import output_folder
from defeat_ros.exports.run_files import chosen_topics
from defeat_ros.inference.detector import KeypointDetector
from defeat_ros.recordings.bag import Bag
from defeat_ros.recordings.ground_truth import DEPTH_REACH
from defeat_ros.recordings.results import recorded_results
from defeat_ros.recordings.sources import open_recording
from defeat_ros.settings import Settings
from defeat_ros.tools.doctor.install import require

log = logging.getLogger(__name__)


def _not_scored(truth: Truth, scores: Scores, last: Frame, has_depth: bool) -> dict[str, str]:
    """Why the trajectory or the depth has no figures against the truth."""
    absent = "it is not among the outputs" if last.camera else why_uncalibrated(last)
    reasons = {}
    if "trajectory" not in scores.metrics:
        reasons["trajectory"] = absent
    if "truth" not in scores.metrics.get("depth", {}):
        reasons["depth"] = absent
        if truth.depths and has_depth:
            reasons["depth"] = f"{truth.depths.source} has no readings within {DEPTH_REACH // 10**6} ms of a frame"
    return reasons | truth.missing


def _score_recording(arguments: argparse.Namespace, settings: Settings, folder: Path) -> Scores:
    topics, recording = chosen_topics(arguments.only), open_recording(arguments.input, settings)
    truth = find_truth(recording, settings, arguments.truth, arguments.truth_depth, arguments.namespace)
    if "trajectory" in truth.missing:
        log.warning("There is no truth for the trajectory: %s", truth.missing["trajectory"])
    results: Iterable[Result]
    if arguments.recorded:
        results = recorded_results(Bag(arguments.recorded), arguments.namespace, recording, recording.robot.frames)
    else:
        results = run_recording(recording, settings, folder, topics)
    scorer, has_depth = Scorer(recording.length, truth.poses, truth.depths, truth.mounts), False
    for result in results:
        scorer.add(result)
        has_depth |= result.depth is not None
    scores = scorer.finish()
    if recording.invented_rate:
        scores.metrics["stamps"] = f"invented, at {recording.invented_rate:g} Hz"
    if reasons := _not_scored(truth, scores, result.frame, has_depth):
        scores.metrics["not_scored"] = reasons
    return scores


def main(arguments: argparse.Namespace, settings: Settings) -> None:
    require("jinja2", "matplotlib")
    from defeat_ros.evaluation.score_report import report_scores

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
