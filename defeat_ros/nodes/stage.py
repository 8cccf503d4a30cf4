"""What a configured node does: the executor's thread receives, and a worker computes and publishes the newest frame."""

from __future__ import annotations

import functools
import operator
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

from rclpy.node import Node

from defeat_ros.data import STALE, Frame, Output, Result, is_stale
from defeat_ros.errors import DefeatError, InputError, one_line
from defeat_ros.messages import store
from defeat_ros.messages.diagnostics import HOW_TO_GET_METRES, OK, Health
from defeat_ros.messages.outputs import TOPICS, Encoder
from defeat_ros.nodes.inputs import Arrival, CameraInput
from defeat_ros.nodes.mailbox import Mailbox
from defeat_ros.nodes.resets import Resets
from defeat_ros.nodes.robot_input import RobotInput
from defeat_ros.nodes.transport import advertise, every
from defeat_ros.pipeline import Perception
from defeat_ros.robot import Robot
from defeat_ros.settings import Settings

if TYPE_CHECKING:
    from defeat_ros.nodes.join import Stages

OUTPUTS = {
    "perception": Output.ALL,
    "keypoints": Output.KEYPOINTS,
    "depth": Output.DEPTH,
    "features": Output.FEATURES,
    "odometry": Output.KEYPOINTS | Output.DEPTH | Output.MOTION,
}
_MOST_STALE = 60
"""In a row, before it counts as a fault of the camera's clock."""


class _Job(NamedTuple):
    arrival: Arrival
    stages: Stages | None


class Stage:
    def __init__(self, node: Node, name: str, settings: Settings) -> None:
        self.settings = settings
        """May be replaced at any time. Each frame is processed under one."""
        self._node, self._outputs, robot = node, OUTPUTS[name], Robot(settings.odometry.odom_frame)
        self._perception, self._encode = Perception(settings, robot), Encoder(settings, robot.frames)
        geometric, device = bool(self._outputs & (Output.DEPTH | Output.MOTION)), self._perception.runtime.description
        if geometric and not self._perception.may_be_metric:
            node.get_logger().warning(HOW_TO_GET_METRES)
        node.get_logger().info(f"Running on {device}")

        self._health = Health(node.get_fully_qualified_name(), device, geometric)
        self._outlets = {
            topic: advertise(node, topic, kind, 100 if topic == "/tf" else 5)
            for topic, (kind, needs) in TOPICS.items()
            if needs in self._outputs
        }
        self._diagnostics = advertise(node, "/diagnostics", store.DIAGNOSTICS)
        self._mailbox = Mailbox[_Job]()
        self._sender = ThreadPoolExecutor(1, "sender")
        """Publishes the other outputs while the worker computes the depth."""
        self._worker: threading.Thread | None = None
        self._taken: int | None = None
        self._latest: int | None = None
        self._stale, self._reported, self._moving = 0, "", False

        self._camera = CameraInput(node, settings, self._join() if name == "odometry" else self._post, robot.frames)
        if geometric:
            self._robot_input = RobotInput(node, robot, settings, lambda: self._camera.topic)
        if Output.MOTION in self._outputs:
            self._resets = Resets(node, settings.odometry.odom_frame)
        every(node, 0.5, self._report)

    def activate(self) -> None:
        self._mailbox, self._taken = Mailbox[_Job](), None
        self._worker = threading.Thread(target=self._work, daemon=True)
        self._worker.start()

    def deactivate(self) -> None:
        """Nothing is published once this returns."""
        self._mailbox.close()
        if self._worker:
            self._worker.join()
        self._worker = None

    def _join(self) -> Callable[[Arrival], None]:
        from defeat_ros.nodes.join import Join

        return Join(self._node, self.settings.depth.max_range, self._post).add_image

    def _post(self, arrival: Arrival, stages: Stages | None = None) -> None:
        self._mailbox.put(_Job(arrival, stages))

    def _report(self) -> None:
        if self._worker and not self._worker.is_alive():
            raise DefeatError("the worker thread has died")
        waiting = self._camera.waiting if self._worker else "the node is inactive"
        on_tf = Output.MOTION in self._outputs and self.settings.odometry.publish_tf
        self._health.warning = self._robot_input.clash if on_tf else ""
        self._health.camera_is_dead = self._worker is not None and self._camera.is_dead
        now = self._node.get_clock().now().nanoseconds
        self._diagnostics.publish(store.serialise(self._health.encode(now, waiting)))
        level, text = self._health.summary(waiting)
        if level != OK and text != self._reported:
            self._node.get_logger().warning(text)
        self._reported = text

    def _work(self) -> None:
        while job := self._mailbox.take():
            try:
                self._process(job)
            except Exception as error:  # Whatever is wrong with one frame costs that frame only.
                if not self._node.context.ok():
                    return
                self._health.fail(f"a frame failed: {one_line(error)}")
                if not isinstance(error, DefeatError):
                    self._node.get_logger().error(traceback.format_exc(), throttle_duration_sec=10)

    def _decode(self, job: _Job) -> Frame:
        number = job.arrival.number
        self._health.dropped += 0 if self._taken is None else max(0, number - self._taken - 1)
        self._taken = number
        return job.arrival.decode()

    def _process(self, job: _Job) -> None:
        frame = self._decode(job)
        self._perception.settings = self._encode.settings = self.settings
        # Compiling takes seconds. Afterwards, a newer frame is the better one to begin with.
        if self._perception.prepare(frame, self._outputs) and (newer := self._mailbox.take(wait=False)):
            self._health.dropped += 1
            job, frame = newer, self._decode(newer)
        self._stale = self._stale + 1 if is_stale(frame.stamp, self._latest) else 0
        if self._stale > _MOST_STALE:
            raise InputError(STALE)
        if self._stale:
            self._health.dropped += 1
            return
        self._latest = frame.stamp
        if Output.MOTION in self._outputs and (reset := self._resets.take()):
            self._perception.reset()
            self._encode.origin = reset.origin
        self._answer(job, frame)

    def _answer(self, job: _Job, frame: Frame) -> None:
        offered = self._outlets.keys() & self._encode.offered
        # We listen to /tf ourselves.
        topics = {topic for topic in offered if self._outlets[topic].get_subscription_count() > (topic == "/tf")}
        wanted = functools.reduce(operator.or_, (TOPICS[topic].needs for topic in topics), Output.NONE)
        # Keypoints and depth owe their scale to the odometry. Once begun, a trajectory is not given up.
        self._moving |= Output.MOTION in self._outputs and bool(wanted & ~Output.FEATURES)
        wanted |= Output.MOTION if self._moving else Output.NONE
        keypoints, nearness = (job.stages.keypoints, job.stages.nearness) if job.stages else (None, None)
        sending: list[Future[None]] = []

        def early(result: Result) -> None:
            sending.append(self._sender.submit(self._publish, result, topics))

        try:
            result = self._perception(frame, wanted, keypoints, nearness, early)
            self._publish(Result(frame, depth=result.depth), topics)
        finally:
            for each in sending:
                each.result()
        self._health.record(result, time.monotonic() - job.arrival.monotonic)

    def _publish(self, result: Result, topics: set[str]) -> None:
        for topic, message in self._encode(result, topics):
            if topic != "/tf" or self._robot_input.may_publish(message):
                self._outlets[topic].publish(store.serialise(message))
