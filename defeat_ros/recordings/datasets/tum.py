"""TUM RGB-D: `rgb.txt`, `depth.txt` and `groundtruth.txt`, beside the folders `rgb` and `depth`."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from defeat_ros.geometry.camera import Camera
from defeat_ros.recordings.datasets.sequence import PictureSequence, read_index
from defeat_ros.recordings.ground_truth import DepthFiles, DepthSource, NoTruthError, TruePoses
from defeat_ros.recordings.pose_files import read_pose_file
from defeat_ros.recordings.tables import read_table
from defeat_ros.views.pictures import unpack

_CAMERAS = {
    "freiburg1": Camera(640, 480, 517.3, 516.5, 318.6, 255.3, (0.2624, -0.9531, -0.0054, 0.0026, 1.1633)),
    "freiburg2": Camera(640, 480, 520.9, 521.0, 325.1, 249.7, (0.2312, -0.7849, -0.0033, -0.0001, 0.9172)),
    "freiburg3": Camera(640, 480, 535.4, 539.2, 320.1, 247.6),
}
"""As the authors publish them. A download holds no calibration, but names its camera."""
_DEPTH_STEPS_IN_A_METRE = 5000


def _read_depth(file: Path) -> np.ndarray:
    steps = unpack(np.fromfile(file, np.uint8))[..., 0].astype(np.float32)
    return np.where(steps > 0, steps / _DEPTH_STEPS_IN_A_METRE, np.float32("nan"))


class TumSequence(PictureSequence):
    pose_file: Path

    def __init__(self, root: Path) -> None:
        self._root, self.pose_file = root, root / "groundtruth.txt"
        self.stamps, self.files = read_index(root / "rgb.txt", root)
        named = re.search("|".join(_CAMERAS), " ".join([*read_table(root / "rgb.txt").preamble, root.resolve().name]))
        self._camera = _CAMERAS[named[0]] if named else None
        self.description = f"a TUM RGB-D sequence of the camera {named[0]}" if named else "a TUM RGB-D sequence"

    def calibration(self) -> Camera | None:
        return self._camera

    def true_poses(self) -> TruePoses:
        if not self.pose_file.is_file():
            raise NoTruthError(f"there is no {self.pose_file}")
        # Others use the layout too, some with the poses of a robot's base.
        return replace(read_pose_file(self.pose_file, len(self.files)), is_optical=self._camera is not None)

    def true_depths(self) -> DepthSource:
        index = self._root / "depth.txt"
        if not index.is_file():
            raise NoTruthError(f"there is no {index}")
        return DepthFiles(index.name, *read_index(index, self._root), _read_depth)


def find(folder: Path, camera: str) -> TumSequence | None:
    root = folder.parent if folder.name == "rgb" else folder
    return TumSequence(root) if (root / "rgb.txt").is_file() else None
