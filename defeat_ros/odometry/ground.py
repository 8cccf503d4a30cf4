"""The camera's height above the ground, in the map's unit, by aligning the ground between two views."""

from __future__ import annotations

import cv2
import numpy as np

from defeat_ros.geometry.camera import homogeneous, pixel_grid
from defeat_ros.geometry.images import sample
from defeat_ros.odometry.types import Baseline, View

_REACH, _HALF_WIDTH = 9.0, 1.2
"""The stretch of ground that is used, in camera heights."""
_MOST_POINTS = 3000
_TILT_DEVIATION = 0.01
_MOST_TILT = np.radians(8)


def _texture(view: View, blur: float, top: int) -> np.ndarray:
    """Detail of about this size, at even contrast, so that exposure and shadows' edges do not decide; 0 above `top`."""
    grey, texture = view.grey[top:].astype(np.float32), np.zeros(view.grey.shape, np.float32)
    side = (int(8 * blur) | 1,) * 2
    detail = cv2.GaussianBlur(grey, (0, 0), blur) - cv2.blur(grey, side)
    texture[top:] = detail / (cv2.blur(np.abs(detail), side) + 1.0)
    return texture


class _Alignment:
    """A plane is the vector m with nearness = m · ray, in the later view: its normal over its distance."""

    def __init__(self, baseline: Baseline, rays: np.ndarray, pixels: np.ndarray, blur: float) -> None:
        self._earlier, self._rays, self._shift = baseline.earlier, rays, baseline.earlier_from_later[:3, 3]
        self._turned = rays @ baseline.earlier_from_later[:3, :3].T
        top = max(0, int(pixels[:, 1].min() - 0.2 * baseline.later.camera.height))
        self._image = _texture(baseline.earlier, blur, top)
        self._wanted = sample(_texture(baseline.later, blur, top), pixels)

    def pixels(self, planes: np.ndarray) -> np.ndarray:
        points = self._turned + (planes @ self._rays.T)[..., None] * self._shift
        return self._earlier.camera.pixels(points[..., :2] / np.maximum(points[..., 2:], 1e-3))

    def correlation(self, planes: np.ndarray) -> np.ndarray:
        pixels = self.pixels(planes)
        seen = sample(self._image, pixels) * self._earlier.camera.contains(pixels, 2)
        return seen @ self._wanted / (np.linalg.norm(seen, axis=-1) * np.linalg.norm(self._wanted) + 1e-6)

    def refine(self, plane: np.ndarray, down: np.ndarray) -> tuple[np.ndarray, float]:
        """Gauss-Newton, with the normal held softly at `down`. Also the relative deviation of the height."""
        across = np.eye(3) - np.outer(down, down)
        for _ in range(6):
            length = np.linalg.norm(plane)
            pixels, nudged = self.pixels(np.stack([plane, 1.001 * plane]))
            motion = (nudged - pixels) * 1000
            speed = np.hypot(*motion.T) + 1e-9
            half = motion / (2 * speed[:, None])
            seen, ahead, behind = sample(self._image, np.stack([pixels, pixels + half, pixels - half]))
            error = seen - self._wanted
            jacobian = ((ahead - behind) * speed / (self._rays @ plane))[:, None] * self._rays
            # Neighbouring pixels share their errors, so about one in thirty counts.
            weight = self._earlier.sees(pixels, 2) / (0.5**2 + error**2) / 30
            stiffness = across / (_TILT_DEVIATION * length) ** 2
            hessian = (jacobian.T * weight) @ jacobian + stiffness + np.eye(3) / length**2
            plane = plane - 1.25 * np.linalg.solve(hessian, jacobian.T @ (weight * error) + stiffness @ plane)
        return plane, float(np.sqrt(down @ np.linalg.solve(hessian, down)) / length)


def measure_height(
    baseline: Baseline, down: np.ndarray, scene_depth: float, learnt: bool
) -> tuple[float, float] | None:
    """The height and its relative deviation, or None if no level ground shows.

    `down` is the rough direction in the optical frame. A vehicle moves along the ground, which refines it.
    PoseNet's motion is too rough to align with, but it is in the unit of the `learnt` depth, which gives the plane.
    """
    motion, later, camera = baseline.earlier_from_later, baseline.later, baseline.later.camera
    length = np.linalg.norm(motion[:3, 3])
    if length < 0.01 * scene_depth:
        return None
    travel = motion[:3, :3].T @ motion[:3, 3] / length
    if abs(down @ travel) > 0.8:
        return None
    down = down - (down @ travel) * travel
    down /= np.linalg.norm(down)

    pixels = pixel_grid((camera.width // 3, camera.height // 3)).reshape(-1, 2) * 3
    rays = homogeneous(camera.rectified().rays(pixels))
    drop, side = rays @ down, np.cross(down, [0, 0, 1])
    on_ground = np.flatnonzero(
        (np.abs(rays @ side) <= _HALF_WIDTH * drop * np.linalg.norm(side))
        & (_REACH * drop > np.linalg.norm(rays, axis=1))
    )
    rays = rays[on_ground[:: len(on_ground) // _MOST_POINTS + 1]]
    pixels = camera.pixels(rays[:, :2])
    visible = later.sees(pixels, 4)
    if visible.sum() < 200:
        return None
    rays, pixels = rays[visible], pixels[visible]

    fit = _fit_to_learnt(later, rays, down) if learnt else _fit_to_images(baseline, rays, pixels, down, scene_depth)
    if fit is None:
        return None
    height = 1 / float(np.linalg.norm(fit[0]))
    return (height, fit[1]) if fit[0] @ down * height > np.cos(_MOST_TILT) and fit[1] < 0.1 else None


def _fit_to_learnt(view: View, rays: np.ndarray, down: np.ndarray) -> tuple[np.ndarray, float]:
    """The free fit only shows whether the ground is level: a small false tilt would be a large error of height."""
    nearness = view.learnt_nearness(rays[:, :2])
    plane = np.linalg.lstsq(rays, nearness, rcond=None)[0]
    length = np.median(nearness / (rays @ down))
    return plane * length / np.linalg.norm(plane), float(np.hypot(0.05, np.std(rays @ plane / nearness)))


def _fit_to_images(
    baseline: Baseline, rays: np.ndarray, pixels: np.ndarray, down: np.ndarray, scene_depth: float
) -> tuple[np.ndarray, float] | None:
    coarse, fine = _Alignment(baseline, rays[::3], pixels[::3], 2.5), _Alignment(baseline, rays, pixels, 1.0)
    candidates = down / (scene_depth * np.geomspace(0.015, 1.5, 120))[:, None]
    plane = coarse.refine(candidates[coarse.correlation(candidates).argmax()], down)[0]
    plane, deviation = fine.refine(plane, down)
    return (plane, deviation) if fine.correlation(plane[None])[0] > 0.35 else None
