"""What the tests of live nodes share. They run the real executables in other processes, over real DDS on loopback."""

import contextlib
import itertools
import os
import time
from collections import defaultdict
from dataclasses import replace

import pytest

rclpy = pytest.importorskip("rclpy", reason="needs ROS 2, or the ros-wheels extra")

from rclpy.executors import SingleThreadedExecutor

from defeat_ros.messages import store
from defeat_ros.messages.camera_stream import camera_messages
from defeat_ros.messages.outputs import TOPICS
from defeat_ros.tools.live.processes import executable
from defeat_ros.nodes.transport import advertise, ros_type


class Peer:
    """What it hears is parsed by rclpy, not by our codec. DDS keeps no order between topics: wait for each."""

    def __init__(self, node):
        self.node, self.heard, self._executor = node, defaultdict(list), SingleThreadedExecutor()
        self._clients = {}
        self.listen("/diagnostics", store.DIAGNOSTICS)

    def listen(self, name, kind=None):
        topic = os.path.join("/defeat", name)
        self.node.create_subscription(ros_type(kind or TOPICS[name].kind), topic, self.heard[name].append, 100)

    def until(self, condition, meanwhile=lambda: None):
        self._executor.add_node(self.node)
        deadline, next_call = time.monotonic() + 60, 0
        while not condition():
            assert time.monotonic() < deadline, self.status()
            if time.monotonic() > next_call:
                next_call = time.monotonic() + 0.12
                meanwhile()
            self._executor.spin_once(0.02)
        self._executor.remove_node(self.node)

    def more(self, name, count, meanwhile):
        """Waits for this many more messages, and gives the last."""
        self.heard[name].clear()
        self.until(lambda: len(self.heard[name]) >= count, meanwhile)
        return self.heard[name][-1]

    def at(self, name, stamp):
        """Waits for the message with this stamp, and gives it."""
        self.until(lambda: stamp in map(store.stamp_of, self.heard[name]))
        return next(each for each in reversed(self.heard[name]) if store.stamp_of(each) == stamp)

    def client(self, kind, name):
        if name not in self._clients:
            self._clients[name] = self.node.create_client(kind, os.path.join("/defeat", name))
            self.until(self._clients[name].service_is_ready)
            time.sleep(0.3)  # A server that has not yet discovered the client drops its response.
        return self._clients[name]

    def call(self, kind, name, request):
        self.until((future := self.client(kind, name).call_async(request)).done)
        return future.result()

    def status(self, namespace="/defeat"):
        statuses = [each.status[0] for each in self.heard["/diagnostics"] if each.status[0].name.startswith(namespace)]
        pairs = (
            {"message": statuses[-1].message, **{pair.key: pair.value for pair in statuses[-1].values}}
            if statuses
            else {}
        )
        return defaultdict(str, pairs)


class Camera:
    """Each call sends the next frame, and then the last again and again, a tenth of a second later by its stamp."""

    def __init__(self, peer, shots, qos=5, name="camera", compressed=False):
        self.peer, self.shots, self.qos, self.name, self.compressed = peer, shots, qos, name, compressed
        self.numbers, self.outlets = itertools.count(), {}

    def __call__(self, **changes):
        number = next(self.numbers)
        frame = replace(
            self.shots[min(number, len(self.shots) - 1)].frame,
            stamp=(number + 100) * 10**8,
            frame_id=f"{self.name}_optical",
        )
        for topic, message in camera_messages(replace(frame, **changes), self.compressed):
            if topic not in self.outlets:
                self.outlets[topic] = advertise(
                    self.peer.node, topic.replace("camera", self.name, 1), message.__msgtype__, self.qos
                )
            self.outlets[topic].publish(store.serialise(message))
        return changes.get("stamp", frame.stamp)

    def stop(self):
        while self.outlets:
            self.peer.node.destroy_publisher(self.outlets.popitem()[1])


@contextlib.contextmanager
def running(name, *parameters, namespace="/defeat", remap=()):
    pairs = [("-r", f"__ns:={namespace}"), *(("-r", each) for each in remap), *(("-p", each) for each in parameters)]
    with executable(name, *itertools.chain(*pairs)) as process:
        yield process
    assert process.returncode == 0
