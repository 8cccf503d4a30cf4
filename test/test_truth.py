"""Truth in the forms that people have it, and the reason when there is none."""

from dataclasses import replace

import numpy as np
import pytest

from defeat_ros.data import UNKNOWN_VARIANCE, Frame, Motion, Result, State
from defeat_ros.errors import InputError
from defeat_ros.evaluation.axes import choose_mount
from defeat_ros.evaluation.scorer import Scorer
from defeat_ros.evaluation.truth import find_truth
from defeat_ros.geometry import rigid
from defeat_ros.messages import store
from defeat_ros.messages.camera_stream import camera_messages
from defeat_ros.messages.outputs import Encoder
from defeat_ros.messages.poses import encode_links, encode_pose
from defeat_ros.recordings.bag import Bag, write_bag
from defeat_ros.recordings.pose_files import read_pose_file
from defeat_ros.recordings.results import recorded_results
from defeat_ros.recordings.sources import open_recording
from defeat_ros.sensors.frame_tree import FrameTree, Link
from defeat_ros.settings import Settings

STEP = rigid.from_step(np.array([0, 0, 1, 0.01, 0.05, 0]))
POSES = np.array([np.linalg.matrix_power(STEP, index) for index in range(12)])
FRAMES = [Frame(np.zeros((64, 64, 3), np.uint8), 1_700_000_000 * 10**9 + n * 10**8, number=n) for n in range(12)]
MOUNT = Link("base_link", Frame.frame_id, rigid.from_step(np.array([2, 0.3, 1, 0, 0.3, 0])) @ rigid.BODY_FROM_OPTICAL)


def motion_at(pose, source="camera height"):
    metric = source != "none"
    covariance = np.diag([0.01 if metric else UNKNOWN_VARIANCE] * 3 + [0.01] * 3)
    return Motion(pose, covariance, 10 * rigid.to_step(STEP), covariance, State.TRACKING, metric, source)


@pytest.mark.parametrize(
    "text",
    [
        "1700000000.25 1 2 3 0 0.6 0 0.8\n",
        "#timestamp [ns],x,y,z,qw,qx,qy,qz\n1700000000250000000,1,2,3,0.8,0,0.6,0\n",
        "1700000000250000000,1,2,3,0.8,0,0.6,0,0,0,0,0,0,0,0,0,0\n",
        "# time x y z qx qy qz qw\n1700000000250000000.000000 1 2 3 0 0.6 0 0.8\n",
        '\ufeffRun 3\r\n\r\n"qw";"qx";"qy";"qz";"Time (ms)";"x";"y";"z"\r\n0,8;0;0,6;0;1700000000250;1;2;3\r\n;;;;\r\n',
        "%time,field.header.stamp,field.header.frame_id,"
        + ",".join(f"field.pose.{name}.{axis}" for name in ("position", "orientation") for axis in "xyz")
        + ",field.pose.orientation.w\n1700000009000000000,1700000000250000000,map,1,2,3,0,0.6,0,0.8\n",
        "Time stamp,Pos X,Pos Y,Pos Z,Quat W,Quat X,Quat Y,Quat Z\n1700000000.25,1,2,3,0.8,0,0.6,0\n",
        "# Our format: time x y z qw qx qy qz\n1700000000.25 1 2 3 0.8 0 0.6 0\n",
    ],
    ids=["tum", "tum-vi", "euroc", "orb-slam3", "spreadsheet", "rostopic", "spaces in names", "words first"],
)
def test_each_form_of_file_gives_the_same_pose(tmp_path, text):
    (tmp_path / "poses").write_bytes(text.encode())
    truth = read_pose_file(tmp_path / "poses", 1)
    assert truth.stamps.tolist() == [1_700_000_000_250_000_000]
    np.testing.assert_allclose(truth.poses[0], rigid.from_quaternion([1, 2, 3], [0, 0.6, 0, 0.8]), atol=1e-12)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1700000000250000000,1,2,3,0.8,0,0.6,0", "w first or last"),
        ("1 0 0 0 0 0 0 1\n2 0 0 0 0 0", "line 2: it has 6 columns"),
        ("1 0 0 0 0 0 0 1\n2 nan 0 0 0 0 0 1", "line 2: 'nan' in column 2"),
        ("1 0 0 0 1 5 6 7", "line 1: columns 5 to 8 are not a unit quaternion"),
        ("1 0 0 0 1 0 0 0 1 5 6 7", "not the 3x4 matrix of a pose"),
        ("nan 0 0 0 0 0 0 1\n2 0 0 0 0 0 0 1", "line 1: 'nan' in column 1"),
        ("1 2 3 4", "has 4 columns"),
        ("1.7E+09 0 0 0 0 0 0 1\n" * 3, "too few digits"),
        ("t a b c rw rx ry rz\n1 0 0 0 1 0 0 0", "cannot tell the columns"),
    ],
)
def test_a_file_that_is_wrong_or_ambiguous_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "poses").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_pose_file(tmp_path / "poses", 1)


def truth_in_bag(path, messages, mounted=True, camera="/robot"):
    """`messages` gives the topics and messages that go with a frame's stamp and true pose."""
    with write_bag(path) as write:
        if mounted:
            write("/tf_static", 1, encode_links(1, [MOUNT]))
        for frame, pose in zip(FRAMES, POSES, strict=True):
            for topic, message in camera_messages(frame):
                write(camera + topic, frame.stamp, message)
            for topic, message in messages(frame.stamp, pose):
                write(topic, frame.stamp, message)
    return find_truth(open_recording(path, Settings()), Settings(), "", "", "/defeat")


def posed(body_from_camera):
    return lambda stamp, pose: [
        ("/pose", encode_pose(store.header(stamp, "map"), pose @ rigid.inverse(body_from_camera)))
    ]


def scored(truth, estimate=POSES):
    scorer = Scorer(len(FRAMES), truth.poses, None, truth.mounts)
    for frame, pose in zip(FRAMES, estimate, strict=True):
        scorer.add(Result(frame, motion=motion_at(pose)))
    return scorer.finish().metrics


@pytest.mark.parametrize(
    ("body_from_camera", "mounted", "frame"),
    [
        (np.eye(4), True, None),
        (MOUNT.parent_from_child, True, "base_link"),
        (rigid.BODY_FROM_OPTICAL, False, "a body at the camera, with x forward and z up"),
    ],
)
def test_poses_of_a_body_are_moved_to_the_camera(tmp_path, body_from_camera, mounted, frame, caplog):
    figures = scored(truth_in_bag(tmp_path / "bag", posed(body_from_camera), mounted))["trajectory"]
    assert figures.get("truth_frame") == frame and ("a body's axes" in caplog.text) == bool(frame)
    assert max(figures["ate_m"], figures["rpe_m"], figures["rpe_deg"]) < 1e-5


def test_in_unknown_axes_only_positions_are_scored(tmp_path, caplog):
    metrics = scored(truth_in_bag(tmp_path / "bag", posed(rigid.from_step(np.array([0, 0, 0, 1, 0.5, 2.0])))))
    figures = metrics["trajectory"]
    assert figures["truth_frame"] == "unknown" and figures["ate_m"] < 1e-5 and "mount is not known" in caplog.text
    assert "rpe_m" not in figures and "twist_within_two_deviations_percent" not in metrics


def test_a_slow_robots_axes_are_noticed_too():
    creeping = np.array([rigid.transform(np.eye(3), [0, 0, 0.002 * index]) for index in range(100)])
    mounts = {"optical": np.eye(4), "body": rigid.BODY_FROM_OPTICAL}
    assert choose_mount(creeping, creeping @ rigid.inverse(rigid.BODY_FROM_OPTICAL), mounts) == "body"


def test_bad_odometry_is_not_blamed_on_the_truths_axes(tmp_path):
    steps = np.random.default_rng(0).standard_normal((12, 6)) * [1, 1, 1, 0.1, 0.1, 0.1]
    figures = scored(truth_in_bag(tmp_path / "bag", posed(np.eye(4))), list(map(rigid.from_step, steps)))["trajectory"]
    assert "truth_frame" not in figures and figures["rpe_m"] > 1


@pytest.mark.parametrize("topic", ["/tf", "/robot/tf"])
def test_truth_on_tf_is_of_the_link_that_moves(tmp_path, topic):
    def links(stamp, pose):
        base = Link("world", "base_link", pose @ rigid.inverse(MOUNT.parent_from_child))
        return [(topic, encode_links(stamp + 5 * 10**7, [MOUNT])), (topic, encode_links(stamp, [base]))]

    figures = scored(truth_in_bag(tmp_path / "bag", links, mounted=False))["trajectory"]
    assert figures["poses"] == 12 and figures["rpe_m"] < 1e-5


def test_it_says_why_there_is_no_truth(tmp_path):
    point = store.make("geometry_msgs/msg/Point", 0.0, 0.0, 0.0)
    position = store.make("geometry_msgs/msg/PointStamped", store.header(1, "leica"), point)
    missing = truth_in_bag(tmp_path / "bag", lambda *_: [("/leica/position", position)]).missing
    assert (
        "nothing on TF moves 'base_link'; /leica/position is a geometry_msgs/msg/PointStamped" in missing["trajectory"]
    )
    assert missing["depth"] == "the bag has no depth topic"


def test_truth_on_another_clock_is_refused_with_both_spans(tmp_path):
    truth = truth_in_bag(tmp_path / "bag", lambda stamp, pose: posed(np.eye(4))(stamp + 37 * 10**9, pose))
    with pytest.raises(
        InputError, match=r"from 1700000000.000 to 1700000001.100 s, and the 12 poses from 1700000037.0"
    ):
        scored(truth)


@pytest.mark.parametrize("source", ["camera height", "none"])
def test_recorded_odometry_keeps_the_lever_arm_on_lost_frames(tmp_path, source):
    tree = FrameTree()
    tree.add(MOUNT, static=True)
    encode, unknown = Encoder(Settings(), tree), UNKNOWN_VARIANCE * np.eye(6)
    with write_bag(tmp_path / "bag") as write:
        for frame, pose in zip(FRAMES, POSES, strict=True):
            motion = motion_at(pose, source)
            if frame.number in (0, 1, 9, 11):
                motion = replace(motion, state=State.LOST, twist_covariance=unknown, pose_covariance=unknown)
            ((_, odometry),) = encode(Result(frame, motion=motion), ["odom"])
            write("/defeat/odom", frame.stamp, odometry)
    motions = [each.motion for each in recorded_results(Bag(tmp_path / "bag"), "/defeat", FRAMES, tree)]
    np.testing.assert_allclose([each.start_from_camera for each in motions], POSES, atol=1e-9)
    assert motions[-1].metric == (source != "none")
