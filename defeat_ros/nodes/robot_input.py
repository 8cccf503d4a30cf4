"""What a node hears of the robot: TF and wheel odometry. From TF it also learns whether it may add to it."""

from __future__ import annotations

import functools
import math
import random
import time
from collections import deque
from collections.abc import Callable

from rclpy.node import Node
from rclpy.publisher import Publisher

from defeat_ros.messages import store
from defeat_ros.messages.poses import encode_links, feed_transforms, feed_wheels
from defeat_ros.messages.store import Message, deserialise
from defeat_ros.messages.topics import tf_topics
from defeat_ros.nodes.inputs import resolve
from defeat_ros.nodes.transport import LATCHED, MatchedSubscription, advertise, every, foreign_topics, listen
from defeat_ros.sensors.frame_tree import Link
from defeat_ros.sensors.robot import Robot
from defeat_ros.settings import Settings

_DISCOVERY = 2.0
"""Seconds of listening to TF before we add to it, to learn whether the base has a parent."""
_YIELDING = 5.0
"""Seconds for which we stay off TF after another node has used our fixed frame."""


class RobotInput:
    def __init__(
        self, node: Node, robot: Robot, settings: Settings, image_topic: Callable[[], str] | None = None
    ) -> None:
        """`image_topic` gives the camera's, which tells whose TF is ours where robots have namespaces."""
        self._node, self._robot, self._odom_frame = node, robot, settings.odometry.odom_frame
        self._image_topic = image_topic or (lambda: settings.camera.topic and resolve(node, settings.camera.topic))
        self._began, self._rival = time.monotonic(), -math.inf
        self._sent = deque[Message](maxlen=300)
        self._followed: set[str] = set()
        self._announced: Link | None = None
        self._static_outlet: Publisher | None = None
        self._follow("/tf")
        self._follow("/tf_static")
        every(node, 0.2, self._refresh)
        if settings.scale.wheel_topic:
            topic = resolve(node, settings.scale.wheel_topic)
            every(node, 0.2, MatchedSubscription(node, topic, store.ODOMETRY, self._on_wheels, 50).refresh)

    @property
    def clash(self) -> str:
        """Why TF is withheld, if it is."""
        if time.monotonic() > self._rival + _YIELDING:
            return ""
        return (
            f"another node also moves the frame '{self._odom_frame}', so ours stays off /tf: "
            "give each camera its own odometry.odom_frame"
        )

    def may_publish(self, message: Message) -> bool:
        """Ask before each message of ours, so that it is known when heard back."""
        self._sent.appendleft(message.transforms[0])
        return time.monotonic() > max(self._began + _DISCOVERY, self._rival + _YIELDING)

    def _follow(self, topic: str) -> None:
        static, resolved = topic.endswith("tf_static"), self._node.resolve_topic_name(topic)
        if resolved not in self._followed:
            self._followed.add(resolved)
            heard = functools.partial(self._on_transforms, static, topic == "/tf")
            listen(self._node, topic, store.TF, heard, LATCHED if static else 100)

    def _refresh(self) -> None:
        self._announce_own_link()
        # A remapping of /tf says where TF is.
        if (image_topic := self._image_topic()) and self._node.resolve_topic_name("/tf") == "/tf":
            names = self._node.get_topic_names_and_types()
            if any(name not in self._followed and store.TF in kinds for name, kinds in names):
                foreign = foreign_topics(self._node)
                for topic in tf_topics(foreign, "tf", image_topic) + tf_topics(foreign, "tf_static", image_topic):
                    self._follow(topic)

    def _announce_own_link(self) -> None:
        link = self._robot.frames.own_link
        if link and link is not self._announced:
            self._static_outlet = self._static_outlet or advertise(self._node, "/tf_static", store.TF, LATCHED)
            self._static_outlet.publish(store.serialise(encode_links(self._node.get_clock().now().nanoseconds, [link])))
            self._announced = link

    def _on_wheels(self, data: bytes) -> None:
        feed_wheels(self._robot, deserialise(data, store.ODOMETRY))

    def _on_transforms(self, static: bool, is_our_topic: bool, data: bytes) -> None:
        message = deserialise(data, store.TF)
        feed_transforms(self._robot, message, static)
        for transform in message.transforms:
            if is_our_topic and self._is_a_rival(transform):
                # By chance, so that of two nodes that yield to each other, one comes back first and stays.
                self._rival = time.monotonic() + random.random()

    def _is_a_rival(self, transform: Message) -> bool:
        """A link down to our frame is a map's correction, unless ours leads there too."""
        sent = list(self._sent)
        inverted = bool(sent) and sent[0].child_frame_id == self._odom_frame
        touches = transform.header.frame_id == self._odom_frame or (
            inverted and transform.child_frame_id == self._odom_frame
        )
        return touches and transform not in sent
