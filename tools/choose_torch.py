"""Prints the PyTorch that `make install` asks pip for, as a requirements file. Needs only the standard library."""

from __future__ import annotations

import importlib.metadata
import re
import shutil

_OLDEST = 2, 5
_TESTED = "torch==2.13.0"


def _installed(name: str) -> tuple[str, tuple[int, ...]]:
    """The version, and its first two numbers; empty if the package is missing."""
    try:
        version = importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return "", ()
    return version, tuple(map(int, re.findall(r"\d+", version)[:2]))


def requirements() -> list[str]:
    """A PyTorch that is already there stays, because it may be the only build for this GPU, as on a Jetson."""
    version, release = _installed("torch")
    if release < _OLDEST:
        return ["torch" if shutil.which("nvidia-smi") else _TESTED]
    # JetPack's builds are compiled against NumPy 1, and cannot exchange arrays with NumPy 2.
    has_numpy_1 = _installed("numpy")[0].startswith("1.")
    return [f"torch=={version}", *(["numpy<2"] if has_numpy_1 else [])]


if __name__ == "__main__":
    print(*requirements(), sep="\n")
