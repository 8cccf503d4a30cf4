"""The demo's ROS side: the real `perception` executable in another process, fed and heard over DDS."""

from __future__ import annotations

import functools
import os
import random
import signal
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

from rclpy.node import Node

from defeat_ros.errors import DefeatError
from defeat_ros.messages.outputs import NAMESPACE, TOPICS
from defeat_ros.messages.store import deserialise, stamp_of
from defeat_ros.nodes.main import ros
from defeat_ros.nodes.player import perception_is_ready, play
from defeat_ros.nodes.transport import listen
from defeat_ros.recordings.bag import Bag, write_bag

_MOST_SECONDS = 300


def keep_to_this_machine() -> None:
    """Loopback only, and a domain that no robot nearby is likely to use. The second name is Humble's."""
    os.environ.pop("ROS_STATIC_PEERS", None)
    os.environ.pop("ROS_DISCOVERY_SERVER", None)
    local = {"ROS_LOCALHOST_ONLY": "1"} if os.environ.get("ROS_DISTRO") == "humble" else {}
    os.environ.update(
        ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_DOMAIN_ID=str(random.SystemRandom().randint(30, 100)), **local
    )


def start_executable(name: str, *arguments: str, **options: object) -> subprocess.Popen[str]:
    program = f"import sys; from defeat_ros.nodes.main import {name}; sys.exit({name}())"
    return subprocess.Popen([sys.executable, "-c", program, "--ros-args", *arguments], text=True, **options)  # type: ignore[call-overload]


def run_live(bag: Path, parameters: Path, recorded: Path) -> dict[str, int]:
    """Play `bag` into the node and record what a subscriber receives. Gives the count on each topic."""
    keep_to_this_machine()
    counts: dict[str, int] = defaultdict(int)
    process, deadline = (
        start_executable("perception", "--params-file", str(parameters)),
        time.monotonic() + _MOST_SECONDS,
    )
    try:
        with ros([]) as running, write_bag(recorded) as write:
            node = Node("demo")

            def on_message(topic: str, kind: str, data: bytes) -> None:
                message = deserialise(data, kind)
                write(topic, stamp_of(message.transforms[0] if topic == "/tf" else message), message)
                counts[topic] += 1

            for name, (kind, _) in TOPICS.items():
                topic = os.path.join(NAMESPACE, name)
                listen(node, topic, kind, functools.partial(on_message, topic, kind), 20)
            play(
                node,
                Bag(bag),
                lambda: running() and process.poll() is None and time.monotonic() < deadline,
                perception_is_ready(node),
            )
            if not running():
                raise KeyboardInterrupt
            if process.poll() is not None or not counts:
                raise DefeatError("the perception node published nothing: its log is above")
    finally:
        process.send_signal(signal.SIGINT)
        process.wait()
    return counts
