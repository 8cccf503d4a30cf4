"""The settings as ROS parameters."""

from __future__ import annotations

import operator
from collections.abc import Iterable

from pydantic.fields import FieldInfo
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node
from rclpy.parameter import Parameter

from defeat_ros.errors import SettingsError
from defeat_ros.settings import FIELDS, LIVE, Settings, allowed, is_ros_parameter, limits


def _descriptor(name: str, field: FieldInfo) -> ParameterDescriptor:
    when = "" if name in LIVE else "; it changes only while the node is unconfigured"
    # The settings check the type, and take 2 for 2.0.
    descriptor = ParameterDescriptor(
        description=field.description, additional_constraints=allowed(field) + when, dynamic_typing=True
    )
    if "le" in (rules := limits(field)):
        low, high = rules["ge" if "ge" in rules else "gt"], rules["le"]
        if field.annotation is int:
            descriptor.integer_range = [IntegerRange(from_value=low, to_value=high, step=1)]
        else:
            descriptor.floating_point_range = [FloatingPointRange(from_value=float(low), to_value=float(high))]
    return descriptor


def declare_settings(node: Node) -> Settings:
    """The node must declare its overrides by itself, so that a misspelt name is seen and refused."""
    given = {name: each.value for name, each in node.get_parameters_by_prefix("").items() if not is_ros_parameter(name)}
    settings = Settings().changed(given)
    for name, field in FIELDS.items():
        if name in given:
            node.undeclare_parameter(name)
        node.declare_parameter(
            name, operator.attrgetter(name)(settings), _descriptor(name, field), ignore_override=True
        )
    return settings


def changed_settings(settings: Settings, parameters: Iterable[Parameter], configured: bool) -> Settings:
    values = {each.name: each.value for each in parameters if not is_ros_parameter(each.name)}
    if unset := [name for name, value in values.items() if value is None]:
        raise SettingsError(f"{unset[0]} cannot be deleted")
    changed = settings.changed(values)
    for name in values:
        if (
            configured
            and name not in LIVE
            and operator.attrgetter(name)(changed) != operator.attrgetter(name)(settings)
        ):
            raise SettingsError(f"{name} changes only while the node is unconfigured: deactivate it and clean it up")
    return changed
