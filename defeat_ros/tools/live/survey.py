"""For `defeat doctor`: the settings of our nodes that are running."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Collection, Iterator
from typing import Any

from rcl_interfaces.srv import GetParameters
from rclpy.node import Node
from rclpy.parameter import parameter_value_to_python

from defeat_ros.messages import store
from defeat_ros.messages.outputs import TOPICS
from defeat_ros.settings import FIELDS
from defeat_ros.tools.live.listener import doctor_node

_DISCOVERY, _ANSWER = 2.0, 5.0
"""Seconds. A node that is loading its model answers late."""
_RETRY = 1.0
"""Seconds. A server that has not yet discovered the client drops its response."""


def _lifecycle_nodes(node: Node) -> list[str]:
    """Ours are among these, under whatever names they were given."""
    services = {name for name, _ in node.get_service_names_and_types()}
    names = sorted({posixpath.join(space, name) for name, space in node.get_node_names_and_namespaces()})
    return [name for name in names if {f"{name}/change_state", f"{name}/get_parameters"} <= services]


def _parameters(node: Node, spin: Callable[[float], Iterator[None]], names: list[str]) -> dict[str, dict[str, Any]]:
    """The values that each node that answers has under our settings' names."""
    clients: dict[str, Any] = {name: node.create_client(GetParameters, f"{name}/get_parameters") for name in names}
    request, answers = GetParameters.Request(names=list(FIELDS)), dict[str, Any]()
    for _ in range(round(_ANSWER / _RETRY)):
        calls = {name: client.call_async(request) for name, client in clients.items() if name not in answers}
        for _ in spin(_RETRY):
            if all(call.done() for call in calls.values()):
                break
        answers |= {name: call.result() for name, call in calls.items() if call.done()}
        if len(answers) == len(clients):
            break
    return {
        name: dict(zip(FIELDS, map(parameter_value_to_python, answer.values), strict=False))
        for name, answer in answers.items()
    }


def _only_input(node: Node, other: str, kinds: Collection[str]) -> str:
    """A remapping is no parameter, but shows in what the node subscribes to. Our own outputs do not count."""
    space, name = posixpath.split(other)
    outputs = {posixpath.join(space, topic) for topic in TOPICS}
    subscribed = node.get_subscriber_names_and_types_by_node(name, space)
    topics = [topic for topic, types in subscribed if types[0] in kinds and topic not in outputs]
    return topics[0] if len(topics) == 1 else ""


def running_nodes() -> dict[str, dict[str, Any]]:
    """The settings of each, by the node's name and then the setting's."""
    with doctor_node() as (node, spin):
        for _ in spin(_DISCOVERY):
            pass
        answers = _parameters(node, spin, _lifecycle_nodes(node))
        ours = {name: values for name, values in answers.items() if values and None not in values.values()}
        for name, values in ours.items():
            values["camera.topic"] = _only_input(node, name, store.CAMERA_TYPES) or values["camera.topic"]
            values["camera.info_topic"] = values["camera.info_topic"] or _only_input(node, name, [store.CAMERA_INFO])
    return ours
