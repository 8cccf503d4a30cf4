"""The demo's ROS side: the real `perception` executable in another process, fed and heard over DDS."""

from __future__ import annotations

import time
from pathlib import Path

from rclpy.node import Node

from defeat_ros.errors import DefeatError
from defeat_ros.messages.outputs import NAMESPACE
from defeat_ros.nodes.main import ros
from defeat_ros.recordings.bag import Bag
from defeat_ros.tools.live.player import perception_is_ready, play
from defeat_ros.tools.live.processes import executable, keep_to_this_machine
from defeat_ros.tools.live.recorder import recorder

_MOST_SECONDS = 300


def run_live(bag: Path, parameters: Path, recorded: Path) -> dict[str, int]:
    """Play `bag` into the node and record what a subscriber receives. Gives the count on each topic."""
    keep_to_this_machine()
    deadline = time.monotonic() + _MOST_SECONDS
    with executable("perception", "--params-file", str(parameters)) as process, ros([]) as running:
        node = Node("demo", namespace=NAMESPACE)

        def going() -> bool:
            return running() and process.poll() is None and time.monotonic() < deadline

        with recorder(node, recorded) as counts:
            play(node, Bag(bag), going, perception_is_ready(node))
        if not running():
            raise KeyboardInterrupt
        if process.poll() is not None or not counts:
            raise DefeatError("the perception node published nothing: its log is above")
    return counts
