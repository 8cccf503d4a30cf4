"""Calibrations: CameraInfo messages, and the YAML files of camera_calibration and Kalibr."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import yaml

from defeat_ros.errors import InputError, one_line
from defeat_ros.geometry.camera import Camera, Size
from defeat_ros.messages.store import CAMERA_INFO, Message, make

_IS_FISHEYE = {
    "": False,
    "none": False,
    "plumb_bob": False,
    "radtan": False,
    "rational_polynomial": False,
} | dict.fromkeys(("equidistant", "equi", "fisheye"), True)


def info_topic_beside(image_topic: str) -> str:
    return posixpath.join(posixpath.dirname(image_topic.removesuffix("/compressed")), "camera_info")


def is_rectified(image_topic: str) -> bool:
    """ROS marks undistorted images only by name: `image_rect`, `image_rect_color`, `rect/image` and the like."""
    return bool(re.search(r"(^|[/_])(rect|rectified|undistorted)($|[/_])", image_topic))


def decode_camera(info: Message, image: Size, rectified: bool) -> Camera | None:
    """The camera that took an image of this size, or None if `info` holds no calibration."""
    k, p, d = (getattr(info, name if hasattr(info, name) else name.upper()) for name in "kpd")
    raw, projected = k[[0, 4, 2, 5]], p[[0, 5, 2, 6]]
    usable = [
        each
        for each in ((projected, raw) if rectified else (raw, projected))
        if np.isfinite(each).all() and min(each[:2]) > 0
    ]
    if not usable:
        return None
    coefficients, fisheye = ((), False) if rectified else _lens(info.distortion_model, d)
    fx, fy, cx, cy = usable[0].tolist()
    camera = Camera(info.width or image[0], info.height or image[1], fx, fy, cx, cy, coefficients, fisheye)

    roi = info.roi
    if roi and roi.width and roi.height:
        camera = replace(camera, width=roi.width, height=roi.height, cx=cx - roi.x_offset, cy=cy - roi.y_offset)
    # Binning and a resized stream both come down to the ratio of the sizes, which is applied once.
    stretch = image[0] / camera.width / (image[1] / camera.height) * max(info.binning_x, 1) / max(info.binning_y, 1)
    if abs(stretch - 1) > 0.02:
        raise InputError(
            f"the image is {image[0]}x{image[1]} but its calibration is for {camera.width}x{camera.height}, "
            "another shape: calibrate in the mode that the camera runs in"
        )
    return camera.resized(image)


def _lens(model: str, coefficients: np.ndarray) -> tuple[tuple[float, ...], bool]:
    if model.lower() not in _IS_FISHEYE:
        raise InputError(f"the distortion model '{model}' is not plumb_bob, rational_polynomial or equidistant")
    fisheye = _IS_FISHEYE[model.lower()]
    used = tuple(np.trim_zeros(np.asarray(coefficients, float), "b").tolist())
    if len(used) > (4 if fisheye else 8):
        raise InputError(f"the distortion model '{model}' cannot have {len(used)} coefficients")
    return used, fisheye


def _info(size: Size, model: str, d: Iterable[float], k: Iterable[float], p: Iterable[float]) -> Message:
    """The fields of CameraInfo that `decode_camera` reads."""
    distortion, matrix, projection = (np.array(list(each), float).ravel() for each in (d, k, p))
    return SimpleNamespace(
        width=size[0],
        height=size[1],
        distortion_model=model,
        d=distortion,
        k=matrix.reshape(9),
        p=projection.reshape(12),
        binning_x=0,
        binning_y=0,
        roi=None,
    )


def encode_camera(head: Message, camera: Camera) -> Message:
    model, count = ("plumb_bob", 5) if len(camera.distortion) <= 5 else ("rational_polynomial", 8)
    if camera.fisheye:
        model, count = "equidistant", 4
    fields = vars(_info(camera.size, model, camera.coefficients(count), camera.matrix, camera.matrix @ np.eye(3, 4)))
    roi = make("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False)
    return make(CAMERA_INFO, header=head, r=np.eye(3).ravel(), **fields | {"roi": roi})


def read_calibration(path: Path, image_topic: str = "") -> Message:
    """A calibration file as CameraInfo. Of a Kalibr chain's several cameras, the one on `image_topic`."""
    try:
        # Every value stays text, so that OpenCV's tags and numbers such as 1e-05 need no special case.
        tree = yaml.load(path.expanduser().read_bytes().replace(b"%YAML:1.0", b""), yaml.BaseLoader)
        if not isinstance(tree, dict):
            raise ValueError("it holds no 'name: value' lines")
        if "camera_matrix" in tree:
            size = int(tree["image_width"]), int(tree["image_height"])
            d, p = (
                tree.get(key, {"data": [0] * 12})["data"] for key in ("distortion_coefficients", "projection_matrix")
            )
            return _info(size, tree.get("distortion_model", ""), d, tree["camera_matrix"]["data"], p)
        cameras = [tree] if "intrinsics" in tree else [each for each in tree.values() if "intrinsics" in each]
        if len(cameras) > 1:
            cameras = [each for each in cameras if each.get("rostopic") == image_topic.removesuffix("/compressed")]
        if len(cameras) != 1:
            raise InputError(f"{path} must hold one calibration, or one whose rostopic is '{image_topic}'")
        (camera,) = cameras
        if camera.get("camera_model", "pinhole") != "pinhole":
            raise InputError(f"{path}: the camera model '{camera['camera_model']}' is not supported, only pinhole")
        (fx, fy, cx, cy), (width, height) = map(float, camera["intrinsics"]), map(int, camera["resolution"])
        d = camera["distortion_coeffs" if "distortion_coeffs" in camera else "distortion_coefficients"]
        return _info((width, height), camera["distortion_model"], d, [fx, 0, cx, 0, fy, cy, 0, 0, 1], [0] * 12)
    except KeyError as error:
        raise InputError(f"the calibration {path} lacks {error}") from error
    except (OSError, yaml.YAMLError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"cannot read the calibration {path}: {one_line(error)}") from error
