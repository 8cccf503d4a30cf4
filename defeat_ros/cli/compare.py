"""`defeat compare`."""

from __future__ import annotations

import argparse
import json

from defeat_ros.errors import InputError
from defeat_ros.evaluation.table import table


def main(arguments: argparse.Namespace) -> None:
    columns = {}
    for run in arguments.runs:
        file = run if run.is_file() else run / "metrics.json"
        try:
            columns[str(run)] = dict(json.loads(file.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"cannot read {file}: compare takes folders that `defeat eval` wrote") from error
    print(table(columns))
