"""Figures as a table in the terminal, and as one HTML page that needs no other file."""

from __future__ import annotations

import base64
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from defeat_ros.evaluation.scorer import Scores
from defeat_ros.pictures import pack
from defeat_ros.previews import draw_all

Columns = dict[str, dict[str, Any]]
"""The metrics of one or more runs, by the run's name."""


def _flatten(tree: dict[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from _flatten(value, (*path, name))
        else:
            yield (*path, name), f"{value:.4g}" if isinstance(value, float) else str(value)


def _sections(columns: Columns) -> dict[str, list[list[str]]]:
    cells, sections = [dict(_flatten(metrics)) for metrics in columns.values()], dict[str, list[list[str]]]()
    for path in dict.fromkeys(path for column in cells for path in column):
        title, name = (path[0], " ".join(path[1:])) if len(path) > 1 else ("run", path[0])
        sections.setdefault(title.replace("_", " "), []).append([name, *(column.get(path, "-") for column in cells)])
    return sections


def table(columns: Columns) -> str:
    rows = [["", *columns]] if len(columns) > 1 else []
    for title, lines in _sections(columns).items():
        rows += [[title], *([f"  {name}", *values] for name, *values in lines)]
    # A name from a bag must not carry control characters into the terminal.
    rows = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in rows]
    widths = [max(len(row[index]) for row in rows if len(row) > index) for index in range(len(columns) + 1)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _embedded(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def plot(lines: dict[str, np.ndarray], x_label: str, y_label: str = "") -> str:
    """(N, 2) lines by name. With a `y_label` the axes have one scale, as on a map."""
    figure = Figure(figsize=(5.6, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    for name, line in lines.items():
        axes.plot(*line.T, "k--" if name == "truth" else "-", label=name)
    axes.grid(alpha=0.3)
    if y_label:
        axes.set_aspect("equal", "datalim")
    if len(lines) > 1:
        axes.legend()
    figure.savefig(content := io.BytesIO(), format="svg")
    return _embedded(content.getvalue(), "svg+xml")


def write_report(
    folder: Path, title: str, columns: Columns, plots: dict[str, str], pictures: dict[str, np.ndarray]
) -> None:
    """Writes `report.html`, and `metrics.json` with the one column or with all of them."""
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    images = {caption: _embedded(pack(picture).tobytes(), "jpeg") for caption, picture in pictures.items()}
    page = environment.get_template("report.html").render(
        title=title, columns=list(columns), sections=_sections(columns), plots=plots, pictures=images
    )
    (folder / "report.html").write_text(page, "utf-8")
    (folder / "metrics.json").write_text(
        json.dumps(next(iter(columns.values())) if len(columns) == 1 else columns, indent=2) + "\n"
    )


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
