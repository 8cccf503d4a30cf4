"""The tuned numbers of the work on keyframes."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class MappingTuning:
    replenish_share: float = 0.75
    """The networks start new landmarks once the tracks have fallen to this share of those that the last ones gave."""
    replenish_frames: int = 3
    """They do so too after this many frames, unless nearly all tracks are left."""
    nearly_all: float = 0.97
    replenish_count: int = 250
    """Below this many tracks they do so at every keyframe."""
    most_learnt_change: float = 1.25
    """The factor by which the learnt depth's unit may change in the map from one look to the next."""
    farthest_learnt: float = 3.0
    """Scene depths beyond which a landmark is not compared with the learnt depth, which reads clouds as near."""
    least_baseline: float = 0.01
    """Scene depths between two keyframes, from which their step can measure the scale."""
    reliable_depth: float = 0.45
    """The share of the landmarks' spread in log distance that the learnt depth may leave unexplained, and still hold
    the scale.
    """
    reliable_model: float = 0.6
    """The same for a metric model."""
    learnt_gain: float = 3.0
    """That share times this is the relative deviation of the scale by the learnt depth. Its errors last for many
    keyframes, so each reading counts for little.
    """
    least_disagreement: float = 0.2
    reference_readings: int = 8
    """The learnt depth is held to its median over so many first readings, since that of any one frame is off."""
    model_deviation: float = 0.15
    """Relative, of the scale by a metric model."""
    ground_deviation: float = 0.02
    """Relative. Roads are not flat, and a car's body moves."""
    wheel_share: float = 0.03
    """Of a distance by the wheels, as its deviation."""
    wheel_play: float = 0.001
    """Metres more."""
    wheel_lever: float = 0.1
    """Metres more for each radian: in a turn the camera travels another distance, unless its mount is exactly known."""
    most_wheel_deviation: float = 0.2
    """Relative."""


@dataclass(frozen=True)
class GroundTuning:
    reach: float = 9.0
    half_width: float = 1.2
    """Camera heights: the stretch of ground that is used."""
    most_points: int = 3000
    least_points: int = 100
    steepest_travel: float = 0.8
    """The sine of the angle between the travel and the ground, beyond which the camera is on no vehicle."""
    tilt_deviation: float = 0.01
    """Radians."""
    most_tilt: float = 0.14
    """Radians."""
    heights: tuple[float, float, int] = (0.015, 1.5, 120)
    """The least and the most, in scene depths, and how many are tried."""
    blurs: tuple[float, float] = (2.5, 1.0)
    """Pixels: of the search, and of the last refinement."""
    steps: int = 6
    overshoot: float = 1.25
    """Gauss-Newton falls short where the texture is noisy."""
    mismatch: float = 0.5
    """The width of the Cauchy kernel, in the texture's even contrast."""
    correlated_pixels: float = 30.0
    """Neighbouring pixels share their errors, so about one in this many counts."""
    least_correlation: float = 0.35
    learnt_deviation: float = 0.05
    """Relative, of a height by the learnt depth."""
    most_deviation: float = 0.1
    """Relative."""


MAPPING, GROUND = MappingTuning(), GroundTuning()
