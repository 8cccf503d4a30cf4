import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
import yaml

from defeat_ros import KeypointDetector
from defeat_ros.cli.run import run_recording
from defeat_ros.exports.output import finish_output, output_folder
from defeat_ros.messages import store
from defeat_ros.messages.calibration import encode_camera
from defeat_ros.messages.images import encode_image, encode_jpeg
from defeat_ros.recordings.bag import Bag, write_bag
from defeat_ros.recordings.sources import open_recording
from defeat_ros.runtime.cpu import run_onnx
from defeat_ros.settings import Settings
from defeat_ros.tools.doctor.install import check_libraries
from defeat_ros.tracking.matching import mutual_neighbours
from defeat_ros.views.pictures import pack


def test_a_folder_and_a_video_give_the_same_path(defeat, shots, tmp_path):
    camera = shots[0].frame.camera
    calibration = {
        "image_width": camera.width,
        "image_height": camera.height,
        "camera_matrix": {"data": camera.matrix.ravel().tolist()},
    }
    (tmp_path / "camera.yaml").write_text(yaml.safe_dump(calibration))
    (tmp_path / "folder").mkdir()
    video = cv2.VideoWriter(str(tmp_path / "video.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, camera.size)
    for index, shot in enumerate(shots[:12]):
        pack(shot.frame.rgb, ".png").tofile(tmp_path / f"folder/frame{index}.PNG")
        video.write(shot.frame.rgb[..., ::-1].copy())
    video.release()
    options = "--set", f"camera.calibration={tmp_path / 'camera.yaml'}", "--set", "scale.camera_height=1.65"
    for name in ("folder", "video.avi"):
        defeat("run", tmp_path / name, "--out", tmp_path / "out", "--overwrite", *options)
        path = np.loadtxt(tmp_path / "out/trajectory.tum")
        np.testing.assert_allclose(path[:, 0], np.arange(12) / 10)
        np.testing.assert_allclose(path[-1, 1:4], [0, 0, 8.8], atol=0.3)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["camera.yaml", "folder", "out", "video.avi"]


def test_a_ros_1_bag(shared, defeat, tmp_path):
    bag = shared / "bags/others/aruco_images.bag"
    defeat("run", bag, "--out", tmp_path / "out")
    assert Bag(tmp_path / "out/bag").counts["/defeat/odom"] == open_recording(bag, Settings()).length > 0


def test_images_without_stamps_get_the_time_of_recording_and_a_warning(shots, tmp_path, caplog):
    with write_bag(tmp_path / "bag") as write:
        for tenths in (10, 11):
            write(
                "/camera/image/compressed", tenths * 10**8, encode_jpeg(store.header(0, "camera"), shots[0].frame.rgb)
            )
    assert [each.stamp // 10**8 for each in open_recording(tmp_path / "bag", Settings())] == [10, 11]
    assert caplog.text.count("no stamps") == 1


def test_bad_and_stale_frames_are_skipped_and_a_late_calibration_counts(shots, tmp_path, caplog):
    frame = shots[0].frame
    with write_bag(tmp_path / "bag") as write:
        for order, tenths in enumerate([10, 11, 11, 13, 12, 14, 15]):
            message = encode_jpeg(store.header(tenths * 10**8, "/camera"), frame.rgb)
            message.data = message.data[: 20 if tenths == 14 else None]
            write("/camera/image/compressed", order + 1, message)
        write("/camera/camera_info", 9, encode_camera(store.header(0, ""), frame.camera))
    frames = list(open_recording(tmp_path / "bag", Settings()))
    assert [each.stamp // 10**8 for each in frames] == [10, 11, 13, 15] and "Skipped 3 frames" in caplog.text
    assert (frames[0].camera, frames[0].frame_id) == (frame.camera, "camera")


@pytest.mark.parametrize(
    "name",
    [
        "bagel_db3_zstd",
        "rosbag2_mcap_bag_with_topics_and_service_events",
        "rosbag2_mcap_talker",
        "rosbag2_sqlite3_wbag",
    ],
)
def test_a_bag_without_a_camera(shared, refused, tmp_path, name):
    assert "no camera topic among" in refused("run", shared / "bags/others" / name, "--out", tmp_path / "out")


def test_bad_input_gets_one_line_and_leaves_nothing(refused, drive_bag, tmp_path):
    with write_bag(tmp_path / "stereo") as write:
        for side in ("left", "right"):
            write(f"/{side}/image", 1, encode_image(store.header(1, side), np.zeros((64, 64, 3), np.uint8)))
    (tmp_path / "noise.mcap").write_bytes(b"noise" * 100)
    (tmp_path / "noise.txt").write_bytes(b"noise")
    for cause, *arguments in [
        ("no file or folder", tmp_path / "missing"),
        ("choose one with camera.topic: /left/image, /right/image", tmp_path / "stereo"),
        ("cannot read the bag", tmp_path / "noise.mcap"),
        ("not a bag, a video or a folder", tmp_path / "noise.txt"),
        ("is damaged", drive_bag, "--model", tmp_path / "noise.txt"),
        ("not a model folder", drive_bag, "--model", tmp_path),
        ("did you mean 'device'", drive_bag, "--set", "devise=cpu"),
        ("NAME=VALUE", drive_bag, "--set", "device"),
        ("cannot read settings", drive_bag, "--config", tmp_path / "missing.yaml"),
        ("has no nav_msgs/msg/Odometry on /odom", drive_bag, "--set", "scale.wheel_topic=/odom"),
        ("set device to auto or cpu", drive_bag, "--set", f"device=cuda:{torch.cuda.device_count()}"),
    ]:
        assert cause in refused("run", *arguments, "--out", tmp_path / "out")
    assert not list(tmp_path.glob("out*"))


def test_output_is_never_overwritten_unasked(defeat, refused, drive_bag, tmp_path):
    out, theirs = tmp_path / "out", tmp_path / "theirs"
    theirs.mkdir()
    (theirs / "settings.yaml").write_text("mine: true")
    assert "not written by defeat" in refused("run", drive_bag, "--out", theirs, "--overwrite")
    defeat("run", drive_bag, "--out", out)
    before = (out / "trajectory.tum").read_bytes()
    assert "--overwrite" in refused("run", drive_bag, "--out", out)
    assert "holds the input" in refused(
        "run", out / "bag", "--out", out, "--overwrite", "--set", "camera.topic=/defeat/preview/depth"
    )
    refused("run", drive_bag, "--out", out, "--overwrite", "--model", theirs)
    assert (out / "trajectory.tum").read_bytes() == before and (theirs / "settings.yaml").read_text() == "mine: true"


def test_a_second_command_cannot_write_where_one_is_writing(refused, drive_bag, tmp_path):
    with output_folder(tmp_path / "out", False, [], Settings()) as folder:
        (folder / "first").touch()
        assert "another defeat command" in refused("run", drive_bag, "--out", tmp_path / "out", "--overwrite")
    assert [each.name for each in tmp_path.iterdir()] == ["out"] and (tmp_path / "out/first").exists()


def test_only_computes_and_records_the_topics_that_it_names(defeat, refused, drive_bag, tmp_path, caplog):
    options = "--set", "model=lite", "--only", "odom", "--only", "/defeat/depth/image"
    defeat("run", drive_bag, "--out", tmp_path / "out", *options)
    assert Bag(tmp_path / "out/bag").counts == {"/defeat/odom": 12} and "is on relative_depth/image" in caplog.text
    assert "not 'pose'" in refused("run", drive_bag, "--out", tmp_path / "none", "--only", "pose")

    settings = Settings(model="lite")
    results = list(run_recording(open_recording(drive_bag, settings), settings, tmp_path, {"odom"}))
    assert all(each.motion and each.keypoints is each.depth is each.features is None for each in results)
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "trajectory.tum"), np.loadtxt(tmp_path / "out/trajectory.tum"))


def test_without_a_calibration_no_trajectory_or_cloud_is_claimed(defeat, refused, shots, tmp_path):
    (tmp_path / "folder").mkdir()
    pack(shots[0].frame.rgb).tofile(tmp_path / "folder/1700000000.5.jpg")
    command = "run", tmp_path / "folder", "--out", tmp_path / "out", "--set", "model=lite"
    assert "--ply needs a calibration" in refused(*command, "--ply")
    assert "--only needs a calibration" in refused(*command, "--only", "odom")
    assert defeat(*command).splitlines()[0].endswith(": bag, preview.png")


def test_without_pycolmap_sfm_still_gets_hlocs_files(defeat, shots, tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "pycolmap", None)
    pack(shots[0].frame.rgb).tofile(tmp_path / "1.jpg")
    defeat("run", tmp_path, "--out", tmp_path / "out", "--sfm", "--set", "model=lite")
    names = {each.name for each in (tmp_path / "out/sfm").iterdir()}
    assert names == {"images", "features.h5", "matches.h5", "pairs.txt"} and "pycolmap is not installed" in caplog.text


def test_earlier_output_survives_a_failed_replacement(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/model.json").write_text("earlier")
    with pytest.raises(FileNotFoundError):
        finish_output(tmp_path / "out")
    assert [file.read_text() for file in tmp_path.glob("out*/model.json")] == ["earlier"]


def test_bench_times_each_interface_beside_its_baseline(drive_bag, tmp_path):
    pytest.importorskip("rclpy", reason="needs ROS 2, or the ros-wheels extra")
    parts = [word for part in ("pose", "python", "run", "live", "networks") for word in ("--only", part)]
    command = [sys.executable, "-m", "defeat_ros", "bench", drive_bag, "--size", "320x128", "--out", tmp_path / "out"]
    subprocess.run([*command, *parts, "--model", "lite"], check=True)
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert {"keypoints_ms", "defeat_ms", "odometry_ms", "mean_ms", "speed_up_on_kornia"} <= set(metrics["python"])
    assert metrics["pose"]["cpu_ms"] > 0 and 0 < metrics["live"]["pose_median_ms"] <= metrics["live"]["pose_p99_ms"]
    assert {"median_ms", "p99_ms", "depth_hz", "dropped_frames", "start_s", "peak_memory_mb"} <= set(metrics["live"])
    assert metrics["command"]["peak_memory_mb"] > 100 and set(metrics["four_paper_networks"]) == {
        "ours_ms",
        "baselines_ms",
        "speed_up",
    }


def test_bench_and_train_import_without_rosbags_or_ros():
    program = (
        "import sys; sys.modules.update(rosbags=None, rclpy=None); import defeat_ros.cli.bench, defeat_ros.cli.train"
    )
    assert subprocess.run([sys.executable, "-c", f"{program}, defeat_train.throughput"]).returncode == 0


def test_exported_networks_find_the_same_keypoints(defeat, shots, tmp_path):
    pytest.importorskip("torch", minversion="2.9")
    defeat("export", "--size", "640x256", "--model", "lite", "--out", tmp_path / "out", "--set", "keypoints.max=500")
    rgb = shots[3].frame.rgb
    xy, _, descriptors = run_onnx(
        tmp_path / "out/keypoints.onnx", {"image": rgb.transpose(2, 0, 1)[None] / np.float32(255)}
    )
    expected = KeypointDetector(max_keypoints=500, precision="fp32")(rgb)
    ours, theirs = mutual_neighbours(descriptors, expected.descriptors, 0.9999)
    assert len(ours) >= 495 and np.array_equal(xy[ours], expected.xy[theirs])
    assert {each.name for each in (tmp_path / "out").glob("*.onnx")} == {
        "keypoints.onnx",
        "defeat.onnx",
        "posenet.onnx",
        "depth.onnx",
    }


def test_the_doctor_passes_a_good_bag_and_names_a_missing_library(defeat, drive_bag):
    printed = defeat("doctor", drive_bag)
    assert "the camera is calibrated" in printed and "no source of metres" in printed and "FAULT" not in printed
    program = "import sys; sys.modules.update(torch=None, pydantic=None); import defeat_ros.__main__"
    ended = subprocess.run([sys.executable, "-c", program, "doctor"], capture_output=True, text=True)
    assert ended.returncode == 1 and "cannot import our libraries" in ended.stdout and "make install" in ended.stdout


@pytest.mark.parametrize(
    ("library", "error", "command"),
    [
        ("matplotlib", "ImportError('numpy.core.multiarray failed to import')", ["eval"]),
        ("h5py", "ValueError('numpy.dtype size changed')", ["run", "--sfm"]),
    ],
)
def test_a_library_built_for_another_numpy_is_a_fault(
    refused, drive_bag, tmp_path, monkeypatch, library, error, command
):
    (tmp_path / f"{library}.py").write_text(f"import sys\nprint('a page', file=sys.stderr)\nraise {error}")
    monkeypatch.syspath_prepend(tmp_path)
    for name in [name for name in sys.modules if name.partition(".")[0] == library]:
        monkeypatch.delitem(sys.modules, name)
    (fault,) = [each for each in check_libraries() if each.level == "FAULT"]
    assert fault.text.startswith(f"{library} is installed, but does not import (numpy.")
    assert f"pip install --upgrade {library}" in refused(*command, drive_bag, "--out", tmp_path / "out")
