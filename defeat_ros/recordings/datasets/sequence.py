"""What every folder of pictures offers, and the folder that holds nothing else."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from defeat_ros.errors import InputError
from defeat_ros.geometry.camera import Camera
from defeat_ros.recordings.ground_truth import DepthSource, NoTruthError, TruePoses
from defeat_ros.recordings.stamps import stamps_in_column, stamps_in_names
from defeat_ros.recordings.tables import read_table
from defeat_ros.views.pictures import list_pictures


class PictureSequence:
    """One camera's pictures, in order. Calibration and truth are read only when they are asked for."""

    description = ""
    """Of the data set and the camera, for the log."""
    topic = ""
    """The camera's name in a calibration of several."""
    files: list[Path]
    stamps: list[int] | None
    """Nanoseconds, or None if the folder states no times."""
    pose_file: Path | None = None
    """What `true_poses` reads, if that is one file."""

    def calibration(self) -> Camera | Path | None:
        """The camera, or its calibration file."""
        return None

    def true_poses(self) -> TruePoses:
        raise NoTruthError("a plain folder of pictures has no true poses")

    def true_depths(self) -> DepthSource:
        raise NoTruthError("the folder has no true depth")


class PlainFolder(PictureSequence):
    def __init__(self, folder: Path) -> None:
        self.files = list_pictures(folder)
        self.stamps = stamps_in_names(self.files)
        if self.stamps:
            self.description = "pictures whose names are their stamps"
            self.files = [file for _, file in sorted(zip(self.stamps, self.files, strict=True))]
            self.stamps.sort()


def read_index(path: Path, folder: Path) -> tuple[list[int], list[Path]]:
    """The stamps and files in a list with a line for each: a time, then a name within `folder`."""
    table = read_table(path)
    if table.width() < 2:
        raise table.fault(table.rows[0], "it must hold a time and a file's name")
    return stamps_in_column(table), [folder / row.fields[1] for row in table.rows]


def choose_camera(given: Path, cameras: Sequence[Path], wanted: str) -> Path | None:
    """Of the `cameras` that exist: the one that was `given`, else the one that `wanted` names, else the first.

    `wanted` is the setting camera.topic, so both `cam1` and `/cam1/image_raw` name `cam1`.
    """
    cameras = [each for each in cameras if each.is_dir()]
    if given in cameras:
        return given
    named = [each for each in cameras if not wanted or each.name in wanted.split("/")]
    if cameras and not named:
        names = ", ".join(each.name for each in cameras)
        raise InputError(f"camera.topic is '{wanted}', but the cameras of {given} are: {names}")
    return named[0] if named else None
