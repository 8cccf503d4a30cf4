"""Times as files state them: in a column of numbers, as dates, or in the names of pictures."""

from __future__ import annotations

import itertools
import re
import statistics
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

import numpy as np

from defeat_ros.errors import InputError
from defeat_ros.recordings.tables import Table, read_table

SECOND = 10**9
_UNITS = {"s": SECOND, "sec": SECOND, "ms": 10**6, "us": 10**3, "µs": 10**3, "ns": 1}
_EARLIEST, _LATEST = 10**9 * SECOND, 2**31 * SECOND
"""Unix time from 2001 to 2038, where a ROS stamp ends. The span is narrow enough to tell a stamp's unit."""
_LONGEST_STEP = 3600 * SECOND
_SHORTEST_STEP_IN_NANOSECONDS = 10**6
"""A clock that advances by this much from row to row, and is not Unix time, counts nanoseconds."""
_STATED_UNIT = re.compile(r"(?:time|stamp)[^,;]*?[\[(_]\s*(s|sec|ms|us|µs|ns)\b", re.IGNORECASE)
_UNIX_TIME_IN_A_NAME = re.compile(r"(?<![\d.])\d{10}(?:\.\d+|_\d{9}(?!\d)|\d*)")


def _median_step(values: Sequence[Decimal]) -> Decimal:
    return statistics.median([abs(after - before) for before, after in itertools.pairwise(values)] or [Decimal(0)])


def _evident_unit(values: Sequence[Decimal]) -> int | None:
    """In nanoseconds, if the size of the numbers shows it."""
    middle, step = statistics.median(values), _median_step(values)
    for unit in _UNITS.values():
        if _EARLIEST <= middle * unit < _LATEST and step * unit < _LONGEST_STEP:
            return unit
    return 1 if step >= _SHORTEST_STEP_IN_NANOSECONDS else None


def stamp_unit(table: Table, column: int = 0) -> int:
    """In nanoseconds: what the numbers show, else what the header says, else seconds."""
    stated = _STATED_UNIT.search(table.preamble[-1]) if table.preamble else None
    evident = _evident_unit([table.number(row, column) for row in table.rows])
    return evident or (_UNITS[stated[1].lower()] if stated else SECOND)


def stamps_in_column(table: Table, column: int = 0) -> list[int]:
    unit, stamps = stamp_unit(table, column), []
    for row in table.rows:
        value = table.number(row, column)
        if not 0 <= value < Decimal(_LATEST) / unit:
            raise table.fault(row, f"{row.fields[column]} is not a time from 0 to the year 2038")
        stamps.append(round(value * unit))
    if 2 * len(set(stamps)) <= len(stamps):
        raise InputError(f"most stamps in {table.path} repeat: they were saved with too few digits")
    return stamps


def read_dates(path: Path) -> list[int]:
    """Lines such as `2011-09-26 13:02:25.964389445`, taken as UTC."""
    table, stamps = read_table(path), []
    for row in table.rows:
        text = " ".join(row.fields)
        try:
            if not re.fullmatch(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d\.\d+", text):
                raise ValueError(text)
            stamps.append(int(np.datetime64(text, "ns").astype(np.int64)))
        except ValueError:
            raise table.fault(row, f"'{text[:40]}' is not a time such as 2011-09-26 13:02:25.964389445") from None
    return stamps


def _time_in_name(stem: str) -> Decimal | None:
    if re.fullmatch(r"\d+(\.\d+)?", stem):
        return Decimal(stem)
    found = _UNIX_TIME_IN_A_NAME.findall(stem)
    return Decimal(found[0].replace("_", ".")) if len(found) == 1 else None


def stamps_in_names(files: Sequence[Path]) -> list[int] | None:
    """From names such as `1305031102.175304.png` or `left_1403636579763555584.png`. None if they only count."""
    values = [value for file in files if (value := _time_in_name(file.stem)) is not None]
    if len(values) < len(files) or len(set(values)) < len(values):
        return None
    unit = _evident_unit(values) or (SECOND if any(value % 1 for value in values if value < _LATEST) else None)
    if unit is None or max(values) * unit >= _LATEST:
        return None
    return [round(value * unit) for value in values]
