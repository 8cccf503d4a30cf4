"""The services that start a new trajectory."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from nav_msgs.srv import SetMap
from rclpy.node import Node
from std_srvs.srv import Trigger

from defeat_ros.errors import InputError
from defeat_ros.messages.poses import decode_pose
from defeat_ros.messages.store import frame_name
from defeat_ros.nodes.mailbox import Mailbox


class Reset(NamedTuple):
    origin: np.ndarray | None
    """odom_from_base at the new trajectory's start, if one was given."""


class Resets:
    def __init__(self, node: Node, odom_frame: str) -> None:
        self._node, self._odom_frame, self._asked = node, odom_frame, Mailbox[Reset]()
        node.create_service(Trigger, "reset", self._on_reset)
        # The only standard service that carries a pose.
        node.create_service(SetMap, "reset_to_pose", self._on_pose)

    def take(self) -> Reset | None:
        return self._asked.take(wait=False)

    def _on_reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._asked.put(Reset(None))
        response.success, response.message = True, "the next frame starts a new trajectory"
        return response

    def _on_pose(self, request: SetMap.Request, response: SetMap.Response) -> SetMap.Response:
        try:
            if (frame := frame_name(request.initial_pose.header.frame_id)) not in ("", self._odom_frame):
                raise InputError(f"the pose is in '{frame}', not in '{self._odom_frame}'")
            self._asked.put(Reset(decode_pose(request.initial_pose)))
            response.success = True
        except InputError as error:
            self._node.get_logger().error(f"reset_to_pose is refused: {error}")
        return response
