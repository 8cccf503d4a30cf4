"""What the tracker is given of the map, and what it remembers of each landmark."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from defeat_ros.estimation.local_map import LocalMap
from defeat_ros.estimation.tables import Table
from defeat_ros.runtime.compiled import compiled
from defeat_ros.tracking.patches import Patches


@dataclass(frozen=True)
class TrackedMap:
    """All have the same rows."""

    local: LocalMap
    patches: Patches
    surroundings: Patches
    descriptors: np.ndarray


@dataclass(frozen=True)
class Tracks(Table):
    """A row for each landmark of the map."""

    ids: np.ndarray
    stamps: np.ndarray
    """Of the frame in which it was last found."""
    pixels: np.ndarray
    shapes: np.ndarray
    """(M, 2, 2) of its patch in that frame."""
    slants: np.ndarray
    """(M, 2, 2) the part of that shape which the map does not predict, since it takes each patch to face its host."""
    missed: np.ndarray
    """Seconds since then for which it should have been in sight."""
    proven: np.ndarray
    """Whether it has been found again at all. In a noisy image many never are."""

    @classmethod
    def starting(cls, ids: np.ndarray, stamp: int, pixels: np.ndarray) -> Tracks:
        shapes = np.tile(np.eye(2), (len(ids), 1, 1))
        return cls(
            ids, np.full(len(ids), stamp), pixels, shapes, shapes.copy(), np.zeros(len(ids)), np.zeros(len(ids), bool)
        )


def product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of (N, 2, 2) matrices. NumPy takes many times as long for such small ones."""
    _multiply(first, second, result := np.empty_like(first))
    return result


def inverse(matrices: np.ndarray) -> np.ndarray:
    _invert(matrices, result := np.empty_like(matrices))
    return result


@compiled
def _multiply(first: np.ndarray, second: np.ndarray, result: np.ndarray) -> None:
    for index in range(len(first)):
        for row in range(2):
            for column in range(2):
                left = first[index, row, 0] * second[index, 0, column]
                result[index, row, column] = left + first[index, row, 1] * second[index, 1, column]


@compiled
def _invert(matrices: np.ndarray, result: np.ndarray) -> None:
    for index in range(len(matrices)):
        xx, xy, yx, yy = matrices[index, 0, 0], matrices[index, 0, 1], matrices[index, 1, 0], matrices[index, 1, 1]
        gain = 1 / (xx * yy - xy * yx)
        result[index, 0, 0], result[index, 0, 1] = gain * yy, -gain * xy
        result[index, 1, 0], result[index, 1, 1] = -gain * yx, gain * xx
