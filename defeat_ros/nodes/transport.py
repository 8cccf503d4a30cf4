"""Publishers and subscriptions that carry the codec's bytes, so that rclpy converts nothing."""

from __future__ import annotations

import importlib
import posixpath
from collections.abc import Callable
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSPolicyKind, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions
from rosbags.serde import SerdeError

from defeat_ros.errors import one_line
from defeat_ros.messages.outputs import TOPICS
from defeat_ros.messages.store import DIAGNOSTICS
from defeat_ros.messages.topics import without_our_outputs

LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def ros_type(kind: str) -> Any:
    module, _, name = kind.replace("/", ".").rpartition(".")
    return getattr(importlib.import_module(module), name)


def advertise(node: Node, topic: str, kind: str, qos: QoSProfile | int = 5) -> Publisher:
    """Reliable by default, which serves subscribers of either kind. `qos_overrides` parameters apply."""
    return node.create_publisher(
        ros_type(kind), topic, qos, qos_overriding_options=QoSOverridingOptions.with_default_policies()
    )


def listen(node: Node, topic: str, kind: str, callback: Callable[[bytes], None], qos: QoSProfile | int) -> Any:
    """A message that cannot be parsed costs only itself."""

    def guarded(data: bytes) -> None:
        try:
            callback(data)
        except SerdeError as error:
            node.get_logger().error(f"a message on {topic} is damaged: {one_line(error)}", throttle_duration_sec=10)

    # Only the policies that the user names: declaring the others would freeze them at this first choice.
    named = node.get_parameters_by_prefix(f"qos_overrides.{node.resolve_topic_name(topic)}.subscription")
    options = QoSOverridingOptions([each for each in QoSPolicyKind if each.name.lower() in named])
    return node.create_subscription(ros_type(kind), topic, guarded, qos, raw=True, qos_overriding_options=options)


def _offers(node: Node) -> dict[tuple[str, str], dict[str, str]]:
    """The topics and types that each other node publishes, by its namespace and name."""
    offers: dict[tuple[str, str], dict[str, str]] = {}
    for topic, _ in node.get_topic_names_and_types():
        for each in node.get_publishers_info_by_topic(topic):
            offers.setdefault((each.node_namespace, each.node_name), {})[topic] = each.topic_type
    own = {each.topic_name for each in node.publishers}
    # A driver may run under our name, so only what this node really publishes is taken away.
    namesake = offers.get((node.get_namespace(), node.get_name()), {})
    for topic in own & namesake.keys():
        del namesake[topic]
    return offers


def published_topics(node: Node) -> dict[str, str]:
    """The type of each topic that another node publishes."""
    return {topic: kind for offer in _offers(node).values() for topic, kind in offer.items()}


def foreign_topics(node: Node) -> dict[str, str]:
    """The same without this package's outputs, whether a node publishes them under any name or a bag replays them."""
    foreign: dict[str, str] = {}
    for (namespace, _), offer in _offers(node).items():
        previews = {posixpath.join(namespace, name) for name in TOPICS if name.startswith("preview/")}
        if not (previews & offer.keys() and DIAGNOSTICS in offer.values()):
            foreign |= offer
    return without_our_outputs(foreign)


def every(node: Node, seconds: float, callback: Callable[[], None]) -> None:
    """A timer that runs on when simulated time stands still."""
    node.create_timer(seconds, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


class MatchedSubscription:
    """A subscription with its publishers' reliability and durability. Call `refresh` now and then.

    No fixed choice works: a reliable one hears nothing from a best-effort camera, and a best-effort one
    loses most large images from a reliable camera.
    """

    def __init__(self, node: Node, topic: str, kind: str, callback: Callable[[bytes], None], depth: int) -> None:
        self._node, self.topic, self.kind, self._callback, self._depth = node, topic, kind, callback, depth
        self._subscription: Any = None
        self._choice: tuple[bool, bool] | None = None

    def close(self) -> None:
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        self._subscription = None

    def refresh(self) -> None:
        offers = [each.qos_profile for each in self._node.get_publishers_info_by_topic(self.topic)]
        reliable = all(each.reliability == ReliabilityPolicy.RELIABLE for each in offers)
        latched = bool(offers) and all(each.durability == DurabilityPolicy.TRANSIENT_LOCAL for each in offers)
        if self._choice == (reliable, latched) or (self._choice and not offers):
            return
        self.close()
        qos = QoSProfile(
            depth=self._depth,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        self._subscription, self._choice = (
            listen(self._node, self.topic, self.kind, self._callback, qos),
            (reliable, latched),
        )
