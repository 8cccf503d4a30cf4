"""The settings as ROS parameters."""

from __future__ import annotations

import operator

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from defeat_ros.settings import FIELDS, Settings, allowed, is_ros_parameter


def declare_settings(node: Node) -> Settings:
    """The node must declare its overrides by itself, so that a misspelt name is seen and refused."""
    given = {name: each.value for name, each in node.get_parameters_by_prefix("").items() if not is_ros_parameter(name)}
    settings = Settings().changed(given)
    for name, field in FIELDS.items():
        if name in given:
            node.undeclare_parameter(name)
        descriptor = ParameterDescriptor(
            description=field.description, additional_constraints=allowed(field), read_only=True
        )
        node.declare_parameter(name, operator.attrgetter(name)(settings), descriptor, ignore_override=True)
    return settings
