"""Matching accuracy on a folder in the HPatches layout: scenes with `1.*`, `N.*` and `H_1_N`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from defeat_ros.data import Keypoints
from defeat_ros.errors import InputError, one_line
from defeat_ros.geometry.camera import homogeneous
from defeat_ros.tracking.matching import mutual_neighbours
from defeat_ros.views.pictures import list_pictures, read_picture


def find_scenes(folder: Path) -> list[Path]:
    return sorted({file.parent for pattern in ("H_1_*", "*/H_1_*") for file in folder.glob(pattern)})


def _score_scene(scene: Path, detect: Callable[[np.ndarray], Keypoints]) -> list[dict[str, float]]:
    pictures = {file.stem: file for file in list_pictures(scene)}
    rows, first = [], None
    for file in sorted(scene.glob("H_1_*")):
        try:
            homography, other = (
                np.loadtxt(file, encoding="utf-8-sig").reshape(3, 3),
                pictures[file.stem.removeprefix("H_1_")],
            )
            first = detect(read_picture(pictures["1"])) if first is None else first
        except (ValueError, KeyError) as error:
            raise InputError(f"{file} must be a 3x3 matrix, beside both of its pictures: {one_line(error)}") from error
        second = detect(read_picture(other))
        ours, theirs = mutual_neighbours(first.descriptors, second.descriptors)
        moved = homogeneous(first.xy[ours]) @ homography.T
        errors = np.linalg.norm(moved[:, :2] / moved[:, 2:] - second.xy[theirs], axis=1)
        accuracies = {
            f"accuracy_{pixels}px": float(np.sum(errors <= pixels) / max(len(errors), 1)) for pixels in (1, 3, 5)
        }
        rows.append(accuracies | {"matches": len(errors), "right_matches_3px": int(np.sum(errors <= 3))})
    return rows


def score_pairs(scenes: list[Path], detect: Callable[[np.ndarray], Keypoints]) -> dict[str, Any]:
    """Means over pairs, of mutual nearest neighbours."""
    rows = {scene.name: _score_scene(scene, detect) for scene in tqdm(scenes, "Matching", disable=None)}

    def means(pairs: list[dict[str, float]]) -> dict[str, float]:
        return {"pairs": len(pairs)} | {name: float(np.mean([pair[name] for pair in pairs])) for name in pairs[0]}

    return {
        "matching": means([pair for pairs in rows.values() for pair in pairs]),
        "scenes": {name: means(pairs) for name, pairs in rows.items()},
    }
