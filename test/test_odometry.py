import subprocess
import sys
import threading
import time
from dataclasses import replace

import cv2
import numpy as np
import pytest

from defeat_ros.data import UNKNOWN_VARIANCE, Frame, Output, State
from defeat_ros.errors import InputError
from defeat_ros.evaluation.depth import score_depth
from defeat_ros.evaluation.trajectory import score_trajectory, travelled, twist_coverage
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Camera, homogeneous, pixel_grid, ray_grid
from defeat_ros.geometry.images import sample
from defeat_ros.inference.observation import Observation
from defeat_ros.mapping.mapper import Mapper
from defeat_ros.messages.outputs import Encoder
from defeat_ros.messages.poses import decode_link, decode_pose
from defeat_ros.sensors.frame_tree import Link
from defeat_ros.sensors.robot import Robot
from defeat_ros.tools.rendering import sensor, worlds
from defeat_ros.tools.rendering.drive import Drive
from defeat_ros.tracking.matching import nearby_neighbours
from defeat_ros.views.pictures import pack

OPTICAL = "camera_optical_frame"


def poses(results):
    return np.array([result.motion.start_from_camera for result in results])


def true_poses(shots):
    return rigid.inverse(shots[0].world_from_camera) @ [shot.world_from_camera for shot in shots]


def position_error(results, shots):
    """The largest, with no alignment, as a share of the path."""
    truth = true_poses(shots)
    return np.linalg.norm(poses(results)[:, :3, 3] - truth[:, :3, 3], axis=1).max() / travelled(truth)[-1]


@pytest.fixture(scope="module")
def metric(perceive):
    return perceive(scale__camera_height=1.65)


def run(perception, frames):
    perception.reset()
    return [perception(frame) for frame in frames]


@pytest.fixture(scope="module")
def results(metric, shots):
    return run(metric, [shot.frame for shot in shots])


def test_matching_in_strips_finds_what_matching_everywhere_does():
    rng = np.random.default_rng(0)
    descriptors, xy, order = (
        rng.standard_normal((700, 128), np.float32),
        rng.uniform(0, 640, (700, 2)),
        rng.permutation(700),
    )
    descriptors /= np.linalg.norm(descriptors, axis=1, keepdims=True)
    moved = xy[order] + rng.uniform(-20, 20, (700, 2))
    ours, theirs = nearby_neighbours(descriptors[:500], xy[:500], descriptors[order], moved, 20, 0.6)
    assert len(ours) == 500 and np.array_equal(order[theirs], ours)


def test_streaming_gives_what_single_calls_do(metric, results, shots):
    metric.reset()
    streamed = list(metric.stream(shot.frame for shot in shots[:8]))
    np.testing.assert_array_equal(poses(streamed), poses(results[:8]))
    np.testing.assert_array_equal(streamed[-1].depth.values, results[7].depth.values)


def test_camera_height_gives_the_true_path_in_metres(results, shots):
    assert [each.motion.state for each in results] == [State.STARTING] + [State.TRACKING] * (len(shots) - 1)
    assert position_error(results, shots) < 0.02
    assert np.degrees(rigid.angle(rigid.inverse(true_poses(shots)) @ poses(results))).max() < 0.3


def test_nothing_is_called_metres_before_they_are_measured(results):
    assert not results[0].depth.metric and np.isnan(results[0].keypoints.points).all()
    assert results[0].motion.pose_covariance[0, 0] >= UNKNOWN_VARIANCE
    assert all(each.depth.metric and each.motion.metric for each in results[3:])


def test_depth_and_keypoints_are_in_metres(results, shots):
    result, shot = results[30], shots[30]
    assert score_depth(result.depth, shot.depth, shot.frame.camera)["metric"]["abs_rel"] < 0.15
    placed = np.isfinite(result.keypoints.points[:, 2])
    true = (
        homogeneous(shot.frame.camera.rays(result.keypoints.xy[placed]))
        * sample(shot.depth, result.keypoints.xy[placed])[:, None]
    )
    assert placed.sum() > 100
    assert np.nanmedian(np.linalg.norm(result.keypoints.points[placed] - true, axis=1) / true[:, 2]) < 0.04


def test_a_track_stays_on_one_point_of_the_scene(results, shots):
    first, second = results[30].keypoints, results[33].keypoints
    ids, ours, theirs = np.intersect1d(first.track_ids, second.track_ids, return_indices=True)
    ours, theirs, camera = ours[ids >= 0], theirs[ids >= 0], shots[30].frame.camera
    points = (
        homogeneous(camera.rays(first.xy[ours])) * np.minimum(sample(shots[30].depth, first.xy[ours]), 1e4)[:, None]
    )
    moved = rigid.apply(rigid.inverse(shots[33].world_from_camera) @ shots[30].world_from_camera, points)
    assert (
        len(ours) > 100
        and np.nanmedian(np.linalg.norm(camera.pixels(moved / moved[:, 2:]) - second.xy[theirs], axis=1)) < 2
    )


def test_depth_is_steadier_than_the_network_alone(metric, results, shots):
    def flicker(depths):
        ratios = [
            np.log(each.values[-40:] / cv2.resize(shot.depth, each.camera.size)[-40:])
            for each, shot in zip(depths, shots[5:15], strict=True)
        ]
        return np.abs(np.diff(ratios, axis=0)).mean()

    alone = [metric(shot.frame, Output.DEPTH).depth for shot in shots[5:15]]
    assert flicker([each.depth for each in results[5:15]]) < 0.7 * flicker(alone)


def test_covariances_are_valid_and_cover_the_errors(results, shots):
    motions = [each.motion for each in results]
    for matrix in [each for motion in motions for each in (motion.pose_covariance, motion.twist_covariance)]:
        assert np.allclose(matrix, matrix.T) and np.linalg.eigvalsh(matrix).min() > 0
    deviations = np.sqrt([np.diag(motion.twist_covariance) for motion in motions])
    assert (
        twist_coverage(
            np.array([motion.twist for motion in motions]), deviations, true_poses(shots), np.arange(len(shots)) / 10
        ).mean()
        > 0.9
    )
    assert deviations[-1, 2] < 0.05 * 8 and motions[-1].pose_covariance[2, 2] > motions[5].pose_covariance[2, 2]


def test_without_a_source_depth_and_path_share_an_unnamed_unit(perceive, shots):
    results = run(perceive(), [shot.frame for shot in shots[:20]])
    unit = score_trajectory(poses(results), true_poses(shots[:20]), metric=False)[0]["alignment_scale"]
    depth = results[-1].depth
    assert np.median(cv2.resize(shots[19].depth, depth.camera.size)[-60:] / depth.values[-60:]) == pytest.approx(
        unit, rel=0.05
    )
    assert not any(each.depth.metric or each.motion.metric for each in results)
    assert (np.diag(results[-1].motion.twist_covariance)[:3] == UNKNOWN_VARIANCE).all()


def test_wheels_give_metres(perceive, shots):
    robot = Robot()
    for shot in shots:
        robot.add_wheels(shot.frame.stamp, "base_link", shot.world_from_camera @ rigid.inverse(rigid.BODY_FROM_OPTICAL))
    results = run(perceive(robot, scale__wheel_topic="/odom"), [shot.frame for shot in shots[:25]])
    assert results[-1].motion.scale_source == "wheels" and position_error(results, shots[:25]) < 0.03


def test_tf_gives_the_height_and_the_mount_and_is_not_given_a_second_parent(perceive, shots):
    """The base is 2 m behind the camera, on the ground, and faces a quarter turn away from it."""
    robot, mount = (
        Robot("defeat_odom"),
        rigid.from_step(np.array([0, 2, 1.65, 0, 0, np.pi / 2])) @ rigid.BODY_FROM_OPTICAL,
    )
    robot.add_link(Link("base_footprint", OPTICAL, mount), static=True)
    perception = perceive(robot)
    encode, last = Encoder(perception.settings, robot.frames), run(perception, [shot.frame for shot in shots])[-1]
    messages = dict(encode(last))
    odometry, expected = messages["odom"], mount @ true_poses(shots)[-1] @ rigid.inverse(mount)
    assert (odometry.header.frame_id, odometry.child_frame_id) == ("defeat_odom", "base_footprint")
    np.testing.assert_allclose(decode_pose(odometry), expected, atol=0.6)
    turning = odometry.twist.twist.angular.z
    assert turning > 0.2 and odometry.twist.twist.linear.y == pytest.approx(8, rel=0.04)
    assert odometry.twist.twist.linear.x == pytest.approx(2 * turning, abs=0.15)

    robot.add_link(Link("defeat_odom", "base_footprint", np.eye(4)), static=False)
    assert decode_link(dict(encode(last))["/tf"].transforms[0]).child == "base_footprint"
    robot.add_link(Link("odom", "base_footprint", np.eye(4)), static=False)
    link = decode_link(dict(encode(last))["/tf"].transforms[0])
    assert (link.parent, link.child) == ("base_footprint", "defeat_odom")
    np.testing.assert_allclose(link.parent_from_child @ decode_pose(odometry), np.eye(4), atol=1e-9)
    with pytest.raises(InputError, match="no static transforms"):
        list(Encoder(perception.settings.changed({"odometry.base_frame": "elsewhere"}), robot.frames)(last))


def test_posenet_alone_goes_forward_and_turns_left(perceive, shots):
    results = run(perceive(odometry__method="posenet", scale__camera_height=1.65), [shot.frame for shot in shots])
    figures = score_trajectory(poses(results), true_poses(shots), metric=False)[0]
    speeds, variances = np.array([(each.motion.twist[2], each.motion.twist_covariance[2, 2]) for each in results[1:]]).T
    assert results[-1].motion.metric and np.mean(np.abs(speeds - 8) < 2 * np.sqrt(variances)) > 0.9
    assert results[-1].motion.state is State.POSENET_ONLY and "keypoints" in results[-1].seconds
    assert poses(results)[15, 2, 3] > 0 and figures["ate_m"] < 1.5 and figures["final_rotation_error_deg"] < 8


def test_a_blackout_is_reported_and_recovered_from_without_a_jump(metric, shots):
    frames = [
        replace(shot.frame, rgb=shot.frame.rgb * 0) if 10 <= index < 14 else shot.frame
        for index, shot in enumerate(shots[:30])
    ]
    results = run(metric, frames)
    assert {each.motion.state for each in results[10:14]} == {State.LOST} and len(results[11].keypoints) == 0
    assert {each.motion.state for each in results[15:]} == {State.TRACKING}
    assert results[13].motion.pose_covariance[2, 2] > 10 * results[9].motion.pose_covariance[2, 2]
    assert results[12].motion.twist_covariance[5, 5] == UNKNOWN_VARIANCE and np.isnan(results[12].depth.values).all()
    assert np.diff(travelled(poses(results))).max() < 1.4 * 0.8 and position_error(results, shots[:30]) < 0.06


def test_a_passing_car_does_not_carry_the_camera_along(metric):
    shots = list(Drive(frames=25, seed=100, traffic=True))
    assert position_error(run(metric, [shot.frame for shot in shots]), shots) < 0.03


def test_a_walk_indoors(perceive):
    shots = list(Drive(frames=60, seed=101, indoors=True, camera=Camera(480, 360, 320.0, 320.0, 239.5, 179.5)))
    figures = score_trajectory(poses(run(perceive(), [shot.frame for shot in shots])), true_poses(shots), metric=False)[
        0
    ]
    assert figures["ate_m"] < 0.01 * figures["true_length_m"] and figures["final_rotation_error_deg"] < 1


@pytest.mark.parametrize("seed", [100, 106])
def test_a_map_that_begins_inside_out_is_turned_right(metric, monkeypatch, seed):
    """The learnt depth has near and far swapped, so only the tracks can tell."""
    shots = list(Drive(frames=16, seed=seed, indoors=True, camera=Camera(480, 360, 500.0, 500.0, 239.5, 179.5)))
    true = {shot.frame.stamp: 1 / np.minimum(shot.depth, 20) for shot in shots}
    swapped = {stamp: np.maximum(2 * np.median(each) - each, 0.05) for stamp, each in true.items()}
    monkeypatch.setattr(Observation, "nearness", lambda seen: swapped[seen.frame.stamp])
    monkeypatch.setattr(Observation, "motion_from", lambda *_: None)
    metric.reset()
    steps = [each.anchor.step for each in metric.stream_tracked((shot.frame for shot in shots), Output.MOTION)]
    ours, truth = steps[-1].map_from_camera, true_poses(shots)[-1]
    assert any(step.was_reversed for step in steps)
    assert np.degrees(rigid.angle(rigid.inverse(truth) @ ours)) < 1 and ours[:3, 3] @ truth[:3, 3] > 0


def test_the_pose_is_the_same_whatever_else_is_wanted_and_however_slow_the_mapper(metric, results, shots, monkeypatch):
    work = Mapper.__call__
    monkeypatch.setattr(Mapper, "__call__", lambda *arguments: time.sleep(0.05) or work(*arguments))
    metric.reset()
    alone, buffer = [], np.empty_like(shots[0].frame.rgb)
    for shot in shots[:20]:
        buffer[:] = shot.frame.rgb
        alone.append(metric(replace(shot.frame, rgb=buffer), Output.MOTION))
        buffer[:] = 0  # As a driver would, with the next image.
    np.testing.assert_allclose(poses(alone), poses(results[:20]), atol=1e-9)


def test_a_live_pose_does_not_wait_for_the_mapper(metric, shots, monkeypatch):
    metric.reset()
    for shot in shots[:8]:
        metric.track(shot.frame, Output.MOTION)
        time.sleep(0.1)
    work, may_work = Mapper.__call__, threading.Event()
    monkeypatch.setattr(Mapper, "__call__", lambda *arguments: may_work.wait(5) and work(*arguments))
    try:
        motions = [metric.track(shot.frame, Output.MOTION).motion for shot in shots[8:11]]
    finally:
        may_work.set()
    assert motions[-1].state is State.TRACKING and motions[-1].twist[2] == pytest.approx(8, rel=0.05)


def test_no_kernel_is_left_to_compile_once_frames_come():
    program = """
import gc, numba
from defeat_ros import Output, Perception, Settings
from defeat_ros.tools.rendering.drive import Drive

def signatures():
    return [each.signatures for each in gc.get_objects() if type(each) is numba.core.registry.CPUDispatcher]

frames = [shot.frame for shot in Drive(frames=12, seed=1)]
perception = Perception(Settings().changed({"model": "lite", "scale.camera_height": 1.65}))
perception.prepare(frames[0])
before = sum(map(len, signatures()))
for frame in frames:
    perception(frame)
assert sum(map(len, signatures())) == before
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_fisheye_tracks_what_lies_behind_it(perceive):
    """It sees 215 degrees, and is rendered as five faces of a cube."""
    lens, face = (
        Camera(480, 480, 128.0, 128.0, 239.5, 239.5, fisheye=True),
        Camera(400, 400, 198.0, 198.0, 199.5, 199.5),
    )
    scene, truth = worlds.room(np.random.default_rng(3), 25, 0.04, 1.0)
    bearings, frames = lens.bearings(pixel_grid(lens.size).reshape(-1, 2)), []
    turns = [
        rigid.from_step(np.array([0, 0, 0, x, y, 0]) * np.pi / 2) for x, y in [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)]
    ]
    nearest = np.argmax([bearings @ turn[:3, 2] for turn in turns], 0)
    for index, pose in enumerate(truth):
        rgb = np.zeros((len(bearings), 3), np.uint8)
        for number, turn in enumerate(turns):
            points = bearings[nearest == number] @ turn[:3, :3]
            picture = sensor.by_day(scene.colours(scene.view(face, pose @ turn)), np.random.default_rng(index))
            rgb[nearest == number] = sample(picture, face.pixels(points / points[:, 2:]))
        frames.append(Frame(rgb.reshape(480, 480, 3), index * 50_000_000, lens))
    results = [perception(frame, Output.MOTION | Output.KEYPOINTS) for perception in [perceive()] for frame in frames]
    figures = score_trajectory(poses(results), rigid.inverse(truth[0]) @ truth, metric=False)[0]
    assert figures["ate_m"] < 0.01 * figures["true_length_m"] and figures["final_rotation_error_deg"] < 0.5
    assert (results[-1].keypoints.points[:, 2] < 0).sum() > 20


@pytest.mark.parametrize(("distortion", "fisheye"), [((0.15, 0.05, 0.002, -0.001), False), ((0.5, 0.15), True)])
def test_a_distorted_camera_gives_the_same_path(metric, shots, distortion, fisheye):
    pinhole = shots[0].frame.camera
    lens = replace(pinhole, fx=420.0, fy=420.0, distortion=distortion, fisheye=fisheye)
    source = pinhole.pixels(ray_grid(lens))
    results = run(metric, [Frame(sample(shot.frame.rgb, source), shot.frame.stamp, lens) for shot in shots[:20]])
    assert position_error(results, shots[:20]) < 0.03
    assert results[-1].depth.camera.is_pinhole and np.isnan(results[-1].depth.values[0, 0])


def test_masked_and_distant_pixels_follow_rep_117(perceive, shots, tmp_path):
    mask = np.full((128, 320, 3), 255, np.uint8)
    mask[110:] = 0
    pack(mask, ".png").tofile(tmp_path / "mask.png")
    perception = perceive(camera__mask=str(tmp_path / "mask.png"), scale__camera_height=1.65, depth__max_range=15)
    result = run(perception, [shot.frame for shot in shots[:8]])[-1]
    values = result.depth.values
    assert np.isnan(values[-15:]).all() and not np.isnan(values[:-25]).any() and result.keypoints.xy[:, 1].max() < 220
    assert np.isposinf(values).any() and 0 < np.nanmin(values) < values[np.isfinite(values)].max() <= 15


def test_time_running_backwards_starts_again_and_a_gap_does_not(metric, shots):
    frames = [shot.frame for shot in shots[:10]]
    results = run(metric, [*frames, replace(frames[9], stamp=frames[9].stamp + 10**10), frames[0]])
    np.testing.assert_allclose(*poses(results[9:11]), atol=1e-9)
    assert results[10].motion.state is State.STARTING and results[10].motion.pose_covariance[5, 5] >= 1
    assert [each.motion.trajectory - results[0].motion.trajectory for each in results[10:]] == [0, 1]
    np.testing.assert_array_equal(poses(results)[11], np.eye(4))


def test_only_what_is_wanted_and_possible_is_computed(metric, shots):
    assert set(metric(shots[0].frame, Output.FEATURES).seconds) == {"prepare", "defeat"}
    assert set(metric(shots[0].frame, Output.KEYPOINTS).seconds) == {"prepare", "keypoints"}
    uncalibrated = metric(replace(shots[0].frame, camera=None))
    assert (
        len(uncalibrated.keypoints) and uncalibrated.features.size and not (uncalibrated.depth or uncalibrated.motion)
    )


@pytest.mark.parametrize("size", [(32, 32), (2160, 3840), (1001, 33)])
def test_any_size_and_any_content_gives_finite_outputs(metric, shots, size):
    rng, frames = np.random.default_rng(0), []
    for index in range(14):
        noise, shot = (
            rng.integers(256, size=(99, 99, 3), dtype=np.uint8),
            shots[index if index < 6 else rng.integers(45)],
        )
        rgb = cv2.resize(noise if index in (6, 7) else shot.frame.rgb, size)
        frames.append(Frame(rgb, index * 10**8, shot.frame.camera.resized(size)))
    for result in run(metric, frames):
        motion = result.motion
        assert all(np.isfinite(each).all() for each in (motion.start_from_camera, motion.pose_covariance, motion.twist))
        assert not (result.depth.values <= 0).any() and result.frame.camera.contains(result.keypoints.xy).all()


def test_standing_with_few_tracks_costs_no_certainty(perceive, shots):
    rng, still = np.random.default_rng(0), shots[8].frame
    noisy = [np.clip(still.rgb + rng.normal(0, 2, still.rgb.shape), 0, 255).astype(np.uint8) for _ in range(4)]
    pictures = [shot.frame.rgb for shot in shots[:8]] + noisy * 10
    frames = [Frame(rgb, index * 10**8, still.camera) for index, rgb in enumerate(pictures)]
    tracked = list(perceive(scale__camera_height=1.65, keypoints__max=55).stream_tracked(frames, Output.MOTION))
    assert (
        tracked[-1].motion.inliers < 150
        and tracked[-1].anchor.scale_deviation == tracked[15].anchor.scale_deviation < 0.1
    )


def test_covering_the_lens_of_a_standing_robot_loses_neither_its_place_nor_its_metres(metric, shots):
    still = shots[8].frame
    pictures = [shot.frame.rgb for shot in shots[:8]] + [still.rgb] * 4 + [still.rgb * 0] * 40 + [still.rgb] * 3
    results = run(metric, [Frame(rgb, index * 10**8, still.camera) for index, rgb in enumerate(pictures)])
    assert results[-1].motion.state is State.TRACKING and results[-1].depth.metric
    np.testing.assert_allclose(poses(results)[-1], poses(results)[11], atol=0.03)
