"""The estimator's data, as tables with a column in each field. Keyframes and landmarks keep their ids for life."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from defeat_ros.estimation.tuning import WINDOW

Same = TypeVar("Same", bound="Table")


class Table:
    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self: Same, rows: np.ndarray | slice) -> Same:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def __add__(self: Same, other: Same) -> Same:
        return type(self)(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def by_id(self: Same) -> Same:
        return self[np.argsort(vars(self)["ids"], kind="stable")]


@dataclass(frozen=True)
class Landmarks(Table):
    """In the order of their ids."""

    ids: np.ndarray
    hosts: np.ndarray
    """The id of the keyframe in which each is given."""
    bearings: np.ndarray
    tangents: np.ndarray
    """(M, 2, 3) the change of the bearing with each pixel of the landmark's first view."""
    inverse_distances: np.ndarray
    information: np.ndarray
    """The inverse variance of the inverse distance, from parallax."""
    priors: np.ndarray
    prior_deviations: np.ndarray

    @classmethod
    def at_learnt(
        cls, ids: np.ndarray, host: int, bearings: np.ndarray, tangents: np.ndarray, inverse_distances: np.ndarray
    ) -> Landmarks:
        """New ones, which let go of their learnt inverse distance once parallax knows better."""
        deviations = WINDOW.learnt_deviation * np.hypot(
            inverse_distances, np.median(inverse_distances) if len(ids) else 0
        )
        hosts, information = np.full(len(ids), host), np.zeros(len(ids))
        return cls(ids, hosts, bearings, tangents, inverse_distances, information, inverse_distances, deviations)

    @classmethod
    def none(cls) -> Landmarks:
        return cls.at_learnt(np.zeros(0, int), 0, np.zeros((0, 3)), np.zeros((0, 2, 3)), np.zeros(0))

    @property
    def deviations(self) -> np.ndarray:
        """Of the inverse distance, with the prior, and with a share for the errors of the poses behind it."""
        return np.hypot(
            (self.information + self.prior_deviations**-2.0) ** -0.5, WINDOW.pose_share * self.inverse_distances
        )

    @property
    def measured(self) -> np.ndarray:
        return self.information * (WINDOW.measured * self.inverse_distances) ** 2 > 1


@dataclass(frozen=True)
class Observations(Table):
    """Of landmarks in one frame."""

    ids: np.ndarray
    pixels: np.ndarray
    covariances: np.ndarray
    """(N, 2, 2) of those pixels."""

    @classmethod
    def none(cls) -> Observations:
        return cls(np.zeros(0, int), np.zeros((0, 2)), np.zeros((0, 2, 2)))

    def in_keyframe(self, keyframe: int) -> KeyframeObservations:
        return KeyframeObservations(self.ids, self.pixels, self.covariances, np.full(len(self), keyframe))


@dataclass(frozen=True)
class KeyframeObservations(Observations):
    """Of landmarks in any keyframes, the oldest keyframe's first."""

    keyframes: np.ndarray


@dataclass(frozen=True)
class Keyframes(Table):
    """The oldest first."""

    ids: np.ndarray
    stamps: np.ndarray
    poses: np.ndarray
    """(K, 4, 4) map_from_camera."""
    log_scales: np.ndarray
    drifts: np.ndarray
    """The deviation of the change in the log scale since the keyframe before."""

    @classmethod
    def one(cls, keyframe: int, stamp: int, map_from_camera: np.ndarray, log_scale: float, drift: float) -> Keyframes:
        return cls(*(np.array([value]) for value in (keyframe, stamp, map_from_camera, log_scale, drift)))

    def rows(self, ids: np.ndarray) -> np.ndarray:
        return self.ids.searchsorted(ids)
