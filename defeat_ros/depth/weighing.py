"""A network's depth, corrected by landmarks and by dense readings, each according to its variance."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from defeat_ros.data import Label
from defeat_ros.depth.alignment import weighted_median
from defeat_ros.depth.bilateral_grid import BilateralGrid, Blur
from defeat_ros.depth.maps import DepthMap
from defeat_ros.geometry.camera import Camera
from defeat_ros.geometry.images import size_of

LEAST_LANDMARKS = 10
_MOST_LANDMARK_DEVIATION = 0.3
_LANDMARK_FLOOR, _READING_FLOOR = 0.05, 0.06
"""What each errs by in log depth beyond its stated deviation, through the poses and the lens."""
_LEAST_DEVIATION = 0.08
"""However many readings agree."""
_OUTLIER_NEAR, _OUTLIER_FAR = 5.0, 1.5
"""Deviations from what is expected at which a reading's weight has fallen to a quarter. Parallax errs to the far side:
in a reflection, through a fence, and on what travels with the camera.
"""
_SMOOTH_SHARE = 0.35
"""Of the network's variance: the part that changes slowly across the image, and so can be measured nearby."""
_LANDMARK_BLURS = Blur(4.0, 1.5, 1.0), Blur(1.0, 0.8, 1.0)
_READING_BLUR = Blur(1.5, 0.8, 10.0)
"""Neighbouring readings share their errors, so it takes many to outweigh the network."""
_EVERY_READING, _LEAST_READING = 4, 0.1
"""One reading in this many is spread, if it has this share of the network's information."""


class Landmarks(NamedTuple):
    """(N,): those that parallax has measured, in one view."""

    pixels: np.ndarray
    """Counted row by row."""
    log_depths: np.ndarray
    deviations: np.ndarray

    @classmethod
    def seen_by(cls, camera: Camera, rays: np.ndarray, nearness: np.ndarray, deviation: np.ndarray) -> Landmarks:
        pixels = camera.pixels(rays)
        usable = (deviation < _MOST_LANDMARK_DEVIATION * nearness) & camera.contains(pixels)
        deviations = np.hypot(deviation[usable] / nearness[usable], _LANDMARK_FLOOR)
        return cls(np.rint(pixels[usable]).astype(int) @ (1, camera.width), -np.log(nearness[usable]), deviations)

    def within(self, mask: np.ndarray) -> Landmarks:
        return Landmarks(*(column[mask.ravel()[self.pixels]] for column in self))

    def weights(self, learnt: DepthMap) -> np.ndarray:
        """Of their differences from it."""
        return 1 / (self.deviations**2 + learnt.deviation.ravel()[self.pixels] ** 2)

    def offset(self, learnt: DepthMap) -> float:
        """What must be added to its log depth to give it their unit."""
        return weighted_median(self.log_depths - learnt.log_depth.ravel()[self.pixels], self.weights(learnt))


class Readings(NamedTuple):
    """(H, W): what parallax has measured. The information is the inverse variance, and 0 where there is none."""

    log_depth: np.ndarray
    information: np.ndarray

    @classmethod
    def from_nearness(cls, nearness: np.ndarray, deviation: np.ndarray, expected: np.ndarray) -> Readings:
        """Flow that only a point beyond infinity explains is that of something moving, and says nothing."""
        positive = np.maximum(nearness, 1e-9)
        relative = np.minimum(deviation / np.minimum(positive, expected), 1e6)
        return cls(-np.log(positive), 1 / (relative**2 + _READING_FLOOR**2))

    def trust(self, expected: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
        """Their information, less where they are many deviations from the expected log depth."""
        farther = self.log_depth - expected
        misfit = np.maximum(farther / _OUTLIER_FAR, farther / -_OUTLIER_NEAR)
        return self.information / (1 + misfit**2 / variance) ** 2


def still_pixels(learnt: DepthMap) -> np.ndarray:
    """Where parallax tells depth. Flow spills over the edge of a moving thing, so a margin is left out too."""
    movers = cv2.dilate(learnt.shows(Label.CAN_MOVE).view(np.uint8), np.ones((3, 3), np.uint8))
    return (movers == 0) & ~learnt.shows(Label.SKY)


class Correction:
    """Of a network's depth that already has the landmarks' unit. It is worked out at the size of `camera`."""

    def __init__(self, learnt: DepthMap, camera: Camera, landmarks: Landmarks) -> None:
        self._learnt, self._small = learnt, learnt.resized(camera.size)
        self._grid = BilateralGrid(self._small.log_depth)
        self.still = still_pixels(self._small)
        self.log_depth = self._small.log_depth
        """Bent to fit the landmarks."""
        self._measured_share: np.ndarray | float = 0.0
        """Of its smooth error, as a grid."""
        landmarks = landmarks.within(self.still)
        if len(landmarks.pixels) >= LEAST_LANDMARKS:
            self._bend(landmarks)

    def _bend(self, landmarks: Landmarks) -> None:
        variance = self._small.deviation.ravel()[landmarks.pixels] ** 2
        noise = landmarks.deviations**2 + (1 - _SMOOTH_SHARE) * variance
        residual, changes = landmarks.log_depths - self.log_depth.ravel()[landmarks.pixels], []
        for blur in _LANDMARK_BLURS:
            # A landmark far off the rest is on a moving thing, or on the wrong side of an edge.
            weights = _SMOOTH_SHARE * variance / noise / (1 + residual**2 / (variance + noise))
            change, self._measured_share = self._grid.spread(landmarks.pixels, residual, weights, blur)
            residual = residual - self._grid.look_up(change, landmarks.pixels)[0]
            changes.append(change)
        self.log_depth = self.log_depth + self._grid.look_up(np.sum(changes, 0))

    def with_readings(self, readings: Readings) -> DepthMap:
        """At the network's size. Where there is no reading, as on what can move, those around correct the network."""
        readings, variance = readings._replace(information=readings.information * self.still), self._small.deviation**2
        change, share = self._spread(readings, variance)
        prior = self.log_depth + self._grid.look_up(change)
        prior_variance = variance * self._grid.look_up(1 - _SMOOTH_SHARE * np.maximum(self._measured_share, share))

        weight = prior_variance * readings.trust(prior, variance)
        gain, residual = weight / (1 + weight), readings.log_depth - prior
        # Where the two disagree, either may be the wrong one.
        deviation = np.sqrt((1 - gain) * (prior_variance + gain * residual**2))
        return self._enlarged(prior + gain * residual, deviation)

    def _spread(self, readings: Readings, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The grids of the smooth change that a sample of the readings asks for."""
        pixels = np.arange(0, variance.size, _EVERY_READING)
        expected, variance = self.log_depth.ravel()[pixels], variance.ravel()[pixels]
        sampled = Readings(*(each.ravel()[pixels] for each in readings))
        weights = variance * sampled.trust(expected, variance)
        weights = weights / (1 + weights) * (weights > _LEAST_READING)
        return self._grid.spread(pixels, sampled.log_depth - expected, weights, _READING_BLUR)

    def _enlarged(self, log_depth: np.ndarray, deviation: np.ndarray) -> DepthMap:
        """Only the changes are enlarged, so the network's edges stay sharp."""
        learnt, size = self._learnt, size_of(self._learnt.log_depth)
        change, narrowing = log_depth - self._small.log_depth, deviation / self._small.deviation
        return replace(
            learnt,
            log_depth=learnt.log_depth + cv2.resize(change, size),
            deviation=np.maximum(learnt.deviation * cv2.resize(narrowing, size), np.float32(_LEAST_DEVIATION)),
        )
