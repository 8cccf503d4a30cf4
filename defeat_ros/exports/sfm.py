"""Images, features, matches and poses in the forms that hloc and COLMAP read."""

from __future__ import annotations

import contextlib
import importlib.util
import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

import h5py
import numpy as np

from defeat_ros.data import Keypoints, Result
from defeat_ros.tracking.matching import mutual_neighbours
from defeat_ros.views.pictures import pack

if TYPE_CHECKING:
    from defeat_ros.exports.colmap import Colmap

log = logging.getLogger(__name__)
_GAPS = (1, 2, 4, 8, 16)
"""Each frame is matched with the frames this far before it."""
_LEAST_COSINE = 0.6


def _colmap_files(folder: Path) -> AbstractContextManager[Colmap | None]:
    """pycolmap has no build for Arm. hloc's files need none."""
    if not importlib.util.find_spec("pycolmap"):
        log.warning("pycolmap is not installed, so sfm/ gets hloc's files, but not COLMAP's database and poses")
        return contextlib.nullcontext()
    from defeat_ros.exports.colmap import colmap_files

    return colmap_files(folder, folder / "pairs.txt")


@contextlib.contextmanager
def sfm_files(folder: Path) -> Iterator[Callable[[Result], None]]:
    """Give it results with frames at full size. Those of a second trajectory must come without their motion."""
    (folder / "images").mkdir(parents=True)
    earlier = deque[tuple[str, int, Keypoints]](maxlen=max(_GAPS))

    def add(result: Result) -> None:
        frame, keypoints, motion = result.frame, result.keypoints, result.motion
        assert keypoints is not None and frame.reduction == 1
        name, number = f"{frame.number:06d}.jpg", frame.number + 1
        (folder / "images" / name).write_bytes(pack(frame.rgb).data)
        group = features.create_group(name)
        group["keypoints"], group["descriptors"] = keypoints.xy, keypoints.descriptors.T.astype(np.float16)
        group["keypoint_scores"], group["image_size"] = keypoints.scores, frame.size
        if colmap:
            pose = motion.start_from_camera if motion and motion.is_mappable else None
            colmap.add(name, number, frame, keypoints, pose)
        for other_name, other_number, other in (earlier[-gap] for gap in _GAPS if gap <= len(earlier)):
            theirs, ours = mutual_neighbours(other.descriptors, keypoints.descriptors, _LEAST_COSINE)
            partners, scores = np.full(len(other), -1, np.int16), np.zeros(len(other), np.float16)
            partners[theirs], scores[theirs] = ours, (other.descriptors[theirs] * keypoints.descriptors[ours]).sum(1)
            pair = matches.create_group(f"{other_name}/{name}")
            pair["matches0"], pair["matching_scores0"] = partners, scores
            pairs.write(f"{other_name} {name}\n")
            if colmap:
                colmap.add_matches(other_number, number, np.stack([theirs, ours], 1))
        earlier.append((name, number, keypoints))

    with (
        _colmap_files(folder) as colmap,
        h5py.File(folder / "features.h5", "w") as features,
        h5py.File(folder / "matches.h5", "w") as matches,
        (folder / "pairs.txt").open("w") as pairs,
    ):
        yield add
