"""`defeat train`."""

from __future__ import annotations

import argparse
import dataclasses

from defeat_ros.evaluation.table import table
from defeat_ros.settings import Settings
from defeat_train.job import train
from defeat_train.options import Job


def main(arguments: argparse.Namespace, settings: Settings) -> None:
    job = Job(**{field.name: getattr(arguments, field.name) for field in dataclasses.fields(Job)})
    if columns := train(job, settings, arguments.out, arguments.overwrite, arguments.started):
        print(table(columns))
        print(f"Wrote the model and report.html to {arguments.out}. Launch with model:={arguments.out.resolve()}")
