"""The published depth: what it sees, its stated error, and the obstacles and the scan that follow from it."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from defeat_ros.data import Depth, Frame, Label, Output, Result
from defeat_ros.depth.false_sky import without_false_sky
from defeat_ros.depth.maps import DepthMap
from defeat_ros.depth.network import DepthInference
from defeat_ros.depth.obstacles import find_obstacles
from defeat_ros.depth.weighing import Correction, Landmarks, Readings
from defeat_ros.evaluation.depth import score_depth
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Camera, ray_grid
from defeat_ros.messages.diagnostics import Health
from defeat_ros.messages.outputs import Encoder
from defeat_ros.messages.poses import decode_link
from defeat_ros.networks.model import load_keypoint_net, load_model
from defeat_ros.pipeline import Perception
from defeat_ros.sensors.frame_tree import FrameTree
from defeat_ros.sensors.mount import Stance
from defeat_ros.settings import Settings
from defeat_ros.tools.rendering.drive import Drive
from defeat_ros.views.pictures import read_picture

VGA = Camera(640, 480, 450.0, 450.0, 319.5, 239.5)
SMALL = VGA.resized((160, 120))
ROBOT_HEIGHT = 0.4
LEVEL = np.array([0.0, 1, 0])


@pytest.fixture(scope="module", params=["base", "lite"])
def networks(request):
    model = request.getfixturevalue("base_model") if request.param == "base" else load_model("lite")
    return model, load_keypoint_net("lite")


def at_size(values, depth, stride=1):
    return cv2.resize(values, depth.camera.size, interpolation=cv2.INTER_NEAREST_EXACT)[::stride, ::stride]


def test_the_floor_is_no_obstacle_and_a_crossing_person_always_is(networks):
    perception = Perception(Settings().changed({"scale.camera_height": ROBOT_HEIGHT}), networks=networks)
    floor, person, within = [], [], []
    for shot in Drive(24, 2, indoors=True, camera=VGA, robot_height=ROBOT_HEIGHT, person=True):
        depth = perception(shot.frame, Output.DEPTH | Output.MOTION).depth
        if depth.metric:
            labels, true = at_size(shot.labels, depth, 2), at_size(shot.depth, depth, 2)
            marked, is_person = find_obstacles(depth, Stance(LEVEL, ROBOT_HEIGHT), 2).marked, labels == Label.CAN_MOVE
            floor.append(marked[(labels == Label.GROUND) & (true < 4)].mean())
            person.append([marked[is_person].mean(), np.median((depth.values[::2, ::2] / true)[is_person])])
            within.append(score_depth(depth, shot.depth, VGA)["metric"]["within_two_deviations_percent"])
    shares, ratios = np.transpose(person)
    assert len(floor) > 15 and np.mean(floor) < 0.01 and np.mean(within) > 88
    assert shares.min() > 0.7 and ratios.max() < 1.25
    if networks[0].card.depth_architecture == "lite" and 0.65 < ratios.min() <= 0.75:
        pytest.xfail("`lite` reads a nearby person up to a third too near, as docs/depth.md says")
    assert ratios.min() > 0.75


def test_the_sky_is_infinite_and_labelled(networks):
    shot = next(iter(Drive(1, 1, camera=VGA)))
    depth = Perception(networks=networks)(shot.frame, Output.DEPTH).depth
    sky = cv2.erode((at_size(shot.labels, depth) == Label.SKY).view(np.uint8), np.ones((9, 9))) > 0
    assert depth.values.shape == depth.deviation.shape == depth.labels.shape == depth.rgb.shape[:2]
    assert np.isposinf(depth.values[sky]).mean() > 0.95 and not depth.certain[depth.labels == Label.SKY].any()
    assert (depth.labels[-5:] == Label.GROUND).mean() > 0.95


def test_real_rooms(networks, shared):
    camera, perception = Camera(336, 252, 311.3, 311.7, 170.5, 123.2), Perception(networks=networks)
    scores = []
    for picture in sorted((shared / "pictures/test/nyu").glob("*.jpg")):
        depth = perception(Frame(read_picture(picture), 0, camera), Output.DEPTH).depth
        true = (cv2.imread(str(picture.with_suffix(".depth.png")), cv2.IMREAD_UNCHANGED) + np.float32(0.5)) / 50
        scores.append(score_depth(depth, true, camera)["median_scaled"])
    error, within = (np.mean([each[name] for each in scores]) for name in ("abs_rel", "within_two_deviations_percent"))
    assert error < {"base": 0.087, "lite": 0.16}[networks[0].card.depth_architecture] and 88 < within < 99


def test_depth_apart_from_the_pose_may_skip_frames(perceive, shots):
    together, apart = perceive(scale__camera_height=1.65), perceive(scale__camera_height=1.65)
    for number, shot in enumerate(shots[:10]):
        whole, tracked = together(shot.frame), apart.track(shot.frame, Output.ALL)
        np.testing.assert_allclose(tracked.motion.twist[3:], whole.motion.twist[3:], atol=0.01)
        assert "depth_network" not in tracked.seen.seconds
        depth = apart.depth(tracked) if number % 3 == 0 else None
    assert depth.metric and score_depth(depth, shot.depth, shot.frame.camera)["metric"]["abs_rel"] < 0.12


def room(pitch=0.0):
    """Exact depth and labels: a floor, a wall 4 m ahead, and a post 2 m ahead and 0.5 to 0.7 m to the left."""
    level_from_camera = rigid.from_step(np.array([0, 0, 0, -pitch, 0, 0]))[:3, :3]
    x, y, z = np.moveaxis(ray_grid(SMALL) @ level_from_camera.T, -1, 0)
    floor = np.where(y > 0, ROBOT_HEIGHT / np.maximum(y, 1e-9), np.inf)
    upright = np.where((x / z > -0.35) & (x / z < -0.25), 2, 4) / z
    values = np.minimum(floor, upright).astype(np.float32)
    labels = (floor < upright).astype(np.uint8)
    return Depth(values, np.zeros((120, 160, 3), np.uint8), SMALL, True, 0.05 * values, labels)


def published(depth):
    frame = Frame(depth.rgb, 0, SMALL, "camera")
    return dict(Encoder(Settings(), FrameTree())(Result(frame, depth=depth)))


@pytest.mark.parametrize("pitch", [0.0, 0.3])
@pytest.mark.parametrize("labelled", [True, False])
def test_the_scan_is_level_and_ends_at_what_stands(pitch, labelled):
    messages = published(room(pitch) if labelled else replace(room(pitch), labels=None))
    scan, link = messages["scan"], decode_link(messages["/tf_static"].transforms[0])
    bearings = scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))
    ahead, left = scan.ranges * np.cos(bearings), np.tan(bearings)
    assert bearings[-1] == pytest.approx(scan.angle_max) and (link.parent, link.child) == (
        "camera",
        scan.header.frame_id,
    )
    np.testing.assert_allclose(link.parent_from_child, rigid.BODY_FROM_OPTICAL.T, atol=1e-9)
    on_post, on_wall = (left > 0.27) & (left < 0.33), (left > -0.5) & (left < 0.2)
    assert np.nanmax(np.abs(ahead[on_post] - 2)) < 0.03 and np.nanmax(np.abs(ahead[on_wall] - 4)) < 0.03


def test_a_beam_is_clear_only_if_the_view_reaches_beyond_range():
    depth = room()
    wall = depth.values >= 4
    for unseen, check in ((np.inf, np.isposinf), (np.nan, np.isnan)):
        ranges = published(replace(depth, values=np.where(wall, np.float32(unseen), depth.values)))["scan"].ranges
        assert check(ranges[5 : len(ranges) // 2]).all()


def test_an_uncertain_thing_is_neither_marked_nor_cleared():
    depth = room()
    on_post = (depth.labels == Label.OTHER) & (depth.values < 3)
    messages = published(replace(depth, deviation=np.where(on_post, depth.values, depth.deviation)))
    scan, obstacles = messages["scan"], np.frombuffer(messages["depth/obstacles"].data, np.float32).reshape(-1, 4)
    beam = round((np.arctan(0.3) - scan.angle_min) / scan.angle_increment)
    assert obstacles[:, 2].min() > 3.9 and np.isnan(scan.ranges[beam - 1 : beam + 1]).all()
    assert messages["depth/points"].width == 80 * 60 - on_post[::2, ::2].sum()


def test_a_blind_robot_sends_no_cloud_and_no_scan(perceive, shots):
    perception, encode = perceive(scale__camera_height=1.65), Encoder(Settings(), FrameTree())
    acted_on = {"depth/points", "depth/obstacles", "scan"}
    seeing = [perception(shot.frame) for shot in shots[:5]][-1]
    blind = perception(replace(shots[5].frame, rgb=np.zeros_like(shots[5].frame.rgb)))
    assert acted_on < dict(encode(seeing)).keys() and dict(encode(seeing))["depth/labels"].encoding == "mono8"
    assert "depth/image" in dict(encode(blind)) and not acted_on & dict(encode(blind)).keys()


@pytest.mark.parametrize("factor", [0.25, 1.0, 2.0])
def test_metres_that_the_ground_contradicts_are_withdrawn(perceive, shots, factor):
    perception = perceive(scale__camera_height=1.65)
    tracked = list(perception.stream_tracked((shot.frame for shot in shots[:5]), Output.ALL))[-1]
    depth = perception.depth(replace(tracked, anchor=replace(tracked.anchor, unit=factor * tracked.anchor.unit)))
    (health := Health("node", "cpu")).record_depth(depth)
    assert depth.metric == (factor == 1) and ("1.65 m below" in health.summary()[1]) == (factor != 1)


def test_without_metres_there_are_no_obstacles():
    topics = published(replace(room(), metric=False)).keys()
    assert {"relative_depth/deviation", "relative_depth/labels"} < topics and not {"scan", "depth/obstacles"} & topics


def test_what_can_move_follows_the_scene_around_it_and_not_its_own_flow():
    """The network reads all a tenth too near. Flow knows better, but puts the moving post three times too far."""
    true = room()
    on_post = (true.labels == Label.OTHER) & (true.values < 3)
    labels = np.where(on_post, np.uint8(Label.CAN_MOVE), true.labels)
    learnt = DepthMap(np.log(true.values / 1.1), np.full_like(true.values, 0.15), labels)
    correction = Correction(learnt, SMALL, Landmarks(np.zeros(0, int), np.zeros(0), np.zeros(0)))
    fused = correction.with_readings(Readings(np.log(np.where(on_post, 3, 1) * true.values), 400 + 0 * true.values))
    ratio = np.exp(fused.log_depth) / true.values
    assert np.abs(ratio[~on_post] - 1).mean() < 0.01 and ratio[on_post].min() > 0.9 and ratio[on_post].max() < 1.01
    assert ratio[on_post].max() > 0.96 and fused.deviation[on_post].mean() > 1.5 * fused.deviation[~on_post].mean()


@pytest.mark.parametrize(
    ("rows", "depth", "is_false"), [((8, 50), 4, True), ((20, 21), 4, False), ((8, 50), 90, False)]
)
def test_sky_is_withdrawn_where_near_landmarks_cover_it(rows, depth, is_false):
    """They lie all over a wall, along a wire, or on far clouds."""
    true, rng = room(), np.random.default_rng(0)
    labels = np.where(np.arange(120)[:, None] < 58, np.uint8(Label.SKY), true.labels)
    learnt = DepthMap(np.where(labels == Label.SKY, 6, np.log(true.values)), 0 * true.values + 0.1, labels)
    above, below = (
        160 * rng.integers(*each, count) + rng.integers(0, 160, count) for each, count in ((rows, 20), ((60, 120), 60))
    )
    log_depths = np.r_[np.full(20, np.log(depth)), learnt.log_depth.ravel()[below]]
    checked = without_false_sky(learnt, Landmarks(np.r_[above, below], log_depths, np.full(80, 0.05)))
    assert checked.shows(Label.SKY).any() != is_false
    assert not is_false or (np.allclose(checked.log_depth[:58], np.log(4)) and checked.deviation[:58].min() > 0.7)


def test_integers_give_nearly_the_depth_of_floats(base_model, shots):
    net, camera = base_model.depth_net, VGA.resized((512, 384))
    rgb = torch.from_numpy(cv2.resize(shots[0].frame.rgb, camera.size))
    with torch.no_grad():
        exact, rounded = (DepthInference(each, camera)(rgb) for each in (net, net.in_integers()))
    error = (exact[0] - rounded[0])[exact[2] != Label.SKY]
    assert 0 < (error - error.median()).abs().mean() < 0.03
    assert (exact[2] == rounded[2]).float().mean() > 0.99


def test_eval_counts_obstacles_that_read_too_far():
    true = room()
    on_post = (true.labels == Label.OTHER) & (true.values < 3)
    right, wrong = (
        score_depth(replace(true, values=np.where(on_post, factor, np.float32(1)) * true.values), true.values, SMALL)
        for factor in np.float32([1, 2])
    )
    assert right["obstacles"] == {"missed_percent": 0, "marked_percent": 100, "ground_marked_percent": 0}
    assert 10 < wrong["obstacles"]["missed_percent"] < 20 and right["metric"]["within_two_deviations_percent"] == 100
    assert wrong["metric"]["within_two_deviations_percent"] == pytest.approx(100 * (1 - on_post.mean()), abs=0.1)
