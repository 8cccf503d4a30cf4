"""The inputs of the stand-alone `odometry` node. An image waits for its keypoints, but a pose for no depth."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import message_filters
import numpy as np
from rclpy.node import Node
from rclpy.time import Time

from defeat_ros.data import Keypoints
from defeat_ros.depth.maps import DepthMap
from defeat_ros.messages import store
from defeat_ros.messages.clouds import decode_keypoints
from defeat_ros.messages.images import decode_floats, decode_labels
from defeat_ros.messages.store import Message
from defeat_ros.nodes.inputs import Arrival
from defeat_ros.nodes.transport import listen
from defeat_ros.pipeline import Tracked

_QUEUE = 60


class _ByStamp:
    """Calls `deliver` with one item of each input, once all have one of the same stamp."""

    def __init__(self, count: int, deliver: Callable[..., None]) -> None:
        self._inputs = [message_filters.SimpleFilter() for _ in range(count)]
        self._synchroniser = message_filters.TimeSynchronizer(self._inputs, _QUEUE)
        self._synchroniser.registerCallback(lambda *parts: deliver(*(part.content for part in parts)))

    def add(self, index: int, stamp: int, content: Any) -> None:
        header = SimpleNamespace(stamp=Time(nanoseconds=stamp).to_msg())
        self._inputs[index].signalMessage(SimpleNamespace(header=header, content=content))

    def add_message(self, index: int, kind: str, data: bytes) -> None:
        message = store.deserialise(data, kind)
        self.add(index, store.stamp_of(message), message)


class Join:
    def __init__(
        self,
        node: Node,
        has_labels: bool,
        track: Callable[[Arrival, Keypoints], None],
        fuse: Callable[[Tracked, DepthMap], None],
    ) -> None:
        names = ["image", "deviation", "labels"] if has_labels else ["image", "deviation"]
        self._frames = _ByStamp(2, lambda arrival, cloud: track(arrival, decode_keypoints(cloud)))
        self._depths = _ByStamp(1 + len(names), lambda tracked, *images: fuse(tracked, _depth_map(*images)))
        listen(node, "stage/keypoints", store.CLOUD, functools.partial(self._frames.add_message, 1, store.CLOUD), 5)
        for prefix in ("depth", "relative_depth"):
            for index, name in enumerate(names, 1):
                heard = functools.partial(self._depths.add_message, index, store.IMAGE)
                listen(node, f"stage/{prefix}/{name}", store.IMAGE, heard, 5)

    def add_image(self, arrival: Arrival) -> None:
        self._frames.add(0, store.stamp_of(store.deserialise(arrival.data, arrival.kind)), arrival)

    def add_tracked(self, tracked: Tracked) -> None:
        self._depths.add(0, tracked.seen.frame.stamp, tracked)


def _depth_map(image: Message, deviation: Message, labels: Message | None = None) -> DepthMap:
    """What has no finite depth counts as far, and as unknown."""
    values = decode_floats(image)[..., 0]
    known = np.isfinite(values)
    values = np.where(known, values, 2 * values.max(where=known, initial=1e-3))
    relative = np.where(known, decode_floats(deviation)[..., 0] / values, np.float32(1))
    return DepthMap(np.log(values), relative, labels and decode_labels(labels))
