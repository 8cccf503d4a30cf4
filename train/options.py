"""What one call of `defeat train` is asked to do."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Literal


@dataclasses.dataclass(frozen=True)
class Job:
    """The options of `defeat train`, which explains them."""

    inputs: list[Path]
    minutes: float = 10.0
    recipe: str = "odometry"
    networks: str = "all"
    new: Literal["lite", "paper"] | None = None
    rendered: int = 0
    depth: str = ""
    pictures: Path | None = None
    no_feature_loss: bool = False
    batch: int = 0
    rate: float = 1.0
    seed: int = 0
