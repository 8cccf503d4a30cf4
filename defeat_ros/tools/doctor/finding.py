"""What a check found."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    level: Literal["ok", "note", "FAULT"]
    """A note limits what the package can do. A fault stops it, or makes its numbers wrong."""
    text: str
    remedy: str = ""
