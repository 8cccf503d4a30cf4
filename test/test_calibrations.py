"""Calibration files of other tools, and calibrations that cannot be right."""

import re
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from defeat_ros.data import Motion, Result, State
from defeat_ros.errors import InputError
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Camera
from defeat_ros.messages import store
from defeat_ros.messages.calibration import encode_camera
from defeat_ros.messages.camera_stream import CameraStream
from defeat_ros.messages.diagnostics import ERROR, Health
from defeat_ros.odometry.trajectory import with_focal_error
from defeat_ros.settings import Settings

PINHOLE = Camera(640, 480, 500.0, 510.0, 315.0, 245.0)
CAMERA = replace(PINHOLE, distortion=(-0.2, 0.05, 0.001, 0.002))
FISHEYE = replace(CAMERA, fisheye=True)
K, P = "500 0 315 0 510 245 0 0 1", "500 0 315 0 0 510 245 0 0 0 1 0"
INTRINSICS = {"fx": 500, "fy": 510, "cx": 315, "cy": 245}
RADTAN = {"k1": -0.2, "k2": 0.05, "p1": 0.001, "p2": 0.002}
EQUIDISTANT = {"k1": -0.2, "k2": 0.05, "k3": 0.001, "k4": 0.002}


def lines(prefix, values):
    return "".join(f"{prefix}{name}: {value}\n" for name, value in values.items())


def kalibr(number, focal):
    return (
        f"cam{number}:\n  intrinsics: [{focal}, 510, 315, 245]\n  resolution: [640, 480]\n"
        f"  rostopic: /eye{number}/image\n"
        "  distortion_model: equidistant\n  distortion_coeffs: [-0.2, 0.05, 0.001, 0.002]\n"
    )


def ost(name, matrix):
    return (
        f"# oST version 5.0 parameters\n\n[image]\n\nwidth\n640\n\nheight\n480\n\n[{name}]\n\n"
        f"camera matrix\n{matrix}\n\ndistortion\n-0.2 0.05 1e-3 0.002 0\n\nprojection\n{P}\n"
    )


FILES = {
    "orb_slam": ("%YAML:1.0\n" + lines("Camera.", INTRINSICS | RADTAN), CAMERA),
    "orb_slam3": (
        '%YAML:1.0\nCamera.type: "KannalaBrandt8"\nCamera.width: 640\nCamera.height: 480\n'
        + lines("Camera1.", INTRINSICS | {"fx": 400})
        + lines("Camera2.", INTRINSICS | EQUIDISTANT),
        FISHEYE,
    ),
    "stella": (
        "Camera:\n" + lines("  ", {"model": "fisheye", "cols": 640, "rows": 480} | INTRINSICS | EQUIDISTANT),
        FISHEYE,
    ),
    "vins": (
        "%YAML:1.0\n---\nmodel_type: PINHOLE\nimage_width: 640\nimage_height: 480\n"
        f"distortion_parameters: {RADTAN}\nprojection_parameters: {INTRINSICS}\n",
        CAMERA,
    ),
    "vins_fisheye": (
        "model_type: KANNALA_BRANDT\nimage_width: 640\nimage_height: 480\nprojection_parameters: "
        "{k2: -0.2, k3: 0.05, k4: 0.001, k5: 0.002, mu: 500, mv: 510, u0: 315, v0: 245}\n",
        FISHEYE,
    ),
    "kalibr": ("%YAML:1.0 # type\n" + kalibr(0, 400) + kalibr(1, 500), FISHEYE),
    "ost": (ost("narrow_stereo/left", K.replace("500", "400")) + ost("narrow_stereo/right", K), CAMERA),
    "echo": (
        f"height: 480\nwidth: 640\ndistortion_model: plumb_bob\nD: [-0.2, 0.05, 0.001, 0.002]\nK: {K.split()}\n---\n"
        * 2,
        CAMERA,
    ),
    "kitti": (f"P0: {P}\nP1: {P.replace('315 0', '315 -386')}\nTr: 1 0 0 0\n", PINHOLE),
}


def frame_with(info=None, size=(640, 480), **camera_settings):
    stream = CameraStream(Settings().changed({f"camera.{name}": value for name, value in camera_settings.items()}))
    stream.info = info
    return stream.frame(np.zeros((size[1], size[0], 3), np.uint8), 1)


def info_of(camera, **fields):
    return replace(encode_camera(store.header(0, ""), camera), **fields)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("form", FILES)
def test_each_form_gives_its_camera(tmp_path, form, encoding):
    text, camera = FILES[form]
    (tmp_path / "file").write_bytes(text.replace("\n", "\r\n" if encoding == "utf-16" else "\n").encode(encoding))
    topic = "/eye1/image/compressed" if form == "kalibr" else "/right/image_raw"
    assert frame_with(calibration=str(tmp_path / "file"), topic=topic).camera == camera


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_opencv_s_files_say_whether_the_lens_is_a_fisheye(tmp_path, suffix):
    def written(**more):
        file = cv2.FileStorage(path := str(tmp_path / f"camera.{suffix}"), cv2.FILE_STORAGE_WRITE)
        values = {"image_width": 640, "image_height": 480, "camera_matrix": CAMERA.matrix, **more}
        for name, value in (values | {"distortion_coefficients": np.array([CAMERA.distortion])}).items():
            file.write(name, value)
        file.release()
        return frame_with(calibration=path).camera

    assert written(fisheye_model=1) == FISHEYE and written(fisheye_model=0) == CAMERA
    with pytest.raises(InputError, match="may be a fisheye's"):
        written()


def test_the_manual_s_sample_is_read(tmp_path):
    manual = (Path(__file__).parents[1] / "docs/cameras.md").read_text()
    (tmp_path / "file").write_text(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])
    assert frame_with(calibration=str(tmp_path / "file")).camera == Camera(
        640, 480, 525, 525, 319.5, 239.5, (-0.2, 0.05)
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("focal: 500", "forms that are read.*Kalibr"),
        (kalibr(0, 400) + kalibr(1, 500), "camera.topic.*/eye0/image, /eye1/image"),
        ("Camera:\n  model: equirectangular", "equirectangular"),
        ("camera_matrix: [1, 2, 3]", "expected 9 numbers"),
    ],
)
def test_a_file_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "file").write_text(text)
    with pytest.raises(InputError, match=cause):
        frame_with(calibration=str(tmp_path / "file"))


@pytest.mark.parametrize(
    ("info", "cause"),
    [
        (info_of(replace(PINHOLE, fx=1, fy=1)), "focal length of 1 "),
        (info_of(replace(PINHOLE, fx=277, fy=277, cx=160, cy=120)), "centre is at 160, 120"),
        (info_of(PINHOLE, width=1280, height=960, binning_x=2, binning_y=2), "binning of 2x2"),
        (info_of(replace(PINHOLE, distortion=(-9.0,))), "folds"),
    ],
)
def test_a_calibration_that_cannot_be_right_is_not_used(info, cause):
    frame, health = frame_with(info), Health("node", "cpu")
    health.record(Result(frame), 0)
    assert frame.camera is None and health.summary()[0] == ERROR and cause in health.summary()[1]
    assert frame_with(info, trust_calibration=True).camera.size == (640, 480)


def test_crops_binning_and_wide_lenses_are_believed():
    binned = info_of(PINHOLE.resized((1280, 960)), binning_x=2, binning_y=2)
    window = info_of(PINHOLE.resized((1280, 960)))
    window.roi.width, window.roi.height = 640, 480
    for info in (binned, window, info_of(replace(PINHOLE, cy=90)), info_of(replace(FISHEYE, fx=190, fy=190))):
        frame = frame_with(info)
        assert frame.camera and not frame.calibration_fault


@pytest.mark.parametrize(("size", "metric", "variance"), [((1280, 960), True, 5**2), ((1640, 1232), False, 1000)])
def test_a_calibration_of_another_size_claims_no_length_that_a_crop_would_contradict(size, metric, variance):
    frame = frame_with(info_of(PINHOLE.resized(size)))
    np.testing.assert_allclose(frame.camera.intrinsics, PINHOLE.intrinsics)
    assert "another size, {}x{}".format(*size) in frame.calibration_fault
    exact, step = np.zeros((6, 6)), np.array([0, 0, 10.0, 0, 0, 0])
    motion = Motion(rigid.from_step(step), exact, step, exact, State.TRACKING, True, "camera height")
    motion = with_focal_error(motion, frame.focal_deviation)
    assert (motion.metric, motion.pose_covariance[2, 2]) == (metric, variance)
    assert frame_with(info_of(PINHOLE.resized(size)), trust_calibration=True).focal_deviation == 0
