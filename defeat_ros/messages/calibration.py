"""Calibrations as CameraInfo, from a message or a file."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from xml.etree.ElementTree import ParseError

import numpy as np
import yaml

from defeat_ros.errors import InputError, one_line
from defeat_ros.geometry.camera import Camera, Size
from defeat_ros.messages.calibration_files import FORMS, Stated, parse_calibration
from defeat_ros.messages.store import CAMERA_INFO, Message, make

# Each lens model under the names that ROS, Kalibr, EuRoC and librealsense give it.
_PINHOLES = ("", "none", "plumb_bob", "rational_polynomial", "radtan", "radial_tangential")
_BROWN_CONRADY = ("brown_conrady", "modified_brown_conrady", "inverse_brown_conrady")
_FISHEYES = ("equidistant", "equi", "fisheye", "kannala_brandt", "kannala_brandt4")


def is_rectified(image_topic: str) -> bool:
    """ROS marks undistorted images only by name: `image_rect`, `image_rect_color`, `rect/image` and the like."""
    return bool(re.search(r"(^|[/_])(rect|rectified|undistorted)($|[/_])", image_topic))


def stated_camera(info: Message, image: Size, rectified: bool) -> Camera | None:
    """The camera at the size at which it was calibrated, which is the image's if none is stated."""
    raw, projected = info.k[[0, 4, 2, 5]], info.p[[0, 5, 2, 6]]
    usable = [
        each
        for each in ((projected, raw) if rectified else (raw, projected))
        if np.isfinite(each).all() and min(each[:2]) > 0
    ]
    if not usable:
        return None
    coefficients, fisheye = ((), False) if rectified else _lens(info.distortion_model, info.d)
    fx, fy, cx, cy = usable[0].tolist()
    return Camera(info.width or image[0], info.height or image[1], fx, fy, cx, cy, coefficients, fisheye)


def window_of(info: Message, camera: Camera) -> Camera:
    """The part of the stated camera that the region of interest leaves."""
    roi = info.roi
    if not (roi and roi.width and roi.height):
        return camera
    return replace(camera, width=roi.width, height=roi.height, cx=camera.cx - roi.x_offset, cy=camera.cy - roi.y_offset)


def decode_camera(info: Message, image: Size, rectified: bool) -> Camera | None:
    """The camera that took an image of this size, or None if `info` holds no calibration."""
    stated = stated_camera(info, image, rectified)
    if stated is None:
        return None
    camera = window_of(info, stated)
    # Binning and a resized stream both come down to the ratio of the sizes, which is applied once.
    stretch = image[0] / camera.width / (image[1] / camera.height) * max(info.binning_x, 1) / max(info.binning_y, 1)
    if abs(stretch - 1) > 0.02:
        raise InputError(
            f"the image is {image[0]}x{image[1]} but its calibration is for {camera.width}x{camera.height}, "
            "another shape: calibrate in the mode that the camera runs in"
        )
    return camera.resized(image)


def _lens(model: str, coefficients: np.ndarray) -> tuple[tuple[float, ...], bool]:
    name = re.sub(r"[ -]", "_", model.strip().lower())
    if name not in (*_PINHOLES, *_BROWN_CONRADY, *_FISHEYES):
        raise InputError(f"the distortion model '{model}' is not plumb_bob, rational_polynomial or equidistant")
    fisheye = name in _FISHEYES
    used = tuple(np.trim_zeros(np.asarray(coefficients, float), "b").tolist())
    if len(used) > (4 if fisheye else 8):
        raise InputError(f"the distortion model '{model}' cannot have {len(used)} coefficients")
    return used, fisheye


def _as_info(stated: Stated) -> Message:
    """The fields of CameraInfo, without the header. Videos and folders then need no `rosbags`."""
    return SimpleNamespace(
        width=stated.size[0],
        height=stated.size[1],
        distortion_model=stated.model,
        binning_x=stated.binning[0],
        binning_y=stated.binning[1],
        roi=SimpleNamespace(**dict(zip(("x_offset", "y_offset", "width", "height"), stated.roi, strict=True))),
        **{name: np.array(getattr(stated, name), float) for name in "dkrp"},
    )


def encode_camera(head: Message, camera: Camera) -> Message:
    model, count = ("plumb_bob", 5) if len(camera.distortion) <= 5 else ("rational_polynomial", 8)
    if camera.fisheye:
        model, count = "equidistant", 4
    k, p, r = (tuple(each.ravel()) for each in (camera.matrix, camera.matrix @ np.eye(3, 4), np.eye(3)))
    fields = vars(_as_info(Stated(camera.size, model, camera.coefficients(count), k, p, r)))
    roi = make("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False)
    return make(CAMERA_INFO, header=head, **fields | {"roi": roi})


def read_calibration(path: Path, image_topic: str = "") -> Message:
    """A calibration file as CameraInfo. Of several cameras in it, the one that `image_topic` names."""
    try:
        stated = parse_calibration(path.expanduser().read_bytes(), image_topic)
        _lens(stated.model, np.array(stated.d))
    except KeyError as error:
        raise InputError(f"the calibration {path} lacks {error}. The forms that are read: {FORMS}") from error
    except (OSError, InputError) as error:
        raise InputError(f"cannot read the calibration {path}: {one_line(error)}") from error
    except (yaml.YAMLError, ParseError, ValueError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(
            f"cannot read the calibration {path}: {one_line(error)}. The forms that are read: {FORMS}"
        ) from error
    return _as_info(stated)
