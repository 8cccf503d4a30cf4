"""What the depth networks learn from, and which interrupted training may be carried on."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from defeat_ros.data import Label
from defeat_ros.errors import InputError, ModelError, OutputError
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Camera, ray_grid
from defeat_ros.networks.model import load_keypoint_net, load_model
from defeat_ros.runtime.devices import create_runtime
from defeat_ros.sensors.frame_tree import Link
from defeat_ros.sensors.robot import Robot
from defeat_ros.settings import Settings
from defeat_ros.tools.rendering.drive import Drive
from defeat_train import bank, depth_loss
from defeat_train.clips import Clip
from defeat_train.depth_task import DepthTask
from defeat_train.examples import Example, one_of, plain_view, random_view
from defeat_train.fences import with_fence
from defeat_train.labelling import write_clip
from defeat_train.options import Job
from defeat_train.pasting import PERSON, CutOut, pasted
from defeat_train.reading import read_recordings
from defeat_train.resuming import open_folder
from defeat_train.standing import standing_things
from defeat_train.teaching import Teacher, from_clip
from defeat_train.trainer import Run

CAMERA = Camera(320, 240, 250.0, 250.0, 159.5, 119.5)
HEIGHT, CPU = 1.5, torch.device("cpu")
GROUND, CAN_MOVE = one_of(Label.GROUND), one_of(Label.CAN_MOVE)


@pytest.fixture
def plain():
    """Level ground under the sky."""
    drop = ray_grid(CAMERA)[..., 1]
    allowed = np.where(drop > 0, GROUND, one_of(Label.SKY)).astype(np.uint8)
    return Example.exact(np.full((240, 320, 3), 120, np.uint8), CAMERA, HEIGHT / drop, allowed, True)


@pytest.fixture(scope="module")
def teacher():
    return Teacher(load_model("lite").depth_net, create_runtime("cpu", "auto"))


def points_of(example, mask):
    return ray_grid(example.camera)[mask] * np.exp(example.log_depth[mask, None])


@pytest.mark.parametrize("seed", range(4))
def test_a_random_view_keeps_the_ground_a_plane_at_its_height(plain, seed):
    view = random_view(plain, (256, 128), np.random.default_rng(seed), roll=0.3)
    points = points_of(view, (view.weight > 0) & (view.log_depth < np.log(10)))
    plane = np.linalg.lstsq(points, np.ones(len(points)), rcond=None)[0]
    assert 1 / np.linalg.norm(plane) == pytest.approx(HEIGHT, rel=0.01) and np.abs(points @ plane - 1).max() < 0.03


def test_a_pasted_person_stands_on_the_ground_at_true_size(plain):
    thing = CutOut(np.zeros((60, 20, 3), np.uint8), np.ones((60, 20), np.float32), PERSON)
    example = pasted(plain, thing, np.random.default_rng(0))
    _, down, depth = points_of(example, example.allowed == CAN_MOVE).T
    assert np.ptp(depth) == 0 and down.max() == pytest.approx(HEIGHT, abs=0.06) and 1.45 < np.ptp(down) < 1.95


def test_a_fence_is_seen_through_but_its_depth_is_solid(plain):
    example = with_fence(plain, np.random.default_rng(0))
    fence = example.allowed == one_of(Label.OTHER)
    across, down, ahead = points_of(example, fence).T
    assert abs(np.corrcoef(across, ahead)[0, 1]) > 0.999 and 1.1 < np.ptp(down) < 2.3 and down.max() < HEIGHT
    cover = np.abs(example.rgb[fence] - 120.0).max(1)
    assert 0 < np.median(cover) < 0.6 * cover.max()


def test_a_thing_is_as_far_as_the_ground_it_stands_on():
    allowed, true = np.full((20, 20), GROUND, np.uint8), torch.linspace(3, 1, 20)[None, :, None].repeat(1, 1, 20)
    allowed[4:14, 8:12] = CAN_MOVE
    things = (allowed == CAN_MOVE).astype(np.uint8)
    weight = torch.from_numpy(allowed == GROUND)[None].float()
    weight[:, :3] = 0
    standing = [weight, *(torch.from_numpy(each)[None] for each in standing_things(things, allowed))]
    upright = torch.where(standing[1] >= 0, true[0, 14, 0], true)
    assert depth_loss.standing(upright, *standing) == 0 and depth_loss.standing(true, *standing) > 0.2
    depth_loss.standing(true.requires_grad_(), *standing).backward()
    assert abs(true.grad.sum()) < 1e-5 < true.grad.abs().sum(), "it must not move the whole map"
    assert not true.grad[:, :2].any(), "nothing would hold what has no depth, such as the sky"


def test_depth_that_nothing_measures_is_bounded():
    weight, is_sky = torch.tensor([[[1.0, 0, 0]]]), torch.tensor([[[False, False, True]]])
    losses = [
        depth_loss.bounded(torch.tensor([[each]]), weight, is_sky) for each in ([2.0, 0, 5], [2.0, 90, 5], [2.0, 0, 1])
    ]
    assert losses[0] == 0 and min(losses[1:]) > 0


def test_things_that_touch_in_the_picture_keep_their_own_feet():
    things = np.zeros((20, 20), np.uint8)
    things[4:16, 8:12], things[3:10, 12:14] = 1, 2
    rows = standing_things(things, np.where(things, CAN_MOVE, GROUND)).foot // 20
    assert (rows[things == 1] == 16).all() and (rows[things == 2] == 10).all()


def test_a_sloping_view_tilts_the_ground_and_keeps_it_flat(plain):
    seen = random_view(plain, CAMERA.size, np.random.default_rng(3), most_zoom=1, slope=0.1)
    points = points_of(seen, (seen.weight > 0) & (seen.log_depth < 2))
    plane = np.linalg.lstsq(points, np.ones(len(points)), rcond=None)[0]
    assert np.abs(points @ plane - 1).max() < 0.02 and abs(plane[0]) > 0.01 and abs(plane[1] * HEIGHT - 1) < 0.01


def test_the_depth_of_a_moving_thing_is_never_learnt_from_parallax(perceive, teacher, tmp_path):
    shots = list(Drive(22, 2, indoors=True, camera=CAMERA, robot_height=0.4, person=True))
    clip = write_clip(tmp_path, "room", [shot.frame for shot in shots], perceive(scale__camera_height=0.4))
    example, shot = from_clip(clip, 11, teacher), shots[11]
    person, error = shot.labels == Label.CAN_MOVE, np.abs(example.log_depth - np.log(shot.depth))
    assert np.median(example.weight[person]) < 0.25 and np.median(error[person]) < 0.2
    assert (measured := example.weight > 0.5).mean() > 0.1 and np.median(error[measured]) < 0.08


def test_a_camera_on_its_side_is_learnt_upright(perceive, shots, teacher, tmp_path):
    robot, camera = Robot(), shots[0].frame.camera
    base_from_camera = rigid.BODY_FROM_OPTICAL @ rigid.from_step(np.array([0, 0, 0, 0, 0, np.pi / 2]))
    robot.add_link(Link("base_link", shots[0].frame.frame_id, base_from_camera), static=True)
    frames = [replace(shot.frame, rgb=np.rot90(shot.frame.rgb).copy(), camera=camera.turned(1)) for shot in shots[:20]]
    clip = write_clip(tmp_path, "side", frames, perceive(robot, scale__camera_height=1.65))
    example = from_clip(clip, 8, teacher)
    assert clip.camera == camera and np.abs(example.rgb - shots[8].frame.rgb.astype(int)).mean() < 4
    assert np.median(np.abs(example.log_depth - np.log(shots[8].depth))[example.weight > 0.5]) < 0.05


def test_a_depth_topic_is_learnt_as_it_was_sensed(teacher, tmp_path):
    drive = Drive(frames=45, seed=3, camera=Camera(320, 128, 200.0, 200.0, 159.5, 57.5))
    drive.record(tmp_path / "bag")
    networks = replace(load_model("lite"), depth_net=None), load_keypoint_net("lite")
    read_recordings([tmp_path / "bag"], Settings(), tmp_path / "clips", networks, np.inf, "ground_truth/depth")
    example, true = from_clip(Clip(tmp_path / "clips/0"), 0, teacher), next(iter(drive)).depth
    assert example.metric and np.array_equal(example.weight == 1, np.isfinite(true))
    np.testing.assert_allclose(np.exp(example.log_depth[true < 100]), true[true < 100], rtol=2e-3)
    with pytest.raises(InputError, match="no depth images on /depth"):
        read_recordings([tmp_path / "bag"], Settings(), tmp_path / "other", networks, np.inf, "/depth")


def test_base_learns_from_a_bank_and_leaves_its_encoder_out_of_checkpoints(base_model, shots, tmp_path):
    net, rng, shot = load_model("base").depth_net, np.random.default_rng(0), shots[0]
    example = Example.exact(shot.frame.rgb, shot.frame.camera, shot.depth**0.5, np.uint8(1) << shot.labels, False)
    bank.Writer(net, create_runtime("cpu", "auto"))(tmp_path, "one", plain_view(example, (160, 64)), rng)
    run = Run(task := DepthTask(net, {tmp_path: 1}, [tmp_path], 1, 2e-3, False), CPU)
    run.start(0, half=False)
    errors = []
    for steps in (40, 0):
        with torch.no_grad():
            errors.append(task.validate(CPU)[0]["error"])
        for step in range(steps):
            run.step(step / steps)
    assert errors[1] < 0.4 * errors[0] and sum(each.numel() for each in task.state_dict().values()) < 2e6


@pytest.fixture
def interrupted(tmp_path):
    """A training on mon/bag that has left a checkpoint, and a tue/bag of the same size."""
    for day in ("mon", "tue"):
        (tmp_path / day / "bag").mkdir(parents=True)
        (tmp_path / day / "bag/frames.mcap").write_text(day)
    open_folder(Job([tmp_path / "mon/bag"]), Settings(), tmp_path / "model", False)
    torch.save({"format_version": 1, "runs": torch.ones(4000)}, checkpoint := tmp_path / "model.partial/checkpoint.pt")
    return checkpoint


def test_a_training_resumes_only_on_its_own_recordings(interrupted, tmp_path):
    with pytest.raises(OutputError, match="on other recordings"):
        open_folder(Job([tmp_path / "tue/bag"]), Settings(), tmp_path / "model", False)
    shutil.move(tmp_path / "mon", tmp_path / "moved")
    open_folder(Job([tmp_path / "moved/bag"]), Settings(), tmp_path / "model", False)
    assert interrupted.exists()
    open_folder(Job([tmp_path / "tue/bag"]), Settings(), tmp_path / "model", True)
    assert not interrupted.exists()


@pytest.mark.parametrize("damage", [lambda whole: whole[:-200], lambda whole: whole[:5000] + bytes(99) + whole[5099:]])
def test_overwrite_gets_past_a_damaged_checkpoint(interrupted, tmp_path, damage):
    interrupted.write_bytes(damage(interrupted.read_bytes()))
    with pytest.raises(ModelError, match="--overwrite"):
        open_folder(Job([tmp_path / "mon/bag"]), Settings(), tmp_path / "model", False)
    open_folder(Job([tmp_path / "mon/bag"]), Settings(), tmp_path / "model", True)
    assert not interrupted.exists() and (interrupted.parent / "job.json").exists()
