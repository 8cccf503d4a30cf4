"""The network's depth in the map's unit, fused with landmarks, optical flow and what earlier frames measured."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from defeat_ros.data import Label
from defeat_ros.depth.alignment import scaled_and_shifted
from defeat_ros.depth.false_sky import without_false_sky
from defeat_ros.depth.flow import landing, triangulate
from defeat_ros.depth.maps import DepthMap
from defeat_ros.depth.weighing import LEAST_LANDMARKS, Correction, Landmarks, Readings, still_pixels
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Camera
from defeat_ros.geometry.images import resize, sample, size_of, size_within, to_grey
from defeat_ros.odometry.step import Step

_FLOW_PIXELS = 120_000
"""The most at which flow is measured."""
_LEAST_PARALLAX = 0.02
"""Travel from the remembered frame, over the scene's depth, from which flow is measured."""
_MOST_TURN = 0.15
"""Radians from the remembered frame, after which this one takes its place."""
_MOST_OFF_LINE = 1.0
"""Pixels from the epipolar line, beyond which flow is that of something moving."""
_FADING = 0.7
"""The share of its information that memory keeps."""
_GUESS_DEVIATION = 0.25
"""Of log depth. Against it, new and remembered readings are judged before they are joined."""


class _Memory(NamedTuple):
    grey: np.ndarray
    map_from_camera: np.ndarray
    readings: Readings


class DepthFusion:
    """Call it with frames of one map in turn. Any may be left out."""

    def __init__(self, has_shift: bool = False) -> None:
        """With `has_shift`, the network's depth is right only up to a shift as well as a scale."""
        self._has_shift = has_shift
        self._memory: _Memory | None = None

    def __call__(self, learnt: DepthMap, rgb: np.ndarray, camera: Camera, rough: np.ndarray, step: Step) -> DepthMap:
        """`learnt` and `rgb` are as `camera` sees them. `rough` is DispNet's nearness of that view, at any size."""
        small = camera.resized(size_within(camera.size, _FLOW_PIXELS))
        learnt = without_false_sky(self._in_map_unit(learnt, rough, camera, step), _landmarks(step, camera))
        correction = Correction(learnt, small, _landmarks(step, small))
        return correction.with_readings(self._read_parallax(correction, resize(to_grey(rgb), small.size), small, step))

    def _in_map_unit(self, learnt: DepthMap, rough: np.ndarray, camera: Camera, step: Step) -> DepthMap:
        landmarks = _landmarks(step, camera).within(still_pixels(learnt))
        if len(landmarks.pixels) < LEAST_LANDMARKS:
            # Until parallax has measured it, the map has the unit of DispNet's depth.
            small = learnt.resized(size_of(rough))
            offsets = np.log(step.map_from_learnt / rough) - small.log_depth
            return learnt.scaled(np.average(offsets, weights=~small.shows(Label.SKY) / small.deviation**2 + 1e-6))
        if self._has_shift:
            depth, weights = np.exp(learnt.log_depth), landmarks.weights(learnt)
            fitted = scaled_and_shifted(1 / depth, depth, landmarks.pixels, landmarks.log_depths, weights)
            if fitted is not None:
                return replace(learnt, log_depth=fitted)
        return learnt.scaled(landmarks.offset(learnt))

    def _read_parallax(self, correction: Correction, grey: np.ndarray, camera: Camera, step: Step) -> Readings:
        """The flow from the remembered frame, joined with what was measured there."""
        memory, guess, still = self._memory, correction.log_depth, correction.still
        readings = Readings(guess, np.zeros_like(guess))
        if memory is None:
            self._memory = _Memory(grey, step.map_from_camera, readings)
            return readings
        motion, nearness = rigid.inverse(memory.map_from_camera) @ step.map_from_camera, np.exp(-guess)
        has_parallax = np.linalg.norm(motion[:3, 3]) > _LEAST_PARALLAX * step.scene_depth
        if has_parallax:
            flow = triangulate(grey, memory.grey, camera, motion, nearness)
            readings, landed = Readings.from_nearness(flow.nearness, flow.deviation, nearness), flow.landed
            still, depth_ratio = still & (flow.off_line < _MOST_OFF_LINE), flow.depth_ratio
        else:
            landed, depth_ratio = landing(camera, motion, nearness)
        remembered = Readings(
            sample(memory.readings.log_depth, landed) - np.log(depth_ratio),
            _FADING * sample(memory.readings.information, landed) * camera.contains(landed),
        )
        readings = _joined(readings, remembered, guess, still)
        if has_parallax or rigid.angle(motion) > _MOST_TURN:
            self._memory = _Memory(grey, step.map_from_camera, readings)
        return readings


def _landmarks(step: Step, camera: Camera) -> Landmarks:
    seen = step.landmarks_in_front()
    return Landmarks.seen_by(camera, seen.rays, seen.nearness, seen.deviation)


def _joined(first: Readings, second: Readings, guess: np.ndarray, still: np.ndarray) -> Readings:
    first_weight, second_weight = (each.trust(guess, _GUESS_DEVIATION**2) * still for each in (first, second))
    change = first_weight * (first.log_depth - guess) + second_weight * (second.log_depth - guess)
    return Readings(guess + change / (first_weight + second_weight + 1e-3), first_weight + second_weight)
