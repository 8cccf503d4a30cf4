"""EuRoC MAV, and TUM-VI in the same layout: `mav0/cam0/data.csv`, with a `sensor.yaml` for each sensor."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from defeat_ros.errors import InputError, one_line
from defeat_ros.geometry import rigid
from defeat_ros.recordings.datasets.sequence import PictureSequence, choose_camera, read_index
from defeat_ros.recordings.ground_truth import NoTruthError, TruePoses
from defeat_ros.recordings.pose_files import read_pose_file

_TRUTH_FOLDERS = "state_groundtruth_estimate0", "mocap0", "vicon0"
"""The best first."""


def body_from_sensor(file: Path, topic: str) -> np.ndarray | None:
    """EuRoC's `T_BS`, or the inverse of Kalibr's `T_cam_imu` for the camera on `topic`, if the file has either."""
    text = file.read_text("utf-8-sig", "replace")
    if "T_BS" not in text and "T_cam_imu" not in text:
        return None
    try:
        tree: Any = yaml.load(text.replace("%YAML:1.0", ""), yaml.BaseLoader)
        if "T_BS" in tree:
            return np.array(tree["T_BS"]["data"], float).reshape(4, 4)
        cameras = {name: each for name, each in tree.items() if "T_cam_imu" in each}
        for name, camera in cameras.items():
            if (
                len(cameras) == 1
                or name in topic.split("/")
                or topic.removesuffix("/compressed") == camera.get("rostopic")
            ):
                return rigid.inverse(np.array(camera["T_cam_imu"], float).reshape(4, 4))
    except (yaml.YAMLError, KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"cannot read the sensor's mount from {file}: {one_line(error)}") from error
    return None


class EurocSequence(PictureSequence):
    def __init__(self, camera: Path) -> None:
        self._camera, self.description = camera, f"{camera.name} of a sequence in EuRoC's layout"
        self.topic = f"/{camera.name}/image_raw"
        self.stamps, self.files = read_index(camera / "data.csv", camera / "data")
        pose_files = (camera.parent / name / "data.csv" for name in _TRUTH_FOLDERS)
        self.pose_file = next(filter(Path.is_file, pose_files), None)

    def calibration(self) -> Path | None:
        files = self._camera / "sensor.yaml", self._camera.parent.parent / "dso/camchain.yaml"
        return next(filter(Path.is_file, files), None)

    def true_poses(self) -> TruePoses:
        if self.pose_file is None:
            raise NoTruthError(f"{self._camera.parent} has none of the folders {', '.join(_TRUTH_FOLDERS)}")
        poses = replace(read_pose_file(self.pose_file, len(self.files)), source=self.pose_file.parent.name)
        calibration, tracked = self.calibration(), self.pose_file.with_name("sensor.yaml")
        body_from_camera = body_from_sensor(calibration, self.topic) if calibration else None
        if body_from_camera is None:
            return poses
        body_from_tracked = body_from_sensor(tracked, "") if tracked.is_file() else None
        tracked_from_body = np.eye(4) if body_from_tracked is None else rigid.inverse(body_from_tracked)
        return poses.of_camera(tracked_from_body @ body_from_camera)


def find(folder: Path, camera: str) -> EurocSequence | None:
    given = folder.parent if folder.name == "data" else folder
    indices = [index for root in (given / "mav0", given) for index in sorted(root.glob("cam[0-9]/data.csv"))]
    if given.name.startswith("cam") and (given / "data.csv").is_file():
        indices = [given / "data.csv"]
    chosen = choose_camera(given, [index.parent for index in indices], camera)
    return EurocSequence(chosen) if chosen else None
