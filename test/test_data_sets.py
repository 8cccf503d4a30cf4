"""Folders and videos give their own stamps, calibration and truth, or say that they have none."""

import json
import shutil
import struct

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import yaml
from scipy.spatial.transform import Rotation

from defeat_ros.errors import InputError
from defeat_ros.evaluation.truth import find_truth
from defeat_ros.exports.run_files import tum_line
from defeat_ros.geometry import rigid
from defeat_ros.recordings.sources import open_recording
from defeat_ros.settings import Settings

POSES = [rigid.from_step(index * np.array([0.1, -0.05, 1, 0.01, 0.05, -0.02])) for index in range(4)]
PICTURE = cv2.resize(np.random.default_rng(0).integers(0, 255, (4, 6, 3), np.uint8), (192, 128))


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content)
    else:
        cv2.imwrite(str(path), content)


def words(*arrays):
    return " ".join(f"{number:.12e}" for array in arrays for number in np.ravel(array))


def opened(path, truth="", **values):
    settings = Settings().changed({name.replace("__", "."): value for name, value in values.items()})
    recording = open_recording(path, settings)
    return list(recording), find_truth(recording, settings, str(truth), "", "/defeat")


def assert_moves_as(expected, frames, truth):
    poses = np.array([truth.poses.at(frame.stamp, frame.number) for frame in frames])
    np.testing.assert_allclose(rigid.inverse(poses[0]) @ poses, rigid.inverse(expected[0]) @ expected, atol=1e-4)


@pytest.mark.parametrize("inner", ["", "rgb"])
def test_tum(tmp_path, inner, caplog):
    names = [f"1305031102.{each}" for each in ("175304", "211214", "243211", "275326")]
    stamps = [int(name.replace(".", "")) * 1000 for name in names]
    for kind, picture in (("rgb", cv2.resize(PICTURE, (640, 480))), ("depth", np.full((480, 640), 7500, np.uint16))):
        listed = "".join(f"{name} {kind}/{name}.png\n" for name in names[: 4 if kind == "rgb" else 2])
        write(tmp_path / f"{kind}.txt", f"# file: 'rgbd_dataset_freiburg2_xyz.bag'\n# timestamp filename\n{listed}")
        for name in names:
            write(tmp_path / f"{kind}/{name}.png", picture)
    write(tmp_path / "groundtruth.txt", "# timestamp tx ty tz qx qy qz qw\n" + "".join(map(tum_line, stamps, POSES)))
    frames, truth = opened(tmp_path / inner)
    assert [frame.stamp for frame in frames] == stamps and "no times" not in caplog.text
    assert (frames[0].camera.fx, frames[0].camera.distortion[0]) == (520.9, 0.2312)
    assert_moves_as(POSES, frames, truth)
    assert (truth.depths.at(stamps[1]) == 1.5).all() and truth.depths.at(stamps[3]) is None


def projection(baseline):
    return np.array([[150.0, 0, 95], [0, 150, 60], [0, 0, 1]]) @ rigid.transform(np.eye(3), [-baseline, 0, 0])[:3]


@pytest.mark.parametrize(("inner", "topic", "baseline"), [("", "", 0), ("image_1", "", 0.54), ("", "image_2", -0.06)])
def test_kitti_odometry(tmp_path, inner, topic, baseline):
    root, first_from_lidar = tmp_path / "sequences/04", rigid.inverse(rigid.BODY_FROM_OPTICAL)
    for camera in range(3):
        for number in (0, 2, 3):  # One was deleted.
            write(root / f"image_{camera}/{number:06d}.png", PICTURE)
    write(root / "times.txt", "0.000000e+00\n1.041282e-01\n2.082589e-01\n3.124018e-01\n")
    lines = [f"P{camera}: {words(projection(each))}" for camera, each in enumerate([0, 0.54, -0.06])]
    write(root / "calib.txt", "\n".join([*lines, f"Tr: {words(first_from_lidar[:3])}"]))
    assert "poses/04.txt" in opened(root)[1].missing["trajectory"]

    write(tmp_path / "poses/04.txt", "".join(f"{words(pose[:3])}\n" for pose in POSES))
    (root / "velodyne").mkdir()
    np.array([[10, -baseline, -1, 0], [20, -baseline, -2, 0], [-5, 0, 0, 0]], "<f4").tofile(
        root / "velodyne/000000.bin"
    )
    frames, truth = opened(root / inner, camera__topic=topic)
    assert [frame.stamp for frame in frames] == [0, 208_258_900, 312_401_800]
    assert frames[0].camera.intrinsics.tolist() == [150, 150, 95, 60]
    assert_moves_as(np.array(POSES)[[0, 2, 3]] @ rigid.transform(np.eye(3), [baseline, 0, 0]), frames, truth)
    depth = truth.depths.at(0)
    assert depth[75, 95] == 10 and np.isfinite(depth).sum() == 1


@pytest.mark.parametrize("kind", ["sync", "extract"])
def test_kitti_raw(tmp_path, kind):
    root = tmp_path / f"2011_09_26_drive_0001_{kind}"
    lidar_from_imu = rigid.from_step(np.array([-0.8, 0.3, -0.8, 0.01, 0, 0.02]))
    first_from_lidar = rigid.transform(rigid.BODY_FROM_OPTICAL[:3, :3].T, [0, -0.08, -0.27])
    rectification = rigid.from_step(np.array([0, 0, 0, 0.01, -0.02, 0.01]))
    raw_from_first = rigid.from_step(np.array([0.06, 0, 0, 0, 0.01, 0.02]))
    for name, pose in (("imu_to_velo", lidar_from_imu), ("velo_to_cam", first_from_lidar)):
        write(tmp_path / f"calib_{name}.txt", f"R: {words(pose[:3, :3])}\nT: {words(pose[:3, 3])}\n")
    write(
        tmp_path / "calib_cam_to_cam.txt",
        f"calib_time: 09-Jan-2012 13:57:47\nR_rect_00: {words(rectification[:3, :3])}\nS_02: 200 140\n"
        f"K_02: 170 0 99 0 171 69 0 0 1\nD_02: -0.1 0.01 0 0 0\nR_02: {words(raw_from_first[:3, :3])}\n"
        f"T_02: {words(raw_from_first[:3, 3])}\nS_rect_02: 192 128\nP_rect_02: {words(projection(-0.06))}\n",
    )
    for sensor in ("image_02", "oxts"):
        write(root / sensor / "timestamps.txt", "".join(f"2011-09-26 13:02:25.{n}64389445\n" for n in range(4)))
    imu_poses = []
    for number in range(4):
        write(root / f"image_02/data/{number:010d}.png", PICTURE if kind == "sync" else cv2.resize(PICTURE, (200, 140)))
        east, north, (roll, pitch, yaw) = 1.0 * number, 0.5 * number, (0.02, -0.01 * number, 0.4 + 0.05 * number)
        degrees = np.degrees(np.array([north, east / np.cos(np.radians(49))]) / 6_378_137) + np.array([49, 8.4])
        reading = " ".join(f"{each:.14f}" for each in (*degrees, 110 + 0.1 * number, roll, pitch, yaw, *[0] * 24))
        write(root / f"oxts/data/{number:010d}.txt", reading)
        rotation = Rotation.from_euler("ZYX", [yaw, pitch, roll]).as_matrix()
        imu_poses.append(rigid.transform(rotation, [east, north, 0.1 * number]))
    frames, truth = opened(root / "image_02/data")
    assert frames[1].stamp == 1_317_042_145_164_389_445 and len(opened(root)[0]) == 4
    assert (frames[0].camera.fx, frames[0].camera.is_pinhole) == ((150, True) if kind == "sync" else (170, False))
    camera_from_first = rigid.transform(np.eye(3), [0.06, 0, 0]) @ rectification if kind == "sync" else raw_from_first
    assert_moves_as(imu_poses @ rigid.inverse(camera_from_first @ first_from_lidar @ lidar_from_imu), frames, truth)


def euroc_rows(stamps, poses, more=9):
    header = "#timestamp, p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z []\n"
    rows = ([*pose[:3, 3], *np.roll(rigid.quaternion(pose), 1), *[0] * more] for pose in poses)
    return header + "".join(f"{stamp},{','.join(map(str, row))}\n" for stamp, row in zip(stamps, rows, strict=True))


def write_euroc(root, pictures, poses, camera, layout="euroc"):
    """The truth is the IMU's, which is turned and set off from the camera."""
    stamps = [1403636579763555584 + index * 10**8 for index in range(len(poses))]
    body_from_camera = rigid.from_step(np.array([-0.02, -0.3, 0.01, 0.02, 0.01, 1.55]))
    for stamp, picture in zip(stamps, pictures, strict=True):
        write(root / f"mav0/cam0/data/{stamp}.png", picture)
    write(root / "mav0/cam0/data.csv", "#timestamp [ns],filename\r\n" + "".join(f"{n},{n}.png\r\n" for n in stamps))
    lens = {"camera_model": "pinhole", "intrinsics": camera, "resolution": list(pictures[0].shape[1::-1])}
    if layout == "euroc":
        lens |= {"distortion_model": "radial-tangential", "distortion_coefficients": [0, 0, 0, 0]}
        lens |= {"T_BS": {"rows": 4, "cols": 4, "data": body_from_camera.ravel().tolist()}}
        write(root / "mav0/cam0/sensor.yaml", "%YAML:1.0\n" + yaml.safe_dump(lens))
    else:
        lens |= {"distortion_model": "equidistant", "distortion_coeffs": [0, 0, 0, 0], "rostopic": "/cam0/image_raw"}
        lens |= {"T_cam_imu": rigid.inverse(body_from_camera).tolist()}
        other = lens | {"rostopic": "/cam1/image_raw", "T_cam_imu": np.eye(4).tolist(), "intrinsics": [1, 1, 1, 1]}
        write(root / "dso/camchain.yaml", yaml.safe_dump({"cam0": lens, "cam1": other}))
    file = root / "mav0" / ("state_groundtruth_estimate0" if layout == "euroc" else "mocap0") / "data.csv"
    write(file, euroc_rows(stamps, poses @ rigid.inverse(body_from_camera), 9 * (layout == "euroc")))
    return stamps, file


@pytest.mark.parametrize("layout", ["euroc", "tum-vi"])
def test_euroc(tmp_path, layout):
    stamps, file = write_euroc(tmp_path, [PICTURE] * 4, POSES, [150, 151, 95, 60], layout)
    for inner, named in (("", ""), ("mav0", file), ("mav0/cam0", ""), ("mav0/cam0/data", "")):
        frames, truth = opened(tmp_path / inner, named)
        assert [frame.stamp for frame in frames] == stamps
        assert (frames[0].camera.fy, frames[0].camera.fisheye) == (151, layout == "tum-vi")
        assert_moves_as(POSES, frames, truth)
    with pytest.raises(InputError, match=r"the cameras of .* are: cam0"):
        opened(tmp_path, camera__topic="/cam1/image_raw")


def test_a_data_set_is_scored_with_no_option(defeat, shots, tmp_path):
    pictures, poses = [shot.frame.rgb[..., ::-1] for shot in shots[:8]], [shot.world_from_camera for shot in shots[:8]]
    write_euroc(tmp_path / "MH_01", pictures, poses, shots[0].frame.camera.intrinsics.tolist())
    defeat("eval", tmp_path / "MH_01", "--out", tmp_path / "out", "--set", "model=lite", "--only", "odom")
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert metrics["trajectory"]["poses"] == 8 and metrics["trajectory"]["rpe_m"] < 0.05
    assert (tmp_path / "out/trajectory.tum").read_text().startswith("1403636579.763555584 ")
    assert metrics["not_scored"] == {"depth": "the folder has no true depth"}


@pytest.mark.parametrize(
    ("names", "stamps"),
    [
        (["1305031102.175304", "1305031102.2"], [1305031102_175304000, 1305031102_200000000]),
        (["1403636579763555584", "1403636579813555456"], [1403636579763555584, 1403636579813555456]),
        (["1418381798086020", "1418381798148511"], [1418381798086020000, 1418381798148511000]),
        (["cam0_1700000000123", "cam0_1700000000156"], [1700000000123000000, 1700000000156000000]),
        (["1700000000_900000000", "1700000001_000000000"], [1700000000900000000, 1700000001000000000]),
        (["0.05", "0.1"], [50_000_000, 100_000_000]),
        (["1000000000", "1050000000"], [1_000_000_000, 1_050_000_000]),
        (["000000", "000005"], None),
        (["IMG_20240101_120000", "IMG_20240101_120001"], None),
        (["20240101120000", "20240101120001"], None),
    ],
)
def test_names_are_stamps_or_else_the_stamps_are_said_to_be_invented(tmp_path, names, stamps, caplog):
    for name in names:
        write(tmp_path / f"{name}.png", PICTURE)
    frames = list(open_recording(tmp_path, Settings().changed({"camera.rate": 4})))
    assert [frame.stamp for frame in frames] == (stamps or [0, 250_000_000])
    assert ("stamped from 0 at 4 Hz" in caplog.text) == (stamps is None)


def test_invented_stamps_are_not_paired_with_poses_of_another_rate(tmp_path):
    for number in range(4):
        write(tmp_path / f"pictures/{number}.png", PICTURE)
    write(tmp_path / "30.txt", "".join(tum_line(n * 33_333_333, POSES[n % 4]) for n in range(12)))
    with pytest.raises(InputError, match=r"states no times.*camera\.rate"):
        opened(tmp_path / "pictures", tmp_path / "30.txt")
    assert_moves_as(POSES, *opened(tmp_path / "pictures", tmp_path / "30.txt", camera__rate=30))


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_turned_as_viewers_show_it(tmp_path, suffix, orientation):
    exif, stored = PIL.Image.Exif(), PIL.Image.fromarray(PICTURE)
    exif[274] = orientation
    stored.save(tmp_path / f"1.{suffix}", exif=exif, quality=95)
    stored.info["exif"] = exif.tobytes()
    shown = np.array(PIL.ImageOps.exif_transpose(stored), int)
    (frame,) = open_recording(tmp_path, Settings())
    assert frame.rgb.shape == shown.shape and np.abs(frame.rgb - shown).mean() < 4


def write_video(path, codec):
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 20, (192, 128))
    for _ in range(3):
        video.write(PICTURE[..., ::-1].copy())
    video.release()
    return path


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_phones_video_is_turned_upright(tmp_path, turns, caplog):
    content = bytearray(write_video(tmp_path / "flat.mp4", "mp4v").read_bytes())
    cosine, sine = (round(each(turns * np.pi / 2)) << 16 for each in (np.cos, np.sin))
    # The track header's matrix, which turns the picture clockwise.
    struct.pack_into(">5i", content, content.rindex(b"tkhd") + 44, cosine, sine, 0, -sine, cosine)
    (tmp_path / "phone.mp4").write_bytes(content)
    frames = list(open_recording(tmp_path / "phone.mp4", Settings()))
    assert np.abs(frames[0].rgb.astype(int) - np.rot90(PICTURE, -turns)).mean() < 6
    assert [frame.stamp for frame in frames] == [0, 50_000_000, 100_000_000] and not caplog.text


def test_a_bare_stream_has_no_times_and_says_so(tmp_path, caplog):
    (tmp_path / "pi.mjpeg").write_bytes(cv2.imencode(".jpg", PICTURE)[1].tobytes() * 3)
    frames = list(open_recording(tmp_path / "pi.mjpeg", Settings().changed({"camera.rate": 40})))
    assert [frame.stamp for frame in frames] == [0, 25_000_000, 50_000_000] and "states no times" in caplog.text


def test_a_folder_of_sequences_names_one(tmp_path):
    write(tmp_path / "00/image_0/000000.png", PICTURE)
    with pytest.raises(InputError, match="name a folder within it, such as 00"):
        open_recording(tmp_path, Settings())
    write(tmp_path / "00/times.txt", "0.0\n")
    shutil.copy(tmp_path / "00/image_0/000000.png", tmp_path / "00/image_0/000001.png")
    with pytest.raises(InputError, match=r"has 1 stamps, and none for 000001\.png"):
        open_recording(tmp_path / "00", Settings())
