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

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """(N, 2) pixels to (N, 2) rays; NaN where the lens model has no ray in front of the camera."""
        pixels = np.asarray(pixels, np.float64)
        if self.is_pinhole or not len(pixels):
            return (pixels - (self.cx, self.cy)) / (self.fx, self.fy)
        # Newton's method on `pixels`, which serves all three lens models and converges where they are strong.
        rays, step = (pixels - (self.cx, self.cy)) / (self.fx, self.fy), 1e-6
        with np.errstate(all="ignore"):
            for _ in range(12):
                here = self.pixels(rays)
                error = pixels - here
                if np.abs(error).max() < 1e-4:
                    break
                (a, c), (b, d) = (((self.pixels(rays + move) - here) / step).T for move in step * np.eye(2))
                move = np.stack([d * error[:, 0] - b * error[:, 1], a * error[:, 1] - c * error[:, 0]], 1)
                rays = rays + move / (a * d - b * c)[:, None]
            rays[~(np.abs(error).max(1) < 0.05)] = np.nan
        return rays

    def pixels(self, rays: np.ndarray) -> np.ndarray:
        """(..., 2) rays to (..., 2) pixels."""
        x, y = rays[..., 0], rays[..., 1]
        if self.fisheye:
            radius = np.maximum(np.hypot(x, y), 1e-12)
            angle = np.arctan(radius)
            gain = angle * np.polyval([*self.distortion[::-1], 1], angle**2) / radius
            x, y = x * gain, y * gain
        elif self.distortion:
            k1, k2, p1, p2, k3, k4, k5, k6 = self.coefficients(8)
            r2 = x * x + y * y
            gain = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
            x, y = (
                x * gain + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
                y * gain + 2 * p2 * x * y + p1 * (r2 + 2 * y * y),
            )
        return np.stack([x * self.fx + self.cx, y * self.fy + self.cy], -1)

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
