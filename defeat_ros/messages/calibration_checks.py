"""Whether a calibration can be that of the images."""

from __future__ import annotations

import functools
import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from defeat_ros.geometry.camera import Camera, Size
from defeat_ros.messages.calibration import stated_camera, window_of
from defeat_ros.messages.store import Message

_WIDEST_PINHOLE = 155.0
"""Degrees across the longer side. No lens that keeps lines straight is wider."""
_WIDEST_FISHEYE = 400.0
"""The same across the shorter side, which the image's circle need not fill."""
_NARROWEST = 1.0
_MOST_STRETCH = 3.0
"""Between the two focal lengths. Binning on one axis gives 2."""
_OFF_CENTRE = 0.12
"""A share of each side. Cropping moves the centre along one axis; a K of another size moves it along both."""
_SAME_SIZE = 0.02
"""The share by which sizes differ through padding alone."""
_SIMPLE_DENOMINATOR = 4
"""Binning and scalers shrink by simple ratios, such as 2, 3/2 or 4/3."""
_ROUNDING = 1.5
"""Pixels."""


class Verdict(NamedTuple):
    usable: bool = True
    fault: str = ""
    focal_deviation: float = 0.0
    """Relative; infinite if no length can be claimed."""


def check_calibration(info: Message, image: Size, rectified: bool) -> Verdict:
    camera = stated_camera(info, image, rectified)
    if camera is None:
        return Verdict()
    if fault := _impossibility(camera):
        binning = f", with a binning of {info.binning_x}x{info.binning_y}," if info.binning_x > 1 else ""
        return Verdict(
            False,
            f"the calibration for {camera.width}x{camera.height}{binning} cannot be right, so there is no depth or "
            f"pose: {fault}. Calibrate in the mode that the camera runs in, or set camera.trust_calibration",
        )
    return _check_size(window_of(info, camera).size, max(info.binning_x, 1), image)


@functools.lru_cache(maxsize=8)
def _impossibility(camera: Camera) -> str:
    spans = np.array(camera.size) / (camera.fx, camera.fy)
    view = np.degrees(spans.min() if camera.fisheye else 2 * np.arctan(spans.max() / 2))
    if not _NARROWEST < view < (_WIDEST_FISHEYE if camera.fisheye else _WIDEST_PINHOLE):
        return f"a focal length of {camera.focal:g} pixels gives a view of {view:.0f} degrees"
    if not 1 / _MOST_STRETCH < camera.fx / camera.fy < _MOST_STRETCH:
        return f"its focal lengths are {camera.fx:g} and {camera.fy:g} pixels"
    centre = np.array([camera.cx, camera.cy])
    offset = np.abs(centre / camera.size - 0.5)
    if offset.min() > _OFF_CENTRE or offset.max() >= 0.5:
        return f"K does not fit that size, since its centre is at {camera.cx:.0f}, {camera.cy:.0f}"
    # Good calibrations often fail in the corners, but not a quarter of the shorter side from the centre.
    around = centre + min(camera.size) / 4 * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])
    if np.isnan(camera.rays(around)).any():
        return "its distortion folds the image over"
    return ""


def _check_size(window: Size, binning: int, image: Size) -> Verdict:
    """A smaller mode of a camera may show the same view or a crop of it, and nothing in the messages says which."""
    if any(abs(window[0] / each / image[0] - 1) < _SAME_SIZE for each in (1, binning)):
        return Verdict()
    expected = window[0] / binning
    fault = f"the calibration is for another size, {window[0]}x{window[1]}, than the {image[0]}x{image[1]} images"
    remedy = "Calibrate in the mode that the camera runs in, or set camera.trust_calibration if they are only resized"
    smaller, larger = sorted((expected, image[0]))
    simple = Fraction(larger / smaller).limit_denominator(_SIMPLE_DENOMINATOR)
    if abs(larger / simple - smaller) > _ROUNDING:
        return Verdict(True, f"{fault}, which may well be cropped, so no metres are claimed. {remedy}", math.inf)
    # If they are cropped after all, the truth is two deviations away.
    deviation = abs(expected / image[0] - 1) / 2
    return Verdict(True, f"{fault}: they are taken as resized, and the pose as uncertain. {remedy}", deviation)
