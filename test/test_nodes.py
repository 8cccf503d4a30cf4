"""The real executables in other processes, over real DDS on loopback."""

import contextlib
import functools
import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

rclpy = pytest.importorskip("rclpy", reason="needs ROS 2, or the ros-wheels extra")

from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from std_srvs.srv import Trigger

from defeat_ros.geometry import rigid
from defeat_ros.geometry.frame_tree import Link
from defeat_ros.messages import store
from defeat_ros.messages.calibration import encode_camera
from defeat_ros.messages.images import encode_image, encode_jpeg
from defeat_ros.messages.outputs import TOPICS
from defeat_ros.messages.poses import decode_pose, encode_links
from defeat_ros.nodes.demo import start_executable
from defeat_ros.nodes.player import perception_is_ready, play
from defeat_ros.nodes.transport import LATCHED, advertise, ros_type
from defeat_ros.pictures import read_picture
from defeat_ros.recordings.bag import Bag

ROOT = Path(__file__).parents[1]


class Peer:
    """A node of the test's own. What it hears is parsed by rclpy, not by our codec."""

    def __init__(self, node):
        self.node, self.heard, self._executor = node, defaultdict(list), SingleThreadedExecutor()
        self.listen("/diagnostics", store.DIAGNOSTICS)

    def listen(self, name, kind=None):
        topic = os.path.join("/defeat", name)
        self.node.create_subscription(ros_type(kind or TOPICS[name].kind), topic, self.heard[name].append, 100)

    def until(self, condition, meanwhile=lambda: None):
        self._executor.add_node(self.node)
        deadline, next_call = time.monotonic() + 60, 0
        while not condition():
            assert time.monotonic() < deadline, self.status()
            if time.monotonic() > next_call:
                next_call = time.monotonic() + 0.15
                meanwhile()
            self._executor.spin_once(0.02)
        self._executor.remove_node(self.node)

    def status(self):
        statuses = [each.status[0] for each in self.heard["/diagnostics"]]
        return defaultdict(
            str,
            {"message": statuses[-1].message, **{pair.key: pair.value for pair in statuses[-1].values}}
            if statuses
            else {},
        )


@pytest.fixture
def peer():
    rclpy.init(args=[])
    node = rclpy.create_node("test")
    yield Peer(node)
    node.destroy_node()
    rclpy.shutdown()


@contextlib.contextmanager
def running(name, *parameters, namespace="/defeat"):
    process = start_executable(
        name, "-r", f"__ns:={namespace}", *(part for each in parameters for part in ("-p", each))
    )
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0


def yaw(rotation):
    return np.degrees(np.arctan2(rotation[1, 0], rotation[0, 0]))


def test_a_real_bag_comes_out_on_every_topic(shared, peer):
    """KITTI 00 goes straight, and then turns right."""
    for topic in TOPICS:
        peer.listen(topic)
    bag = Bag(shared / "bags/test/kitti_odom_00")
    mount = advertise(peer.node, "/tf_static", store.TF, LATCHED)
    mount.publish(
        store.serialise(encode_links(0, [Link("base_link", "camera_optical_frame", rigid.BODY_FROM_OPTICAL)]))
    )
    with running("perception", "scale.camera_height:=1.65") as process:
        play(peer.node, bag, lambda: process.poll() is None, perception_is_ready(peer.node))
        peer.until(lambda: "no images" in peer.status()["message"])
    heard, status = peer.heard, peer.status()
    assert (status["tracking_state"], status["scale_source"], status["failed_frames"]) == (
        "tracking",
        "camera height",
        "0",
    )
    assert (
        all(len(heard[topic]) >= 20 for topic in TOPICS if "relative" not in topic)
        and len(heard["relative_depth/image"]) < 5
    )

    sent = {store.stamp_of(message) for _, _, message in bag.messages(["/camera/camera_info"])}
    odometry = {store.stamp_of(each): each for each in heard["odom"]}
    assert set(odometry) <= sent
    ahead = next(each for each in heard["odom"] if each.pose.pose.position.x > 50)
    assert abs(ahead.pose.pose.position.y) < 5 and 7 < ahead.twist.twist.linear.x < 12
    truth = {store.stamp_of(each): decode_pose(each) for _, _, each in bag.messages(["/ground_truth/pose"])}
    moved = rigid.inverse(truth[min(truth)]) @ truth[store.stamp_of(heard["odom"][-1])]
    expected = rigid.BODY_FROM_OPTICAL @ moved @ rigid.inverse(rigid.BODY_FROM_OPTICAL)
    assert yaw(expected) < -70 and yaw(decode_pose(heard["odom"][-1])) == pytest.approx(yaw(expected), abs=3)
    np.testing.assert_allclose(decode_pose(heard["odom"][-1])[:3, 3], expected[:3, 3], atol=5)
    (transform,) = heard["/tf"][-1].transforms
    assert (transform.header.frame_id, transform.child_frame_id) == ("defeat_odom", "base_link")
    np.testing.assert_allclose(decode_pose(transform), decode_pose(odometry[store.stamp_of(transform)]))
    np.testing.assert_allclose(
        decode_pose(heard["path"][-1].poses[-1]), decode_pose(odometry[store.stamp_of(heard["path"][-1])])
    )

    depth, info, colour = (heard[f"depth/{name}"][-1] for name in ("image", "camera_info", "color"))
    assert len({(each.width, each.height, each.header.frame_id) for each in (depth, info, colour)}) == 1
    assert (depth.encoding, colour.encoding, depth.header.frame_id) == ("32FC1", "rgb8", "camera_optical_frame")
    road = np.frombuffer(depth.data, np.float32).reshape(depth.height, depth.width)[-5, depth.width // 2]
    assert road * (depth.height - 5 - info.p[6]) / info.p[5] == pytest.approx(1.65, rel=0.15)
    cloud = np.frombuffer(heard["depth/points"][-1].data, np.float32).reshape(-1, 4)
    assert len(cloud) > 5000 and 0 < cloud[:, 2].min() < cloud[:, 2].max() <= 80
    keypoints = np.frombuffer(heard["keypoints"][-1].data, np.float32).reshape(-1, 135)
    assert len(keypoints) > 1000 and 1100 < keypoints[:, 3].max() < 1241 and np.isfinite(keypoints[:, 2]).sum() > 50
    assert heard["features/image"][-1].encoding == "32FC16"
    for vectors in (keypoints[:, 7:], np.frombuffer(heard["features/image"][-1].data, np.float32).reshape(-1, 16)):
        np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-3)
    assert all(np.std(heard[topic][-1].data) > 10 for topic in TOPICS if "preview" in topic)


def test_the_demo_turns_left(tmp_path):
    command = [sys.executable, "-c", "import sys; from defeat_ros.cli.main import main; sys.exit(main())"]
    subprocess.run([*command, "demo", "--out", tmp_path / "demo"], check=True, timeout=300)
    assert read_picture(tmp_path / "demo/demo.png").shape == (512, 1280, 3)
    last = list(Bag(tmp_path / "demo/received").messages(["/tf"]))[-1][2].transforms[0]
    pose = decode_pose(last) @ rigid.inverse(rigid.BODY_FROM_OPTICAL)
    assert pose[0, 3] > 30 and pose[1, 3] > 10 and pose[1, 0] > 0.5


def test_a_late_best_effort_camera_with_faults(peer, shots):
    frames = iter(range(1, 10**6))
    peer.listen("odom")
    peer.listen("keypoints")
    with running("perception", "keypoints.max:=300"):
        peer.until(lambda: "waiting for the camera" in peer.status()["message"])
        camera = advertise(peer.node, "/cam/image/compressed", store.COMPRESSED_IMAGE, qos_profile_sensor_data)

        def send(length=None):
            message = encode_jpeg(store.header(next(frames) * 10**8, "optical"), shots[0].frame.rgb)
            message.data = message.data[:length]
            camera.publish(store.serialise(message))
            return store.stamp_of(message)

        peer.until(lambda: "uncalibrated" in peer.status()["message"] and peer.heard["keypoints"], send)
        assert peer.heard["keypoints"][-1].width == 300 and not peer.heard["odom"]
        info = advertise(peer.node, "/cam/camera_info", store.CAMERA_INFO, LATCHED)
        info.publish(store.serialise(encode_camera(store.header(0, ""), shots[0].frame.camera)))
        peer.until(lambda: peer.status()["message"] == "tracking", send)

        dropped = int(peer.status()["dropped_frames"])
        newest = [send() for _ in range(5)][-1]
        peer.until(
            lambda: store.stamp_of(peer.heard["odom"][-1]) == newest and int(peer.status()["dropped_frames"]) > dropped
        )
        peer.until(lambda: "not a JPEG" in peer.status()["message"], functools.partial(send, 10))

        answer = peer.node.create_client(Trigger, "/defeat/reset")
        peer.until(answer.service_is_ready)
        peer.until((future := answer.call_async(Trigger.Request())).done)
        peer.heard["odom"].clear()
        peer.until(lambda: len(peer.heard["odom"]) > 2, send)
        assert (
            future.result().success
            and peer.heard["odom"][0].twist.covariance[35] > 100 > peer.heard["odom"][2].twist.covariance[35]
        )


def test_an_unknown_parameter_stops_the_node_with_one_line():
    process = start_executable("depth", "-p", "keypoints.maks:=3", stderr=subprocess.PIPE)
    (line,) = process.communicate(timeout=60)[1].splitlines()
    assert process.returncode == 1 and "did you mean 'keypoints.max'" in line


def feed(peer, shots):
    """A function that sends the next raw frame at each call, and then the last again and again."""
    camera, info = (
        advertise(peer.node, "/cam/image", store.IMAGE),
        advertise(peer.node, "/cam/camera_info", store.CAMERA_INFO),
    )
    numbers = iter(range(10**6))

    def send():
        frame = shots[min(number := next(numbers), len(shots) - 1)].frame
        head = store.header((number + 1) * 10**8, frame.frame_id)
        info.publish(store.serialise(encode_camera(head, frame.camera)))
        camera.publish(store.serialise(encode_image(head, frame.rgb)))

    return send


@pytest.mark.parametrize(
    ("name", "topic"), [("keypoints", "keypoints"), ("depth", "relative_depth/image"), ("features", "features/image")]
)
def test_a_stage_alone_publishes_only_its_own(peer, shots, name, topic):
    peer.listen(topic)
    with running(name):
        peer.until(lambda: peer.heard[topic], feed(peer, shots))
        assert peer.heard[topic][0].width > 100 and not peer.node.count_publishers("/defeat/odom")


def test_the_odometry_node_joins_the_other_stages(peer, shots):
    pytest.importorskip("message_filters", reason="comes only with a ROS distribution")
    peer.listen("odom")
    with (
        running("keypoints", namespace="/defeat/stage"),
        running("depth", namespace="/defeat/stage"),
        running("odometry"),
    ):
        peer.until(lambda: len(peer.heard["odom"]) > 3, feed(peer, shots[:1]))
    assert abs(peer.heard["odom"][-1].pose.pose.position.x) < 1e-3 and peer.heard["odom"][-1].twist.covariance[35] < 1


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
