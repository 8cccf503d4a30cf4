"""True poses and depths, whatever they were read from. Only scoring may use them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from defeat_ros.errors import InputError
from defeat_ros.geometry import rigid

_SAME_TIME = 1_000_000
_LONGEST_GAP = 250_000_000
"""Nanoseconds between two true poses, beyond which nothing is interpolated."""
DEPTH_REACH = 20_000_000
"""Nanoseconds by which true depth may miss its frame."""


class NoTruthError(InputError):
    """The input holds no such truth. The message says where it was looked for."""


@dataclass(frozen=True)
class TruePoses:
    source: str
    stamps: np.ndarray | None
    """Nanoseconds, rising. None for a KITTI file, which has one line for each frame."""
    poses: np.ndarray
    """(N, 4, 4) world_from_camera."""
    is_optical: bool = False
    """Whether the poses are known to be of the optical frame. Otherwise they may be a body's."""

    @classmethod
    def timed(cls, source: str, stamps: Sequence[int], poses: Sequence[np.ndarray] | np.ndarray) -> TruePoses:
        rising, first = np.unique(np.array(stamps, np.int64), return_index=True)
        return cls(source, rising, np.asarray(poses)[first])

    def of_camera(self, body_from_camera: np.ndarray) -> TruePoses:
        """These poses are a body's: gives those of the optical frame on it."""
        return replace(self, poses=self.poses @ body_from_camera, is_optical=True)

    def at(self, stamp: int, number: int) -> np.ndarray | None:
        """Interpolated, but neither across a gap nor beyond the ends."""
        if self.stamps is None:
            return self.poses[number]
        after = int(np.searchsorted(self.stamps, stamp))
        for index in (after, after - 1):
            if 0 <= index < len(self.stamps) and abs(self.stamps[index] - stamp) < _SAME_TIME:
                return self.poses[index]
        if not 0 < after < len(self.stamps) or (gap := self.stamps[after] - self.stamps[after - 1]) > _LONGEST_GAP:
            return None
        return rigid.interpolate(self.poses[after - 1], self.poses[after], (stamp - self.stamps[after - 1]) / gap)


class DepthSource(Protocol):
    @property
    def source(self) -> str: ...

    def at(self, stamp: int) -> np.ndarray | None:
        """(H, W) metres in the view of the camera's image, at any size; NaN if unknown. Ask with rising stamps."""


@dataclass(frozen=True)
class DepthFiles:
    """True depths, one file for each."""

    source: str
    stamps: Sequence[int]
    files: Sequence[Path]
    read: Callable[[Path], np.ndarray]

    def at(self, stamp: int) -> np.ndarray | None:
        misses = np.abs(np.subtract(self.stamps, stamp))
        file = self.files[int(misses.argmin())]
        return self.read(file) if misses.min() <= DEPTH_REACH and file.exists() else None
