"""What can give metres."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class ScaleSources:
    """The first that is there is used."""

    wheels: bool = False
    camera_height: float = 0.0
    metric_model: bool = False
    down: np.ndarray = field(default_factory=lambda: np.array([0.0, 1, 0]))
    """Roughly, in the optical frame."""

    @property
    def name(self) -> str:
        if self.wheels:
            return "wheels"
        if self.camera_height:
            return "camera height"
        return "model" if self.metric_model else "none"
