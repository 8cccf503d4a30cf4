"""The report of `defeat eval`."""

from __future__ import annotations

from pathlib import Path

from defeat_ros.evaluation.report import plot, write_report
from defeat_ros.evaluation.scorer import Scores
from defeat_ros.views.previews import draw_all


def report_scores(folder: Path, name: str, scores: Scores) -> None:
    plots = {}
    if scores.paths:
        unit = ", m" if "truth" in scores.paths or scores.metrics["tracking"]["metric"] else ", no unit"
        how = f", after {scores.metrics['trajectory']['alignment']} alignment" if "truth" in scores.paths else ""
        plots[f"Trajectory from above{how}"] = plot(
            {name: path[:, [0, 2]] for name, path in scores.paths.items()}, f"right{unit}", f"forward{unit}"
        )
    plots |= {title: plot({title: curve}, "seconds") for title, curve in scores.curves.items()}
    pictures = {
        f"Outputs at {result.frame.stamp / 1e9:.2f} s": draw_all(result, positions)
        for result, positions in scores.results
        if result.keypoints is not None or result.depth or result.features is not None
    }
    write_report(folder, f"Evaluation of {name}", {name: scores.metrics}, plots, pictures)
