"""What the make targets ask for on each kind of robot. `.ci/resolve` checks that it can be had."""

import os
import runpy
import subprocess
import sys
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
JETPACK_TORCH = "2.5.0a0+872d972e41.nv24.8"


def requirements(*extras, machine="x86_64"):
    with mock.patch("setuptools.setup") as setup:
        runpy.run_path(str(ROOT / "setup.py"))
    options = setup.call_args.kwargs
    lines = options["install_requires"] + [line for extra in extras for line in options["extras_require"][extra]]
    platform = {"platform_machine": machine}
    return [each for each in map(Requirement, lines) if not each.marker or each.marker.evaluate(platform)]


def accepts(wanted, name, version):
    return all(each.specifier.contains(version, prereleases=True) for each in wanted if each.name == name)


def fake_package(folder, name, version, entry_points=""):
    (info := folder / f"{name}-{version}.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    (info / "entry_points.txt").write_text(entry_points)
    (folder / f"{name}.py").touch()


def planned(target, folder, machine="x86_64", **environment):
    """The commands of a make target, where Python has only the packages in `folder`."""
    (folder / "uname").write_text(f"#!/bin/sh\necho {machine}\n")
    (folder / "uname").chmod(0o755)
    environment |= {"PATH": f"{folder}:{os.environ['PATH']}", "PYTHONPATH": str(folder)}
    command = ["make", "--dry-run", "--always-make", target, f"PYTHON={sys.executable} -S"]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=True).stdout


def test_a_robot_gets_no_test_or_development_extras_and_then_the_encoder(tmp_path):
    plan = planned("install", tmp_path, ROS_DISTRO="humble")
    assert "--system-site-packages" in plan and plan.count("--editable") == 1 and '".[train,sfm]"' in plan
    assert plan.splitlines()[-1] == ".venv/bin/python -m defeat_ros.networks.hub"
    assert '".[test,dev]"' in planned("test", tmp_path, ROS_DISTRO="humble")


@pytest.mark.parametrize(("machine", "wheels"), [("x86_64", True), ("aarch64", False)])
def test_without_ros_its_wheels_come_only_where_they_exist(tmp_path, machine, wheels):
    plan = planned("install", tmp_path, machine)
    assert ("ros-wheels" in plan) == ("tf2_msgs" in plan) == wheels and "--system-site-packages" not in plan


@pytest.mark.parametrize("ros", [{}, {"ROS_DISTRO": "humble"}])
@pytest.mark.parametrize(("torch", "numpy"), [(JETPACK_TORCH, "1.21.5"), ("2.8.0", "1.26.4"), ("2.8.0", "2.2.6")])
def test_a_jetson_keeps_its_pytorch_and_a_numpy_that_suits_it(tmp_path, ros, torch, numpy):
    fake_package(tmp_path, "torch", torch)
    fake_package(tmp_path, "numpy", numpy)
    assert "--system-site-packages" in planned("install", tmp_path, "aarch64", **ros)
    command = [sys.executable, "-S", ROOT / "tools/choose_torch.py"]
    chosen = subprocess.check_output(command, env={"PYTHONPATH": str(tmp_path)}, text=True).split()
    assert chosen == [f"torch=={torch}", *(["numpy<2"] if numpy < "2" else [])]
    assert accepts(requirements("test", "dev", machine="aarch64"), "torch", torch)


def test_arm_is_not_asked_for_pycolmap():
    assert "pycolmap" in {each.name for each in requirements("test")}
    assert "pycolmap" not in {each.name for each in requirements("test", "sfm", machine="aarch64")}


@pytest.mark.parametrize(
    ("extra", "name", "version"),
    [
        ("report", "matplotlib", "3.6.3"),
        ("report", "contourpy", "1.0.7"),
        ("report", "scipy", "1.11.4"),
        ("sfm", "h5py", "3.10.0"),
    ],
)
def test_ubuntus_builds_for_numpy_1_are_not_kept(extra, name, version):
    assert not accepts(requirements(extra), name, version)


def test_pytest_starts_beside_the_plugins_of_ros(tmp_path):
    """Both declare a hook with an argument that pytest 9 has dropped."""
    fake_package(tmp_path, "old_hooks", "1", "[pytest11]\nlaunch_testing = old_hooks\nlaunch_ros = old_hooks\n")
    (tmp_path / "old_hooks.py").write_text("def pytest_pycollect_makemodule(path, parent, dropped): ...\n")
    (tmp_path / "test_one.py").write_text("def test_one(): ...\n")
    command = [sys.executable, "-m", "pytest", "-c", ROOT / "setup.cfg", "--rootdir", tmp_path, tmp_path]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, check=True)


def test_rosdep_brings_what_plays_our_bags():
    assert "rosbag2_storage_mcap" in {each.text for each in ElementTree.parse(ROOT / "package.xml").iter("exec_depend")}
