"""For `defeat bench`: the live node in another process, from a frame's publication to its outputs' arrival."""

from __future__ import annotations

import contextlib
import functools
import itertools
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from defeat_ros.data import Frame
from defeat_ros.errors import DefeatError
from defeat_ros.messages import store
from defeat_ros.messages.camera_stream import camera_messages
from defeat_ros.messages.outputs import NAMESPACE, TOPICS
from defeat_ros.nodes.main import ros
from defeat_ros.nodes.transport import advertise, listen
from defeat_ros.tools.benchmark.footage import WARM_UP
from defeat_ros.tools.benchmark.measures import megabytes, spread
from defeat_ros.tools.live.processes import executable, keep_to_this_machine

_EVERY_FRAME = "odom", "keypoints", "features/image"
_DEPTH = "depth/image", "relative_depth/image"
_MOST_START = 120


class Probe:
    """A camera, and a subscriber to the pose, the keypoints, the depth and the features."""

    def __init__(self, process: subprocess.Popen[str], running: Callable[[], bool]) -> None:
        self.process, self._running = process, running
        self.node, self._executor = Node("bench", namespace=NAMESPACE), SingleThreadedExecutor()
        self.arrivals: dict[int, dict[str, float]] = defaultdict(dict)
        """When each output came, by stamp and topic."""
        self._outlet = functools.cache(functools.partial(advertise, self.node))
        self._executor.add_node(self.node)
        for topic in (*_EVERY_FRAME, *_DEPTH):
            listen(self.node, topic, TOPICS[topic].kind, functools.partial(self._on_output, topic), 10)

    def _on_output(self, topic: str, data: bytes) -> None:
        now = time.monotonic()
        self.arrivals[store.stamp_of(store.deserialise(data, TOPICS[topic].kind))][topic] = now

    def spin(self, deadline: float, done: Callable[[], object] = bool) -> None:
        while (left := deadline - time.monotonic()) > 0 and not done():
            self._executor.spin_once(timeout_sec=left)
        if not self._running():
            raise KeyboardInterrupt
        if self.process.poll() is not None:
            raise DefeatError("the perception node has stopped")

    def send(self, messages: list[tuple[str, store.Message]], at: float = 0.0) -> float:
        """Gives the time at which they were handed to ROS, which is not before `at`."""
        ready = [(self._outlet(topic, message.__msgtype__), store.serialise(message)) for topic, message in messages]
        self.spin(at)
        start = time.monotonic()
        for outlet, data in ready:
            outlet.publish(data)
        return start


@contextlib.contextmanager
def probed(*arguments: str) -> Iterator[Probe]:
    keep_to_this_machine()
    with ros([]) as running, executable("perception", "--log-level", "error", *arguments) as process:
        probe = Probe(process, running)
        try:
            yield probe
        finally:
            probe.node.destroy_node()


def time_live(frames: Iterator[Frame], parameters: Path, rate: float) -> dict[str, float]:
    """The frames go as rgb8, `rate` a second."""
    first, sent = next(frames), {}
    with probed("--params-file", str(parameters)) as probe:
        began = time.monotonic()
        for number in itertools.count(1):
            probe.send(camera_messages(replace(first, stamp=first.stamp + number), compressed=False))
            probe.spin(time.monotonic() + 0.1, lambda: probe.arrivals)
            if probe.arrivals or time.monotonic() > began + _MOST_START:
                break
        start = time.monotonic() - began
        probe.spin(time.monotonic() + 0.5)
        due = time.monotonic()
        for frame in frames:
            sent[frame.stamp] = probe.send(camera_messages(frame, compressed=False), due)
            due = sent[frame.stamp] + 1 / rate
            # Making the next frame takes a core, so that waits for this one's answers.
            probe.spin(due, lambda stamp=frame.stamp: probe.arrivals[stamp].keys() >= {*_EVERY_FRAME})  # type: ignore[misc]
        probe.spin(time.monotonic() + 1)
        peak = megabytes(probe.process.pid)
    counted = list(sent.items())[WARM_UP:]

    def delays(topics: tuple[str, ...]) -> list[float]:
        """For each frame that was answered on any of them: until the last answer."""
        answers = [(probe.arrivals[stamp], moment) for stamp, moment in counted]
        lateness = [[heard[topic] - moment for topic in topics if topic in heard] for heard, moment in answers]
        return [max(each) for each in lateness if each]

    if not (answered := delays(_EVERY_FRAME)):
        raise DefeatError("the perception node answered no frame")
    offered = (len(counted) - 1) / (counted[-1][1] - counted[0][1])
    figures = spread(answered) | {"offered_hz": offered, "dropped_frames": len(counted) - len(answered)}
    if poses := delays(("odom",)):
        figures |= {f"pose_{name}": spread(poses)[name] for name in ("median_ms", "p99_ms")}
    if depths := delays(_DEPTH):
        figures |= {"depth_median_ms": spread(depths)["median_ms"], "depth_hz": offered * len(depths) / len(counted)}
    return figures | {"start_s": start, "peak_memory_mb": peak}
