"""Resizing and sampling of images."""

from __future__ import annotations

import math

import cv2
import numpy as np

from defeat_ros.errors import InputError
from defeat_ros.geometry.camera import Size

MIN_SIDE = 32
MAX_SIDE = 8192
_MOST_ROWS = 32000
"""Of a map that OpenCV's remap takes."""


def size_of(image: np.ndarray) -> Size:
    return image.shape[1], image.shape[0]


def check_size(size: Size) -> None:
    if min(size) < MIN_SIDE or max(size) > MAX_SIDE:
        raise InputError(f"the image is {size[0]}x{size[1]}: each side must be {MIN_SIDE} to {MAX_SIDE} pixels")


def check_rgb(rgb: np.ndarray) -> None:
    if rgb.ndim != 3 or rgb.shape[2] != 3 or rgb.dtype != np.uint8:
        raise InputError(f"expected an HxWx3 uint8 RGB image, got {rgb.dtype} of shape {rgb.shape}")
    check_size(size_of(rgb))


def size_with_area(size: Size, pixels: int, multiple: int = 1) -> Size:
    """The size of about this many pixels whose shape is nearest to that of `size`."""
    shrink = math.sqrt(pixels / (size[0] * size[1]))
    width, height = (max(2, round(side * shrink / multiple)) * multiple for side in size)
    return width, height


def size_within(size: Size, pixels: int) -> Size:
    return size if size[0] * size[1] <= pixels else size_with_area(size, pixels)


def resize(image: np.ndarray, size: Size) -> np.ndarray:
    """Resample without aliasing. Halving first is several times faster than OpenCV's general area filter."""
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return image if size_of(image) == size else cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


def to_grey(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def sample(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Bilinear values of a float image at (N, 2) or (N, M, 2) pixels; edges repeat."""
    if not pixels.size:
        return np.zeros((*pixels.shape[:-1], *image.shape[2:]), image.dtype)
    if len(pixels) > _MOST_ROWS:
        return np.concatenate(
            [sample(image, pixels[start : start + _MOST_ROWS]) for start in range(0, len(pixels), _MOST_ROWS)]
        )
    where = np.ascontiguousarray(pixels, np.float32).reshape(len(pixels), -1, 2)
    values = cv2.remap(image, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return values.reshape(*pixels.shape[:-1], *image.shape[2:])
