import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from defeat_ros.geometry import rigid, warping
from defeat_ros.geometry.camera import Camera, homogeneous, pixel_grid, rectified_view, rescale_pixels
from defeat_ros.geometry.images import resize, sample

LENSES = [
    Camera(640, 480, 517.3, 516.5, 318.6, 255.3, (0.2624, -0.9531, -0.0054, 0.0026, 1.1633)),
    Camera(752, 480, 458.7, 457.3, 367.2, 248.4, (-0.2834, 0.0740, 0.0002, 0.00002)),
    Camera(640, 480, 500, 500, 320, 240, (0.4, -0.1, 0.001, 0.002, 0.01, 0.7, -0.05, 0.02)),
    Camera(640, 480, 350, 350, 320, 240, (-0.01, 0.04, -0.04, 0.007), fisheye=True),
]
steps = st.lists(st.floats(-1, 1), min_size=6, max_size=6).map(np.array)


@pytest.mark.parametrize("camera", LENSES)
def test_projection_agrees_with_opencv(camera):
    rays = np.random.default_rng(0).uniform(-0.5, 0.5, (50, 2))
    project = cv2.fisheye.projectPoints if camera.fisheye else cv2.projectPoints
    expected = project(
        homogeneous(rays)[None], np.zeros(3), np.zeros(3), camera.matrix, np.array(camera.distortion).reshape(-1, 1)
    )[0]
    np.testing.assert_allclose(camera.pixels(rays), expected.reshape(-1, 2), atol=1e-6)


@given(st.sampled_from(LENSES), st.floats(0, 1), st.floats(0, 1), st.integers(32, 4000))
def test_a_pixel_has_the_same_ray_at_any_size(camera, x, y, width):
    pixel, other = np.array([[x * (camera.width - 1), y * (camera.height - 1)]]), camera.resized((width, 300))
    ray = camera.rays(pixel)
    np.testing.assert_allclose(camera.pixels(ray), pixel, atol=1e-3)
    np.testing.assert_allclose(other.pixels(ray), rescale_pixels(pixel, camera.size, other.size), atol=1e-2)


@pytest.mark.parametrize("size", [(320, 240), (100, 77), (900, 500)])
def test_resizing_keeps_the_half_pixel(size):
    source = pixel_grid((641, 483))
    expected = rescale_pixels(pixel_grid(size), size, (641, 483))
    np.testing.assert_allclose(resize(source, size)[2:-2, 2:-2], expected[2:-2, 2:-2], atol=0.02)


def test_pincushion_leaves_the_rectified_corners_uncovered():
    covered = rectified_view(LENSES[0])
    assert covered[240, 320] and not covered[0, 0]


def test_sampling_takes_more_points_than_opencv_does():
    pixels = np.random.default_rng(0).uniform(0, 31, (70_000, 2))
    np.testing.assert_allclose(sample(pixel_grid((32, 32)), pixels), pixels, atol=0.04)


@given(steps, steps)
def test_the_adjoint_moves_a_step_between_frames(mount, step):
    a_from_b, small = rigid.from_step(mount), 1e-6 * step
    expected = rigid.to_step(a_from_b @ rigid.from_step(small) @ rigid.inverse(a_from_b))
    np.testing.assert_allclose(rigid.adjoint(a_from_b) @ small, expected, atol=1e-10)


@given(steps)
def test_torch_and_numpy_agree_on_motions(step):
    motion = warping.from_step(torch.tensor(step, dtype=torch.float32)[None])
    np.testing.assert_allclose(motion[0], rigid.from_step(step), atol=1e-5)
    np.testing.assert_allclose(warping.invert(motion)[0], rigid.inverse(rigid.from_step(step)), atol=1e-5)


def test_quaternions_agree_with_tf_transformations():
    peer = pytest.importorskip("tf_transformations", reason="comes only with a ROS distribution")
    motion = rigid.from_step(np.array([0, 0, 0, 0.3, -0.2, 0.5]))
    np.testing.assert_allclose(peer.quaternion_matrix(rigid.quaternion(motion)), motion, atol=1e-9)
