"""Figures as one HTML page that needs no other file."""

from __future__ import annotations

import base64
import io
import json
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.figure import Figure

from defeat_ros.evaluation.table import Columns, sections_of
from defeat_ros.views.pictures import pack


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
        title=title, columns=list(columns), sections=sections_of(columns), plots=plots, pictures=images
    )
    (folder / "report.html").write_text(page, "utf-8")
    (folder / "metrics.json").write_text(
        json.dumps(next(iter(columns.values())) if len(columns) == 1 else columns, indent=2) + "\n"
    )
