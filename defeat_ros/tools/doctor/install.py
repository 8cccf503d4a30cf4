"""Checks of the installation. This module must import with none of our libraries there."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import io
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from defeat_ros.errors import EXTRAS, DefeatError, one_line
from defeat_ros.tools.doctor.finding import Finding

_LIBRARIES = "numpy cv2 scipy PIL pydantic yaml rosbags safetensors threadpoolctl tqdm torch defeat_ros.runtime.cpu"
_COMPILED_PARTS = {"matplotlib": "matplotlib.figure", "tensorboard": "tensorboard.summary.writer.event_file_writer"}
"""Importing the package alone does not show whether these work."""
_ROS = "rclpy.lifecycle sensor_msgs.msg nav_msgs.srv diagnostic_msgs.msg std_srvs.srv tf2_msgs.msg"
_VENV = "run `make install`, and build the workspace with .venv/bin/python -m colcon: see docs/install.md"


def _failures(modules: str) -> list[str]:
    failures = []
    for name in modules.split():
        try:
            # NumPy prints a page of its own about a module that was built for another version of it.
            with contextlib.redirect_stderr(io.StringIO()):
                importlib.import_module(name)
        except Exception as error:  # A broken library may raise anything.
            failures.append(one_line(error))
    return list(dict.fromkeys(failures))


def _broken(library: str) -> Finding | None:
    """Of an optional library that is installed."""
    for failure in _failures(_COMPILED_PARTS.get(library, library)):
        remedy = f"it may be built for another NumPy: run `{sys.executable} -m pip install --upgrade {library}`"
        return Finding("FAULT", f"{library} is installed, but does not import ({failure})", remedy)
    return None


def require(*libraries: str) -> None:
    """For a command, before it begins: optional libraries that are absent or broken get one line."""
    for library in libraries:
        if not importlib.util.find_spec(library):
            raise ModuleNotFoundError(f"No module named '{library}'", name=library)
        if finding := _broken(library):
            raise DefeatError(f"{finding.text}; {finding.remedy}")


def check_libraries() -> Iterator[Finding]:
    if failures := _failures(_LIBRARIES):
        yield Finding("FAULT", f"{sys.executable} cannot import our libraries: {'; '.join(failures)}", _VENV)
    else:
        yield Finding("ok", f"{sys.executable} has our libraries")
    installed = [library for library in EXTRAS if importlib.util.find_spec(library)]
    yield from filter(None, map(_broken, installed))
    if missing := [f"{library} [{extra}]" for library, extra in EXTRAS.items() if library not in installed]:
        remedy = "if you need one, install this package with the extra in brackets"
        yield Finding("note", f"optional libraries that are not installed: {', '.join(missing)}", remedy)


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
