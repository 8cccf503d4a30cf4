"""Output folders that appear whole or not at all."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import yaml

from defeat_ros.errors import OutputError
from defeat_ros.settings import Settings

SETTINGS_FILE = "settings.yaml"
_MARK = "# Written by defeat_ros.\n"


def _is_ours(folder: Path) -> bool:
    file = folder / SETTINGS_FILE
    return file.is_file() and file.read_bytes().startswith(_MARK.encode())


def partial_folder(path: Path) -> Path:
    """Where the output for `path` grows."""
    return path.resolve().with_name(f"{path.resolve().name}.partial")


@contextlib.contextmanager
def claim_output(path: Path) -> Iterator[None]:
    """Keeps other commands out of `path`. The claim ends with the process, however that ends."""
    lock = path.resolve().with_name(f".{path.resolve().name}.lock")
    busy = OutputError(f"another defeat command is writing to {path}: wait for it, or choose another --out")
    lock.parent.mkdir(parents=True, exist_ok=True)
    with lock.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise busy from None
        # The holder may have ended, and removed this very file, between our opening and our locking it.
        if not (lock.exists() and os.path.samestat(lock.stat(), os.fstat(file.fileno()))):
            raise busy
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)


def check_output(path: Path, overwrite: bool, inputs: Iterable[Path]) -> None:
    """Even when asked to overwrite, only a folder that we wrote is replaced, and never one that holds an input."""
    for each in inputs:
        if any(each.resolve().is_relative_to(folder) for folder in (path.resolve(), partial_folder(path))):
            raise OutputError(f"{path} holds the input {each}: choose another --out")
    if path.resolve() == Path.cwd():
        raise OutputError("--out cannot be the current folder: name a new one")
    if path.exists() and (path.is_file() or any(path.iterdir())):
        if not _is_ours(path):
            raise OutputError(f"{path} exists and was not written by defeat: choose another --out")
        if not overwrite:
            raise OutputError(f"{path} exists: choose another --out, or add --overwrite")
    if partial_folder(path).exists() and not _is_ours(partial_folder(path)):
        raise OutputError(f"{partial_folder(path)} is in the way: choose another --out")


def begin_output(path: Path, settings: Settings) -> Path:
    partial = partial_folder(path)
    if partial.exists():
        shutil.rmtree(partial)
    partial.mkdir(parents=True)
    tree = {"/**": {"ros__parameters": settings.model_dump()}}
    try:
        (partial / SETTINGS_FILE).write_text(_MARK + yaml.safe_dump(tree, sort_keys=False))
    except BaseException:
        shutil.rmtree(partial)
        raise
    return partial


def finish_output(path: Path) -> None:
    """The earlier output goes only once the new one is in its place."""
    partial, path = partial_folder(path), path.resolve()
    earlier = path.rename(path.with_name(f"{path.name}.replaced-{time.time_ns()}")) if path.exists() else None
    try:
        partial.rename(path)
    except BaseException:
        if earlier:
            earlier.rename(path)
        raise
    if earlier:
        shutil.rmtree(earlier)


@contextlib.contextmanager
def output_folder(path: Path, overwrite: bool, inputs: Iterable[Path], settings: Settings) -> Iterator[Path]:
    models = [Path(name) for name in (settings.model, settings.keypoint_weights) if Path(name).exists()]
    with claim_output(path):
        check_output(path, overwrite, [*inputs, *models])
        if partial_folder(path).exists() and not overwrite:
            raise OutputError(f"{partial_folder(path)} holds unfinished work: choose another --out, or add --overwrite")
        partial = begin_output(path, settings)
        try:
            yield partial
        except BaseException:
            shutil.rmtree(partial)
            raise
        finish_output(path)
