"""Monocular perception for ROS 2: DISK keypoints, DeFeat-Net depth and features, and ego-motion."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from defeat_ros.data import Frame, Output
    from defeat_ros.errors import DefeatError
    from defeat_ros.geometry.camera import Camera
    from defeat_ros.inference.detector import KeypointDetector
    from defeat_ros.pipeline import Perception
    from defeat_ros.settings import Settings

__all__ = ["Camera", "DefeatError", "Frame", "KeypointDetector", "Output", "Perception", "Settings"]
_HOMES = {
    "Camera": "geometry.camera",
    "DefeatError": "errors",
    "Frame": "data",
    "KeypointDetector": "inference.detector",
    "Output": "data",
    "Perception": "pipeline",
    "Settings": "settings",
}


def __getattr__(name: str) -> Any:
    """PyTorch takes a second to import, which `defeat --help` and a launch file should not pay."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
