"""The one node class. Each executable is this class with some of the outputs."""

from __future__ import annotations

import functools
import operator
import threading
import time
import traceback
from typing import TYPE_CHECKING, Any, NamedTuple

from rclpy.node import Node
from std_srvs.srv import Trigger

from defeat_ros.data import STALE, Frame, Output, is_stale
from defeat_ros.errors import DefeatError, InputError, one_line
from defeat_ros.messages import store
from defeat_ros.messages.diagnostics import HOW_TO_GET_METRES, OK, Health
from defeat_ros.messages.outputs import NAMESPACE, TOPICS, Encoder
from defeat_ros.nodes.inputs import Arrival, CameraInput, listen_to_robot
from defeat_ros.nodes.mailbox import Mailbox
from defeat_ros.nodes.parameters import declare_settings
from defeat_ros.nodes.transport import advertise, every
from defeat_ros.pipeline import Perception
from defeat_ros.robot import Robot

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
_TF_DISCOVERY = 2.0
"""Seconds of listening to TF before we add to it, to learn whether the base has a parent."""


class _Job(NamedTuple):
    arrival: Arrival
    stages: Stages | None


class StageNode(Node):
    """The executor's thread only receives. A worker thread computes and publishes the newest frame."""

    def __init__(self, name: str) -> None:
        super().__init__(name, namespace=NAMESPACE, automatically_declare_parameters_from_overrides=True)
        settings, self._outputs = declare_settings(self), OUTPUTS[name]
        robot = Robot(settings.odometry.odom_frame)
        self._perception, self._encode = Perception(settings, robot), Encoder(settings, robot.frames)
        if self._outputs & (Output.DEPTH | Output.MOTION) and not self._perception.may_be_metric:
            self.get_logger().warning(HOW_TO_GET_METRES)
        self.get_logger().info(f"Running on {self._perception.runtime.description}")

        self._health = Health(
            self.get_fully_qualified_name(),
            self._perception.runtime.description,
            bool(self._outputs & (Output.DEPTH | Output.MOTION)),
        )
        self._outlets = {
            topic: advertise(self, topic, kind, 100 if topic == "/tf" else 5)
            for topic, (kind, needs) in TOPICS.items()
            if needs in self._outputs and (topic != "/tf" or settings.odometry.publish_tf)
        }
        self._diagnostics = advertise(self, "/diagnostics", store.DIAGNOSTICS)
        self._mailbox, self._taken = Mailbox[_Job](), -1
        self._reset, self._moving = threading.Event(), False
        self._prepared: object = None
        self._latest: int | None = None
        self._stale = 0
        self._reported, self._began = "", time.monotonic()

        self._camera = CameraInput(
            self, settings.camera, self._join(settings.depth.max_range) if name == "odometry" else self._post
        )
        if Output.MOTION in self._outputs:
            listen_to_robot(self, robot, settings.scale.wheel_topic)
            self.create_service(Trigger, "reset", self._on_reset)
        every(self, 0.5, self._report)
        self._worker = threading.Thread(target=self._work, daemon=True)
        self._worker.start()

    def _join(self, max_range: float) -> Any:
        from defeat_ros.nodes.join import Join

        return Join(self, max_range, self._post).add_image

    def _post(self, arrival: Arrival, stages: Stages | None = None) -> None:
        self._mailbox.put(_Job(arrival, stages))

    def _on_reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._reset.set()
        response.success, response.message = True, "the next frame starts a new trajectory"
        return response

    def _report(self) -> None:
        if not self._worker.is_alive():
            raise DefeatError("the worker thread has died")
        waiting = self._camera.waiting
        self._diagnostics.publish(store.serialise(self._health.encode(self.get_clock().now().nanoseconds, waiting)))
        level, text = self._health.summary(waiting)
        if level != OK and text != self._reported:
            self.get_logger().warning(text)
        self._reported = text

    def _work(self) -> None:
        while job := self._mailbox.take():
            try:
                self._process(job)
            except Exception as error:  # Whatever is wrong with one frame costs that frame only.
                if not self.context.ok():
                    return
                self._health.fail(f"a frame failed: {one_line(error)}")
                if not isinstance(error, DefeatError):
                    self.get_logger().error(traceback.format_exc(), throttle_duration_sec=10)

    def _decode(self, job: _Job) -> Frame:
        self._health.dropped += job.arrival.number - self._taken - 1
        self._taken = job.arrival.number
        return job.arrival.decode()

    def _process(self, job: _Job) -> None:
        frame = self._decode(job)
        if self._prepared != (frame.camera, frame.rgb.shape):
            # Compiling takes seconds. Afterwards, a newer frame is the better one to begin with.
            self._perception.prepare(frame, self._outputs)
            self._prepared = frame.camera, frame.rgb.shape
            if newer := self._mailbox.take(wait=False):
                self._health.dropped += 1
                job, frame = newer, self._decode(newer)
        self._stale = self._stale + 1 if is_stale(frame.stamp, self._latest) else 0
        if self._stale > _MOST_STALE:
            raise InputError(STALE)
        if self._stale:
            self._health.dropped += 1
            return
        self._latest = frame.stamp
        if self._reset.is_set():
            self._reset.clear()
            self._perception.reset()

        topics = {
            topic for topic, outlet in self._outlets.items() if outlet.get_subscription_count() > (topic == "/tf")
        }
        wanted = functools.reduce(operator.or_, (TOPICS[topic].needs for topic in topics), Output.NONE)
        # Keypoints and depth owe their scale to the odometry. Once begun, a trajectory is not given up.
        self._moving |= Output.MOTION in self._outputs and bool(wanted & ~Output.FEATURES)
        given = (job.stages.keypoints, job.stages.nearness) if job.stages else (None, None)
        result = self._perception(frame, wanted | Output.MOTION if self._moving else wanted, *given)
        if time.monotonic() - self._began < _TF_DISCOVERY:
            topics.discard("/tf")
        for topic, message in self._encode(result, topics):
            self._outlets[topic].publish(store.serialise(message))
        self._health.record(result, time.monotonic() - job.arrival.monotonic)

    def destroy_node(self) -> None:
        self._mailbox.close()
        self._worker.join()
        super().destroy_node()
