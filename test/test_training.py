import json
import subprocess
import sys
import time
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from defeat_ros.data import Output
from defeat_ros.errors import InputError
from defeat_ros.geometry import rigid, warping
from defeat_ros.geometry.camera import Camera
from defeat_ros.geometry.images import sample
from defeat_ros.messages.camera_stream import camera_messages
from defeat_ros.networks.disk import Disk
from defeat_ros.networks.lite_defeat import LiteDeFeat
from defeat_ros.networks.lite_disk import LiteDisk
from defeat_ros.networks.model import Card, Model, load_keypoint_net, load_model
from defeat_ros.pipeline import Perception
from defeat_ros.recordings.bag import write_bag
from defeat_ros.recordings.sources import open_recording
from defeat_ros.settings import Settings
from defeat_ros.tools.rendering.drive import Drive
from defeat_train import defeat_loss
from defeat_train.clips import Clip
from defeat_train.defeat_task import DeFeatTask
from defeat_train.disk_task import DiskTask
from defeat_train.labelling import write_clip
from defeat_train.parallax import check_parallax, glance
from defeat_train.reading import read_recordings
from defeat_train.task import collate
from defeat_train.trainer import Run, fit
from defeat_train.triangulation import depth_labels
from defeat_train.triplets import Triplets, triplet
from defeat_train.view_pairs import SIDE, scene_pair

CPU = torch.device("cpu")
SMALL = Camera(320, 128, 200.0, 200.0, 159.5, 57.5)
DEFEAT = [sys.executable, "-m", "defeat_ros"]
STEP_CLOCK = """
import types
from defeat_ros.cli import main
from defeat_train import trainer

steps, descend = [], trainer.Optimiser.descend
trainer.Optimiser.descend = lambda *arguments: steps.append(descend(*arguments))
main.time = trainer.time = types.SimpleNamespace(monotonic=lambda: 0.3 * len(steps))
exit(main.main())
"""
"""The command, with a clock that counts steps, so that a busy machine learns as much as an idle one."""


@pytest.fixture(scope="module")
def clip(tmp_path_factory, perceive, shots):
    return write_clip(
        tmp_path_factory.mktemp("clip"), "drive", [shot.frame for shot in shots], perceive(scale__camera_height=1.65)
    )


@pytest.fixture(scope="module")
def small_bag(tmp_path_factory):
    path = tmp_path_factory.mktemp("bags") / "small"
    Drive(frames=50, seed=3, camera=SMALL).record(path)
    return path


def test_labels_are_the_true_depth(clip, shots):
    labels = depth_labels(clip, 15)
    labels = labels[labels[:, 3] < 0.1 * labels[:, 2]]
    error = np.abs(labels[:, 2] * sample(shots[15].depth, clip.camera.pixels(labels[:, :2])) - 1)
    assert clip.metric and len(labels) > 1500 and np.nanmedian(error) < 0.05


def test_no_sample_spans_a_gap_or_the_held_out_stretch(perceive, shots, tmp_path):
    frames = [
        replace(shot.frame, stamp=shot.frame.stamp + (index >= 10) * 10**9) for index, shot in enumerate(shots[:30])
    ]
    clip = write_clip(tmp_path, "gap", frames, perceive())
    pairs = [(frame, other) for frame in clip.targets for other in clip.neighbours(frame, 0.2)]
    assert len(pairs) > 20 and clip.held_out.sum() == 3
    assert all((frame < 10) == (other < 10) and clip.held_out[frame] == clip.held_out[other] for frame, other in pairs)


@pytest.mark.parametrize("seed", range(6))
def test_augmented_samples_keep_their_geometry(clip, seed):
    batch = collate(Triplets, [triplet(clip, 0, 22, (368, 144), np.random.default_rng(seed), True)])
    marks = batch.landmarks[0][batch.landmarks[0, :, 3] > 0.5]
    images, (focal, centre) = batch.images[0].permute(0, 3, 1, 2) / 255, batch.intrinsics[0].chunk(2)
    points = warping.move_rays(
        ((marks[:, :2] - centre) / focal).expand(2, -1, -1), marks[:, 2:3].expand(2, -1, -1), batch.motions[0]
    )
    there, inside = warping.sample(images[1:], (points[..., :2] / points[..., 2:] * focal + centre)[:, None])
    here = warping.sample(images[:1], marks[None, None, :, :2])[0]
    assert (there - here).abs().mean(1, True)[inside].median() < 0.015


def test_real_pairs_land_on_their_epipolar_lines(clip):
    _, lands, fundamental = scene_pair(clip, 15, np.random.default_rng(0), with_depth=True)
    y, x = np.nonzero(np.isfinite(lands[0, 0]))
    lines = np.stack([x, y, np.ones_like(x)], 1) @ fundamental.T
    distance = np.abs((lines[:, :2] * lands[0][:, y, x].T).sum(1) + lines[:, 2]) / np.hypot(*lines[:, :2].T)
    assert len(x) > SIDE**2 / 2 and np.median(distance) < 0.1


def test_a_camera_that_stands_is_refused(perceive, shots, tmp_path):
    still = [replace(shots[0].frame, stamp=shot.frame.stamp) for shot in shots[:10]]
    with pytest.raises(InputError, match="stands still"):
        check_parallax(write_clip(tmp_path, "still", still, perceive()))


def test_a_glance_refuses_a_turning_camera_and_passes_a_slow_one(perceive, shots, small_bag, tmp_path):
    frame = shots[0].frame
    matrix = frame.camera.matrix
    with write_bag(tmp_path / "bag") as write:
        for index in range(100):
            turn = matrix @ rigid.from_step(np.array([0, 0, 0, 0, 0.003 * index, 0]))[:3, :3] @ np.linalg.inv(matrix)
            turned = replace(frame, rgb=cv2.warpPerspective(frame.rgb, turn, frame.size), stamp=(index + 1) * 10**8)
            for topic, message in camera_messages(turned):
                write(topic, turned.stamp, message)
    with pytest.raises(InputError, match="only turns"):
        glance(open_recording(tmp_path / "bag", Settings()), "bag", perceive())
    assert glance(open_recording(small_bag, Settings()), "small", perceive()) is None


def test_a_recording_whose_camera_changes_gives_a_clip_for_each(tmp_path):
    with write_bag(tmp_path / "bag") as write:
        for index, shot in enumerate(Drive(frames=84, seed=3, camera=SMALL)):
            size = (320, 128) if index < 42 else (400, 160)
            frame = replace(shot.frame, rgb=cv2.resize(shot.frame.rgb, size), camera=SMALL.resized(size))
            for topic, message in camera_messages(frame):
                write(topic, frame.stamp, message)
    networks = load_model("lite"), load_keypoint_net("lite")
    read_recordings([tmp_path / "bag"], Settings(), tmp_path / "clips", networks, np.inf)
    clips = [Clip(each) for each in sorted((tmp_path / "clips").iterdir())]
    assert [(len(clip), clip.camera.width) for clip in clips] == [(42, 320), (42, 400)]


def test_a_camera_that_turns_is_refused(shared, refused, tmp_path):
    assert "only turns" in refused("train", shared / "bags/test/tum_fr1_rpy", "--out", tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("size", ["lite", "paper"])
@pytest.mark.parametrize("recipe", ["odometry", "paper"])
def test_each_recipe_reaches_every_weight(clip, size, recipe):
    card = Card(architecture=size, input_size=(160, 64))
    task = DeFeatTask(Model(card, card.new_defeat_net()), [clip], recipe, 2, True, True)
    terms = task(task.draw(np.random.default_rng(0)), 0)
    sum(terms.values()).backward()
    assert {"photometric", "feature_warp", "contrastive", "smoothness"} <= set(terms) and ("landmarks" in terms) == (
        recipe == "odometry"
    )
    assert [
        name for name, weight in task.named_parameters() if weight.grad is None or not weight.grad.isfinite().all()
    ] == []


def steps(task, count):
    run = Run(task, CPU)
    run.start(0, half=False)
    with torch.no_grad():
        before = task.eval().validate(CPU)[0]
    for step in range(count):
        run.step(step / count)
    with torch.no_grad():
        return before, task.eval().validate(CPU)[0]


def test_a_new_depth_network_learns(clip):
    torch.manual_seed(0)
    before, after = steps(
        DeFeatTask(Model(Card(input_size=(160, 64)), LiteDeFeat()), [clip], "odometry", 3, True, True), 60
    )
    assert after["depth_log_error"] < 0.6 * before["depth_log_error"]


def test_a_new_keypoint_network_learns(clip):
    torch.manual_seed(0)
    before, after = steps(DiskTask(LiteDisk(), [clip], [], 2, True), 130)
    assert after["matched_share"] > before["matched_share"] + 0.05


def test_the_published_disk_trains_by_its_policy_gradient_alone(clip):
    task = DiskTask(Disk(), [clip], [], 1, False)
    terms = task(task.draw(np.random.default_rng(0)), 0)
    terms["policy"].backward()
    assert list(terms) == ["policy"] and all(weight.grad.abs().sum() > 0 for weight in task.net.head.parameters())


def test_a_collapsed_model_is_not_kept(clip, tmp_path, monkeypatch):
    model = load_model("lite")
    task = DeFeatTask(model, [clip], "paper", 1, False, True)
    task.learning_rate = 0.3
    monkeypatch.setattr(defeat_loss, "smoothness", lambda depth, image: 1e6 * depth.std())
    fit([run := Run(task, CPU)], tmp_path, time.monotonic(), 8, 0, False)
    assert not run.record["history"][-1]["error"] < run.record["history"][0]["error"]
    torch.testing.assert_close(model.net.state_dict(), load_model("lite").net.state_dict())


def test_training_resumes_after_a_kill_and_gives_a_metric_model(small_bag, tmp_path):
    command = [
        sys.executable,
        "-c",
        STEP_CLOCK,
        "train",
        small_bag,
        "--out",
        tmp_path / "model",
        "--minutes",
        "0.8",
        "--model",
        "lite",
        "--batch",
        "3",
        "--set",
        "scale.camera_height=0.45",  # A model street, whose scale can be learnt in seconds.
    ]
    process = subprocess.Popen(command)
    while not (tmp_path / "model.partial/checkpoint.pt").exists():
        assert process.poll() is None
        time.sleep(0.2)
    process.kill()
    process.wait()
    assert not (tmp_path / "model").exists()
    # Release 0.1 knew fewer options, settings and networks.
    partial = tmp_path / "model.partial"
    job, checkpoint = json.loads((partial / "job.json").read_text()), torch.load(partial / "checkpoint.pt")
    del job["rate"], job["depth"], job["fingerprints"], checkpoint["runs"]["depth"]
    (partial / "job.json").write_text(json.dumps(job))
    torch.save(checkpoint, partial / "checkpoint.pt")
    lines = (partial / "settings.yaml").read_text().splitlines(keepends=True)
    (partial / "settings.yaml").write_text("".join(each for each in lines if "autostart" not in each))
    other = subprocess.run([*command, "--seed", "1"], capture_output=True, text=True)
    assert other.returncode == 1 and "interrupted training with other options" in other.stderr
    assert "Resuming" in subprocess.run(command, capture_output=True, text=True, check=True).stderr

    metrics = json.loads((tmp_path / "model/metrics.json").read_text())
    assert metrics["after"]["defeat"]["error"] < metrics["before"]["defeat"]["error"]
    assert metrics["after"]["depth"]["error"] < metrics["before"]["depth"]["error"]
    assert metrics["after"]["keypoints"]["error"] <= metrics["before"]["keypoints"]["error"]
    assert list((tmp_path / "model/tensorboard").iterdir()) and not (tmp_path / "model.partial").exists()
    perception, shot = (
        Perception(Settings(model=str(tmp_path / "model"))),
        next(iter(Drive(frames=50, seed=3, camera=SMALL))),
    )
    result = perception(shot.frame)
    assert result.depth.metric and result.motion.scale_source == "model"
    assert result.depth.values[-1, result.depth.camera.width // 2] == pytest.approx(
        shot.depth[-1, 160] * 0.45 / 1.65, rel=0.25
    )
    assert not perception(replace(shot.frame, camera=replace(SMALL, fx=300.0, fy=300.0)), Output.DEPTH).depth.metric


def test_two_ranks_train_one_model(small_bag, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        "--master-port=29617",
        "--no-python",
    ]
    options = ["--batch", "3", "--model", "lite"]
    subprocess.run(
        [*launcher, *DEFEAT, "train", small_bag, "--out", tmp_path / "model", "--minutes", "0.4", *options],
        check=True,
        timeout=300,
    )
    saved = json.loads((tmp_path / "model/metrics.json").read_text())
    assert saved["after"]["defeat"]["error"] <= saved["before"]["defeat"]["error"]
    assert not load_model(tmp_path / "model").card.metric
