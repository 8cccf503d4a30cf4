"""Checks of the installation. This module must import with none of our libraries there."""

from __future__ import annotations

import importlib
import importlib.util
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from defeat_ros.doctor.finding import Finding
from defeat_ros.errors import EXTRAS, one_line

_LIBRARIES = "numpy cv2 scipy PIL pydantic yaml rosbags safetensors threadpoolctl tqdm torch defeat_ros.runtime.cpu"
_ROS = "rclpy.lifecycle sensor_msgs.msg nav_msgs.srv diagnostic_msgs.msg std_srvs.srv tf2_msgs.msg"
_VENV = "run `make install`, and build the workspace with .venv/bin/python -m colcon: see docs/install.md"


def _failures(modules: str) -> list[str]:
    failures = []
    for name in modules.split():
        try:
            importlib.import_module(name)
        except Exception as error:  # A broken library may raise anything.
            failures.append(one_line(error))
    return list(dict.fromkeys(failures))


def check_libraries() -> Iterator[Finding]:
    if failures := _failures(_LIBRARIES):
        yield Finding("FAULT", f"{sys.executable} cannot import our libraries: {'; '.join(failures)}", _VENV)
    else:
        yield Finding("ok", f"{sys.executable} has our libraries")
    if missing := sorted({extra for module, extra in EXTRAS.items() if not importlib.util.find_spec(module)}):
        yield Finding("note", f"extras that are not installed: {', '.join(missing)}", "the nodes need none of them")


def has_ros() -> bool:
    return not _failures(_ROS)


def check_ros() -> Iterator[Finding]:
    distribution = os.getenv("ROS_DISTRO")
    if failures := _failures(_ROS):
        if distribution:
            remedy = "make the venv from the Python that ROS uses, with --system-site-packages, as `make install` does"
            yield Finding("FAULT", f"ROS {distribution} is sourced, but: {failures[0]}", remedy)
        else:
            yield Finding(
                "note", f"the nodes cannot run: {failures[0]}", "source ROS 2's setup.bash; commands need no ROS"
            )
        return
    yield Finding("ok", f"rclpy and the messages import ({distribution or 'no distribution is sourced'})")
    if failures := _failures("launch_ros message_filters"):
        remedy = "`ros2 launch` and the stand-alone odometry node need a ROS distribution"
        yield Finding("note", "; ".join(failures), remedy)
    elif not shutil.which("ros2"):
        yield Finding("note", "there is no `ros2` command", "source ROS 2's setup.bash")
    prefixes = os.getenv("AMENT_PREFIX_PATH", "").split(os.pathsep)
    for script in (Path(each, "lib/defeat_ros/perception") for each in prefixes if each):
        if script.is_file() and sys.prefix not in (first := script.read_text().splitlines()[0]):
            yield Finding("FAULT", f"{script} starts another Python than this one: {first}", _VENV)
    if os.path.isdir("/dev/shm") and (free := shutil.disk_usage("/dev/shm").free >> 20) < 128:
        yield Finding("note", f"/dev/shm has only {free} MB free for DDS", "give the container --shm-size=512m")
