"""The life cycle, parameters, services, the doctor and the manual's subscriber, live."""

import itertools
import re
import select
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from live import Camera, running

from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from nav_msgs.srv import SetMap
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.parameter import Parameter
from std_srvs.srv import Trigger

from defeat_ros.sensors.frame_tree import Link
from defeat_ros.geometry.rigid import BODY_FROM_OPTICAL
from defeat_ros.messages import store
from defeat_ros.messages.calibration import encode_camera
from defeat_ros.messages.images import encode_image
from defeat_ros.messages.poses import decode_pose, encode_links
from defeat_ros.nodes.transport import LATCHED, advertise, ros_type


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


def test_a_robot_with_a_namespace_a_body_frame_and_video_whose_camera_then_dies(peer, shots):
    av, frame = pytest.importorskip("av", reason="needs the extra video"), shots[0].frame
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt = *frame.size, "yuv420p"
    encoder.options = {"tune": "zerolatency", "preset": "ultrafast", "g": "5"}
    numbers, outlets, static = itertools.count(1), {}, []

    def send():
        picture = av.VideoFrame.from_ndarray(frame.rgb, "rgb24")
        picture.pts = next(numbers)
        head, (packet,) = store.header(picture.pts * 10**8, "camera_link"), encoder.encode(picture)
        for topic, message in {
            "/one/tf": encode_links(0, [Link("odom", "hull", np.eye(4)), Link("hull", "camera_link", np.eye(4))]),
            "/one/calibration": encode_camera(head, frame.camera),
            "/one/stereo/image": encode_image(head, np.ones((40, 40), np.float32)),
            "/one/preview/image": store.make(store.COMPRESSED_IMAGE, head, "h264", np.frombuffer(packet, np.uint8)),
        }.items():
            if topic not in outlets:
                outlets[topic] = advertise(peer.node, topic, message.__msgtype__)
            outlets[topic].publish(store.serialise(message))

    peer.node.create_subscription(ros_type(store.TF), "/tf_static", static.append, LATCHED)
    for topic in ("odom", "relative_depth/image"):
        peer.listen(topic)
    with running("perception", "model:=lite", "keypoints.max:=300"):
        peer.until(lambda: static and any(each.child_frame_id == "hull" for each in peer.heard["odom"]), send)
        (own,) = static[-1].transforms
        assert own.header.frame_id == "camera_link"
        np.testing.assert_allclose(decode_pose(own), BODY_FROM_OPTICAL, atol=1e-9)
        np.testing.assert_allclose(decode_pose(peer.more("odom", 2, send)), np.eye(4), atol=0.02)
        assert peer.more("relative_depth/image", 1, send).header.frame_id == own.child_frame_id
        peer.until(lambda: peer.status()["message"] == "no images are arriving on /one/preview/image")
        assert peer.heard["/diagnostics"][-1].status[0].level == b"\x02"


def test_the_doctor_hears_a_live_camera(peer, shots):
    camera, command = Camera(peer, shots[:1]), [sys.executable, "-m", "defeat_ros", "doctor"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as doctor:
        peer.until(lambda: doctor.poll() is not None, lambda: camera(camera=None))
        printed = doctor.stdout.read()
    assert doctor.returncode == 1 and "of 640x256 decode" in printed and "FAULT there is no calibration" in printed
