"""The estimator's tuned numbers."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class SolverTuning:
    """A kernel's width is in standard deviations of its residual."""

    damping: float = 100.0
    """Levenberg's, for a radian or a scene depth. It holds a pose that nothing observes."""
    depth_prior_width: float = 2.0
    step_prior_width: float = 20.0
    """Wide, since the prior on a step must still act where tracks are few. Only a jolt escapes it."""
    outlier_widths: float = 3.0
    """An observation that misses by this many kernel widths is dropped."""


@dataclass(frozen=True)
class WindowTuning:
    length: int = 30
    """Keyframes. An older one is marginalised."""
    free: int = 7
    """The newest keyframes, whose poses an adjustment moves."""
    recent: int = 7
    """A landmark that one of so many newest keyframes has seen is not yet marginalised."""
    unanchored: int = 8
    """Keyframes up to which little holds the map's unit, so that it is set back after each adjustment."""
    least_measured: int = 20
    """Landmarks that this needs."""
    most_growth: float = 5.0
    """The largest factor that it undoes."""
    steps: int = 3
    """Of Gauss-Newton, for each keyframe."""
    young: int = 4
    """Keyframes up to which a map gets more steps, under a wider kernel at first."""
    step_freedom: float = 0.05
    """The share of its length by which an adjustment is expected to change the step between two keyframes."""
    least_step: float = 0.02
    """Scene depths, added to that length."""
    enough_tracks: int = 150
    """With more tracks than this, priors on steps are loosened: they would only make the estimate lag."""
    most_loosening: float = 3.0
    """Past that, a frame is placed without one."""
    learnt_deviation: float = 1.0
    """Of a learnt inverse distance, as a share of it and of the scene's."""
    pose_share: float = 0.01
    """The relative deviation that errors of the poses add to a landmark's inverse distance."""
    measured: float = 0.1
    """The relative deviation from parallax alone, below which a landmark's distance counts as measured."""
    outweighing: float = 2.0
    """Once parallax is this many times as exact as the learnt distance, that no longer pulls."""
    rehosting_doubt: float = 3.0
    """What is known of a landmark becomes its prior in a new host, with so many times the deviation: most of the
    observations behind it are counted again.
    """
    most_zoom: float = 0.8
    """The change in log distance, and the travel over the distance, up to which a patch may be found again."""


@dataclass(frozen=True)
class ScaleTuning:
    """Deviations are of the logarithm of the scale, and so relative."""

    tracked_drift: float = 0.01
    """From one keyframe to the next."""
    unnamed_drift: float = 0.015
    """The same with no source of metres, and whatever the turn. More would let the learnt depth's errors in."""
    posenet_drift: float = 0.05
    blind_drift: float = 0.15
    turn_drift: float = 0.2
    """More for each radian, since landmarks leave the view sooner."""
    unheld_drift: float = 0.15
    """More where no landmark of measured distance carries the unit across."""
    holding_landmarks: int = 60
    """That many carry it fully."""
    gate: float = 3.0
    """Deviations beyond which a reading is rejected."""
    run: int = 3
    """One odd reading is a kerb or a slipping wheel. This many in a row put the estimate in doubt."""
    doubt: float = 0.1
    """The most drift that each of those then adds."""
    most_deviation: float = 0.25
    """A scale that is less certain than this is not called metric."""
    source_bias: float = 0.01
    """What averaging cannot remove, such as an error in the stated height."""
    model_bias: float = 0.05
    model_start: float = 0.1
    """Of a metric model's scale in the first frame."""


@dataclass(frozen=True)
class ReversalTuning:
    suspect_correlation: float = 0.3
    """With the learnt depth, below which the landmarks are checked. The learnt depth does not decide."""
    suspect_width: float = 1.8
    """Of the tracker's kernel, from which they are checked all the same, as they are in a new map."""
    reach: int = 7
    """Keyframes back to the other view, at most."""
    least_shared: int = 30
    """Landmarks."""
    host_deviation: float = 0.5
    """Pixels."""
    least_parallax: float = 0.03
    """A camera that mostly turns has little to reverse, and blur can pass for either direction."""
    widths: tuple[float, ...] = (16.0, 8.0, 4.0, 2.0, 1.2, 1.2, 1.2)
    clearly_better: float = 0.7
    """The ratio of costs at which the opposite solution wins."""
    least_gain: float = 20.0
    """In cost. A few tracks can favour any solution by chance."""


SOLVER, WINDOW, SCALE, REVERSAL = SolverTuning(), WindowTuning(), ScaleTuning(), ReversalTuning()
