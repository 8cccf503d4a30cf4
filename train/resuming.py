"""An interrupted training leaves its folder, and the same call on the same recordings carries on in it."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

from defeat_ros.errors import ModelError, OutputError
from defeat_ros.exports.output import SETTINGS_FILE, begin_output, check_output, partial_folder
from defeat_ros.networks.model import SHIPPED_NAMES
from defeat_ros.runtime.files import write_whole
from defeat_ros.settings import Settings, read_values

from .options import Job
from .trainer import CHECKPOINT, read_checkpoint

_JOB_FILE = "job.json"
_SAMPLED_BYTES = 1 << 20


def _fingerprint(path: Path) -> str:
    """Tells one recording from another without reading it all, wherever it has been moved to."""
    files = [path] if path.is_file() else sorted(each for each in path.rglob("[!.]*") if each.is_file())
    digest = hashlib.sha256(repr([(each.name, each.stat().st_size) for each in files]).encode())
    if files:
        with max(files, key=lambda each: each.stat().st_size).open("rb") as largest:
            digest.update(largest.read(_SAMPLED_BYTES))
    return digest.hexdigest()


def _described(job: Job) -> dict[str, Any]:
    return dataclasses.asdict(job) | {
        "inputs": [each.resolve().name for each in job.inputs],
        "pictures": job.pictures and job.pictures.name,
        "fingerprints": [_fingerprint(each) for each in job.inputs],
    }


def model_to_resume(folder: Path, name: str) -> str:
    """`auto` stays the shipped model that the training in the folder began with, whether the hub answers or not."""
    if name == "auto" and (folder / CHECKPOINT).exists() and (folder / SETTINGS_FILE).exists():
        earlier = read_values(folder / SETTINGS_FILE).get("model")
        return earlier if earlier in SHIPPED_NAMES else name
    return name


def _difference(folder: Path, described: dict[str, Any], settings: Settings) -> str:
    """What the training in the folder had that this one has not; empty if nothing."""
    earlier = dataclasses.asdict(Job([])) | json.loads((folder / _JOB_FILE).read_bytes())
    if earlier.get("fingerprints", described["fingerprints"]) != described["fingerprints"]:
        return "on other recordings"
    same_settings = Settings().changed(read_values(folder / SETTINGS_FILE)) == settings
    return "" if same_settings and described | earlier == described else "with other options"


def _can_resume(folder: Path, overwrite: bool) -> bool:
    try:
        if (folder / CHECKPOINT).exists():
            read_checkpoint(folder / CHECKPOINT)
    except ModelError:
        if overwrite:
            return False
        raise
    return True


def open_folder(job: Job, settings: Settings, out: Path, overwrite: bool) -> None:
    check_output(out, overwrite, job.inputs)
    folder, described = partial_folder(out), _described(job)
    difference = _difference(folder, described, settings) if (folder / _JOB_FILE).exists() else "that had not begun"
    if difference and (folder / CHECKPOINT).exists() and not overwrite:
        remedy = "repeat that command, or add --overwrite"
        raise OutputError(f"{folder} holds an interrupted training {difference}: {remedy}")
    if difference or not _can_resume(folder, overwrite):
        begin_output(out, settings)
    elif "fingerprints" not in json.loads((folder / _JOB_FILE).read_bytes()):
        # Nothing says which recordings these clips came from.
        shutil.rmtree(folder / "clips", ignore_errors=True)
    write_whole(folder / _JOB_FILE, f"{json.dumps(described, indent=2)}\n".encode())
