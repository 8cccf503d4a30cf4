import json

import numpy as np
import pytest

from defeat_ros.errors import InputError
from defeat_ros.evaluation.bag_truth import find_poses
from defeat_ros.evaluation.correspondence import auc, score_features
from defeat_ros.evaluation.depth import measures
from defeat_ros.evaluation.report import write_report
from defeat_ros.evaluation.table import table
from defeat_ros.evaluation.trajectory import score_trajectory
from defeat_ros.exports.run_files import tum_line
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Camera
from defeat_ros.messages import store
from defeat_ros.messages.poses import encode_links, encode_odometry, encode_pose
from defeat_ros.recordings.bag import Bag, write_bag
from defeat_ros.recordings.pose_files import read_pose_file
from defeat_ros.sensors.frame_tree import FrameTree, Link

CURVE = np.array(
    [np.linalg.matrix_power(rigid.from_step(np.array([0, 0, 1, 0, 0.004, 0.001])), index) for index in range(400)]
)


def test_a_scale_error_counts_only_where_metres_are_claimed():
    line = np.array([rigid.from_step(np.array([0, 0, 0.7 * index, 0, 0, 0])) for index in range(400)])
    longer = np.array([rigid.scaled(pose, 1.02) for pose in line])
    figures = score_trajectory(longer, line, metric=True)[0]
    assert (figures["alignment"], figures["drift_percent"]) == ("SE(3)", pytest.approx(2, abs=0.01))
    assert figures["length_error_percent"] == pytest.approx(2) and figures["rpe_m"] == pytest.approx(0.014)
    assert figures["ate_m"] == pytest.approx(0.014 * np.arange(400).std())


def test_one_similarity_is_forgiven_without_metres():
    moved = rigid.from_step(np.array([5, -3, 2, 0.4, 1, -0.7])) @ [rigid.scaled(pose, 0.25) for pose in CURVE]
    figures = score_trajectory(moved, CURVE, metric=False)[0]
    assert (figures["alignment"], figures["alignment_scale"]) == ("Sim(3)", pytest.approx(4))
    assert max(figures[name] for name in ("ate_m", "rpe_m", "rpe_deg", "drift_percent")) < 1e-6


def test_depth_measures():
    expected = {
        "abs_rel": 0.25,
        "sq_rel": 0.5,
        "rmse": 2**0.5,
        "rmse_log": np.log(1.5) / 2**0.5,
        "delta_1": 0.5,
        "delta_2": 1,
        "delta_3": 1,
    }
    assert measures(np.array([2.0, 6]), np.array([2.0, 4])) == pytest.approx(expected)


def test_auc():
    assert auc(np.array([1, 3]), np.array([2, 4])) == 75 and auc(np.ones(3), np.ones(5)) == 50


def test_features_are_compared_where_the_truth_says():
    camera, depth = Camera(64, 64, 50, 50, 31.5, 31.5), np.full((64, 64), 10, np.float32)
    first = np.random.default_rng(0).standard_normal((64, 64, 8), np.float32)
    motion = rigid.from_step(np.array([1.0, 0, 0, 0, 0, 0]))
    right, wrong = (score_features(first, np.roll(first, shift, 1), depth, camera, motion) for shift in (5, -5))
    assert (
        right["match_distance"] < 1e-3 and right["auc_local"] > 99.9 and wrong["auc_global"] == pytest.approx(50, abs=5)
    )


@pytest.mark.parametrize("form", ["pose", "odometry", "tf", "tum", "kitti"])
def test_truth_in_every_form_gives_the_cameras_pose(tmp_path, form):
    mount, tree = Link("base", "camera", rigid.from_step(np.array([1, 0, 2, 0.1, 0.2, 0.3]))), FrameTree()
    tree.add(mount, static=True)
    stamps = 1_700_000_000_123_456_789 + np.arange(5) * 10**8
    (tmp_path / "tum").write_text("# seconds x y z qx qy qz qw\n" + "".join(map(tum_line, stamps, CURVE)))
    np.savetxt(tmp_path / "kitti", CURVE[:5, :3].reshape(5, 12))
    with write_bag(tmp_path / "bag") as write:
        write("/tf_static", 1, encode_links(1, [mount]))
        for stamp, pose in zip(stamps.tolist(), CURVE, strict=False):
            base = Link("world", "base", pose @ rigid.inverse(mount.parent_from_child))
            write("/defeat/odom", stamp, encode_odometry(stamp, mount, np.eye(6), np.zeros(6), np.eye(6)))
            if form == "pose":
                write("/mocap", stamp, encode_pose(store.header(stamp, "world"), pose))
            if form == "odometry":
                write("/odom", stamp, encode_odometry(stamp, base, np.eye(6), np.zeros(6), np.eye(6)))
            write("/tf", stamp, encode_links(stamp, [base] * (form == "tf") + [Link("defeat_odom", "base", np.eye(4))]))
    in_file = form in ("tum", "kitti")
    truth = (
        read_pose_file(tmp_path / form, 5)
        if in_file
        else find_poses(Bag(tmp_path / "bag"), "", "camera", tree, ("/defeat/", "defeat_odom"))
    )
    np.testing.assert_allclose(truth.at(stamps[3], 3), CURVE[3], atol=1e-7)
    if form != "kitti":
        np.testing.assert_allclose(truth.at(stamps[3] + 5 * 10**7, 3), (CURVE[3] + CURVE[4]) / 2, atol=1e-3)
        assert truth.at(stamps[4] + 10**7, 5) is None


def test_a_kitti_file_of_another_length_is_refused(tmp_path):
    np.savetxt(tmp_path / "poses.txt", CURVE[:5, :3].reshape(5, 12))
    with pytest.raises(InputError, match=r"5 poses.*6 frames"):
        read_pose_file(tmp_path / "poses.txt", 6)


def test_a_recording_of_the_outputs_scores_as_the_run_did(defeat, drive_bag, tmp_path):
    printed = defeat("eval", drive_bag, "--out", tmp_path / "run", "--set", "scale.camera_height=1.65")
    defeat("eval", drive_bag, "--recorded", tmp_path / "run/bag", "--out", tmp_path / "recorded")
    run, recorded = (json.loads((tmp_path / name / "metrics.json").read_text()) for name in ("run", "recorded"))
    assert run["trajectory"]["alignment"] == "SE(3)" and "SE(3)" in printed and run["trajectory"]["ate_m"] < 0.2
    assert set(run["latency_ms"]) == {"prepare", "keypoints", "defeat", "odometry", "depth_network", "depth", "total"}
    for group in ("trajectory", "features", "keypoints", "twist_within_two_deviations_percent"):
        assert recorded[group] == pytest.approx(run[group], abs=1e-4)
    assert recorded["depth"]["metric"] == pytest.approx(run["depth"]["metric"], abs=1e-4)

    page = (tmp_path / "run/report.html").read_text()
    assert page.count("<img") == page.count('src="data:') >= 6
    (line,) = [
        line for line in defeat("compare", tmp_path / "run", tmp_path / "recorded").splitlines() if "ate_m" in line
    ]
    assert line.split()[1:] == [f"{run['trajectory']['ate_m']:.4g}"] * 2


def test_names_stay_text_in_the_report(tmp_path):
    columns = {"run": {"trajectory": {"truth": "<script>\x1b[2J"}}}
    write_report(tmp_path, "<b>", columns, {}, {})
    page = (tmp_path / "report.html").read_text()
    assert "<script>" not in page and "&lt;b&gt;" in page and "\x1b" not in table(columns)
