"""What a configured node does. The executor's thread receives, and three workers each take the newest frame: one makes
the pose, one keypoints and features, and one depth. None waits for a slower one.
"""

from __future__ import annotations

import functools
import operator
import time
import traceback
from typing import TYPE_CHECKING, NamedTuple

from rclpy.node import Node

from defeat_ros.data import Frame, Keypoints, Output, Result
from defeat_ros.depth.maps import DepthMap
from defeat_ros.errors import DefeatError, StaleFrame, one_line
from defeat_ros.messages import store
from defeat_ros.messages.diagnostics import HOW_TO_GET_METRES, OK, Health
from defeat_ros.messages.outputs import STATIC_TF, TOPICS, Encoder
from defeat_ros.nodes.inputs import Arrival, CameraInput
from defeat_ros.nodes.resets import Resets
from defeat_ros.nodes.robot_input import RobotInput
from defeat_ros.nodes.transport import LATCHED, advertise, every
from defeat_ros.nodes.worker import Worker
from defeat_ros.pipeline import Perception, Tracked
from defeat_ros.sensors.robot import Robot
from defeat_ros.settings import Settings

if TYPE_CHECKING:
    from defeat_ros.nodes.join import Join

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
    keypoints: Keypoints | None
    """From another node."""


class _DepthWork(NamedTuple):
    tracked: Tracked
    learnt: DepthMap | None
    """From another node."""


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
        self._static_outlet = functools.cache(lambda: advertise(node, STATIC_TF, store.TF, LATCHED))
        self._tracker = Worker(self._process, self._on_failure)
        self._describer = Worker(self._describe, self._on_failure)
        self._depth_maker = Worker(self._make_depth, self._on_failure)
        self._workers = self._tracker, self._describer, self._depth_maker
        self._taken: int | None = None
        self._stale, self._reported, self._moving = 0, "", False

        self._join = self._joined_inputs() if name == "odometry" else None
        self._camera = CameraInput(node, settings, self._join.add_image if self._join else self._post, robot.frames)
        if geometric:
            self._robot_input = RobotInput(node, robot, settings, lambda: self._camera.topic)
        if Output.MOTION in self._outputs:
            self._resets = Resets(node, settings.odometry.odom_frame)
        every(node, 0.5, self._report)

    def activate(self) -> None:
        self._taken = None
        for worker in reversed(self._workers):
            worker.start()

    def deactivate(self) -> None:
        """Nothing is published once this returns."""
        for worker in self._workers:
            worker.stop()

    def _joined_inputs(self) -> Join:
        from defeat_ros.nodes.join import Join

        return Join(self._node, self._perception.model.depth_net is not None, self._post, self._post_depth)

    def _post(self, arrival: Arrival, keypoints: Keypoints | None = None) -> None:
        self._tracker.mailbox.put(_Job(arrival, keypoints))

    def _post_depth(self, tracked: Tracked, learnt: DepthMap | None = None) -> None:
        self._depth_maker.mailbox.put(_DepthWork(tracked, learnt))

    def _report(self) -> None:
        if any(worker.has_died for worker in self._workers):
            raise DefeatError("a worker thread has died")
        waiting = self._camera.waiting if self._tracker.is_started else "the node is inactive"
        on_tf = Output.MOTION in self._outputs and self.settings.odometry.publish_tf
        self._health.warning = self._robot_input.clash if on_tf else ""
        self._health.camera_is_dead = self._tracker.is_started and self._camera.is_dead
        now = self._node.get_clock().now().nanoseconds
        self._diagnostics.publish(store.serialise(self._health.encode(now, waiting)))
        level, text = self._health.summary(waiting)
        if level != OK and text != self._reported:
            self._node.get_logger().warning(text)
        self._reported = text

    def _on_failure(self, error: Exception) -> None:
        if self._node.context.ok():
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
        own_outputs = self._outputs & ~Output.DEPTH if self._join else self._outputs
        if self._perception.prepare(frame, own_outputs) and (newer := self._tracker.mailbox.take(wait=False)):
            self._health.dropped += 1
            job, frame = newer, self._decode(newer)
        if Output.MOTION in self._outputs and (reset := self._resets.take()):
            self._perception.reset()
            self._encode.origin = reset.origin
        try:
            self._answer(job, frame)
        except StaleFrame:
            self._stale += 1
            if self._stale > _MOST_STALE:
                raise
            self._health.dropped += 1
        else:
            self._stale = 0

    def _subscribed(self) -> set[str]:
        offered = self._outlets.keys() & self._encode.offered
        # We listen to /tf ourselves.
        return {topic for topic in offered if self._outlets[topic].get_subscription_count() > (topic == "/tf")}

    def _answer(self, job: _Job, frame: Frame) -> None:
        topics = self._subscribed()
        wanted = functools.reduce(operator.or_, (TOPICS[topic].needs for topic in topics), Output.NONE)
        # Keypoints and depth owe their scale to the odometry. Once begun, a trajectory is not given up.
        self._moving |= Output.MOTION in self._outputs and bool(wanted & ~Output.FEATURES)
        wanted |= Output.MOTION if self._moving else Output.NONE
        tracked = self._perception.track(frame, wanted, job.keypoints)
        result = Result(frame, motion=tracked.motion)
        self._publish(result, topics)
        self._health.record(result, time.monotonic() - job.arrival.monotonic)
        if tracked.wanted & (Output.KEYPOINTS | Output.FEATURES):
            self._describer.mailbox.put(tracked)
        if Output.DEPTH in tracked.wanted:
            (self._join.add_tracked if self._join else self._post_depth)(tracked)

    def _describe(self, tracked: Tracked) -> None:
        self._publish(self._perception.describe(tracked), self._subscribed())

    def _make_depth(self, work: _DepthWork) -> None:
        depth = self._perception.depth(*work)
        self._publish(Result(work.tracked.seen.frame, depth=depth), self._subscribed())
        self._health.record_depth(depth)

    def _publish(self, result: Result, topics: set[str]) -> None:
        for topic, message in self._encode(result, topics):
            if topic == STATIC_TF:
                self._static_outlet().publish(store.serialise(message))
            elif topic != "/tf" or self._robot_input.may_publish(message):
                self._outlets[topic].publish(store.serialise(message))
