"""True poses and depths in a bag."""

from __future__ import annotations

import contextlib
import copy
import re
from collections.abc import Collection, Iterator

import numpy as np

from defeat_ros.errors import InputError
from defeat_ros.messages import store
from defeat_ros.messages.images import decode_depth
from defeat_ros.messages.poses import decode_link, decode_pose
from defeat_ros.messages.store import frame_name, stamp_of
from defeat_ros.recordings.bag import Bag
from defeat_ros.recordings.ground_truth import DEPTH_REACH, NoTruthError, TruePoses
from defeat_ros.sensors.frame_tree import FrameTree, Link

_POSE_TYPES = (
    store.POSE,
    store.ODOMETRY,
    "geometry_msgs/msg/PoseWithCovarianceStamped",
    "geometry_msgs/msg/TransformStamped",
)
_SOUNDS_TRUE = re.compile(r"truth|(^|[/_])gt($|[/_])|vicon|mocap|optitrack|vrpn|leica", re.IGNORECASE)


def _only(candidates: list[str], what: str, option: str) -> str:
    if len(candidates) > 1:
        raise InputError(f"several topics could be the true {what}, choose one with {option}: {', '.join(candidates)}")
    return candidates[0] if candidates else ""


def find_poses(
    bag: Bag,
    asked: str,
    camera_frame: str,
    tree: FrameTree,
    ignore: tuple[str, ...],
    tf_topics: Collection[str] = ("/tf",),
) -> TruePoses:
    """On the topic `asked`, or whose name says so, or the only one, or TF. `ignore` names topics and frames."""
    others = {name: kind for name, kind in sorted(bag.topics.items()) if not name.startswith(ignore)}
    candidates = [name for name, kind in others.items() if kind in _POSE_TYPES]
    topic = asked and f"/{asked.lstrip('/')}"
    if topic and topic not in (*candidates, *tf_topics):
        listed = ", ".join(candidates) or "none"
        raise InputError(f"the truth '{asked}' is neither a file nor one of the bag's pose topics: {listed}")
    topic = topic or _only([name for name in candidates if _SOUNDS_TRUE.search(name)] or candidates, "pose", "--truth")
    if topic in candidates:
        return _from_topic(bag, topic, camera_frame, tree)
    if poses := _from_tf(bag, [topic] if topic else tf_topics, camera_frame, tree, ignore):
        return poses
    reason = f"nothing on {topic or 'TF'} moves '{tree.root(camera_frame)[0]}'"
    if not topic:
        reason = f"the bag has no pose or odometry topic but ours and the wheels', and {reason}"
    for name, kind in others.items():
        if _SOUNDS_TRUE.search(name) and kind not in (*_POSE_TYPES, store.IMAGE, store.COMPRESSED_IMAGE):
            reason += f"; {name} is a {kind}, which is no stamped pose"
    raise NoTruthError(reason)


def _from_topic(bag: Bag, topic: str, camera_frame: str, tree: FrameTree) -> TruePoses:
    stamps, poses, child = [], [], ""
    for _, recorded, message in bag.messages([topic]):
        child = frame_name(getattr(message, "child_frame_id", ""))
        mount = tree.lookup(child or camera_frame, camera_frame)
        if mount is None:
            raise InputError(
                f"{topic} is the pose of '{child}', and no fixed transform in the bag says where the camera "
                f"'{camera_frame}' is on it: give the camera's poses as a file, with --truth"
            )
        with contextlib.suppress(InputError):  # Motion capture sends NaN or zeros while its markers are hidden.
            poses.append(decode_pose(message) @ mount)
            stamps.append(stamp_of(message) or recorded)
    if not poses:
        raise NoTruthError(f"no message on {topic} holds a valid pose")
    truth = TruePoses.timed(topic, stamps, poses)
    return truth.of_camera(np.eye(4)) if child not in ("", camera_frame) else truth


def _links(bag: Bag, topics: Collection[str], ignore: tuple[str, ...]) -> Iterator[tuple[int, Link]]:
    for _, recorded, message in bag.messages(topics):
        for transform in message.transforms:
            try:
                link = decode_link(transform)
            except InputError:  # tf2 drops such a transform too.
                continue
            if link.parent not in ignore and link.child not in ignore:
                yield stamp_of(transform) or recorded, link


def _from_tf(
    bag: Bag, topics: Collection[str], camera_frame: str, tree: FrameTree, ignore: tuple[str, ...]
) -> TruePoses | None:
    """The camera in the topmost frame, each time that the link which carries its fixed tree is updated."""
    tree = copy.deepcopy(tree)
    for _, link in _links(bag, topics, ignore):
        tree.add(link, static=False)  # Only the whole bag shows which links never move.
    base, base_from_camera = tree.root(camera_frame)
    top, poses = "", dict[str, dict[int, np.ndarray]]()
    for stamp, link in _links(bag, topics, ignore):
        tree.add(link, static=True)
        if link.child == base:
            top, top_from_base = tree.root(base)
            poses.setdefault(top, {})[stamp] = top_from_base @ base_from_camera
    return TruePoses.timed(f"/tf, from {top}", list(poses[top]), list(poses[top].values())) if poses else None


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
        if not self.source:
            doubt = f"name {' or '.join(candidates)} with --truth-depth, if it is in the view of the camera's image"
            raise NoTruthError(doubt if candidates else "the bag has no depth topic")
        self._messages: Iterator[store.Message] = (message for _, _, message in bag.messages([self.source]))
        self._next = next(self._messages, None)

    def at(self, stamp: int) -> np.ndarray | None:
        while self._next and stamp_of(self._next) < stamp - DEPTH_REACH:
            self._next = next(self._messages, None)
        return decode_depth(self._next) if self._next and stamp_of(self._next) <= stamp + DEPTH_REACH else None
