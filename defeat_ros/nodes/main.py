"""The executables."""

from __future__ import annotations

import contextlib
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.logging import get_logger
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from defeat_ros.errors import DefeatError


def _enlarge_shared_memory() -> None:
    """Unless the user has a profile. Fast DDS 3 gave the variable another name."""
    names = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"
    if not any(name in os.environ for name in names):
        folders = os.getenv("LD_LIBRARY_PATH", "").split(os.pathsep)
        has_version_3 = any(Path(each, "libfastdds.so").exists() for each in folders)
        os.environ[names[has_version_3]] = str(Path(__file__).with_name("fastdds.xml"))


@contextlib.contextmanager
def ros(arguments: list[str] | None = None) -> Iterator[Callable[[], bool]]:
    """rclpy, started. Gives a function that turns false on Ctrl-C or SIGTERM, so that loops end between callbacks."""
    signals: list[int] = []
    handlers = {
        number: signal.signal(number, lambda caught, _: signals.append(caught))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    _enlarge_shared_memory()
    rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    try:
        yield lambda: not signals
    finally:
        rclpy.try_shutdown()
        if not signals:  # Otherwise the process is ending, and a second Ctrl-C must not disturb that.
            for number, handler in handlers.items():
                signal.signal(number, handler)


class _ToRos(logging.Handler):
    def __init__(self, node: Node) -> None:
        super().__init__(logging.WARNING)
        self._node = node

    def emit(self, record: logging.LogRecord) -> None:
        self._node.get_logger().warning(record.getMessage())


def _spin_once(executor: SingleThreadedExecutor, node: Node) -> None:
    try:
        executor.spin_once(timeout_sec=0.1)
    except RuntimeError as error:
        # rclpy raises out of the executor when it is asked for a transition that the node's state does not have.
        if "lifecycle state machine transition" not in str(error):
            raise
        node.get_logger().error("the transition that was asked for does not lead from this state")


def _run(name: str) -> int:
    with ros() as running:
        try:
            from defeat_ros.nodes.stage_node import StageNode
            from defeat_ros.runtime.process import tune_process

            tune_process()
            node = StageNode(name)
            logging.getLogger("defeat_ros").addHandler(_ToRos(node))
            executor = SingleThreadedExecutor()
            executor.add_node(node)
            try:
                while running():
                    _spin_once(executor, node)
            finally:
                node.destroy_node()
        except ModuleNotFoundError as error:
            get_logger(name).fatal(
                f"{sys.executable} cannot import {error.name}. Build the workspace as docs/install.md says"
            )
            return 1
        except DefeatError as error:
            get_logger(name).fatal(str(error))
            return 1
    return 0


def perception() -> int:
    return _run("perception")


def keypoints() -> int:
    return _run("keypoints")


def depth() -> int:
    return _run("depth")


def features() -> int:
    return _run("features")


def odometry() -> int:
    return _run("odometry")
