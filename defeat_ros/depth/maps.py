"""Depth on its way from a network to the topics."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from defeat_ros.data import Label
from defeat_ros.geometry.camera import Size

UNSTATED_DEVIATION = 0.2
"""Of a network that states none: DispNet's error in places that it does not know."""


@dataclass(frozen=True)
class DepthMap:
    """(H, W) maps of one rectified view."""

    log_depth: np.ndarray
    """float32, finite everywhere: the sky is merely far."""
    deviation: np.ndarray
    """float32, of `log_depth`; and so the relative deviation of the depth."""
    labels: np.ndarray | None
    """uint8 `Label`s, if the network gives them."""

    @classmethod
    def from_dispnet(cls, nearness: np.ndarray) -> DepthMap:
        return cls(-np.log(nearness), np.full_like(nearness, UNSTATED_DEVIATION), None)

    def shows(self, label: Label) -> np.ndarray:
        return np.zeros(self.log_depth.shape, bool) if self.labels is None else self.labels == np.uint8(label)

    def scaled(self, log_factor: float) -> DepthMap:
        return replace(self, log_depth=self.log_depth + np.float32(log_factor))

    def changed(self, change: Callable[[np.ndarray], np.ndarray]) -> DepthMap:
        """With the same change to each map."""
        labels = None if self.labels is None else change(self.labels)
        return DepthMap(change(self.log_depth), change(self.deviation), labels)

    def resized(self, size: Size) -> DepthMap:
        """Without mixing the two sides of an edge."""
        return self.changed(lambda values: cv2.resize(values, size, interpolation=cv2.INTER_NEAREST_EXACT))
