"""The inputs of the stand-alone `odometry` node: each image, with its keypoints and depth from the other nodes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

import message_filters
import numpy as np
from rclpy.node import Node
from rclpy.time import Time

from defeat_ros.data import Keypoints
from defeat_ros.messages import store
from defeat_ros.messages.clouds import decode_keypoints
from defeat_ros.messages.images import decode_floats
from defeat_ros.nodes.inputs import Arrival
from defeat_ros.nodes.transport import listen

_QUEUE = 60


@dataclass(frozen=True)
class Stages:
    keypoints: Keypoints
    nearness: np.ndarray


class Join:
    def __init__(self, node: Node, max_range: float, deliver: Callable[[Arrival, Stages], None]) -> None:
        self._inputs = [message_filters.SimpleFilter() for _ in range(3)]
        self._synchroniser = message_filters.TimeSynchronizer(self._inputs, _QUEUE)
        self._synchroniser.registerCallback(self._joined)
        self._deliver, self._max_range = deliver, max_range
        listen(node, "stage/keypoints", store.CLOUD, lambda data: self._add(1, data, store.CLOUD), 5)
        for topic in ("stage/depth/image", "stage/relative_depth/image"):
            listen(node, topic, store.IMAGE, lambda data: self._add(2, data, store.IMAGE), 5)

    def add_image(self, arrival: Arrival) -> None:
        self._add(0, arrival.data, arrival.kind, arrival)

    def _add(self, index: int, data: bytes, kind: str, arrival: Arrival | None = None) -> None:
        message = store.deserialise(data, kind)
        stamp = Time(nanoseconds=store.stamp_of(message)).to_msg()
        self._inputs[index].signalMessage(
            SimpleNamespace(header=SimpleNamespace(stamp=stamp), content=arrival or message)
        )

    def _joined(self, image: SimpleNamespace, keypoints: SimpleNamespace, depth: SimpleNamespace) -> None:
        values = decode_floats(depth.content)[..., 0]
        finite = values[np.isfinite(values)]
        typical = float(np.median(finite)) if finite.size else self._max_range
        nearness = 1 / np.nan_to_num(values, nan=typical, posinf=2 * self._max_range)
        self._deliver(image.content, Stages(decode_keypoints(keypoints.content), nearness))
