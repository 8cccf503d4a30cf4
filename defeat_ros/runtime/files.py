"""Files that are whole or absent, whenever the process or the power stops."""

from __future__ import annotations

import os
import uuid
from pathlib import Path


def cache_home() -> Path:
    return Path(os.getenv("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "defeat_ros")


def write_whole(path: Path, content: bytes | memoryview, durable: bool = True) -> None:
    """Without `durable`, a power loss may still leave it damaged."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
