"""Ground truth: found in a bag, or read from a TUM or KITTI file. Only scoring may use this module."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from pathlib import Path

import numpy as np

from defeat_ros.errors import InputError, one_line
from defeat_ros.geometry import rigid
from defeat_ros.geometry.frame_tree import FrameTree
from defeat_ros.messages import store
from defeat_ros.messages.images import decode_depth
from defeat_ros.messages.poses import decode_link, decode_pose
from defeat_ros.messages.store import frame_name, stamp_of
from defeat_ros.recordings.bag import Bag

_POSE_TYPES = (
    store.POSE,
    store.ODOMETRY,
    "geometry_msgs/msg/PoseWithCovarianceStamped",
    "geometry_msgs/msg/TransformStamped",
)
_SOUNDS_TRUE = re.compile(r"truth|(^|[/_])gt($|[/_])|vicon|mocap|optitrack|vrpn", re.IGNORECASE)
_LONGEST_GAP = 250_000_000
_DEPTH_REACH = 20_000_000


@dataclass(frozen=True)
class TruePoses:
    source: str
    stamps: np.ndarray | None
    """Nanoseconds, rising. None for a KITTI file, which has one line for each frame."""
    poses: np.ndarray
    """(N, 4, 4) world_from_camera."""

    def at(self, stamp: int, number: int) -> np.ndarray | None:
        """Interpolated, but neither across a gap nor beyond the ends."""
        if self.stamps is None:
            return self.poses[number]
        after = int(np.searchsorted(self.stamps, stamp))
        for index in (after, after - 1):
            if 0 <= index < len(self.stamps) and abs(self.stamps[index] - stamp) < 1_000_000:
                return self.poses[index]
        if not 0 < after < len(self.stamps) or (gap := self.stamps[after] - self.stamps[after - 1]) > _LONGEST_GAP:
            return None
        return rigid.interpolate(self.poses[after - 1], self.poses[after], (stamp - self.stamps[after - 1]) / gap)


def _timed(source: str, poses: dict[int, np.ndarray]) -> TruePoses:
    return TruePoses(source, np.array(sorted(poses)), np.array([poses[stamp] for stamp in sorted(poses)]))


def read_pose_file(path: Path, frames: int) -> TruePoses:
    """Of the optical frame. TUM: seconds, position, quaternion x y z w. KITTI: the twelve numbers of a 3x4 matrix."""
    try:
        rows = [
            fields
            for line in path.read_text("utf-8-sig").splitlines()
            if (fields := line.partition("#")[0].replace(",", " ").split())
        ]
        table = np.array(rows, float)
        if table.ndim != 2 or table.shape[1] not in (8, 12) or not np.isfinite(table).all():
            raise ValueError("each line must have 8 finite numbers (TUM) or 12 (KITTI)")
        if table.shape[1] == 8:
            return _timed(
                path.name,
                {
                    round(Decimal(row[0]) * 10**9): rigid.from_quaternion(each[1:4], each[4:])
                    for row, each in zip(rows, table, strict=True)
                },
            )
    except (OSError, ValueError, InvalidOperation) as error:
        raise InputError(f"cannot read poses from {path}: {one_line(error)}") from error
    if len(table) != frames:
        raise InputError(f"{path} has {len(table)} poses without stamps, but the recording has {frames} frames")
    return TruePoses(
        path.name, None, np.array([rigid.transform(each[:, :3], each[:, 3]) for each in table.reshape(-1, 3, 4)])
    )


def _only(candidates: list[str], what: str, option: str) -> str:
    if len(candidates) > 1:
        raise InputError(f"several topics could be the true {what}, choose one with {option}: {', '.join(candidates)}")
    return candidates[0] if candidates else ""


def find_poses(bag: Bag, topic: str, camera_frame: str, tree: FrameTree, ignore: tuple[str, ...]) -> TruePoses | None:
    """On `topic`; else on the one whose name says so, the only pose topic, or TF. `ignore` names topics and frames."""
    candidates = sorted(
        name for name, kind in bag.topics.items() if kind in _POSE_TYPES and not name.startswith(ignore)
    )
    if topic and topic not in (*candidates, "/tf"):
        raise InputError(
            f"the truth '{topic}' is neither a file nor one of the bag's pose topics: {', '.join(candidates) or 'none'}"
        )
    topic = topic or _only([name for name in candidates if _SOUNDS_TRUE.search(name)] or candidates, "pose", "--truth")
    if topic in ("", "/tf"):
        return _from_tf(bag, camera_frame, tree, ignore)
    poses = {}
    for _, recorded, message in bag.messages([topic]):
        child = frame_name(getattr(message, "child_frame_id", "")) or camera_frame
        if (mount := tree.lookup(child, camera_frame)) is None:
            raise InputError(f"{topic} is the pose of '{child}', and /tf_static does not say where the camera is on it")
        poses[stamp_of(message) or recorded] = decode_pose(message) @ mount
    return _timed(topic, poses)


def _from_tf(bag: Bag, camera_frame: str, static: FrameTree, ignore: tuple[str, ...]) -> TruePoses | None:
    """The camera in the topmost frame, each time that the link which carries its static tree is updated."""
    base, base_from_camera = static.root(camera_frame)
    latest, poses = FrameTree(), {}
    for topic, _, message in bag.messages(["/tf_static", "/tf"]):
        for transform in message.transforms:
            link = decode_link(transform)
            if link.parent not in ignore and link.child not in ignore:
                latest.add(link, static=True)
                if topic == "/tf" and link.child == base:
                    top, top_from_base = latest.root(base)
                    poses[stamp_of(transform)] = top, top_from_base @ base_from_camera
    return (
        _timed(f"/tf, from {top}", {stamp: pose for stamp, (frame, pose) in poses.items() if frame == top})
        if poses
        else None
    )


class TrueDepths:
    """Ask with rising stamps. The depth must be registered to the camera's image, at any size."""

    def __init__(self, bag: Bag, topic: str, ignore: tuple[str, ...]) -> None:
        images = sorted(name for name, kind in bag.topics.items() if kind in (store.IMAGE, store.COMPRESSED_IMAGE))
        if topic and topic not in images:
            raise InputError(f"there are no depth images on {topic}; image topics: {', '.join(images)}")
        # A depth camera's own stream is from another viewpoint, unless its name says that it is aligned.
        candidates = [name for name in images if "depth" in name.lower() and not name.startswith(ignore)]
        named = [name for name in candidates if _SOUNDS_TRUE.search(name)] or [
            name for name in candidates if re.search("aligned|registered", name)
        ]
        self.source = topic or _only(named, "depth", "--truth-depth")
        self._messages: Iterator[store.Message] = (message for _, _, message in bag.messages([self.source]))
        self._next = next(self._messages, None)

    def at(self, stamp: int) -> np.ndarray | None:
        while self._next and stamp_of(self._next) < stamp - _DEPTH_REACH:
            self._next = next(self._messages, None)
        return decode_depth(self._next) if self._next and stamp_of(self._next) <= stamp + _DEPTH_REACH else None
