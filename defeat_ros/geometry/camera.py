"""The camera model: pixels to rays and back, at any image size."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from defeat_ros.errors import InputError

Size = tuple[int, int]
"""Width and height, in pixels."""
_SAME_VIEW = 0.002
"""The share of the image's longer side by which two calibrations of one view may disagree."""
PINHOLE, BROWN_CONRADY, FISHEYE = range(3)
_SIGHT_MARGIN = 0.15
"""Radians beyond the image's edge up to which a lens's model is trusted."""
_LEAST_COSINE = 0.05
"""Of the angle from the optical axis at which a model that is no fisheye's ends."""


@dataclass(frozen=True)
class Camera:
    """Intrinsics of one image size. Whole pixel coordinates are pixel centres, as in OpenCV and ROS.

    A *ray* is a point of the plane z = 1 in the optical frame, given as (x, y).
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    fisheye: bool = False

    def __post_init__(self) -> None:
        numbers = (self.fx, self.fy, self.cx, self.cy, *self.distortion)
        if not all(map(math.isfinite, numbers)) or min(self.fx, self.fy, self.width, self.height) <= 0:
            raise InputError(f"the calibration needs finite numbers and positive focal lengths, got {self}")

    @property
    def size(self) -> Size:
        return self.width, self.height

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1.0]])

    @property
    def intrinsics(self) -> np.ndarray:
        return np.array([self.fx, self.fy, self.cx, self.cy], np.float32)

    @property
    def focal(self) -> float:
        return (self.fx + self.fy) / 2

    @property
    def is_pinhole(self) -> bool:
        return not (self.fisheye or self.distortion)

    def coefficients(self, count: int) -> tuple[float, ...]:
        """The distortion, filled up with zeros."""
        return (*self.distortion, *[0.0] * count)[:count]

    def resized(self, size: Size) -> Camera:
        """The same view, resampled to another size."""
        cx, cy = rescale_pixels(np.array([self.cx, self.cy]), self.size, size).tolist()
        fx, fy = self.fx * size[0] / self.width, self.fy * size[1] / self.height
        return replace(self, width=size[0], height=size[1], fx=fx, fy=fy, cx=cx, cy=cy)

    def turned(self, turns: int) -> Camera:
        """The rectified camera of the picture after `np.rot90(picture, turns)`."""
        camera = self.rectified()
        for _ in range(turns % 4):
            camera = Camera(camera.height, camera.width, camera.fy, camera.fx, camera.cy, camera.width - 1 - camera.cx)
        return camera

    def rectified(self) -> Camera:
        return replace(self, distortion=(), fisheye=False)

    def has_view_of(self, other: Camera) -> bool:
        """Whether the two show the same, whatever their sizes."""
        if self == other:
            return True
        rays = self.rectified().rays(np.array([[0.1, 0.1], [0.9, 0.1], [0.1, 0.9], [0.9, 0.9]]) * self.size)
        return bool(
            np.abs(self.pixels(rays) - other.resized(self.size).pixels(rays)).max() < _SAME_VIEW * max(self.size)
        )

    @property
    def lens(self) -> np.ndarray:
        """As the kernels of `geometry.lens` take it."""
        model = FISHEYE if self.fisheye else BROWN_CONRADY if self.distortion else PINHOLE
        return np.array([self.fx, self.fy, self.cx, self.cy, *self.coefficients(8), model], np.float64)

    @functools.cached_property
    def least_cosine(self) -> float:
        """Of the angle from the optical axis up to which points are projected. Beyond, a model may fold back."""
        columns, rows = np.meshgrid(np.linspace(0, self.width - 1, 17), np.linspace(0, self.height - 1, 17))
        cosines = self.bearings(np.column_stack([columns.ravel(), rows.ravel()]))[:, 2]
        widest = np.arccos(np.nanmin(cosines, initial=1.0)) + _SIGHT_MARGIN
        return max(math.cos(min(widest, math.pi)), _LEAST_COSINE - self.fisheye)

    def bearings(self, pixels: np.ndarray) -> np.ndarray:
        """(N, 2) pixels to (N, 3) directions of unit length; NaN where the lens's model has none."""
        from defeat_ros.geometry.lens import bearings_of  # Numba is slow to import, and a pinhole's rays need none.

        return bearings_of(self.lens, pixels)[0]

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """(N, 2) pixels to (N, 2) rays; NaN where the lens's model has no ray in front of the camera."""
        if self.is_pinhole:
            return (np.asarray(pixels, np.float64) - (self.cx, self.cy)) / (self.fx, self.fy)
        bearings = self.bearings(pixels)
        return bearings[:, :2] / np.where(bearings[:, 2:] > 0, bearings[:, 2:], np.nan)

    def pixels(self, rays: np.ndarray) -> np.ndarray:
        """(..., 2) rays to (..., 2) pixels."""
        if self.is_pinhole:
            return np.stack([rays[..., 0] * self.fx + self.cx, rays[..., 1] * self.fy + self.cy], -1)
        from defeat_ros.geometry.lens import pixels_of

        return pixels_of(self.lens, homogeneous(rays[..., :2]))

    def contains(self, pixels: np.ndarray, margin: float = 0.0) -> np.ndarray:
        """Which of (..., 2) pixels lie at least `margin` inside the outermost pixel centres."""
        x, y = pixels[..., 0], pixels[..., 1]
        return (x >= margin) & (y >= margin) & (x <= self.width - 1 - margin) & (y <= self.height - 1 - margin)


def rescale_pixels(pixels: np.ndarray, source: Size, target: Size) -> np.ndarray:
    """Where (..., 2) pixels of an image land when it is resized."""
    return pixels if source == target else (pixels + 0.5) * np.divide(target, source) - 0.5


def pixel_grid(size: Size) -> np.ndarray:
    """(H, W, 2) coordinates of every pixel."""
    return np.stack(np.meshgrid(np.arange(size[0]), np.arange(size[1])), -1).astype(np.float32)


@functools.lru_cache(maxsize=8)
def ray_grid(camera: Camera) -> np.ndarray:
    """(H, W, 3) points at depth 1 behind every pixel. Shared between callers, so read-only."""
    rays = homogeneous(camera.rays(pixel_grid(camera.size).reshape(-1, 2)))
    grid = rays.reshape(camera.height, camera.width, 3).astype(np.float32)
    grid.flags.writeable = False
    return grid


def homogeneous(rays: np.ndarray) -> np.ndarray:
    return np.concatenate([rays, np.ones_like(rays[..., :1])], -1)


@functools.lru_cache(maxsize=8)
def _rectification(camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    source = camera.pixels(ray_grid(camera.rectified())[..., :2]).astype(np.float32)
    return source, camera.contains(source, -0.5)


def rectify(image: np.ndarray, camera: Camera) -> np.ndarray:
    """An image of `camera`, as `camera.rectified()` would have taken it."""
    if camera.is_pinhole:
        return image
    source = _rectification(camera)[0]
    return cv2.remap(image, source[..., 0], source[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def rectified_view(camera: Camera) -> np.ndarray:
    """(H, W) bool: the rectified pixels that the real image covers."""
    return _rectification(camera)[1]
