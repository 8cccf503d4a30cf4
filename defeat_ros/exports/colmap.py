"""A COLMAP database with every frame, and a model with our poses and no points."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pycolmap

from defeat_ros.data import Frame, Keypoints
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Camera, Size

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


class Colmap:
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

    def add_matches(self, first: int, second: int, indices: np.ndarray) -> None:
        """`indices` is (N, 2), into the keypoints of the two frames."""
        self._database.write_matches(first, second, indices.astype(np.uint32))


@contextlib.contextmanager
def colmap_files(folder: Path, pairs: Path) -> Iterator[Colmap]:
    """`pairs` must list the matched images, and be closed, by the end."""
    with pycolmap.Database.open(folder / "database.db") as database:
        yield (colmap := Colmap(database))
    pycolmap.logging.minloglevel = int(pycolmap.logging.ERROR)
    pycolmap.verify_matches(folder / "database.db", pairs)
    (folder / "poses").mkdir()
    colmap.model.write_text(folder / "poses")
