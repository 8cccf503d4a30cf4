"""The tuned numbers of the odometry."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class MotionTuning:
    longest_coast: float = 0.6
    """Seconds for which the last measured velocity stands in when nothing is recognised."""
    agility: float = 0.25
    """In a second, velocity changes by about this share of the speed and of `brisk`."""
    brisk: float = 0.7
    """Scene depths a second."""
    most_doubt: float = 4.0
    """The `Tick.doubt` beyond which a frame says nothing of the velocity."""
    foreground: int = 30
    """The nearest tracks, so many, are the foreground."""
    most_beyond: float = 3.0
    """The scene's depth is at most this many times that at which the foreground ends."""
    most_deepening: float = 1.4
    """The factor by which the scene's depth may grow in a frame. A few poor tracks can all fall to infinity, and
    every tolerance on the motion would grow with them.
    """


@dataclass(frozen=True)
class KeyframeTuning:
    parallax: float = 0.03
    """Travel over the scene's depth that makes a keyframe."""
    false_parallax: float = 0.04
    """What blur and a rolling shutter feign in a turn of 1 rad/s. Keyframes made for it would bend the map."""
    track_share: float = 0.75
    """So does a fall of the tracks to this share of those in the last keyframe."""
    starved_share: float = 0.5
    """If they fall to this share while the mapper is at work, the next frame waits for it."""
    least_tracks: int = 150
    rest: float = 0.005
    """Scene depths and radians from the last keyframe, within which the camera is at rest."""
    posenet_turn: float = 0.2
    """Radians that make a keyframe where PoseNet is the only method."""
    delay: float = 0.085
    """Seconds of the camera's time after which the mapper's work on a keyframe is taken in."""
    head_start: float = 0.002
    """Seconds in which a live pose is published, before the mapper competes with it for Python's lock."""
    immediate: int = 4
    """For a map's first keyframes, so many, the frame waits for that work. It gives the first depths and metres."""
    late_wheels: int = 8
    """Keyframes for which their wheel odometry is still asked for."""


@dataclass(frozen=True)
class PoseNetTuning:
    """Deviations of its motion."""

    turn_floor: float = 0.002
    """Radians, or scene depths."""
    share: float = 0.1
    """Of the travel and of the turn."""
    turn_by_travel: float = 0.03
    """Radians for each scene depth."""
    length_share: float = 0.6
    """The length is only as good as the learnt depth, which has been off by half."""
    lost: float = 0.2
    """Radians, or scene depths, in each frame in which nothing is recognised."""


@dataclass(frozen=True)
class TrajectoryTuning:
    catch_up: float = 0.25
    """A correction is spread over frames: each takes at most this share of its own motion, plus `creep`."""
    creep: float = 1e-3
    """Radians, or scene depths."""
    usual_error: float = 0.5
    """Pixels: the reprojection error for which the solver's covariance holds as it is."""
    least_error: float = 0.15
    """Pixels."""
    correlation: float = 2.0
    """The solver takes its errors to be independent. Its deviations are multiplied by this."""
    shake: float = 1.4
    """Vibration and a rolling shutter turn a whole frame by about this many reprojection errors. It does not add up."""
    lens_error: float = 0.015
    """The share of a motion that a good calibration still misreads."""
    regular: float = 0.25
    """The `Tick.doubt` up to which a twist is one to judge others by."""


MOTION, KEYFRAMES, POSENET, TRAJECTORY = MotionTuning(), KeyframeTuning(), PoseNetTuning(), TrajectoryTuning()
