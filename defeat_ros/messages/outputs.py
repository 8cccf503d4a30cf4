"""Our topics, and a result as the messages on them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

import numpy as np

from defeat_ros.data import Depth, Frame, Keypoints, Output, Result
from defeat_ros.depth.obstacles import camera_from_scan, find_obstacles, scan
from defeat_ros.geometry import rigid
from defeat_ros.messages import store
from defeat_ros.messages.calibration import encode_camera
from defeat_ros.messages.clouds import encode_cloud, encode_keypoints, encode_scan
from defeat_ros.messages.images import encode_image
from defeat_ros.messages.poses import encode_links, encode_odometry, encode_pose
from defeat_ros.messages.store import Message, header
from defeat_ros.sensors.frame_tree import FrameTree, Link
from defeat_ros.sensors.mount import base_motion, camera_stance, for_tf
from defeat_ros.settings import Settings
from defeat_ros.views import previews
from defeat_ros.views.trail import Trail

NAMESPACE = "/defeat"


class Topic(NamedTuple):
    kind: str
    needs: Output


_DEPTH_TOPICS = {
    "image": store.IMAGE,
    "deviation": store.IMAGE,
    "labels": store.IMAGE,
    "camera_info": store.CAMERA_INFO,
    "color": store.IMAGE,
    "points": store.CLOUD,
}
STATIC_TF = "/tf_static"
TOPICS = {
    "keypoints": Topic(store.CLOUD, Output.KEYPOINTS),
    **{
        f"{prefix}/{name}": Topic(kind, Output.DEPTH)
        for prefix in ("depth", "relative_depth")
        for name, kind in _DEPTH_TOPICS.items()
    },
    "depth/obstacles": Topic(store.CLOUD, Output.DEPTH),
    "scan": Topic(store.SCAN, Output.DEPTH),
    "features/image": Topic(store.IMAGE, Output.FEATURES),
    "odom": Topic(store.ODOMETRY, Output.MOTION),
    "path": Topic(store.PATH, Output.MOTION),
    "/tf": Topic(store.TF, Output.MOTION),
    "preview/keypoints": Topic(store.IMAGE, Output.KEYPOINTS),
    "preview/depth": Topic(store.IMAGE, Output.DEPTH),
    "preview/features": Topic(store.IMAGE, Output.FEATURES),
}
"""By name, relative to the node's namespace."""


class Encoder:
    def __init__(self, settings: Settings, frames: FrameTree) -> None:
        self.settings, self._frames = settings, frames
        self._path_of = functools.lru_cache(maxsize=2)(lambda _: Trail[Message]())
        """By the trajectory's id. After one wild stamp, the trajectory before it goes on."""
        self.origin: np.ndarray | None = None
        """Where in the fixed frame the base is when a trajectory starts, if not at the origin."""
        self._keypoints: Keypoints | None = None
        self._scan_link: Link | None = None

    @property
    def offered(self) -> set[str]:
        return {topic for topic in TOPICS if topic != "/tf" or self.settings.odometry.publish_tf}

    def __call__(self, result: Result, topics: Container[str] = TOPICS) -> Iterator[tuple[str, Message]]:
        """Builds only the messages on `topics`. Those that a robot acts on come first."""
        offered = self.offered
        for topic, build in self._builders(result).items():
            if topic in topics and topic in offered:
                if topic == "scan":
                    yield from self._announce_scan_frame(result.frame)
                yield topic, build()

    def _announce_scan_frame(self, frame: Frame) -> Iterator[tuple[str, Message]]:
        axes = camera_from_scan(camera_stance(self._frames, frame.frame_id, self.settings))
        link = Link(frame.frame_id, _scan_frame(frame), rigid.transform(axes, np.zeros(3)))
        if not (self._scan_link and link.is_near(self._scan_link, 0)):
            self._scan_link = link
            yield STATIC_TF, encode_links(frame.stamp, [link])

    def _builders(self, result: Result) -> dict[str, Callable[[], Message]]:
        frame, keypoints, depth, features = result.frame, result.keypoints, result.depth, result.features
        head, builders = header(frame.stamp, frame.frame_id), dict[str, Callable[[], Message]]()
        if result.motion:
            base = base_motion(result.motion, frame.frame_id, self._frames, self.settings.odometry, self.origin)
            fixed = header(frame.stamp, base.link.parent)
            path = self._path_of(result.motion.trajectory)
            path.add(encode_pose(fixed, base.link.parent_from_child))
            builders["odom"] = lambda: encode_odometry(
                frame.stamp, base.link, base.pose_covariance, base.twist, base.twist_covariance
            )
            builders["/tf"] = lambda: encode_links(frame.stamp, [for_tf(base.link, self._frames)])
            builders["path"] = lambda: store.make(store.PATH, fixed, path.items)
        if depth:
            builders |= self._depth_builders(frame, depth)
        if keypoints is not None:
            builders["keypoints"] = lambda: encode_keypoints(head, keypoints)
            earlier, self._keypoints = self._keypoints, keypoints
            builders["preview/keypoints"] = lambda: encode_image(
                head, previews.draw_keypoints(frame, keypoints, earlier)
            )
        if features is not None:
            builders["features/image"] = lambda: encode_image(head, features)
            builders["preview/features"] = lambda: encode_image(head, previews.draw_features(features))
        return dict(sorted(builders.items(), key=lambda item: item[0].startswith("preview/")))

    def _depth_builders(self, frame: Frame, depth: Depth) -> dict[str, Callable[[], Message]]:
        """A blind robot sends no cloud and no scan. Even an empty one would keep Nav2's costmap current."""
        head, settings = header(frame.stamp, frame.frame_id), self.settings.depth
        stance, stride = camera_stance(self._frames, frame.frame_id, self.settings), settings.cloud_stride
        obstacles = functools.cache(lambda: find_obstacles(depth, stance, stride))

        def scan_message() -> Message:
            beams = scan(obstacles(), depth, stance, settings.scan_height)
            return encode_scan(header(frame.stamp, _scan_frame(frame)), *beams, settings.max_range)

        prefix, builders = "depth" if depth.metric else "relative_depth", dict[str, Callable[[], Message]]()
        if depth.metric and not depth.is_blind:
            builders["depth/obstacles"] = lambda: encode_cloud(head, depth, stride, obstacles().marked)
            builders["scan"] = scan_message
        builders[f"{prefix}/camera_info"] = lambda: encode_camera(head, depth.camera)
        images = {"image": depth.values, "deviation": depth.deviation, "labels": depth.labels, "color": depth.rgb}
        for name, image in images.items():
            if image is not None:
                builders[f"{prefix}/{name}"] = functools.partial(encode_image, head, image)
        if not depth.is_blind:
            builders[f"{prefix}/points"] = lambda: encode_cloud(head, depth, stride)
        builders["preview/depth"] = lambda: encode_image(head, previews.draw_depth(depth.values))
        return builders


def _scan_frame(frame: Frame) -> str:
    return f"{frame.frame_id}_defeat_scan"
