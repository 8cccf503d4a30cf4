"""Figures as a table in the terminal."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from defeat_ros.errors import printable

Columns = dict[str, dict[str, Any]]
"""The metrics of one or more runs, by the run's name."""


def _flatten(tree: dict[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from _flatten(value, (*path, name))
        else:
            yield (*path, name), f"{value:.4g}" if isinstance(value, float) else str(value)


def sections_of(columns: Columns) -> dict[str, list[list[str]]]:
    cells, sections = [dict(_flatten(metrics)) for metrics in columns.values()], dict[str, list[list[str]]]()
    for path in dict.fromkeys(path for column in cells for path in column):
        title, name = (path[0], " ".join(path[1:])) if len(path) > 1 else ("run", path[0])
        sections.setdefault(title.replace("_", " "), []).append([name, *(column.get(path, "-") for column in cells)])
    return sections


def table(columns: Columns) -> str:
    rows = [["", *columns]] if len(columns) > 1 else []
    for title, lines in sections_of(columns).items():
        rows += [[title], *([f"  {name}", *values] for name, *values in lines)]
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(len(row[index]) for row in rows if len(row) > index) for index in range(len(columns) + 1)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
