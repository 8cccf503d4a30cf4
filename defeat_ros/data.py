"""What goes into the pipeline and what comes out."""

from __future__ import annotations

import enum
import functools
import math
from dataclasses import dataclass, field

import numpy as np

from defeat_ros.geometry.camera import Camera, Size


@dataclass(frozen=True)
class Frame:
    rgb: np.ndarray
    """(H, W, 3) uint8, as the camera took it."""
    stamp: int
    """Nanoseconds."""
    camera: Camera | None = None
    """None if uncalibrated: then there is no depth and no pose."""
    frame_id: str = "camera_optical_frame"
    reduction: int = 1
    """How many times smaller `rgb` was decoded than it was taken. All coordinates are of the full size."""
    number: int = 0
    """Its place in a recording, with the skipped frames counted."""
    calibration_fault: str = ""
    """Why the calibration that was given is not used, or is in doubt."""
    focal_deviation: float = 0.0
    """The relative standard deviation of a focal length that is in doubt. If infinite, no metres are claimed."""

    @property
    def size(self) -> Size:
        return self.rgb.shape[1] * self.reduction, self.rgb.shape[0] * self.reduction


@dataclass(frozen=True)
class Keypoints:
    xy: np.ndarray
    """(N, 2) float32, in input pixels, strongest first."""
    scores: np.ndarray
    """(N,) float32, positive."""
    descriptors: np.ndarray
    """(N, 128) float32, of unit length."""
    points: np.ndarray
    """(N, 3) float32 in the optical frame and the trajectory's unit; NaN if unknown."""
    track_ids: np.ndarray
    """(N,) int32, the same for one point of the scene from frame to frame; -1 if untracked."""

    @classmethod
    def untracked(cls, xy: np.ndarray, scores: np.ndarray, descriptors: np.ndarray) -> Keypoints:
        return cls(xy, scores, descriptors, np.full((len(xy), 3), np.nan, np.float32), np.full(len(xy), -1, np.int32))

    def __len__(self) -> int:
        return len(self.xy)


class Label(enum.IntEnum):
    """What a pixel shows."""

    OTHER = 0
    GROUND = 1
    """Floor, rugs, road, pavement and lawn."""
    SKY = 2
    CAN_MOVE = 3
    """People, cyclists, vehicles and animals, whether they move or not."""


_MOST_DEVIATION, _MOST_FOR_MOVERS = 0.4, 0.7
"""Shares of the depth. A less certain pixel stays out of the clouds; but better a person misplaced than missed."""
_LEAST_SIGHT = 0.05
"""The share of the view that must be certain, or the robot is blind."""


@dataclass(frozen=True)
class Depth:
    values: np.ndarray
    """(h, w) float32 along the optical axis. NaN is invalid; +Inf is the sky, or beyond range."""
    rgb: np.ndarray
    """(h, w, 3) uint8: the rectified view."""
    camera: Camera
    """The pinhole camera of both."""
    metric: bool
    """Whether `values` are metres."""
    deviation: np.ndarray | None = None
    """(h, w) float32: one standard deviation of each value. Only a recording that left it out has none."""
    labels: np.ndarray | None = None
    """(h, w) uint8: 0 other, 1 ground, 2 sky, 3 can move. None from a model without a depth network."""
    scale_deviation: float = 0.0
    """The relative part of `deviation` that all pixels share, through the source of metres."""
    fault: str = ""
    """Why it is not in metres, although the odometry is."""

    @functools.cached_property
    def certain(self) -> np.ndarray:
        """(h, w) bool: the finite values that can be acted on."""
        finite = np.isfinite(self.values)
        if self.deviation is None:
            return finite
        usual, for_movers = (math.hypot(each, self.scale_deviation) for each in (_MOST_DEVIATION, _MOST_FOR_MOVERS))
        within = self.deviation <= usual * self.values
        if self.labels is not None:
            within |= (self.labels == np.uint8(Label.CAN_MOVE)) & (self.deviation <= for_movers * self.values)
        return finite & within

    @property
    def is_blind(self) -> bool:
        return bool(self.certain[::4, ::4].mean() < _LEAST_SIGHT)


class State(str, enum.Enum):
    STARTING = "starting"
    TRACKING = "tracking"
    POSENET_ONLY = "PoseNet only"
    LOST = "lost"


UNKNOWN_VARIANCE = 1e3
"""Stands for no knowledge. It stays under 9999, which makes RTAB-Map start a new map."""


@dataclass(frozen=True)
class Motion:
    """Covariances are 6x6, translation first."""

    start_from_camera: np.ndarray
    """4x4: the optical frame now, in the optical frame of the first image."""
    pose_covariance: np.ndarray
    """Along the axes of the first image."""
    twist: np.ndarray
    """(6,) linear and angular velocity since the previous frame, in the optical frame."""
    twist_covariance: np.ndarray
    state: State
    metric: bool
    """Whether lengths are metres."""
    scale_source: str
    inliers: int = 0
    reprojection_error: float = float("nan")
    """The median over the inliers, in input pixels."""
    trajectory: int = 0
    """Poses share their origin only if they share this id."""

    @property
    def has_unit(self) -> bool:
        """False while a source of metres has no good value. A length could then only be mistaken for metres."""
        return self.metric or self.scale_source == "none"

    @property
    def is_mappable(self) -> bool:
        """Whether the pose rests on tracks, and is in the unit that the whole trajectory has."""
        return self.state is State.TRACKING and self.has_unit


@dataclass(frozen=True)
class Result:
    """An output is None if it was not wanted, or needs a calibration that the frame lacks."""

    frame: Frame
    keypoints: Keypoints | None = None
    depth: Depth | None = None
    features: np.ndarray | None = None
    """(h, w, n) float32 of unit length, over the same view as the depth, at a size of its own."""
    motion: Motion | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    """The time that each stage took. The networks run beside the odometry, so a frame takes less than their sum."""


@dataclass(frozen=True)
class Failure:
    """Stands in for the result of a frame that could not be processed."""

    frame: Frame
    reason: str


class Output(enum.Flag):
    NONE = 0
    KEYPOINTS = enum.auto()
    DEPTH = enum.auto()
    FEATURES = enum.auto()
    MOTION = enum.auto()
    ALL = KEYPOINTS | DEPTH | FEATURES | MOTION
