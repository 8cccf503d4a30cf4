"""The accuracy that the manual states, with the shipped weights and default settings."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest

from defeat_ros.data import Output
from defeat_ros.geometry import rigid
from defeat_ros.messages.poses import decode_pose
from defeat_ros.recordings.bag import Bag
from defeat_ros.recordings.sources import open_recording
from defeat_ros.settings import Settings
from defeat_ros.tools.rendering.sensor import by_night

HEIGHT = "--set", "scale.camera_height=1.65"
POSE = "--only", "odom"


@pytest.fixture
def evaluate(shared, defeat, tmp_path):
    def run(bag, *options):
        defeat("eval", shared / "bags" / bag, "--out", tmp_path / "out", *options)
        return json.loads((tmp_path / "out/metrics.json").read_text())

    return run


def test_every_output_of_every_frame_and_the_depth(base_model, evaluate, tmp_path):
    metrics = evaluate("test/kitti_raw_0013")
    assert metrics["depth"]["crop"] == "Garg" and metrics["depth"]["median_scaled"]["abs_rel"] <= 0.095
    assert 88 <= metrics["depth"]["median_scaled"]["within_two_deviations_percent"] <= 99
    assert metrics["features"]["auc_global"] >= 99 and metrics["features"]["auc_local"] >= 90
    depth = [f"relative_depth/{name}" for name in ("image", "deviation", "labels", "camera_info", "color", "points")]
    previews = [f"preview/{name}" for name in ("keypoints", "depth", "features")]
    topics = [f"/defeat/{name}" for name in ("keypoints", "features/image", "odom", "path", *depth, *previews)]
    assert Bag(tmp_path / "out/bag").counts == dict.fromkeys([*topics, "/tf", "/diagnostics"], 144)
    lines = (tmp_path / "out/trajectory.tum").read_text().splitlines()
    assert len(lines) == 144 and lines[0] == "1317042651.168593664 0 0 0 0 0 0 1"


def test_a_long_drive(evaluate):
    metrics = evaluate("train/kitti_odom_03", *POSE, *HEIGHT)
    assert metrics["trajectory"]["drift_percent"] <= 0.95 and abs(metrics["trajectory"]["length_error_percent"]) <= 3
    assert 90 <= metrics["twist_within_two_deviations_percent"]["all"] <= 99


def test_a_right_angle_turn(evaluate):
    assert evaluate("test/kitti_odom_00", *POSE, *HEIGHT)["trajectory"]["ate_m"] <= 0.6


def test_a_hand_held_camera(evaluate):
    metrics = evaluate("train/7scenes_redkitchen", *POSE)
    assert metrics["tracking"]["states"]["tracking"] == 499 and metrics["trajectory"]["ate_m"] <= 0.075


def test_a_flight(evaluate):
    metrics = evaluate("test/euroc_mh_05", *POSE)
    assert metrics["tracking"]["states"]["tracking"] == 584 and metrics["trajectory"]["ate_m"] <= 0.08


def test_turning_on_the_spot_with_blur(evaluate):
    metrics = evaluate("test/tum_fr1_rpy", *POSE)
    assert metrics["tracking"]["states"]["lost"] == 0 and metrics["trajectory"]["final_rotation_error_deg"] <= 3


def test_a_drive_under_clouds_keeps_a_town_speed(shared, perceive):
    """Most tracks are on the clouds. There is no truth, but the car neither stops nor speeds."""
    frames = open_recording(shared / "bags/test/malaga_clouds", Settings())
    motions = [each.motion for each in perceive(scale__camera_height=1.6).stream(frames, Output.MOTION)][5:]
    assert all(each.metric and 5 < each.twist[2] < 14 for each in motions)


def test_starting_at_speed_in_the_dark(shared, perceive):
    """Most matches are wrong here, and those near the horizon also fit a turn with a slide to the side."""
    recording, perception = open_recording(shared / "bags/test/kitti_raw_0013", Settings()), perceive()
    truth = [decode_pose(each) for _, _, each in recording.bag.messages(["/ground_truth/pose"])]
    rng = np.random.default_rng(0)
    for frame in itertools.islice(recording, 10):
        motion = perception(replace(frame, rgb=by_night(frame.rgb, None, frame.camera, rng, 0.008))).motion
    assert np.degrees(rigid.angle(rigid.inverse(truth[9]) @ truth[0] @ motion.start_from_camera)) < 1


def test_standing_still(shared, perceive):
    perception = perceive()
    for frame in open_recording(shared / "bags/test/euroc_v1_01", Settings()):
        result = perception(frame, Output.MOTION | Output.DEPTH)
        pose = result.motion.start_from_camera
        assert np.degrees(rigid.angle(pose)) < 0.5 and np.linalg.norm(pose[:3, 3]) < 0.01 * np.nanmedian(
            result.depth.values
        )
