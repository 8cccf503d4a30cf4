"""Cameras, transports and faults, live."""

import functools
import select
import signal
import subprocess
import sys
import textwrap
from dataclasses import replace

import cv2
import numpy as np
import pytest
from live import Camera, running

from rclpy.qos import ReliabilityPolicy, qos_profile_sensor_data

from defeat_ros.sensors.frame_tree import Link
from defeat_ros.messages import store
from defeat_ros.messages.calibration import encode_camera
from defeat_ros.messages.images import encode_jpeg
from defeat_ros.messages.poses import encode_links
from defeat_ros.tools.live.processes import start_executable
from defeat_ros.nodes.transport import LATCHED, advertise

FEW = "keypoints.max:=300"


def test_a_late_best_effort_camera_with_faults(peer, shots):
    frames = iter(range(1, 10**6))
    peer.listen("odom")
    peer.listen("keypoints")
    with running("perception", FEW):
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

        dropped, sent = int(peer.status()["dropped_frames"]), []
        peer.until(
            lambda: int(peer.status()["dropped_frames"]) > dropped, lambda: sent.extend(send() for _ in range(5))
        )
        peer.at("odom", sent[-1])
        peer.until(lambda: "not a JPEG" in peer.status()["message"], functools.partial(send, 10))


def test_a_camera_that_restarts_changes_and_stumbles(peer, shots):
    peer.listen("odom")
    peer.listen("keypoints")

    def answer(camera, **changes):
        """Sends one frame, once, so none may be lost."""
        return peer.at("odom", camera(**changes))

    def is_start(odometry):
        return odometry.twist.covariance[35] > 100

    with running("perception", FEW, "use_sim_time:=true"):
        camera = Camera(peer, shots[:1])
        peer.more("odom", 3, camera)
        assert not is_start(answer(camera))
        # A wild stamp costs its own frame. A repeated or overtaken one is dropped.
        wild, latest = answer(camera, stamp=10**17), answer(camera)
        assert is_start(wild) and not is_start(latest)
        stale = [camera(stamp=store.stamp_of(latest) - back) for back in (0, 5)]
        assert not is_start(answer(camera))
        assert sum(store.stamp_of(each) in stale for each in peer.heard["odom"]) == 1
        # A loop starts anew, and a zero stamp takes the simulated time.
        assert is_start(answer(camera, stamp=2 * 10**9)) and not is_start(answer(camera, stamp=21 * 10**8))
        clock = advertise(peer.node, "/clock", "rosgraph_msgs/msg/Clock")
        tick = store.serialise(store.make("rosgraph_msgs/msg/Clock", store.header(22 * 10**8, "").stamp))
        peer.until(lambda: store.stamp_of(peer.heard["/diagnostics"][-1]) == 22 * 10**8, lambda: clock.publish(tick))
        assert store.stamp_of(peer.more("odom", 1, functools.partial(camera, stamp=0))) == 22 * 10**8

        # It comes back best-effort, and then under another name at another size.
        camera.stop()
        camera.qos, camera.compressed = qos_profile_sensor_data, True
        peer.more("odom", 3, camera)
        camera.stop()
        frame = shots[0].frame
        large = replace(frame, rgb=cv2.resize(frame.rgb, (2560, 1024)), camera=frame.camera.resized((2560, 1024)))
        other = Camera(peer, [shots[0]._replace(frame=large)], name="other", compressed=True)
        peer.until(lambda: peer.heard["keypoints"][-1].header.frame_id == "other_optical", other)
        assert np.frombuffer(peer.heard["keypoints"][-1].data, np.float32)[3::135].max() > 2200
        assert not is_start(peer.more("odom", 4, other)) and peer.status()["failed_frames"] == "0"


def test_a_calibration_that_is_sent_once_before_the_camera_starts(peer, shots):
    peer.listen("relative_depth/camera_info")
    with running("depth"):
        info = advertise(peer.node, "/camera/camera_info", store.CAMERA_INFO)
        peer.until(info.get_subscription_count)
        peer.more("/diagnostics", 2, list)
        info.publish(store.serialise(encode_camera(store.header(0, ""), shots[0].frame.camera)))
        heard = peer.more("relative_depth/camera_info", 1, functools.partial(Camera(peer, shots), camera=None))
    assert heard.k[0] / heard.width == pytest.approx(400 / 640)


def test_two_cameras_side_by_side(peer, shots):
    cameras = [Camera(peer, shots[:1], name=name) for name in ("left", "right")]
    peer.listen("/tf")
    for name in ("left", "right"):
        peer.listen(f"/{name}_eye/odom", store.ODOMETRY)

    def both():
        return [camera() for camera in cameras]

    def links(since=0):
        transforms = [each.transforms[0] for each in peer.heard["/tf"]]
        return {(each.header.frame_id, each.child_frame_id) for each in transforms if store.stamp_of(each) >= since}

    overrides = (
        "qos_overrides./left/image_raw.subscription.reliability:=best_effort",
        "qos_overrides./left_eye/odom.publisher.depth:=7",
    )
    with (
        running("perception", FEW, *overrides, namespace="/left_eye", remap=["image:=/left/image_raw"]),
        running(
            "perception",
            FEW,
            "camera.topic:=right/image_raw",
            "odometry.odom_frame:=right_odom",
            namespace="/right_eye",
        ),
    ):
        peer.until(lambda: len(links()) == 2 and peer.heard["/left_eye/odom"] and peer.heard["/right_eye/odom"], both)
        assert links() == {("defeat_odom", "left_optical"), ("right_odom", "right_optical")}
        for name, reliability in (("left", ReliabilityPolicy.BEST_EFFORT), ("right", ReliabilityPolicy.RELIABLE)):
            assert {each.child_frame_id for each in peer.heard[f"/{name}_eye/odom"]} == {f"{name}_optical"}
            peer.until(lambda name=name: peer.node.count_subscribers(f"/{name}/image_raw") == 1)
            (subscription,) = peer.node.get_subscriptions_info_by_topic(f"/{name}/image_raw")
            assert subscription.qos_profile.reliability == reliability

        # A third node that uses the same fixed frame is not contradicted.
        rival = advertise(peer.node, "/tf", store.TF)

        def all_three():
            rival.publish(store.serialise(encode_links(1, [Link("right_odom", "third", np.eye(4))])))
            return both()

        peer.until(lambda: "its own odometry.odom_frame" in peer.status("/right_eye")["message"], all_three)
        since = max(all_three())
        peer.more("/right_eye/odom", 4, all_three)
        peer.until(lambda: links(since), all_three)
        assert links(since) == {("defeat_odom", "left_optical")}


def test_a_frozen_subscriber_does_not_stall_perception(peer, shots):
    program = """
        import rclpy, sensor_msgs.msg
        rclpy.init()
        node = rclpy.create_node("slow")
        node.create_subscription(sensor_msgs.msg.Image, "/defeat/features/image", lambda _: print(flush=True), 1)
        rclpy.spin(node)
    """
    peer.listen("keypoints")
    camera = Camera(peer, shots[:1])
    with (
        running("perception", FEW),
        subprocess.Popen([sys.executable, "-c", textwrap.dedent(program)], stdout=subprocess.PIPE) as slow,
    ):
        try:
            peer.until(lambda: select.select([slow.stdout], [], [], 0)[0], camera)
            slow.send_signal(signal.SIGSTOP)
            # Each frame waits for the answer to the one before, and far more go out than any queue holds.
            for _ in range(60):
                peer.at("keypoints", camera())
            assert peer.status()["failed_frames"] == "0"
        finally:
            slow.kill()


def test_a_worker_that_dies_ends_the_node():
    program = "from defeat_ros.nodes import main, worker; worker.Worker._run = id; exit(main.keypoints())"
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert ended.returncode == 1 and "worker thread has died" in ended.stderr


def test_an_unknown_parameter_stops_the_node_with_one_line():
    process = start_executable("depth", "-p", "keypoints.maks:=3", stderr=subprocess.PIPE)
    (line,) = process.communicate(timeout=60)[1].splitlines()
    assert process.returncode == 1 and "did you mean 'keypoints.max'" in line


@pytest.mark.parametrize(
    ("name", "topic"), [("keypoints", "keypoints"), ("depth", "relative_depth/image"), ("features", "features/image")]
)
def test_a_stage_alone_publishes_only_its_own(peer, shots, name, topic):
    peer.listen(topic)
    with running(name):
        peer.until(lambda: peer.heard[topic], Camera(peer, shots))
        assert peer.heard[topic][0].width > 100 and not peer.node.count_publishers("/defeat/odom")


def test_the_odometry_node_joins_the_other_stages(peer, shots):
    pytest.importorskip("message_filters", reason="comes only with a ROS distribution")
    for topic in ("odom", "relative_depth/labels"):
        peer.listen(topic)
    with (
        running("keypoints", namespace="/defeat/stage"),
        running("depth", namespace="/defeat/stage"),
        running("odometry"),
    ):
        peer.until(lambda: len(peer.heard["odom"]) > 3 and peer.heard["relative_depth/labels"], Camera(peer, shots[:1]))
    assert {1, 2} < set(peer.heard["relative_depth/labels"][-1].data)
    assert abs(peer.heard["odom"][-1].pose.pose.position.x) < 1e-3 and peer.heard["odom"][-1].twist.covariance[35] < 1
