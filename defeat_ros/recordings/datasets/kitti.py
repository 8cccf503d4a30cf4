"""KITTI: the odometry benchmark's `sequences/NN`, and the raw data's drives, rectified (`_sync`) or not."""

from __future__ import annotations

import functools
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from defeat_ros.errors import InputError
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Camera, Size
from defeat_ros.recordings.datasets.sequence import PictureSequence, choose_camera
from defeat_ros.recordings.ground_truth import DepthFiles, DepthSource, NoTruthError, TruePoses
from defeat_ros.recordings.pose_files import read_pose_file
from defeat_ros.recordings.stamps import read_dates, stamps_in_column
from defeat_ros.recordings.tables import read_table
from defeat_ros.views.pictures import list_pictures, picture_size

_EARTH_RADIUS = 6_378_137.0
_OXTS_POSE_FIELDS = 6
"""Latitude and longitude in degrees, altitude, then roll, pitch and yaw in radians."""


class _CalibrationFile:
    """Lines of `name: numbers`."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise NoTruthError(f"there is no {path}, which is in KITTI's download of the calibration")
        lines = (line.partition(":") for line in path.read_text("utf-8-sig", "replace").splitlines())
        self._path, self.values = path, {name.strip(): numbers.split() for name, _, numbers in lines}

    def matrix(self, name: str, *shape: int) -> np.ndarray:
        try:
            return np.array(self.values[name], float).reshape(shape)
        except (KeyError, ValueError):
            raise InputError(f"{self._path} lacks a line '{name}:' with {np.prod(shape)} numbers") from None

    def transform(self, suffix: str = "") -> np.ndarray:
        return rigid.transform(self.matrix(f"R{suffix}", 3, 3), self.matrix(f"T{suffix}", 3))


def _camera(size: Size, matrix: np.ndarray, distortion: tuple[float, ...] = ()) -> Camera:
    (fx, _, cx), (_, fy, cy) = matrix[:2, :3].tolist()
    return Camera(*size, fx, fy, cx, cy, distortion)


def _camera_from_first(projection: np.ndarray) -> np.ndarray:
    """Every rectified camera's 3x4 matrix projects points of camera 0, so its last column holds the baseline."""
    return rigid.transform(np.eye(3), np.linalg.solve(projection[:, :3], projection[:, 3]))


def _stamps_of(files: list[Path], stamps: list[int], source: Path) -> list[int]:
    """A file's name is its line in the list, even where other files were deleted."""
    for file in files:
        if not (file.stem.isdecimal() and int(file.stem) < len(stamps)):
            raise InputError(f"{source} has {len(stamps)} stamps, and none for {file.name}")
    return [stamps[int(file.stem)] for file in files]


def _scan_as_depth(camera: Camera, camera_from_lidar: np.ndarray, file: Path) -> np.ndarray:
    """The nearest point in each pixel. A scan is x, y, z and reflectance, in float32."""
    values = np.fromfile(file, "<f4")
    if len(values) % 4:
        raise InputError(f"the scan {file} is cut short")
    points = rigid.apply(camera_from_lidar, values.reshape(-1, 4)[:, :3])
    points = points[points[:, 2] > 0]
    pixels = np.rint(camera.pixels(points[:, :2] / points[:, 2:]))
    seen = camera.contains(pixels)
    columns, rows = pixels[seen].astype(int).T
    depth = np.full((camera.height, camera.width), np.nan, np.float32)
    np.fmin.at(depth, (rows, columns), points[seen, 2].astype(np.float32))
    return depth


class _KittiSequence(PictureSequence):
    stamps: list[int]

    def _lidar_depths(self, folder: Path, camera: Camera, camera_from_lidar: np.ndarray) -> DepthSource:
        scans = [folder / f"{file.stem}.bin" for file in self.files]
        return DepthFiles("Velodyne", self.stamps, scans, functools.partial(_scan_as_depth, camera, camera_from_lidar))


class OdometrySequence(_KittiSequence):
    pose_file: Path

    def __init__(self, camera: Path) -> None:
        root = self._root = camera.parent
        self._projection, self.description = f"P{camera.name[-1]}", f"{camera.name} of a KITTI odometry sequence"
        self._times, self.files = stamps_in_column(read_table(root / "times.txt")), list_pictures(camera)
        self.stamps = _stamps_of(self.files, self._times, root / "times.txt")
        usual = root.parent.parent / "poses" / f"{root.name}.txt"
        self.pose_file = next(filter(Path.is_file, [usual, root / "poses.txt", root / usual.name]), usual)

    def calibration(self) -> Camera | None:
        if not (self._root / "calib.txt").is_file():
            return None
        return _camera(picture_size(self.files[0]), self._calibration.matrix(self._projection, 3, 4))

    @functools.cached_property
    def _calibration(self) -> _CalibrationFile:
        return _CalibrationFile(self._root / "calib.txt")

    @property
    def _camera_from_first(self) -> np.ndarray:
        return _camera_from_first(self._calibration.matrix(self._projection, 3, 4))

    def true_poses(self) -> TruePoses:
        if not self.pose_file.is_file():
            raise NoTruthError(f"there is no {self.pose_file}: poses are a download of their own, for 00 to 10 only")
        read = read_pose_file(self.pose_file, len(self._times))
        poses = TruePoses.timed(read.source, self._times, read.poses) if read.stamps is None else read
        return poses.of_camera(np.eye(4) if self._projection == "P0" else rigid.inverse(self._camera_from_first))

    def true_depths(self) -> DepthSource:
        folder, camera = self._root / "velodyne", self.calibration()
        if not (folder.is_dir() and camera and "Tr" in self._calibration.values):
            raise NoTruthError(f"true depth needs {folder}, and the line 'Tr:' in calib.txt")
        matrix = self._calibration.matrix("Tr", 3, 4)
        first_from_lidar = rigid.transform(matrix[:, :3], matrix[:, 3])
        return self._lidar_depths(folder, camera, self._camera_from_first @ first_from_lidar)


class RawSequence(_KittiSequence):
    def __init__(self, camera: Path) -> None:
        root = self._root = camera.parent
        self._number, self.description = camera.name[-2:], f"{camera.name} of a KITTI raw drive"
        self.files = list_pictures(camera / "data")
        self.stamps = _stamps_of(self.files, read_dates(camera / "timestamps.txt"), camera / "timestamps.txt")
        self._calibrations = root if (root / "calib_cam_to_cam.txt").is_file() else root.parent

    @functools.cached_property
    def _cameras(self) -> _CalibrationFile:
        return _CalibrationFile(self._calibrations / "calib_cam_to_cam.txt")

    def _size(self, name: str) -> Size:
        width, height = self._cameras.matrix(f"{name}_{self._number}", 2)
        return int(width), int(height)

    @functools.cached_property
    def _is_rectified(self) -> bool:
        if picture_size(self.files[0]) == self._size("S_rect"):
            return not self._root.name.endswith("_extract")
        return picture_size(self.files[0]) != self._size("S")

    def _camera(self) -> Camera:
        cameras, number = self._cameras, self._number
        if self._is_rectified:
            return _camera(self._size("S_rect"), cameras.matrix(f"P_rect_{number}", 3, 4))
        distortion = tuple(cameras.matrix(f"D_{number}", 5).tolist())
        return _camera(self._size("S"), cameras.matrix(f"K_{number}", 3, 3), distortion)

    def calibration(self) -> Camera | None:
        return self._camera() if (self._calibrations / "calib_cam_to_cam.txt").is_file() else None

    def _camera_from_lidar(self) -> np.ndarray:
        cameras, first_from_lidar = self._cameras, _CalibrationFile(self._calibrations / "calib_velo_to_cam.txt")
        if not self._is_rectified:
            return cameras.transform(f"_{self._number}") @ first_from_lidar.transform()
        rectification = rigid.transform(cameras.matrix("R_rect_00", 3, 3), np.zeros(3))
        baseline = _camera_from_first(cameras.matrix(f"P_rect_{self._number}", 3, 4))
        return baseline @ rectification @ first_from_lidar.transform()

    def true_poses(self) -> TruePoses:
        times, files = self._root / "oxts/timestamps.txt", sorted(self._root.glob("oxts/data/[!.]*.txt"))
        if not (files and times.is_file()):
            raise NoTruthError(f"there are no GPS and IMU readings with their stamps in {times.parent}")
        lidar_from_imu = _CalibrationFile(self._calibrations / "calib_imu_to_velo.txt").transform()
        poses = TruePoses.timed("oxts", _stamps_of(files, read_dates(times), times), _oxts_poses(files))
        return poses.of_camera(rigid.inverse(self._camera_from_lidar() @ lidar_from_imu))

    def true_depths(self) -> DepthSource:
        folder = self._root / "velodyne_points/data"
        if not (any(folder.glob("*.bin")) and self._is_rectified):
            raise NoTruthError(f"true depth needs the scans of a synchronised drive in {folder}")
        return self._lidar_depths(folder, self._camera(), self._camera_from_lidar())


def _oxts_reading(file: Path) -> list[float]:
    table = read_table(file)
    if table.width() < _OXTS_POSE_FIELDS:
        raise table.fault(table.rows[0], "it must begin with latitude, longitude, altitude, roll, pitch and yaw")
    return [float(table.number(table.rows[0], column)) for column in range(_OXTS_POSE_FIELDS)]


def _oxts_poses(files: list[Path]) -> list[np.ndarray]:
    """East, north and up, by the Mercator projection that is true to scale where the drive starts."""
    readings = np.array([_oxts_reading(file) for file in files])
    latitude, longitude = np.radians(readings[:, :2]).T
    radius = _EARTH_RADIUS * np.cos(latitude[0])
    positions = np.column_stack([radius * longitude, radius * np.arcsinh(np.tan(latitude)), readings[:, 2]])
    rotations = Rotation.from_euler("xyz", readings[:, 3:]).as_matrix()
    return list(map(rigid.transform, rotations, positions - positions[0]))


def find_odometry(folder: Path, camera: str) -> OdometrySequence | None:
    """The left cameras come first, and of them the grey one, which the benchmark's poses are of."""
    root = folder.parent if folder.name.startswith("image_") else folder
    if not (root / "times.txt").is_file():
        return None
    cameras = [root / f"image_{number}" for number in "0213"]
    chosen = choose_camera(folder, cameras, camera) if folder in (root, *cameras) else None
    return OdometrySequence(chosen) if chosen else None


def find_raw(folder: Path, camera: str) -> RawSequence | None:
    """The left cameras come first, and of them the colour one."""
    given = folder.parent if folder.name == "data" else folder
    root = given.parent if given.name.startswith("image_") else given
    cameras = [each for number in "2031" if ((each := root / f"image_0{number}") / "timestamps.txt").is_file()]
    chosen = choose_camera(given, cameras, camera) if given in (root, *cameras) else None
    return RawSequence(chosen) if chosen else None
