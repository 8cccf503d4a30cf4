"""The estimator on made-up observations, with no image and no network."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from defeat_ros.estimation.factors import DepthPrior, Distance, ScaleDrift, ScalePrior, StepPrior
from defeat_ros.estimation.local_map import Matches, Prediction
from defeat_ros.estimation.prior import Prior
from defeat_ros.estimation.reprojection import Reprojection, isotropic
from defeat_ros.estimation.reversal import undo_reversal
from defeat_ros.estimation.scale import Readings
from defeat_ros.estimation.solver import Problem, solve, without_landmarks
from defeat_ros.estimation.state import LENS_COLUMNS, State, pose_columns
from defeat_ros.estimation.tables import Keyframes, Landmarks, Observations
from defeat_ros.estimation.tuning import WINDOW
from defeat_ros.estimation.window import Window
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Camera
from defeat_ros.geometry.lens import bearings_of, pixels_of

PINHOLE = Camera(640, 480, 420.0, 410.0, 322.0, 236.0)
BARREL = replace(PINHOLE, distortion=(-0.28, 0.07, 0.002, -0.001, 0.01, 0.02, -0.01, 0.003))
FISHEYE = Camera(640, 640, 170.0, 171.0, 320.0, 318.0, (0.01, -0.005, 0.001, -0.0001), fisheye=True)
"""It sees 215 degrees across."""
CAMERAS = pytest.mark.parametrize("camera", [PINHOLE, BARREL, FISHEYE], ids=["pinhole", "barrel", "fisheye"])


def path(count, step=(0.3, 0.02, 0.2, 0.01, -0.03, 0.02)):
    return np.array([np.linalg.matrix_power(rigid.from_step(np.array(step)), index) for index in range(count)])


def scene(camera, frames=5, count=200):
    """The true state, and exact observations of every landmark in every frame but its host."""
    rng = np.random.default_rng(0)
    poses, hosts = path(frames), rng.integers(2, size=count)
    angles, radii = rng.uniform(0, 7, count), rng.uniform(0, 0.47 * min(camera.size), count)
    host_pixels = (camera.cx, camera.cy) + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    bearings, inverse_distances = camera.bearings(host_pixels), rng.uniform(0.05, 0.2, count)
    landmarks, seen_in = np.nonzero(hosts[:, None] != np.arange(frames))
    camera_from_host = rigid.inverse(poses[seen_in]) @ poses[hosts[landmarks]]
    points = np.einsum("nij,nj->ni", camera_from_host, np.column_stack([bearings, inverse_distances])[landmarks])
    pixels = pixels_of(camera.lens, points[:, :3])
    kept = camera.contains(pixels)
    columns = (
        landmarks[kept],
        seen_in[kept],
        pixels[kept],
        isotropic(kept.sum(), 0.4) + np.array([[0.1, 0.08], [0.08, 0.1]]),
    )
    factor = Reprojection(hosts, bearings, *columns, camera.least_cosine)
    return State(poses, rng.normal(0, 0.1, frames), camera.lens, inverse_distances), factor, host_pixels


def disturbed(state, first):
    rng, step = np.random.default_rng(1), np.zeros(state.size)
    free = pose_columns(np.arange(first, len(state.poses))).ravel()
    step[free] = rng.normal(0, 0.004, len(free))
    return state.moved(step, state.inverse_distances * rng.uniform(0.8, 1.2, len(state.inverse_distances))), free


def assert_jacobians(factor, state, columns=None):
    linear, count = factor.linearise(state), len(state.inverse_distances)

    def difference(step, change):
        ahead, behind = (state.moved(sign * step, state.inverse_distances + sign * change) for sign in (1e-6, -1e-6))
        return (factor.linearise(ahead).residuals - factor.linearise(behind).residuals) / 2e-6

    for column in range(state.size) if columns is None else columns:
        expected = (linear.jacobians * (linear.columns == column)[:, None]).sum(2)
        np.testing.assert_allclose(difference(np.eye(state.size)[column], 0), expected, rtol=1e-3, atol=1e-3)
    by_landmarks = difference(np.zeros(state.size), np.ones(count))
    np.testing.assert_allclose(by_landmarks, linear.by_landmark if len(linear.landmarks) else 0, rtol=1e-4, atol=1e-4)


@CAMERAS
def test_lenses_agree_with_opencv_and_invert(camera):
    points = np.random.default_rng(0).uniform([-0.7, -0.5, 1], [0.7, 0.5, 2], (100, 3))
    projector, count = (cv2.fisheye, 4) if camera.fisheye else (cv2, 8)
    coefficients = np.array(camera.coefficients(count))
    expected = projector.projectPoints(points[None], np.zeros(3), np.zeros(3), camera.matrix, coefficients)[0]
    pixels = pixels_of(camera.lens, points)
    np.testing.assert_allclose(pixels, expected.reshape(-1, 2), atol=1e-6)
    bearings, tangents = bearings_of(camera.lens, pixels)
    np.testing.assert_allclose(bearings, points / np.linalg.norm(points, axis=1, keepdims=True), atol=1e-7)
    np.testing.assert_allclose(camera.bearings(pixels + np.array([0, 0.1])) - bearings, tangents[:, 1] / 10, atol=1e-6)


@CAMERAS
def test_the_jacobians_of_reprojection(camera):
    truth, factor, host_pixels = scene(camera, frames=3, count=40)
    state = disturbed(truth, 0)[0]
    assert_jacobians(factor, state, range(len(LENS_COLUMNS), state.size))
    # A pinhole's model has no distortion to estimate.
    lens_columns = LENS_COLUMNS[: 4 if camera.is_pinhole else None]
    assert_jacobians(replace(factor, host_pixels=host_pixels), state, lens_columns)


@pytest.mark.parametrize(
    "factor",
    [
        DepthPrior(np.full(10, 0.1), np.linspace(0.1, 1, 10)),
        StepPrior(np.array([[0, 1], [1, 3]]), np.ones((2, 3)), np.array([0.1, 0.2])),
        Distance(np.array([[0, 1], [1, 3]]), np.array([1.0, 3.0]), np.array([0.1, 0.2])),
        ScalePrior(np.array([0, 2]), np.array([1.0, 3.0]), np.array([0.1, 0.2])),
        ScaleDrift(np.array([[0, 1], [2, 3]]), np.array([0.1, 0.2])),
    ],
    ids=lambda factor: type(factor).__name__,
)
def test_the_jacobians_of_the_small_factors(factor):
    assert_jacobians(factor, scene(PINHOLE, frames=4, count=10)[0])


@CAMERAS
def test_adjustment_recovers_poses_and_distances_despite_outliers(camera):
    truth, factor, _ = scene(camera)
    assert not camera.fisheye or (factor.bearings[:, 2] < 0).sum() > 10
    outliers = np.arange(len(factor.pixels)) % 13 == 0
    factor.pixels[outliers, 1] += 25
    start, free = disturbed(truth, 2)
    factors = factor, DepthPrior(start.inverse_distances, np.ones(200))
    solution = solve(Problem(factors, free, 8.0), start, [40, 20, 10, 4, 2, 2, 2, 2])
    np.testing.assert_allclose(solution.state.poses, truth.poses, atol=3e-3)
    assert np.median(np.abs(solution.state.inverse_distances / truth.inverse_distances - 1)) < 0.005
    assert np.mean((solution.errors > 6) == outliers) > 0.98


@pytest.mark.parametrize("camera", [BARREL, FISHEYE], ids=["barrel", "fisheye"])
def test_the_intrinsics_can_be_estimated(camera):
    truth, factor, host_pixels = scene(camera)
    start, free = disturbed(truth, 2)
    start.lens[LENS_COLUMNS] += [20, 20, 3, -3, 0.02, 0]
    factors = replace(factor, host_pixels=host_pixels), DepthPrior(start.inverse_distances, np.ones(200))
    solution = solve(Problem(factors, np.concatenate([LENS_COLUMNS, free]), 8.0), start, [1e3] * 15)
    np.testing.assert_allclose(solution.state.lens, truth.lens, rtol=1e-3, atol=1e-3)


def test_marginalising_loses_nothing():
    """The landmarks, and then the oldest frame: the others end where, and as surely as, the whole problem has them."""
    truth, factor, _ = scene(PINHOLE)
    factor.pixels[:] += np.random.default_rng(2).normal(0, 0.5, factor.pixels.shape)
    factors, free = (factor, DepthPrior(truth.inverse_distances, np.full(200, 0.05))), np.array([0, 2, 3, 4])
    whole = solve(Problem(factors, pose_columns(free).ravel(), 8.0), truth, [1e3] * 8)

    prior = without_landmarks(factors, truth, 1e3, Prior.empty(truth)).without_oldest()
    start = prior.origin._replace(inverse_distances=np.zeros(0))
    unrelated = ScalePrior(np.array([0]), np.zeros(1), np.ones(1))
    rest = solve(Problem([unrelated], pose_columns(free[1:] - 1).ravel(), 8.0, prior), start, [1e3] * 8)
    assert np.abs(whole.state.poses - truth.poses).max() > 3e-3
    np.testing.assert_allclose(rest.state.poses, whole.state.poses[1:], atol=3e-4)
    deviations = [np.linalg.inv(each.hessian).diagonal()[-18:] ** 0.5 for each in (rest, whole)]
    np.testing.assert_allclose(*deviations, rtol=0.1)


class World:
    """Points all around a path in metres, of which a window is told as the tracker and the mapper would tell it."""

    def __init__(self, camera, poses, learnt=lambda true: true):
        self.camera, self.poses, self.learnt, self.rng = camera, poses, learnt, np.random.default_rng(0)
        self.points = np.zeros((0, 3))
        self.window = Window(camera, Keyframes.one(0, 0, np.eye(4), 0.0, 0.0), "wheels")
        self.seed(0, 300)

    def seed(self, frame, count):
        """The map's unit is about 2 m."""
        bearings, tangents = bearings_of(self.camera.lens, self.rng.uniform(0.1, 0.9, (count, 2)) * self.camera.size)
        distances, ids = self.rng.uniform(4, 12, count), len(self.points) + np.arange(count)
        self.points = np.vstack([self.points, rigid.apply(self.poses[frame], bearings * distances[:, None])])
        learnt = self.learnt(2 / distances) * self.rng.lognormal(0, 0.15, count)
        self.window.add_landmarks(Landmarks.at_learnt(ids, frame, bearings, tangents, learnt))

    def add_keyframe(self, frame, start):
        local = self.window.local_map()
        points = rigid.apply(rigid.inverse(self.poses[frame]), self.points[local.landmarks.ids])
        pixels = pixels_of(self.camera.lens, points) + self.rng.normal(0, 0.3, (len(points), 2))
        rows = np.flatnonzero(self.camera.contains(pixels) & (self.camera.fisheye | (points[:, 2] > 1)))
        matches = Matches(rows, pixels[rows], isotropic(len(rows), 0.3))
        placed = local.place(matches, start, Prediction(start, np.inf, 4.0), [100, 30, 10, 4, 2, 2]).state
        seen = Observations(local.landmarks.ids[rows], matches.pixels, matches.covariances)
        assert self.window.add_keyframe(frame, placed.poses[-1], seen, placed.inverse_distances) == frame
        self.window.add_drift(0.01)
        self.window.adjust(2.0, 4.0)
        return seen


@pytest.mark.parametrize("camera", [PINHOLE, FISHEYE], ids=["pinhole", "fisheye"])
def test_the_window_follows_a_path_in_metres_and_hands_on_its_keyframes(camera):
    truth, retired = path(45, (0.1, 0.0, 0.3, 0.0, 0.03, 0.0)), []
    world = World(camera, truth)
    window = world.window
    for frame in range(1, 45):
        seen = world.add_keyframe(frame, window.keyframes.poses[-1])
        slip = 3 if frame == 20 else world.rng.lognormal(0, 0.02)
        window.add_reading(Readings.of_step(frame - 1, frame, slip * np.hypot(0.1, 0.3), 0.02))
        window.update_scale()
        window.forget(np.setdiff1d(window.landmarks.ids, seen.ids))
        retired.append(window.retire(4.0))
        world.seed(frame, 30)
        assert len(window.keyframes) <= WINDOW.length and np.isin(window.landmarks.hosts, window.keyframes.ids).all()
    everything = sum(retired[1:], retired[0]) + window.keyframes
    assert everything.ids.tolist() == list(range(45)) and len(window.landmarks) < len(world.points)
    assert window.scale.metric and window.scale.deviation < 0.03
    np.testing.assert_allclose(everything.poses[:, :3, 3] * window.scale.unit, truth[:, :3, 3], atol=0.25)
    assert np.degrees(rigid.angle(rigid.inverse(truth) @ everything.poses)).max() < 0.15


def test_a_map_that_begins_inside_out_is_reversed():
    """A narrow lens, and learnt depth with near and far swapped."""
    narrow, truth = replace(PINHOLE, fx=1200.0, fy=1200.0), path(2, (1.0, 0.0, 0.0, 0.0, -0.12, 0.0))
    world = World(narrow, truth, learnt=lambda true: 0.7 - true)
    seen = world.add_keyframe(1, rigid.from_step(np.array([-0.5, 0, 0, 0, 0.2, 0])))
    assert world.window.keyframes.poses[-1, 0, 3] < 0
    assert undo_reversal(world.window, seen, np.full(len(seen), 0.3), 2.0)
    pose = world.window.keyframes.poses[-1]
    assert pose[0, 3] > 0 and np.degrees(rigid.angle(rigid.inverse(truth[1]) @ pose)) < 0.5
