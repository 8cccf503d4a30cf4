"""Our topics, and a result as the messages on them."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

import numpy as np

from defeat_ros import previews
from defeat_ros.data import Keypoints, Output, Result
from defeat_ros.geometry.frame_tree import FrameTree
from defeat_ros.messages import store
from defeat_ros.messages.calibration import encode_camera
from defeat_ros.messages.clouds import encode_cloud, encode_keypoints
from defeat_ros.messages.images import encode_image
from defeat_ros.messages.poses import encode_links, encode_odometry, encode_pose
from defeat_ros.messages.store import Message, header
from defeat_ros.odometry.mount import base_motion, for_tf
from defeat_ros.settings import Settings
from defeat_ros.trail import Trail

NAMESPACE = "/defeat"


class Topic(NamedTuple):
    kind: str
    needs: Output


_DEPTH_TOPICS = {"image": store.IMAGE, "camera_info": store.CAMERA_INFO, "color": store.IMAGE, "points": store.CLOUD}
TOPICS = {
    "keypoints": Topic(store.CLOUD, Output.KEYPOINTS),
    **{
        f"{prefix}/{name}": Topic(kind, Output.DEPTH)
        for prefix in ("depth", "relative_depth")
        for name, kind in _DEPTH_TOPICS.items()
    },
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
        self.settings, self._frames, self._path = settings, frames, Trail[Message]()
        self.origin: np.ndarray | None = None
        """Where in the fixed frame the base is when a trajectory starts, if not at the origin."""
        self._keypoints: Keypoints | None = None

    @property
    def offered(self) -> set[str]:
        return {topic for topic in TOPICS if topic != "/tf" or self.settings.odometry.publish_tf}

    def __call__(self, result: Result, topics: Container[str] = TOPICS) -> Iterator[tuple[str, Message]]:
        """Builds only the messages on `topics`. Those that a robot acts on come first."""
        for topic, build in self._builders(result).items():
            if topic in topics and topic in self.offered:
                yield topic, build()

    def _builders(self, result: Result) -> dict[str, Callable[[], Message]]:
        frame, keypoints, depth, features = result.frame, result.keypoints, result.depth, result.features
        head, builders = header(frame.stamp, frame.frame_id), dict[str, Callable[[], Message]]()
        if result.motion:
            base = base_motion(result.motion, frame.frame_id, self._frames, self.settings.odometry, self.origin)
            fixed = header(frame.stamp, base.link.parent)
            if result.motion.at_origin:
                self._path = Trail[Message]()
            self._path.add(encode_pose(fixed, base.link.parent_from_child))
            builders["odom"] = lambda: encode_odometry(
                frame.stamp, base.link, base.pose_covariance, base.twist, base.twist_covariance
            )
            builders["/tf"] = lambda: encode_links(frame.stamp, [for_tf(base.link, self._frames)])
            builders["path"] = lambda: store.make(store.PATH, fixed, self._path.items)
        if depth:
            prefix = "depth" if depth.metric else "relative_depth"
            builders[f"{prefix}/camera_info"] = lambda: encode_camera(head, depth.camera)
            builders[f"{prefix}/image"] = lambda: encode_image(head, depth.values)
            builders[f"{prefix}/color"] = lambda: encode_image(head, depth.rgb)
            builders[f"{prefix}/points"] = lambda: encode_cloud(head, depth, self.settings.depth.cloud_stride)
            builders["preview/depth"] = lambda: encode_image(head, previews.draw_depth(depth.values))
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
