"""A clip: one recording, decoded, rectified and turned upright once, with what our odometry measured in it.

It is a folder with a JPEG and an npz file for each frame, and `clip.npz` for the whole.
"""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Camera

INDEX = "clip.npz"
_HELD_OUT = 0.6, 0.7
"""The stretch of a recording that only validates."""
_FARTHEST_NEIGHBOUR = 90
_MOST_TURN = 0.3
LEAST_PARALLAX = 0.025


class Clip:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with np.load(folder / INDEX) as index:
            self.name, self.metric, self.rendered = str(index["name"]), bool(index["metric"]), bool(index["rendered"])
            self.usable: np.ndarray = index["usable"]
            self.camera = Camera(*self.usable.shape[::-1], *index["intrinsics"].tolist())
            self.poses: np.ndarray = index["poses"]
            self.scene_depths: np.ndarray = index["scene_depths"]
            tracked = index["stretches"]
        share = np.arange(len(self)) / max(len(self), 1)
        self.held_out = (share >= _HELD_OUT[0]) & (share < _HELD_OUT[1]) & (not self.rendered)
        # A sample never spans a gap in time, a loss of tracking, or the edge of the held-out stretch.
        self._stretches = np.where(tracked < 0, -1, 3 * tracked + np.digitize(share, _HELD_OUT) * (not self.rendered))
        self.targets = np.array([frame for frame in range(len(self)) if self.neighbours(frame, LEAST_PARALLAX)], int)
        """The frames that have a neighbour with parallax."""

    def __len__(self) -> int:
        return len(self.poses)

    def frames(self, held_out: bool) -> np.ndarray:
        return self.targets[self.held_out[self.targets] == held_out]

    def neighbours(self, frame: int, parallax: float) -> list[int]:
        """The nearest frames before and after with this much parallax; failing that, with the most there is."""
        found = []
        for direction in (-1, 1):
            others = frame + direction * np.arange(1, _FARTHEST_NEIGHBOUR)
            others = others[(others >= 0) & (others < len(self))]
            cosines = (np.einsum("nij,ij->n", self.poses[others, :3, :3], self.poses[frame, :3, :3]) - 1) / 2
            others = others[
                np.logical_and.accumulate(
                    (self._stretches[others] == self._stretches[frame]) & (cosines > np.cos(_MOST_TURN))
                )
            ]
            amounts = (
                np.linalg.norm(self.poses[others, :3, 3] - self.poses[frame, :3, 3], axis=1) / self.scene_depths[frame]
            )
            if self._stretches[frame] >= 0 and amounts.max(initial=0) >= LEAST_PARALLAX:
                found.append(int(others[np.minimum(amounts, parallax).argmax()]))
        return found

    def motion(self, other: int, frame: int) -> np.ndarray:
        """other_from_frame."""
        return rigid.inverse(self.poses[other]) @ self.poses[frame]

    def image(self, frame: int, mode: int = cv2.IMREAD_COLOR) -> np.ndarray:
        """In OpenCV's order of channels."""
        return np.asarray(cv2.imdecode(np.fromfile(self.folder / f"{frame}.jpg", np.uint8), mode))

    def landmarks(self, frame: int) -> np.ndarray:
        """(N, 4): the ray's x and y, the nearness in the clip's unit, and its deviation."""
        with np.load(self.folder / f"{frame}.npz") as stored:
            return stored["landmarks"]

    def nearness(self, frame: int) -> np.ndarray:
        """The published depth's inverse, at the clip's size; NaN where invalid."""
        with np.load(self.folder / f"{frame}.npz") as stored:
            return cv2.resize(stored["nearness"].astype(np.float32), self.camera.size)

    def depth_file(self, frame: int) -> Path:
        return self.folder / f"{frame}.depth.npy"

    def sensed_depth(self, frame: int) -> np.ndarray | None:
        """Metres from a depth topic, at the clip's size and NaN where there are none; None if the frame has none."""
        file = self.depth_file(frame)
        return np.load(file).astype(np.float32) if file.exists() else None


def clips_in(folder: Path) -> list[Clip]:
    return [Clip(each) for each in sorted(folder.iterdir()) if (each / INDEX).exists()]


def draw_frame(clips: list[Clip], held_out: bool, rng: np.random.Generator) -> tuple[int, int]:
    """A clip's number and a frame. Long recordings count less than their length, and real ones at least half."""
    frames = [clip.frames(held_out) for clip in clips]
    weights, rendered = np.sqrt([len(each) for each in frames]), np.array([clip.rendered for clip in clips])
    if weights[rendered].sum() > weights[~rendered].sum() > 0:
        weights[rendered] *= weights[~rendered].sum() / weights[rendered].sum()
    number = int(rng.choice(len(clips), p=weights / weights.sum()))
    return number, int(rng.choice(frames[number]))
