"""Starting our executables from Python, for the demo and the benchmark."""

from __future__ import annotations

import contextlib
import os
import random
import signal
import subprocess
import sys
from collections.abc import Iterator


def keep_to_this_machine() -> None:
    """Loopback only, and a domain that no robot nearby is likely to use. The second name is Humble's."""
    os.environ.pop("ROS_STATIC_PEERS", None)
    os.environ.pop("ROS_DISCOVERY_SERVER", None)
    local = {"ROS_LOCALHOST_ONLY": "1"} if os.environ.get("ROS_DISTRO") == "humble" else {}
    os.environ.update(
        ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_DOMAIN_ID=str(random.SystemRandom().randint(30, 100)), **local
    )


def start_executable(name: str, *arguments: str, **options: object) -> subprocess.Popen[str]:
    program = f"import sys; from defeat_ros.nodes.main import {name}; sys.exit({name}())"
    return subprocess.Popen([sys.executable, "-c", program, "--ros-args", *arguments], text=True, **options)  # type: ignore[call-overload]


@contextlib.contextmanager
def executable(name: str, *arguments: str, **options: object) -> Iterator[subprocess.Popen[str]]:
    """Runs it until the block ends, and then stops it as Ctrl-C would."""
    process = start_executable(name, *arguments, **options)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        process.wait()
