"""What other stacks expect of our messages and files, as their sources state it."""

import ast
import re
from pathlib import Path

import cv2
import h5py
import numpy as np
import pytest
import torch
import yaml
from mcap.reader import make_reader

from defeat_ros.cli.main import main
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import homogeneous
from defeat_ros.geometry.images import sample
from defeat_ros.messages import store
from defeat_ros.messages.camera_stream import camera_messages
from defeat_ros.messages.images import decode_floats
from defeat_ros.messages.outputs import TOPICS
from defeat_ros.messages.poses import decode_pose, encode_links
from defeat_ros.recordings.bag import Bag, write_bag
from defeat_ros.sensors.frame_tree import Link

ROOT = Path(__file__).parents[1]
FRAMES = 16
BASE_FROM_CAMERA = rigid.transform(rigid.BODY_FROM_OPTICAL[:3, :3], [0.5, 0, 1.65])


@pytest.fixture(scope="module")
def out(shots, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stacks")
    with write_bag(folder / "bag") as write:
        write("/tf_static", 0, encode_links(0, [Link("base_link", shots[0].frame.frame_id, BASE_FROM_CAMERA)]))
        for shot in shots[:FRAMES]:
            for topic, message in camera_messages(shot.frame):
                write(topic, shot.frame.stamp, message)
    options = ["--video", "--ply", "--sfm", "--set", "scale.camera_height=1.65", "--set", "keypoints.max=1000"]
    assert main(["run", str(folder / "bag"), "--out", str(folder / "out"), *options]) == 0
    return folder / "out"


def messages(out, topic):
    return [message for _, _, message in Bag(out / "bag").messages([topic])]


def config(name):
    return yaml.safe_load((ROOT / "config" / name).read_text())


def depth_error(points, shot):
    """Of the points that a shot shows, given in its camera's frame."""
    points = points[points[:, 2] > 1]
    pixels = shot.frame.camera.pixels(points[:, :2] / points[:, 2:])
    seen = shot.frame.camera.contains(pixels)
    return np.nanmedian(np.abs(points[seen, 2] / sample(shot.depth, pixels[seen]) - 1))


def test_rtabmap(out):
    remapped = ast.literal_eval(
        re.search(r"OUR_TOPICS = (\{.*?\})", (ROOT / "launch/rtabmap.launch.py").read_text(), re.DOTALL)[1]
    )
    heard = {
        theirs: {store.stamp_of(each): each for each in messages(out, f"/defeat/{ours}")}
        for theirs, ours in remapped.items()
    }
    assert config("rtabmap.yaml")["/**"]["ros__parameters"]["approx_sync"] is False and len(heard["depth/image"]) > 12
    for stamp, depth in heard["depth/image"].items():
        colour, info, odometry = (heard[name][stamp] for name in ("rgb/image", "rgb/camera_info", "odom"))
        assert len({(each.width, each.height, each.header.frame_id) for each in (depth, colour, info)}) == 1
        assert (depth.encoding, colour.encoding, odometry.child_frame_id) == ("32FC1", "rgb8", "base_link")
        assert not info.d.any() and np.array_equal(info.p.reshape(3, 4)[:, :3].ravel(), info.k)
        assert not (decode_floats(depth) <= 0).any()
        # Either would start a new map.
        assert not np.allclose(decode_pose(odometry), np.eye(4)) and 0 < odometry.twist.covariance[0] < 9999


def test_robot_localization(out):
    chosen = config("robot_localization.yaml")["/**"]["ros__parameters"]
    assert np.flatnonzero(chosen["odom0_config"]).tolist() == list(range(6, 12)) and len(chosen["odom0_config"]) == 15
    odometries = messages(out, chosen["odom0"])
    for odometry in odometries:
        covariance = odometry.twist.covariance.reshape(6, 6)
        assert odometry.child_frame_id == chosen["base_link_frame"]
        assert np.diag(covariance).min() > 1e-9 and np.linalg.eigvalsh(covariance).min() > 0
    speed = odometries[-1].twist.twist.linear
    assert (speed.x, speed.y) == pytest.approx((8, 0), abs=0.4) and odometries[0].twist.covariance[0] >= 1000


def test_nav2(out, shots):
    layer = config("nav2_obstacles.yaml")["local_costmap"]["local_costmap"]["ros__parameters"]["defeat_layer"]
    marking, clearing = (layer[name] for name in layer["observation_sources"].split())
    assert (marking["marking"], marking["clearing"], clearing["marking"], clearing["clearing"]) == (1, 0, 0, 1)
    marked, cleared = (accepted_by_nav2(out, source, shots) for source in (marking, clearing))
    marked_road, cleared_road = ((np.abs(left) < 1) & (ahead < 9) for ahead, left, _ in (marked.T, cleared.T))
    assert len(marked) > 200 and not marked_road.any() and cleared_road.sum() > 100


def accepted_by_nav2(out, source, shots):
    cloud = messages(out, source["topic"])[-1]
    assert cloud.header.frame_id == shots[0].frame.frame_id and cloud.row_step == cloud.width * cloud.point_step
    assert [(each.name, each.offset, each.datatype) for each in cloud.fields[:3]] == [
        ("x", 0, 7),
        ("y", 4, 7),
        ("z", 8, 7),
    ]
    points = np.frombuffer(cloud.data, np.float32).reshape(-1, 4)[:, :3]
    points = rigid.apply(BASE_FROM_CAMERA, points)
    assert np.isfinite(points).all()
    return points[(points[:, 2] >= source["min_obstacle_height"]) & (points[:, 2] <= source["max_obstacle_height"])]


def test_the_rviz_layout_shows_our_topics():
    displays = config("perception.rviz")["Visualization Manager"]["Displays"]
    shown = {each["Topic"]["Value"]: each["Class"].rpartition("/")[2] for each in displays if "Topic" in each}
    assert {topic: TOPICS[topic].kind.rpartition("/")[2] for topic in shown} == shown
    assert {"depth/points", "relative_depth/points", "path", *(each for each in TOPICS if "preview" in each)} <= set(
        shown
    )


def test_the_bag_embeds_every_definition(out):
    with next((out / "bag").glob("*.mcap")).open("rb") as file:
        summary = make_reader(file).get_summary()
    schemas = {each.name: each for each in summary.schemas.values()}
    assert all(each.encoding == "ros2msg" and each.data for each in schemas.values())
    assert b"MSG: geometry_msgs/Quaternion" in schemas[store.ODOMETRY].data


def test_the_video_and_the_fused_cloud(out, shots):
    video = cv2.VideoCapture(str(out / "video.mp4"))
    assert (video.get(cv2.CAP_PROP_FRAME_COUNT), video.get(cv2.CAP_PROP_FPS), video.read()[1].shape) == (
        FRAMES,
        10,
        (512, 1280, 3),
    )
    head, _, body = (out / "cloud.ply").read_bytes().partition(b"end_header\n")
    points = np.frombuffer(body, [("position", "<f4", 3), ("colour", "u1", 3)])["position"]
    assert f"element vertex {len(points)}".encode() in head and b"unit: metres" in head and len(points) > 3000
    camera_from_start = rigid.inverse(shots[10].world_from_camera) @ shots[0].world_from_camera
    seen = rigid.apply(camera_from_start, points)
    assert depth_error(seen, shots[10]) < 0.1
    seen, camera = seen[seen[:, 2] > 1], shots[10].frame.camera
    pixels = camera.pixels(seen[:, :2] / seen[:, 2:])
    in_the_sky = ~np.isfinite(sample(shots[10].depth, pixels)) & camera.contains(pixels)
    assert in_the_sky.mean() < 0.08


def test_hloc(out, shots):
    first, second = (out / "sfm/pairs.txt").read_text().splitlines()[-2].split()
    with h5py.File(out / "sfm/features.h5") as features, h5py.File(out / "sfm/matches.h5") as matches:
        assert features[first]["descriptors"].shape == (128, 1000) and tuple(features[first]["image_size"]) == (
            640,
            256,
        )
        partners = matches[f"{first}/{second}/matches0"][:]
        here, there = (
            features[first]["keypoints"][:][partners >= 0],
            features[second]["keypoints"][:][partners[partners >= 0]],
        )
    earlier, later = (shots[int(Path(name).stem)] for name in (first, second))
    points = homogeneous(earlier.frame.camera.rays(here)) * np.minimum(sample(earlier.depth, here), 1e6)[:, None]
    moved = rigid.apply(rigid.inverse(later.world_from_camera) @ earlier.world_from_camera, points)
    assert (
        len(here) > 150
        and np.nanmedian(np.linalg.norm(later.frame.camera.pixels(moved / moved[:, 2:]) - there, axis=1)) < 2
    )


def test_colmap_reconstructs_the_export_with_our_poses(out, tmp_path):
    pycolmap = pytest.importorskip("pycolmap", reason="has no wheel for Arm")
    options = {
        "num_threads": 1,
        "init_image_id1": 5,
        "init_image_id2": 9,
        "multiple_models": False,
        "mapper": {"init_max_forward_motion": 1.0, "init_min_tri_angle": 2.0},
    }
    (model,) = pycolmap.incremental_mapping(out / "sfm/database.db", out / "sfm/images", tmp_path, options).values()
    ours = pycolmap.Reconstruction(out / "sfm/poses")
    assert model.num_reg_images() == FRAMES and ours.cameras[1].params.tolist() == [400, 400, 320, 116]
    centres = np.array(
        [[each.images[number].projection_center() for number in ours.reg_image_ids()] for each in (model, ours)]
    )
    similarity = pycolmap.estimate_sim3d(*centres)
    assert len(centres[1]) > 12 and np.abs(similarity * centres[0] - centres[1]).max() < 0.2


def test_the_manuals_lightglue_input_fits_kornias_matcher(shots):
    """The matcher's weights are random here, so this checks the form of the input only."""
    from kornia.feature import LightGlue

    from defeat_ros import KeypointDetector

    scope = {"torch": torch, "detect": KeypointDetector(max_keypoints=100)}
    exec(re.search(r"def for_lightglue.*?\n\n", (ROOT / "docs/stacks.md").read_text(), re.DOTALL)[0], scope)
    matcher = LightGlue(None, input_dim=128, n_layers=1).eval()
    with torch.no_grad():
        found = matcher({f"image{index}": scope["for_lightglue"](shots[index].frame.rgb) for index in range(2)})
    assert found["matches0"].shape == (1, 100)
