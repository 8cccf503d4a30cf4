"""Images, features, matches and poses in the forms that hloc and COLMAP read."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

import h5py
import numpy as np
import pycolmap

from defeat_ros.data import Frame, Keypoints, Result
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Camera, Size
from defeat_ros.odometry.matching import mutual_neighbours
from defeat_ros.pictures import pack

_GAPS = (1, 2, 4, 8, 16)
"""Each frame is matched with the frames this far before it."""
_LEAST_COSINE = 0.6
_HALF_PIXEL = 0.5
"""COLMAP puts the first pixel's centre here. hloc, like us, puts it at 0."""


def _colmap_camera(camera: Camera | None, size: Size, number: int) -> pycolmap.Camera:
    if camera is None:
        return pycolmap.Camera.create_from_model_name(number, "SIMPLE_RADIAL", 1.2 * max(size), *size)
    model, count = (
        ("PINHOLE", 0) if camera.is_pinhole else ("OPENCV_FISHEYE", 4) if camera.fisheye else ("FULL_OPENCV", 8)
    )
    centre = camera.cx + _HALF_PIXEL, camera.cy + _HALF_PIXEL
    numbers = [camera.fx, camera.fy, *centre, *camera.coefficients(count)]
    return pycolmap.Camera(
        camera_id=number, model=model, width=size[0], height=size[1], params=numbers, has_prior_focal_length=True
    )


class _Colmap:
    """A database with every frame, and a model with our poses and no points."""

    def __init__(self, database: pycolmap.Database) -> None:
        self._database, self.model = database, pycolmap.Reconstruction()
        self._cameras: dict[tuple[Camera | None, Size], int] = {}

    def add(self, name: str, number: int, frame: Frame, keypoints: Keypoints, pose: np.ndarray | None) -> None:
        lens = self._cameras.setdefault((frame.camera, frame.size), len(self._cameras) + 1)
        if not self.model.exists_camera(lens):
            self.model.add_camera_with_trivial_rig(camera := _colmap_camera(frame.camera, frame.size, lens))
            self._database.write_camera(camera, use_camera_id=True)
            self._database.write_rig(self.model.rig(lens), use_rig_id=True)
        image = pycolmap.Image(name=name, camera_id=lens, image_id=number)
        if pose is None:
            self.model.add_image_with_trivial_frame(image)
        else:
            self.model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(rigid.inverse(pose)[:3]))
        self._database.write_frame(self.model.frame(number), use_frame_id=True)
        self._database.write_image(self.model.image(number), use_image_id=True)
        self._database.write_keypoints(number, keypoints.xy + np.float32(_HALF_PIXEL))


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
        colmap.add(name, number, frame, keypoints, motion.start_from_camera if motion and motion.is_mappable else None)
        for other_name, other_number, other in (earlier[-gap] for gap in _GAPS if gap <= len(earlier)):
            theirs, ours = mutual_neighbours(other.descriptors, keypoints.descriptors, _LEAST_COSINE)
            partners, scores = np.full(len(other), -1, np.int16), np.zeros(len(other), np.float16)
            partners[theirs], scores[theirs] = ours, (other.descriptors[theirs] * keypoints.descriptors[ours]).sum(1)
            pair = matches.create_group(f"{other_name}/{name}")
            pair["matches0"], pair["matching_scores0"] = partners, scores
            pairs.write(f"{other_name} {name}\n")
            database.write_matches(other_number, number, np.stack([theirs, ours], 1).astype(np.uint32))
        earlier.append((name, number, keypoints))

    with (
        h5py.File(folder / "features.h5", "w") as features,
        h5py.File(folder / "matches.h5", "w") as matches,
        (folder / "pairs.txt").open("w") as pairs,
        pycolmap.Database.open(folder / "database.db") as database,
    ):
        colmap = _Colmap(database)
        yield add
    pycolmap.logging.minloglevel = int(pycolmap.logging.ERROR)
    pycolmap.verify_matches(folder / "database.db", folder / "pairs.txt")
    (folder / "poses").mkdir()
    colmap.model.write_text(folder / "poses")
