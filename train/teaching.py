"""Examples whose gaps a teacher fills: a depth network that is already trained.

Parallax reads a moving thing as far, so what can move always keeps the teacher's depth, scaled by the scene around it.
"""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from defeat_ros.data import Label
from defeat_ros.depth.maps import DepthMap
from defeat_ros.depth.network import DepthStage
from defeat_ros.depth.weighing import LEAST_LANDMARKS, Correction, Landmarks, Readings, still_pixels
from defeat_ros.geometry.camera import Camera
from defeat_ros.geometry.images import resize
from defeat_ros.networks.depth_net import DepthNet
from defeat_ros.runtime.base import Runtime

from .clips import Clip
from .examples import ANY_LABEL, Example
from .triangulation import FAR_PARALLAX, NEAR_PARALLAX, flow_camera, measure_nearness

GUESS_WEIGHT = 0.45
"""Of an example that has only the teacher's depth. Under a half, it counts as unmeasured and teaches no deviation."""
_TEACHER_WEIGHT = 0.2
"""Of depth that only the teacher gives, against 1 for depth that is measured."""
_HALF_TRUSTED = 0.15
"""The deviation of log depth at which a reading has half that weight."""
_EDGE_STEP, _EDGE_WIDTH = 0.35, 7
"""A change of log depth, within this many pixels, that halves the weight."""


class Teacher:
    def __init__(self, net: DepthNet, runtime: Runtime) -> None:
        self._stage, self._input_size = DepthStage(net, runtime), net.input_size

    def __call__(self, rgb: np.ndarray, camera: Camera) -> DepthMap:
        """At the camera's size."""
        size = self._input_size(camera.size)
        return self._stage(resize(rgb, size), camera.resized(size)).resized(camera.size)


def _allowed(taught: DepthMap) -> np.ndarray:
    assert taught.labels is not None
    return np.uint8(1) << taught.labels


def completed(example: Example, teacher: Teacher, weight: float) -> Example:
    """What the example does not say is taken from the teacher, its depth with this weight."""
    taught, known = teacher(example.rgb, example.camera), example.weight > 0
    if known.any():
        taught = taught.scaled(float(np.median((example.log_depth - taught.log_depth)[known])))
    agreed = _allowed(taught) & example.allowed
    allowed = np.where(agreed > 0, agreed, example.allowed)
    has_depth = ~taught.shows(Label.SKY) & (allowed != 1 << Label.SKY)
    return replace(
        example,
        log_depth=np.where(known, example.log_depth, taught.log_depth),
        weight=np.where(known, example.weight, np.float32(weight) * has_depth),
        allowed=allowed,
    )


def with_background(example: Example, teacher: Teacher) -> Example:
    """The teacher fills the gaps, but for its blurred edges and for the things whose depth follows from their feet."""
    whole = completed(example, teacher, _TEACHER_WEIGHT)
    trust = _off_edges(whole.log_depth) * (example.things is None or example.things == 0)
    return replace(whole, weight=np.where(example.weight > 0, example.weight, whole.weight * trust))


def from_clip(clip: Clip, frame: int, teacher: Teacher) -> Example | None:
    """From the depth sensor if there is one, else from parallax. None if the frame has too few landmarks."""
    rgb = cv2.cvtColor(clip.image(frame), cv2.COLOR_BGR2RGB)
    if (sensed := clip.sensed_depth(frame)) is not None:
        unlabelled = np.full(sensed.shape, ANY_LABEL, np.uint8)
        return _masked(completed(Example.exact(rgb, clip.camera, sensed, unlabelled, True), teacher, 0.05), clip)

    taught, camera, marks = teacher(rgb, clip.camera), flow_camera(clip), clip.landmarks(frame)
    landmarks, small = Landmarks.seen_by(camera, marks[:, :2], marks[:, 2], marks[:, 3]), taught.resized(camera.size)
    landmarks = landmarks.within(still_pixels(small))
    if len(landmarks.pixels) < LEAST_LANDMARKS:
        return None
    correction = Correction(taught.scaled(landmarks.offset(small)), camera, landmarks)
    readings = _read_parallax(clip, frame, np.exp(-correction.log_depth))
    fused = correction.with_readings(readings)
    measured = correction.still * readings.information / (readings.information + _HALF_TRUSTED**-2)
    weight = cv2.resize(np.maximum(measured, _TEACHER_WEIGHT), clip.camera.size) * ~taught.shows(Label.SKY)
    weight *= _off_edges(fused.log_depth)
    return _masked(Example(rgb, clip.camera, fused.log_depth, weight, _allowed(taught), clip.metric), clip)


def _read_parallax(clip: Clip, frame: int, guess: np.ndarray) -> Readings:
    """Over a short and a long baseline, each weighed by its variance."""
    short, long = (measure_nearness(clip, frame, guess, parallax) for parallax in (NEAR_PARALLAX, FAR_PARALLAX))
    short_weight, long_weight = (deviation**-2.0 + 1e-12 for _, deviation in (short, long))
    information = short_weight + long_weight
    nearness = (short[0] * short_weight + long[0] * long_weight) / information
    return Readings.from_nearness(nearness, information**-0.5, guess)


def _off_edges(log_depth: np.ndarray) -> np.ndarray:
    """1 on smooth surfaces and little at a step in depth. Teacher and flow blur steps, and a pupil would too."""
    step = cv2.morphologyEx(log_depth, cv2.MORPH_GRADIENT, np.ones((_EDGE_WIDTH, _EDGE_WIDTH), np.uint8))
    return 1 / (1 + (step / _EDGE_STEP) ** 4)


def _masked(example: Example, clip: Clip) -> Example:
    """The robot's own body teaches nothing."""
    allowed = np.where(clip.usable, example.allowed, np.uint8(ANY_LABEL))
    return replace(example, weight=example.weight * clip.usable, allowed=allowed)
