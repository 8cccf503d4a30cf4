"""What the odometry finds in one frame. Lengths are in the map's own unit, which `Scale` relates to metres."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from defeat_ros.data import State
from defeat_ros.estimation.tables import Table
from defeat_ros.geometry.camera import Camera

_LEAST_FORWARD = 0.1
"""The cosine with the optical axis from which a bearing is in front of the camera."""


@dataclass(frozen=True)
class Sightings(Table):
    """The landmarks in one frame."""

    ids: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    pixels: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))
    """In the camera of the frame's `Step`."""
    inverse_distances: np.ndarray = field(default_factory=lambda: np.zeros(0))
    information: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """The inverse variance of those, from parallax alone."""


@dataclass(frozen=True)
class InFront(Table):
    """The same as a rectified view has them."""

    ids: np.ndarray
    rays: np.ndarray
    nearness: np.ndarray
    """Inverse depth."""
    deviation: np.ndarray
    """Of the nearness, from parallax alone: infinite while there is none."""


@dataclass(frozen=True)
class Step:
    state: State
    camera: Camera
    map_from_camera: np.ndarray
    """The best estimate, which moves when the map is corrected."""
    previous_from_current: np.ndarray
    """The camera's real motion, free of such corrections."""
    covariance: np.ndarray
    """6x6, of that motion, in the current frame."""
    scene_depth: float
    map_from_learnt: float
    """The map's units in one unit of DispNet's depth."""
    drifts: bool = True
    """False if the next frame is placed against the same keyframes, so that this frame's error is not inherited."""
    was_reversed: bool = False
    """Whether the map has just been found to be inside out, so that the latest poses and depths were wrong."""
    sightings: Sightings = field(default_factory=Sightings)
    inliers: int = 0
    reprojection_error: float = float("nan")
    """The median over the inliers, in radians."""

    @classmethod
    def first(cls, camera: Camera, scene_depth: float) -> Step:
        """A map begins at this frame, in the unit of its learnt depth."""
        return cls(State.STARTING, camera, np.eye(4), np.eye(4), np.zeros((6, 6)), scene_depth, 1.0, drifts=False)

    def landmarks_in_front(self) -> InFront:
        bearings = self.camera.bearings(self.sightings.pixels)
        front = bearings[:, 2] > _LEAST_FORWARD
        seen, forward = self.sightings[front], bearings[front, 2]
        with np.errstate(divide="ignore"):
            deviation = seen.information**-0.5 / forward
        return InFront(seen.ids, bearings[front, :2] / forward[:, None], seen.inverse_distances / forward, deviation)


@dataclass(frozen=True)
class Anchor:
    """What ties one frame's depth and keypoints to the trajectory."""

    step: Step
    epoch: int
    """The depths of frames with the same epoch may be compared through their poses."""
    unit: float
    """The trajectory's units in one of the map's."""
    scale_deviation: float
    """Relative."""
