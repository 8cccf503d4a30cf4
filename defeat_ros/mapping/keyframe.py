"""What the odometry hands to the mapper, and what it gets back."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from defeat_ros.data import State
from defeat_ros.estimation.scale import Scale
from defeat_ros.estimation.tables import Keyframes, Observations
from defeat_ros.sensors.sources import ScaleSources
from defeat_ros.tracking.tracks import TrackedMap, Tracks
from defeat_ros.tracking.view import View


@dataclass(frozen=True)
class Keyframe:
    view: View
    frames: int
    """How many the map has had before this one."""
    state: State
    map_from_camera: np.ndarray
    scene_depth: float
    sources: ScaleSources
    wheel_poses: dict[int, np.ndarray]
    """By the stamps of this and of earlier keyframes, since the wheels may be late."""
    given_up: np.ndarray
    """The ids of landmarks that the tracker no longer seeks."""
    seen: Observations = field(default_factory=Observations.none)
    inverse_distances: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """Of the landmarks seen, as the tracker left them."""
    width: float = 1.0
    """Of the robust kernel that suited them."""
    has_parallax: bool = False
    """Whether it is a keyframe for its travel, and not for want of tracks."""


@dataclass(frozen=True)
class MapUpdate:
    """The map after a keyframe, whose adjusted pose is the last of `map.local.poses`."""

    map: TrackedMap
    new_tracks: Tracks
    scale: Scale
    map_from_learnt: float
    """The map's units in one unit of DispNet's depth."""
    was_reversed: bool
    """Whether the map was found to be inside out, so that the latest poses and depths were wrong."""
    retired: Keyframes
    """Those that left the window, with their final poses."""
