"""Finding the truth of a recording of any kind, or why there is none. Only scoring may use this module."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from defeat_ros.errors import InputError
from defeat_ros.evaluation.axes import Mounts, possible_mounts
from defeat_ros.evaluation.bag_truth import TrueDepths, find_poses
from defeat_ros.recordings.bag_recording import BagRecording
from defeat_ros.recordings.datasets.euroc import body_from_sensor
from defeat_ros.recordings.folder_recording import FolderRecording
from defeat_ros.recordings.ground_truth import DepthSource, NoTruthError, TruePoses
from defeat_ros.recordings.pose_files import read_pose_file
from defeat_ros.recordings.recording import Recording
from defeat_ros.recordings.stamps import SECOND
from defeat_ros.settings import Settings

_SAME_RATE = 0.02


@dataclass
class Truth:
    poses: TruePoses | None = None
    depths: DepthSource | None = None
    mounts: Mounts | None = None
    """The frames that the poses may be of, unless that is known."""
    missing: dict[str, str] = field(default_factory=dict)
    """Why the `trajectory` or the `depth` has no truth."""


def find_truth(recording: Recording, settings: Settings, pose_source: str, depth_topic: str, namespace: str) -> Truth:
    """`pose_source` is a file or a topic; it and `depth_topic` may be empty. `namespace` holds our own topics."""
    truth, camera_frame = Truth(), next(iter(recording)).frame_id
    # Neither our own outputs nor the wheels that give us our scale can be the truth.
    wheels = recording.wheel_topic if isinstance(recording, BagRecording) else ""
    ours = (f"/{namespace.strip('/')}/", settings.odometry.odom_frame, *filter(None, [wheels]))
    try:
        truth.poses = _poses(recording, pose_source, camera_frame, ours)
    except NoTruthError as error:
        if pose_source:
            raise
        truth.missing["trajectory"] = f"{error}. Give true poses with --truth"
    try:
        truth.depths = _depths(recording, depth_topic, ours)
    except NoTruthError as error:
        truth.missing["depth"] = str(error)
    if truth.poses:
        _check_invented_stamps(recording, truth.poses)
    if truth.poses and not truth.poses.is_optical:
        calibration = settings.camera.calibration
        imu = body_from_sensor(Path(calibration).expanduser(), recording.stream.image_topic) if calibration else None
        truth.mounts = possible_mounts(recording.robot.frames, camera_frame, imu)
    return truth


def _poses(recording: Recording, source: str, camera_frame: str, ours: tuple[str, ...]) -> TruePoses:
    file = Path(source).expanduser()
    if isinstance(recording, FolderRecording):
        own = recording.sequence.pose_file
        if not source or (own and own.resolve() == file.resolve()):
            return recording.sequence.true_poses()
    if file.is_file():
        return read_pose_file(file, recording.length)
    if isinstance(recording, BagRecording):
        return find_poses(recording.bag, source, camera_frame, recording.robot.frames, ours, recording.tf_topics)
    raise NoTruthError(f"there is no file {file}" if source else "a video has no true poses")


def _depths(recording: Recording, topic: str, ours: tuple[str, ...]) -> DepthSource:
    if isinstance(recording, BagRecording):
        return TrueDepths(recording.bag, topic, ours)
    if topic:
        raise InputError(f"--truth-depth names a topic, but {recording.path} is not a bag")
    if isinstance(recording, FolderRecording):
        return recording.sequence.true_depths()
    raise NoTruthError("a video has no true depth")


def _check_invented_stamps(recording: Recording, poses: TruePoses) -> None:
    """A rate that nobody chose must not pair frames with poses, unless the poses bear it out."""
    rate, stamps = recording.invented_rate, poses.stamps
    if stamps is None or len(stamps) < 2 or rate != Settings().camera.rate:
        return
    steps = np.median(np.diff(stamps)), (stamps[-1] - stamps[0]) / max(1, recording.length - 1)
    if stamps[0] > SECOND or all(abs(step * rate / SECOND - 1) > _SAME_RATE for step in steps):
        raise InputError(
            f"{recording.path} states no times, so its frames cannot be paired with the stamps in {poses.source}: "
            "name each picture by its stamp, or set camera.rate and start the poses' stamps at 0"
        )
