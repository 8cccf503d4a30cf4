"""All that the odometry is told of one frame."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from defeat_ros.sensors.sources import ScaleSources
from defeat_ros.sensors.timeline import Tick
from defeat_ros.tracking.view import View


@dataclass(frozen=True)
class Bundle:
    view: View
    tick: Tick
    sources: ScaleSources
    wheel_pose: Callable[[int], np.ndarray | None]
    """Where the wheels put the camera at a stamp."""
    waits: bool = True
    """Whether the pose waits for the mapper when that is late, so that the same input gives the same result."""
