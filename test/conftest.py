import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

from defeat_ros.cli.main import main
from defeat_ros.networks.hub import Unreachable
from defeat_ros.networks.model import load_keypoint_net, load_model
from defeat_ros.pipeline import Perception
from defeat_ros.runtime.process import tune_process
from defeat_ros.settings import Settings
from defeat_ros.tools.benchmark.measures import megabytes
from defeat_ros.tools.rendering.drive import Drive

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")
os.environ.update(
    ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST",
    ROS_DOMAIN_ID=str(20 + int(os.getenv("PYTEST_XDIST_WORKER", "gw0")[2:])),
    HF_HOME=os.getenv("HF_HOME") or str(Path(os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache", "huggingface")),
    XDG_CACHE_HOME=str(Path(__file__).parents[1] / ".pytest_cache"),
)
tune_process()


@pytest.fixture(autouse=True)
def freed_networks():
    """Compiled networks hang in cycles that Python seldom collects, and would add up to gigabytes."""
    before = megabytes(os.getpid(), "VmRSS")
    yield
    if megabytes(os.getpid(), "VmRSS") > before + 100:
        gc.collect()


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "bags").is_dir():
        pytest.skip("needs the real recordings in ../shared")
    return folder


@pytest.fixture(scope="session")
def base_model():
    try:
        return load_model("base")
    except Unreachable as error:
        pytest.skip(f"needs the encoder of `base`: {error}")


@pytest.fixture(scope="session")
def shots():
    """Straight on for 19 frames, then a left turn."""
    return list(Drive(frames=45, seed=1))


@pytest.fixture(scope="session")
def drive_bag(tmp_path_factory):
    path = tmp_path_factory.mktemp("bags") / "drive"
    Drive(frames=12, seed=1).record(path)
    return path


@pytest.fixture(scope="session")
def perceive():
    """Builds a Perception from settings by dotted name, with `__` for the dot."""
    networks = load_model("lite"), load_keypoint_net("lite")

    def build(robot=None, **values):
        chosen = Settings().changed({name.replace("__", "."): value for name, value in values.items()})
        return Perception(chosen, robot, networks)

    return build


@pytest.fixture
def defeat(capsys):
    """Runs the command, expects success, and gives what it printed."""

    def run(*arguments):
        assert main([str(each) for each in arguments]) == 0, capsys.readouterr().err
        return capsys.readouterr().out

    return run


@pytest.fixture
def refused(capsys):
    """Runs the command, expects failure with one line, and gives that line."""

    def run(*arguments):
        assert main([str(each) for each in arguments]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run


@pytest.fixture
def peer():
    """A ROS node of the test's own."""
    from live import Peer, rclpy

    rclpy.init(args=[])
    node = rclpy.create_node("test")
    yield Peer(node)
    node.destroy_node()
    rclpy.shutdown()
