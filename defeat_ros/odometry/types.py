"""What passes between the parts of the odometry. Lengths are in the map's own unit, which `scale` relates to metres.

*Nearness* is inverse depth. It is 0 at infinity and nearly linear in what the camera measures.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from defeat_ros.data import State
from defeat_ros.geometry.camera import Camera
from defeat_ros.geometry.images import sample

PoseNet = Callable[[], "np.ndarray | None"]
"""Gives previous_from_current in the unit of the learnt depth, or None if PoseNet recognises nothing."""
PoseGuess = Callable[[], "np.ndarray | None"]
"""The same guess as map_from_camera."""


@dataclass(frozen=True)
class View:
    """One frame at the working size, not rectified."""

    stamp: int
    camera: Camera
    grey: np.ndarray
    xy: np.ndarray
    """(N, 2) keypoints, strongest first."""
    descriptors: np.ndarray
    nearness: Callable[[], np.ndarray]
    """Gives DispNet's (h, w) map of the rectified view. Tracking begins while that is still being computed."""
    usable: np.ndarray | None = None
    """(H, W) bool: False on the robot's own body."""

    def learnt_nearness(self, rays: np.ndarray) -> np.ndarray:
        nearness = self.nearness()
        height, width = nearness.shape
        return sample(nearness, self.camera.rectified().resized((width, height)).pixels(rays)).astype(float)

    def sees(self, pixels: np.ndarray, margin: float) -> np.ndarray:
        inside = self.camera.contains(pixels, margin)
        if self.usable is not None:
            x, y = pixels[inside].astype(int).T
            inside[inside] = self.usable[y, x]
        return inside


@dataclass(frozen=True)
class Sightings:
    """The landmarks in one frame."""

    ids: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    keypoints: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    """The index of each one's keypoint, or -1 if it was followed without one."""
    rays: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))
    nearness: np.ndarray = field(default_factory=lambda: np.zeros(0))
    deviation: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """Of the nearness, from parallax alone: infinite while there is none."""

    @property
    def measured(self) -> np.ndarray:
        """Which have a depth that is known to a tenth."""
        return self.deviation < 0.1 * self.nearness


@dataclass(frozen=True)
class Baseline:
    """Two views far enough apart to measure scale with."""

    earlier: View
    later: View
    earlier_from_later: np.ndarray


@dataclass(frozen=True)
class Step:
    """The odometry's word on one frame."""

    state: State
    map_from_camera: np.ndarray
    """The best estimate, which moves when the map is corrected."""
    previous_from_current: np.ndarray
    """The camera's real motion, free of such corrections."""
    covariance: np.ndarray
    """6x6, of that motion, in the current frame."""
    scene_depth: float
    map_from_learnt: float
    """The map's units in one unit of DispNet's depth."""
    disagreement: float = 0.0
    """The share of the landmarks' spread in log depth that DispNet, once scaled, does not explain."""
    drifts: bool = True
    """False if the next frame is placed against the same keyframes, so that this frame's error is not inherited."""
    slip: float = 0.0
    """The share by which the map's unit may have changed in this step, beyond its usual drift."""
    mended: bool = False
    """Whether the map has just been found to be inside out, so that the latest poses and depths were wrong."""
    sightings: Sightings = field(default_factory=Sightings)
    baseline: Baseline | None = None
    inliers: int = 0
    reprojection_error: float = float("nan")
    """The median over the inliers, in radians."""


@dataclass(frozen=True)
class Anchor:
    """What ties one frame's depth to the trajectory."""

    step: Step
    epoch: int
    """The depths of frames with the same epoch may be compared through their poses."""
    unit: float
    """The trajectory's units in one of the map's."""
    scale_deviation: float
    """Relative."""
