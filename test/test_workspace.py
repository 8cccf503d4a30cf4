"""The package as colcon builds it, and its launch files."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from defeat_ros.recordings.bag import Bag

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    pytest.importorskip("colcon_ros", reason="needs colcon")
    workspace = tmp_path_factory.mktemp("workspace")
    subprocess.run(
        [sys.executable, "-m", "colcon", "build", "--base-paths", ROOT, "--packages-select", "defeat_ros"],
        cwd=workspace,
        check=True,
        capture_output=True,
    )
    return workspace / "install"


def test_colcon_builds_a_package_that_runs(installed, drive_bag, tmp_path):
    package = installed / "defeat_ros"
    executables = {each.name for each in (package / "lib/defeat_ros").iterdir()}
    assert executables == {"defeat", "play", "perception", "keypoints", "depth", "features", "odometry"}
    assert (package / "share/defeat_ros/launch/perception.launch.py").is_file()
    (library,) = package.glob("lib/python*/site-packages")
    assert {each.name for each in library.iterdir() if "egg" not in each.name} == {"defeat_ros", "defeat_train"}
    command = [package / "lib/defeat_ros/defeat", "eval", drive_bag, "--out", "out"]
    subprocess.run(
        command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(library)}, check=True, capture_output=True
    )
    assert len((tmp_path / "out/trajectory.tum").read_text().splitlines()) == 12


def test_the_launch_file_plays_a_bag_and_stops_on_ctrl_c(installed, drive_bag, peer):
    pytest.importorskip("launch_ros", reason="comes only with a ROS distribution")
    peer.listen("odom")
    script = '. "$0/setup.sh" && exec ros2 launch defeat_ros perception.launch.py "bag:=$1" camera_height:=1.65'
    script += ' "params_file:=$0/defeat_ros/share/defeat_ros/config/perception.yaml"'
    launch = subprocess.Popen(["sh", "-c", script, installed, drive_bag], start_new_session=True)
    try:
        peer.until(
            lambda: any(each.pose.pose.position.x > 6 and each.pose.covariance[0] < 1 for each in peer.heard["odom"])
        )
    finally:
        os.killpg(launch.pid, signal.SIGINT)
        assert launch.wait(30) == 0


def test_the_replay_launch_file_records_and_stops(installed, drive_bag, tmp_path):
    pytest.importorskip("launch_ros", reason="comes only with a ROS distribution")
    script = '. "$0/setup.sh" && exec ros2 launch defeat_ros replay.launch.py "bag:=$1" "record:=$2" rate:=0.3'
    subprocess.run(["sh", "-c", script, installed, drive_bag, tmp_path / "outputs"], check=True, timeout=120)
    assert Bag(tmp_path / "outputs").counts["/defeat/odom"] >= 10
