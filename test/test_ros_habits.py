"""The life cycle, parameters, services, the doctor and the manual's subscriber, live."""

import re
import select
import subprocess
import sys
from pathlib import Path

import numpy as np
from live import Camera, running

from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from nav_msgs.srv import SetMap
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.parameter import Parameter
from std_srvs.srv import Trigger

from defeat_ros.messages.poses import decode_pose


def set_parameter(peer, name, value):
    request = SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()])
    return peer.call(SetParameters, "perception/set_parameters", request).results[0]


def state(peer):
    return peer.call(GetState, "perception/get_state", GetState.Request()).current_state.label


def transition(peer, name):
    request = ChangeState.Request(transition=Transition(label=name))
    return peer.call(ChangeState, "perception/change_state", request).success


def test_the_life_cycle(peer, shots):
    camera = Camera(peer, shots[:1])
    peer.listen("keypoints")
    with running("perception", "autostart:=false", "model:=/no/such/model"):
        assert state(peer) == "unconfigured" and not transition(peer, "configure")
        impossible = ChangeState.Request(transition=Transition(id=Transition.TRANSITION_ACTIVATE))
        peer.client(ChangeState, "perception/change_state").call_async(impossible)
        assert set_parameter(peer, "model", "lite").successful
        for count in (300, 200):
            assert set_parameter(peer, "keypoints.max", count).successful and transition(peer, "configure")
            peer.heard["keypoints"].clear()
            peer.more("/diagnostics", 2, camera)
            assert peer.status()["message"] == "the node is inactive" and not peer.heard["keypoints"]
            assert transition(peer, "activate") and peer.more("keypoints", 2, camera).width == count
            assert transition(peer, "deactivate") and transition(peer, "cleanup")
            peer.until(lambda: not peer.node.count_publishers("/defeat/keypoints"))
        assert transition(peer, "shutdown") and state(peer) == "finalized"


def test_parameters_resets_and_the_manuals_subscriber(peer, shots):
    camera = Camera(peer, shots[:1])
    for topic in ("odom", "keypoints"):
        peer.listen(topic)
    manual = (Path(__file__).parents[1] / "docs/stacks.md").read_text()
    program = re.search(r"```python\n(import numpy as np, rclpy.*?)```", manual, re.DOTALL)[1]
    with running("perception", "keypoints.max:=300"):
        assert state(peer) == "active"
        with subprocess.Popen([sys.executable, "-uc", program], stdout=subprocess.PIPE, text=True) as subscriber:
            try:
                peer.until(lambda: select.select([subscriber.stdout], [], [], 0)[0], camera)
                assert subscriber.stdout.readline().startswith("(300,) (300, 128)") and len(program.splitlines()) <= 10
            finally:
                subscriber.kill()

        request = DescribeParameters.Request(names=["keypoints.max"])
        (described,) = peer.call(DescribeParameters, "perception/describe_parameters", request).descriptors
        assert described.integer_range[0].to_value == 16384 and "keypoints" in described.description
        for name, value, reason in [
            ("keypoints.max", 20000, "16384"),
            ("depth.max_range", 0, "above 0"),
            ("depth.max_range", float("nan"), "10000"),
            ("device", "cpu", "unconfigured"),
        ]:
            result = set_parameter(peer, name, value)
            assert not result.successful and name in result.reason and reason in result.reason
        assert (
            set_parameter(peer, "keypoints.max", 200).successful
            and set_parameter(peer, "depth.max_range", 9).successful
        )
        peer.until(lambda: any(each.width == 200 for each in peer.heard["keypoints"]), camera)
        peer.at("odom", camera())

        request = SetMap.Request()
        request.initial_pose.header.frame_id, request.initial_pose.pose.pose.position.y = "map", 7.0
        assert not peer.call(SetMap, "reset_to_pose", request).success
        request.initial_pose.header.frame_id = "defeat_odom"
        assert peer.call(SetMap, "reset_to_pose", request).success
        for _ in range(3):
            np.testing.assert_allclose(
                decode_pose(peer.at("odom", camera()))[:3], np.c_[np.eye(3), [0, 7, 0]], atol=0.01
            )
        assert peer.call(Trigger, "reset", Trigger.Request()).success
        first = peer.at("odom", camera())
        assert first.pose.pose.position.y == 0 and first.twist.covariance[35] > 100


def test_the_doctor_hears_a_live_camera(peer, shots):
    camera, command = Camera(peer, shots[:1]), [sys.executable, "-m", "defeat_ros", "doctor"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as doctor:
        peer.until(lambda: doctor.poll() is not None, lambda: camera(camera=None))
        printed = doctor.stdout.read()
    assert doctor.returncode == 1 and "of 640x256 decode" in printed and "FAULT there is no calibration" in printed
