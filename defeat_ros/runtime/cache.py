"""Compiled networks, kept on disk so that a later start skips the compiling. Losing them costs only time."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
from pathlib import Path

import torch
from torch import nn

from defeat_ros.files import write_whole

_MOST_BYTES = 1 << 30
_DIGEST = 32


@functools.cache
def _source() -> bytes:
    """Of the code that a graph can be traced from."""
    package = Path(__file__).parent.parent
    patterns = "networks/*.py", "runtime/*.py", "geometry/warping.py", "detector.py", "estimator.py"
    return b"".join(file.read_bytes() for pattern in patterns for file in sorted(package.glob(pattern)))


def entry_for(module: nn.Module, *context: object) -> Path:
    """Where `module` is kept, with these very weights and options. `context` is all else that compiling depends on."""
    options = [{name: value for name, value in vars(each).items() if name[0] != "_"} for each in module.modules()]
    digest = hashlib.sha256(_source() + repr((type(module), options, context, torch.__version__)).encode())
    for weight in module.state_dict().values():
        digest.update(weight.numpy().tobytes())
    return Path(os.getenv("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "defeat_ros", digest.hexdigest())


def read(entry: Path) -> bytes | None:
    """None if it is missing or damaged."""
    with contextlib.suppress(OSError):
        stored = entry.read_bytes()
        if hashlib.sha256(stored[_DIGEST:]).digest() == stored[:_DIGEST]:
            with contextlib.suppress(OSError):
                entry.touch()
            return stored[_DIGEST:]
    return None


def write(entry: Path, content: bytes) -> None:
    """Also forgets the entries that were used longest ago. A full or read-only disk is no fault."""
    with contextlib.suppress(OSError):
        entry.parent.mkdir(0o700, parents=True, exist_ok=True)
        write_whole(entry, hashlib.sha256(content).digest() + content, durable=False)
        total = 0
        for file in sorted(entry.parent.iterdir(), key=os.path.getmtime, reverse=True):
            if (total := total + file.stat().st_size) > _MOST_BYTES:
                file.unlink()
