"""Whole recordings through the live node."""

import subprocess
import sys
import time

import numpy as np
import pytest
from live import running

from defeat_ros.geometry import rigid
from defeat_ros.sensors.frame_tree import Link
from defeat_ros.messages import store
from defeat_ros.messages.outputs import TOPICS
from defeat_ros.messages.poses import decode_pose, encode_links
from defeat_ros.nodes.transport import LATCHED, advertise
from defeat_ros.views.pictures import read_picture
from defeat_ros.recordings.bag import Bag


def yaw(rotation):
    return np.degrees(np.arctan2(rotation[1, 0], rotation[0, 0]))


def play_in_step(peer, bag):
    """Each image waits for the pose of the one before, so that a busy machine drops none."""
    names = "/camera/camera_info", "/camera/image_raw/compressed"
    outlets = [advertise(peer.node, name, bag.topics[name]) for name in names]
    for entries in zip(*(bag.messages([name]) for name in names), strict=True):
        stamp, earliest = store.stamp_of(entries[1][2]), time.monotonic() + 0.15

        def send(entries=entries):
            for outlet, (_, _, message) in zip(outlets, entries, strict=True):
                outlet.publish(store.serialise(message))

        def is_answered(stamp=stamp, earliest=earliest):
            poses = peer.heard["odom"]
            return poses and store.stamp_of(poses[-1]) == stamp and time.monotonic() > earliest

        send()
        peer.until(is_answered, (lambda: None) if peer.heard["odom"] else send)


def test_a_real_bag_comes_out_on_every_topic(shared, peer):
    """KITTI 00 goes straight, and then turns right."""
    for topic in TOPICS:
        peer.listen(topic)
    bag = Bag(shared / "bags/test/kitti_odom_00")
    mount = advertise(peer.node, "/tf_static", store.TF, LATCHED)
    mount.publish(
        store.serialise(encode_links(0, [Link("base_link", "camera_optical_frame", rigid.BODY_FROM_OPTICAL)]))
    )
    with running("perception", "scale.camera_height:=1.65"):
        play_in_step(peer, bag)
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
    subprocess.run([sys.executable, "-m", "defeat_ros", "demo", "--out", tmp_path / "demo"], check=True, timeout=300)
    assert read_picture(tmp_path / "demo/demo.png").shape == (512, 1280, 3)
    last = list(Bag(tmp_path / "demo/received").messages(["/tf"]))[-1][2].transforms[0]
    pose = decode_pose(last) @ rigid.inverse(rigid.BODY_FROM_OPTICAL)
    assert pose[0, 3] > 30 and pose[1, 3] > 10 and pose[1, 0] > 0.5
