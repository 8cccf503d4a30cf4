"""Text files of rows and columns, as data sets, motion capture and spreadsheets write them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import NamedTuple

from defeat_ros.errors import InputError

_STARTS_WITH_A_NUMBER = re.compile(r"[-+]?\.?\d")
_UNIT = re.compile(r"\s*[\[(].*?[\])]")


class Row(NamedTuple):
    line: int
    fields: list[str]


@dataclass(frozen=True)
class Table:
    path: Path
    preamble: list[str]
    """The lines above the first row: titles, comments and the header."""
    rows: list[Row]

    def headers(self) -> list[list[str]]:
        """Each line that may name the columns, nearest first, in lower case and without units."""
        return [_names(line) for line in reversed(self.preamble)]

    def fault(self, row: Row, text: str) -> InputError:
        return InputError(f"{self.path}, line {row.line}: {text}")

    def number(self, row: Row, column: int) -> Decimal:
        """Exact, since a float cannot hold a stamp's nanoseconds."""
        try:
            number = Decimal(row.fields[column])
        except InvalidOperation:
            number = Decimal("nan")
        if not number.is_finite():
            raise self.fault(row, f"'{row.fields[column][:40]}' in column {column + 1} is not a finite number")
        return number

    def width(self) -> int:
        """The number of columns, which every row must have."""
        width = len(self.rows[0].fields)
        for row in self.rows:
            if len(row.fields) != width:
                raise self.fault(row, f"it has {len(row.fields)} columns, but line {self.rows[0].line} has {width}")
        return width


def _fields(line: str) -> list[str]:
    """Where semicolons part the columns, a comma is a decimal point."""
    if ";" in line:
        line = line.replace(",", ".")
    return re.split(r"\s*[,;]\s*|\s+", line.replace('"', "").rstrip(",; \t").strip())


def _names(line: str) -> list[str]:
    """Names that commas, semicolons or tabs part may hold spaces, which become underscores."""
    line = _UNIT.sub("", line.lower()).replace('"', "").strip("#%,; \t")
    names = re.split(r"[,;\t]", line) if re.search(r"[,;\t]", line) else line.split()
    return ["_".join(name.split()) for name in names]


def _is_data(fields: list[str]) -> bool:
    numbers = [bool(_STARTS_WITH_A_NUMBER.match(each)) for each in fields]
    return numbers[0] or 2 * sum(numbers) > len(numbers)


def read_table(path: Path) -> Table:
    """The rows begin at the first line that starts with a number, or is mostly numbers. A # starts a comment."""
    preamble, rows = list[str](), list[Row]()
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        fields = _fields(line.partition("#")[0])
        if not rows and not _is_data(fields):
            preamble.append(line)
        elif any(fields):
            rows.append(Row(number, fields))
    if not rows:
        raise InputError(f"{path} has no line that starts with a number: it must be a table, in UTF-8 text")
    return Table(path, preamble, rows)
