"""One scene through many cameras, and what a fault may cost."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from defeat_ros.data import Failure, Output, State
from defeat_ros.errors import FrameError, ModelError
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import ray_grid
from defeat_ros.geometry.images import resize, sample, to_grey
from defeat_ros.inference.defeat import DeFeatStage
from defeat_ros.inference.detector import KeypointStage
from defeat_ros.messages import store
from defeat_ros.messages.calibration import encode_camera
from defeat_ros.messages.camera_stream import camera_messages
from defeat_ros.messages.images import encode_image, encode_jpeg
from defeat_ros.networks import hub
from defeat_ros.odometry.trajectory import Trajectory
from defeat_ros.recordings.bag import Bag, write_bag
from defeat_ros.runtime import cache

HEIGHT = "--set", "scale.camera_height=1.65"
RATIONAL = (0.5, 0.1, 0.001, -0.001, 0.0, 0.3, 0.05, 0.0)


def raw(head, pixels, encoding):
    data = np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8)
    return store.make(store.IMAGE, head, len(pixels), pixels.shape[1], encoding, 0, data.shape[1], data.ravel())


def through(kind, frame, number):
    """The frame as another camera would publish it: topic, image and calibration."""
    head, rgb, camera, topic = store.header(frame.stamp, "optical"), frame.rgb, frame.camera, "/camera/image_raw"
    if kind == "mono 12 bits":
        return topic, raw(head, to_grey(rgb).astype(np.uint16) << 4, "mono16"), camera
    if kind == "yuyv":
        return topic, raw(head, cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_YUY2), "yuyv"), camera
    if kind == "bayer":
        y, x = np.indices(rgb.shape[:2])
        return topic, raw(head, rgb[y, x, y % 2 + x % 2], "bayer_rggb8"), camera
    if kind == "rectified":
        return "/camera/image_rect", encode_image(head, rgb), replace(camera, distortion=(-0.3, 0.1))
    if kind == "rational":
        lens = replace(camera, fx=410.0, fy=410.0, distortion=RATIONAL)
        return topic, encode_image(head, sample(rgb, camera.pixels(ray_grid(lens)))), lens
    if kind == "zoomed midway":
        lens = replace(camera, fx=440.0, fy=440.0) if number >= 6 else camera
        return topic, encode_image(head, sample(rgb, camera.pixels(ray_grid(lens)))), lens
    if kind == "portrait":
        return topic, encode_image(head, rgb[:, 210:430]), replace(camera, width=220, cx=camera.cx - 210)
    size = {"4K": (3840, 1536), "tiny": (200, 80), "resized midway": (640, 256) if number < 6 else (480, 192)}[kind]
    return f"{topic}/compressed", encode_jpeg(head, resize(rgb, size)), camera


@pytest.mark.parametrize(
    "kind",
    [
        "mono 12 bits",
        "yuyv",
        "bayer",
        "rectified",
        "rational",
        "portrait",
        "4K",
        "tiny",
        "resized midway",
        "zoomed midway",
    ],
)
def test_the_same_scene_gives_the_same_trajectory(defeat, shots, tmp_path, kind):
    with write_bag(tmp_path / "bag") as write:
        for number, shot in enumerate(shots[:14]):
            topic, image, camera = through(kind, shot.frame, number)
            write(topic, shot.frame.stamp, image)
            write("/camera/camera_info", shot.frame.stamp + 1, encode_camera(image.header, camera))
    defeat("run", tmp_path / "bag", "--out", tmp_path / "out", *HEIGHT)
    truth = rigid.inverse(shots[0].world_from_camera) @ shots[13].world_from_camera
    last = np.loadtxt(tmp_path / "out/trajectory.tum")[13]
    assert np.linalg.norm(last[1:4] - truth[:3, 3]) < 0.05 * np.linalg.norm(truth[:3, 3])
    assert np.degrees(rigid.angle(rigid.inverse(truth) @ rigid.from_quaternion(last[1:4], last[4:]))) < 1


def spoil(monkeypatch, owner, name, calls, how):
    """Passes what these calls of a method return through `how`."""
    original, counter = getattr(owner, name), iter(range(10**6))
    monkeypatch.setattr(
        owner, name, lambda *given: (how if next(counter) in calls else lambda each: each)(original(*given))
    )


def out_of_memory(_):
    raise torch.OutOfMemoryError("CUDA out of memory")


@pytest.mark.parametrize("stage", [KeypointStage, DeFeatStage])
def test_a_network_that_fails_costs_that_frame(defeat, drive_bag, tmp_path, monkeypatch, stage, caplog):
    spoil(monkeypatch, stage, "__call__", {5}, out_of_memory)
    defeat("run", drive_bag, "--out", tmp_path / "out", *HEIGHT)
    path = np.loadtxt(tmp_path / "out/trajectory.tum")
    assert len(path) == 11 and path[-1, 3] == pytest.approx(8.8, abs=0.3) and "1 frames failed" in caplog.text
    statuses = [each.status[0] for _, _, each in Bag(tmp_path / "out/bag").messages(["/diagnostics"])]
    assert [index for index, each in enumerate(statuses) if each.level == 2] == [5] and "out of memory" in statuses[
        5
    ].message


@pytest.mark.parametrize("call", [6, 7, 8], ids=["DISK", "DeFeat-Net", "depth network"])
def test_a_nan_from_a_network_is_never_published(perceive, shots, monkeypatch, call):
    from defeat_ros.runtime.cpu import CpuRuntime

    spoil(monkeypatch, CpuRuntime, "download", {call}, lambda arrays: [each * np.nan for each in arrays])
    perception = perceive(device="cpu")
    monkeypatch.setattr(DeFeatStage, "motion", lambda *_: None)
    results = list(perception.stream(shot.frame for shot in shots[:5]))
    assert [isinstance(each, Failure) for each in results] == [False, False, True, False, False]
    assert "not finite" in results[2].reason and results[3].motion.state is State.TRACKING


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_pose_that_is_not_finite_is_withheld_and_the_next_is_good(perceive, shots, monkeypatch):
    perception = perceive()
    before = [perception(shot.frame) for shot in shots[:4]][-1].motion
    with monkeypatch.context() as patch, pytest.raises(FrameError):
        patch.setattr(Trajectory, "_move", lambda *_: np.full(6, np.nan))
        perception(shots[4].frame)
    after = [perception(shot.frame).motion for shot in shots[5:8]]
    assert after[0].start_from_camera[2, 3] == pytest.approx(before.start_from_camera[2, 3] * 5 / 3, rel=0.05)
    assert after[0].pose_covariance[5, 5] >= 1 and after[-1].state is State.TRACKING


@pytest.mark.parametrize("seconds", [-1e8, -2, 2, 1e8])
def test_one_wild_stamp_costs_only_its_frame(perceive, shots, seconds):
    perception, frames = perceive(scale__camera_height=1.65), [shot.frame for shot in shots[:12]]
    frames[6] = replace(frames[6], stamp=frames[6].stamp + round(seconds * 1e9))
    motions = [each.motion for each in perception.stream(frames, Output.MOTION)]
    assert motions[-1].start_from_camera[2, 3] == pytest.approx(8.8, abs=0.3) and motions[-1].trajectory == 0
    assert all(abs(each.twist[2] - 8) < max(0.4, 2 * each.twist_covariance[2, 2] ** 0.5) for each in motions)
    assert motions[8].twist_covariance[2, 2] < 0.5


def test_the_cloud_goes_on_after_a_stamp_far_behind(defeat, shots, tmp_path, caplog):
    with write_bag(tmp_path / "bag") as write:
        for index, shot in enumerate(shots[:12]):
            for topic, message in camera_messages(replace(shot.frame, stamp=5) if index == 1 else shot.frame):
                write(topic, shot.frame.stamp, message)
    printed = defeat("run", tmp_path / "bag", "--out", tmp_path / "out", "--ply", "--set", "model=lite", *HEIGHT)
    assert "cloud.ply" in printed and "second trajectory" not in caplog.text


def test_frames_that_are_stamped_together_give_no_wild_speed(perceive, shots):
    frames = [shot.frame for shot in shots[:10]]
    frames[6] = replace(frames[6], stamp=frames[7].stamp - 10**6)
    late, burst, after = [each.motion for each in perceive(scale__camera_height=1.65).stream(frames, Output.MOTION)][
        6:9
    ]
    assert abs(late.twist[2] - 8) < 2 * late.twist_covariance[2, 2] ** 0.5
    assert [burst.twist[2], after.twist[2]] == pytest.approx([8, 8], rel=0.05)


def test_a_network_that_fails_for_the_mapper_costs_no_pose(perceive, shots, monkeypatch):
    spoil(monkeypatch, KeypointStage, "__call__", {4, 5}, out_of_memory)
    motions = [each.motion for each in perceive().stream((shot.frame for shot in shots[:20]), Output.MOTION)]
    assert {each.state for each in motions[1:]} == {State.TRACKING}


def test_another_camera_does_not_continue_the_trajectory(perceive, shots):
    frames = [shot.frame for shot in shots[:3]] + [replace(shots[3].frame, frame_id="rear")]
    assert [each.motion.trajectory for each in perceive().stream(frames)] == [0, 0, 0, 1]


def test_a_looping_bag_is_reset_kept_in_order_and_scored(defeat, drive_bag, tmp_path):
    bag = Bag(drive_bag)
    with write_bag(tmp_path / "bag") as write:
        for lap in range(2):
            for topic, recorded, message in bag.messages(bag.topics):
                write(topic, recorded + lap * 2 * 10**9, message)
    defeat("eval", tmp_path / "bag", "--out", tmp_path / "out", *HEIGHT)
    path, scores = np.loadtxt(tmp_path / "out/trajectory.tum"), json.loads((tmp_path / "out/metrics.json").read_text())
    np.testing.assert_allclose(path[12:], path[:12], atol=1e-6, rtol=0)
    stamps = [store.stamp_of(each) for _, _, each in Bag(tmp_path / "out/bag").messages(["/defeat/odom"])]
    assert stamps == sorted(set(stamps)) * 2
    assert scores["trajectory"]["longest_of_trajectories"] == 2 and scores["trajectory"]["ate_m"] < 0.2


@pytest.mark.parametrize("fault", ["full disk", signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_the_earlier_output_alone(defeat, drive_bag, tmp_path, fault):
    out = tmp_path / "out"
    defeat("run", drive_bag, "--out", out)
    before = {each: each.read_bytes() for each in out.rglob("*.*")}

    def limit():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        if fault == "full disk":
            resource.setrlimit(resource.RLIMIT_FSIZE, (10**7, 10**7))

    command = [sys.executable, "-m", "defeat_ros", "run", drive_bag, "--out", out, "--overwrite"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=limit) as process:
        while fault != "full disk" and not (tmp_path / "out.partial/trajectory.tum").exists():
            time.sleep(0.005)
        if fault != "full disk":
            process.send_signal(fault)
        assert "Traceback" not in process.communicate()[1] and process.returncode
    assert before == {each: each.read_bytes() for each in out.rglob("*.*")}
    assert (tmp_path / "out.partial").exists() == (fault == signal.SIGKILL)
    assert not (tmp_path / "out.partial/bag/metadata.yaml").exists()


def test_an_interrupt_during_a_finaliser_is_not_lost():
    program = """
import signal, time
from defeat_ros.cli import compare, main

signal.signal(signal.SIGINT, signal.default_int_handler)

class Interrupted:
    def __del__(self):
        raise KeyboardInterrupt

compare.main = lambda _: (bool(Interrupted()), [time.sleep(0.01) for _ in range(3000)])
exit(main.main(["compare", "."]))
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (130, "defeat: interrupted\n")


@pytest.mark.parametrize("file", [hub.DINOV2, hub.RESNET18, *hub.DISK.values()])
def test_a_download_that_is_not_the_published_file_is_refused(file, tmp_path, monkeypatch):
    (tmp_path / "file").write_bytes(b"other weights")
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: str(tmp_path / "file"))
    with pytest.raises(ModelError, match="SHA-256"):
        hub.fetch(file)


def test_the_cache_tells_weights_and_options_apart_and_ignores_damage(tmp_path, monkeypatch):
    monkeypatch.setitem(os.environ, "XDG_CACHE_HOME", str(tmp_path))
    net = torch.nn.Conv2d(1, 1, 1)
    entries = [cache.entry_for(net, "bf16"), cache.entry_for(net, "f32")]
    net.stride = 2, 2
    entries.append(cache.entry_for(net, "f32"))
    net.bias.data += 1
    entries.append(cache.entry_for(net, "f32"))
    cache.write(entries[0], b"compiled")
    assert len(set(entries)) == 4 and cache.read(entries[0]) == b"compiled"
    entries[0].write_bytes(entries[0].read_bytes()[:-1])
    assert cache.read(entries[0]) is None
