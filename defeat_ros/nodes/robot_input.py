"""What a node hears of the robot: TF and wheel odometry. From TF it also learns whether it may add to it."""

from __future__ import annotations

import functools
import math
import random
import time
from collections import deque

from rclpy.node import Node

from defeat_ros.messages import store
from defeat_ros.messages.poses import feed_transforms, feed_wheels
from defeat_ros.messages.store import Message, deserialise
from defeat_ros.nodes.inputs import resolve
from defeat_ros.nodes.transport import LATCHED, MatchedSubscription, every, listen
from defeat_ros.robot import Robot
from defeat_ros.settings import Settings

_DISCOVERY = 2.0
"""Seconds of listening to TF before we add to it, to learn whether the base has a parent."""
_YIELDING = 5.0
"""Seconds for which we stay off TF after another node has used our fixed frame."""


class RobotInput:
    def __init__(self, node: Node, robot: Robot, settings: Settings) -> None:
        self._robot, self._odom_frame, self._began = robot, settings.odometry.odom_frame, time.monotonic()
        self._sent = deque[Message](maxlen=300)
        self._rival = -math.inf
        listen(node, "/tf", store.TF, functools.partial(self._on_transforms, False), 100)
        listen(node, "/tf_static", store.TF, functools.partial(self._on_transforms, True), LATCHED)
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

    def _on_wheels(self, data: bytes) -> None:
        feed_wheels(self._robot, deserialise(data, store.ODOMETRY))

    def _on_transforms(self, static: bool, data: bytes) -> None:
        message = deserialise(data, store.TF)
        feed_transforms(self._robot, message, static)
        for transform in message.transforms:
            if not static and self._is_a_rival(transform):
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
