"""One frame as the odometry takes it: at the working size, and not rectified."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from defeat_ros.data import Keypoints
from defeat_ros.geometry.camera import Camera, Size, rescale_pixels
from defeat_ros.geometry.images import sample, size_of
from defeat_ros.tracking.pyramid import Pyramid
from defeat_ros.tracking.tuning import SEEDS

_LEAST_FORWARD = 0.3
"""A bearing that is farther from the optical axis than this cosine gets the learnt depth of one that is not."""


class Networks(Protocol):
    """What the networks make of a frame. Each runs when it is first asked for, and most frames need none."""

    def keypoints(self) -> Keypoints: ...

    def nearness(self) -> np.ndarray:
        """DispNet's (h, w) inverse depth of the rectified view."""

    def motion_from(self, previous: Any) -> np.ndarray | None:
        """PoseNet's previous_from_current in the unit of `nearness`, or None if it recognises nothing."""


@dataclass(frozen=True)
class View:
    stamp: int
    camera: Camera
    grey: np.ndarray
    pyramid: Pyramid
    usable: np.ndarray | None
    """(H, W) bool: False on the robot's own body."""
    networks: Networks
    input_size: Size

    def keypoints(self) -> tuple[np.ndarray, np.ndarray]:
        """Their (N, 2) pixels, strongest first, and their descriptors."""
        keypoints = self.networks.keypoints()
        return rescale_pixels(keypoints.xy, self.input_size, self.camera.size).astype(float), keypoints.descriptors

    def has_content(self) -> bool:
        return len(self.networks.keypoints()) >= SEEDS.least_keypoints

    def learnt_inverse_distances(self, bearings: np.ndarray) -> np.ndarray:
        nearness, forward = self.networks.nearness(), np.maximum(bearings[:, 2], _LEAST_FORWARD)
        pixels = self.camera.rectified().resized(size_of(nearness)).pixels(bearings[:, :2] / forward[:, None])
        return sample(nearness, pixels) * forward

    def learnt_scene_depth(self) -> float:
        return 1 / float(np.median(self.networks.nearness()[::4, ::4]))

    def sees(self, pixels: np.ndarray, margin: float) -> np.ndarray:
        inside = self.camera.contains(pixels, margin)
        if self.usable is not None:
            x, y = pixels[inside].astype(int).T
            inside[inside] = self.usable[y, x]
        return inside
