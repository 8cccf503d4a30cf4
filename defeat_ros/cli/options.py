"""The settings that a command's options give."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from typing import Any

from defeat_ros.errors import SettingsError
from defeat_ros.settings import Settings, read_values


def settings_from(arguments: argparse.Namespace, defaults: Mapping[str, Any] | None = None) -> Settings:
    """The `defaults`, then the file, then `--model`, then each `--set`."""
    values = dict(defaults or {}) | (read_values(arguments.config) if arguments.config else {})
    if arguments.model:
        values["model"] = arguments.model
    for assignment in arguments.set:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise SettingsError(f"--set takes NAME=VALUE, not '{assignment}'")
        values[name.strip().removesuffix(":")] = value.strip()
    return Settings().changed(values)
