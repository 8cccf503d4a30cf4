"""The executable `play`: a bag's camera, TF and odometry on the live graph, for the launch files' `bag:=`."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.utilities import remove_ros_args

from defeat_ros.errors import DefeatError, InputError
from defeat_ros.messages import store
from defeat_ros.messages.outputs import NAMESPACE
from defeat_ros.messages.video import VideoDecoder, in_standard_type, is_video
from defeat_ros.nodes.main import ros
from defeat_ros.nodes.transport import LATCHED, advertise, listen
from defeat_ros.recordings.bag import Bag
from defeat_ros.tools.live.recorder import recorder

_CLOCK = "rosgraph_msgs/msg/Clock"
_LOOK_AHEAD = 600
"""Messages that are searched for a video's first picture, or for the links of TF."""


def _opening(bag: Bag, topic: str) -> list[tuple[str, int, store.Message]]:
    """The topic's first message; of a video, the packets up to its first picture."""
    video, entries = VideoDecoder(), []
    for entry in itertools.islice(bag.messages([topic]), _LOOK_AHEAD):
        entries.append(entry)
        with contextlib.suppress(InputError):
            if (
                bag.topics[topic] not in store.CAMERA_TYPES
                or not is_video(entry[2])
                or video.decode(entry[2], entry[1])
            ):
                return entries
    return entries[:1]


def _first_transforms(bag: Bag, topic: str) -> list[tuple[str, int, store.Message]]:
    """Each link's first value, since a fixed mount may be among them."""
    entries = list(itertools.islice(bag.messages([topic]), _LOOK_AHEAD))
    links = {each.child_frame_id: each for _, _, message in reversed(entries) for each in message.transforms}
    return [(topic, entries[0][1], store.make(store.TF, list(links.values())))] if entries else []


def play(node: Node, bag: Bag, running: Callable[[], bool], ready: Callable[[], bool], rate: float = 1.0) -> None:
    """Repeats the bag's first moment until `ready`, so that a starting node misses nothing, then plays on."""
    kinds = {
        topic: store.COMPRESSED_IMAGE if kind in (store.FFMPEG_PACKET, store.COMPRESSED_VIDEO) else kind
        for topic, kind in bag.topics.items()
        if kind in (*store.CAMERA_TYPES, store.CAMERA_INFO, store.TF, store.ODOMETRY)
    }
    latched = {topic for topic, kind in kinds.items() if kind == store.TF and topic.endswith("tf_static")}
    outlets = {
        topic: advertise(node, topic, kind, LATCHED if topic in latched else 10) for topic, kind in kinds.items()
    }
    clock, executor = advertise(node, "/clock", _CLOCK), SingleThreadedExecutor()
    executor.add_node(node)

    def wait_until(deadline: float) -> None:
        while running() and (left := deadline - time.monotonic()) > 0:
            executor.spin_once(timeout_sec=min(left, 0.1))

    def send(topic: str, recorded: int, message: store.Message) -> None:
        clock.publish(store.serialise(store.make(_CLOCK, store.header(recorded, "").stamp)))
        outlets[topic].publish(store.serialise(in_standard_type(message)))

    # One message, since a latched topic may keep only the latest for those who come late.
    for topic in latched:
        static = [each for _, _, message in bag.messages([topic]) for each in message.transforms]
        outlets[topic].publish(store.serialise(store.make(store.TF, static)))
    moving = [topic for topic, kind in kinds.items() if kind == store.TF and topic not in latched]
    cameras = [topic for kind in (store.CAMERA_INFO, *store.CAMERA_TYPES) for topic in kinds if kinds[topic] == kind]
    firsts = [entry for topic in moving for entry in _first_transforms(bag, topic)]
    firsts += [entry for topic in cameras for entry in _opening(bag, topic)]
    while running() and not ready():
        for entry in firsts:
            send(*entry)
        wait_until(time.monotonic() + 0.25)

    start: tuple[int, float] | None = None
    for topic, recorded, message in bag.messages(kinds.keys() - latched):
        start = start or (recorded, time.monotonic())
        wait_until(start[1] + (recorded - start[0]) / 1e9 / rate)
        if not running():
            return
        send(topic, recorded, message)
    wait_until(time.monotonic() + 1)


def perception_is_ready(node: Node) -> Callable[[], bool]:
    """Whether every node of ours that has been heard on /diagnostics has got through a frame."""
    handled: dict[str, bool] = {}

    def on_diagnostics(data: bytes) -> None:
        for status in store.deserialise(data, store.DIAGNOSTICS).status:
            if counts := [pair.value for pair in status.values if pair.key in ("processed_frames", "failed_frames")]:
                handled[status.name] = any(count != "0" for count in counts)

    listen(node, "/diagnostics", store.DIAGNOSTICS, on_diagnostics, 10)
    return lambda: bool(handled) and all(handled.values())


def main() -> int:
    parser = argparse.ArgumentParser(description="Play a bag's camera once perception is ready for it.")
    parser.add_argument("bag", type=Path)
    parser.add_argument("--rate", type=float, default=1.0)
    parser.add_argument("--record", type=Path, help="write what perception publishes into this new folder, as a bag")
    arguments = parser.parse_args(remove_ros_args(sys.argv)[1:])
    if not 0 < arguments.rate < math.inf:
        parser.error("--rate must be a positive number")
    with ros() as running:
        node = Node("play", namespace=NAMESPACE)
        try:
            bag = Bag(arguments.bag.expanduser())
            with recorder(node, arguments.record.expanduser()) if arguments.record else contextlib.nullcontext():
                play(node, bag, running, perception_is_ready(node), arguments.rate)
        except (DefeatError, OSError) as error:
            node.get_logger().fatal(str(error))
            return 1
    return 0
