"""The camera's height above the ground, in the map's unit, by aligning the ground between two keyframes.

A *plane* is its normal over its distance in the later view, so that a ray's inverse depth is plane · ray.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import cv2
import numpy as np

from defeat_ros.geometry.camera import Camera, homogeneous, pixel_grid
from defeat_ros.geometry.images import sample
from defeat_ros.geometry.lens import project
from defeat_ros.geometry.vectors import dot, plus, row
from defeat_ros.mapping.tuning import GROUND
from defeat_ros.runtime.compiled import compiled
from defeat_ros.tracking.view import View

_STRIDE = 3
"""Pixels between the places that are considered, and fine points for each coarse one."""
_MARGIN = 4
"""Pixels."""
_LOOK_BACK = 0.2
"""The share of the image above the stretch of ground in which the next keyframe may look for it."""


class Height(NamedTuple):
    value: float
    deviation: float
    """Relative."""


class Ground:
    """The stretch of ground ahead in one keyframe. `down` is its rough direction in the optical frame."""

    def __init__(self, view: View, down: np.ndarray) -> None:
        rays, pixels = _stretch_ahead(view.camera, tuple(down.round(2)))
        visible = view.sees(pixels, _MARGIN)
        self.view, self.down, self.rays, self.pixels = view, down, rays[visible], pixels[visible]

    @functools.cached_property
    def textures(self) -> list[np.ndarray]:
        """For each blur: detail of about that size at even contrast, so that exposure and shadows' edges do not decide.

        They are NaN far above the stretch, and on the robot's body.
        """
        top = max(0, int(self.pixels[:, 1].min() - _LOOK_BACK * self.view.camera.height))
        grey, textures = self.view.grey[top:].astype(np.float32), []
        for blur in GROUND.blurs:
            side, texture = (int(8 * blur) | 1,) * 2, np.empty(self.view.grey.shape, np.float32)
            detail = cv2.GaussianBlur(grey, (int(5 * blur) | 1,) * 2, blur) - cv2.blur(grey, side)
            texture[:top], texture[top:] = np.nan, detail / (cv2.blur(np.abs(detail), side) + 1)
            if self.view.usable is not None:
                texture[~self.view.usable] = np.nan
            textures.append(texture)
        return textures


@functools.lru_cache(maxsize=4)
def _stretch_ahead(camera: Camera, down: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Its (N, 3) rays, and their pixels."""
    pixels = pixel_grid((camera.width // _STRIDE, camera.height // _STRIDE)).reshape(-1, 2) * _STRIDE
    rays = homogeneous(camera.rectified().rays(pixels))
    drop, side = rays @ down, np.cross(down, [0, 0, 1])
    is_ahead = np.abs(rays @ side) <= GROUND.half_width * drop * np.linalg.norm(side)
    rays = rays[is_ahead & (GROUND.reach * drop > np.linalg.norm(rays, axis=1))]
    rays = rays[:: len(rays) // GROUND.most_points + 1]
    return rays, camera.pixels(rays[:, :2])


@compiled
def _warp(
    texture: np.ndarray,
    lens: np.ndarray,
    turned: np.ndarray,
    shift: tuple[float, float, float],
    inverse_depths: np.ndarray,
    values: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """The earlier `texture` where the later rays land at (C, N) inverse depths, and its change with those; else 0."""
    height, width = texture.shape
    for candidate in range(inverse_depths.shape[0]):
        for index in range(inverse_depths.shape[1]):
            point = plus(row(turned, index), shift, inverse_depths[candidate, index])
            u, v, by_u, by_v = project(lens, point)
            if not (point[2] > 0 and 0 <= u < width - 1 and 0 <= v < height - 1):
                continue
            x, y = int(u), int(v)
            upper_slope, lower_slope = texture[y, x + 1] - texture[y, x], texture[y + 1, x + 1] - texture[y + 1, x]
            upper, lower = texture[y, x] + (u - x) * upper_slope, texture[y + 1, x] + (u - x) * lower_slope
            if np.isfinite(upper + lower):
                values[candidate, index] = upper + (v - y) * (lower - upper)
                across = upper_slope + (v - y) * (lower_slope - upper_slope)
                slopes[candidate, index] = across * dot(by_u, shift) + (lower - upper) * dot(by_v, shift)


class _Alignment:
    """Of every `stride`-th point of the later ground, in one of the textures."""

    def __init__(
        self, earlier: Ground, later: Ground, earlier_from_later: np.ndarray, texture: int, stride: int
    ) -> None:
        self._texture, self._lens, self._rays = earlier.textures[texture], later.view.camera.lens, later.rays[::stride]
        self._turned, self._shift = self._rays @ earlier_from_later[:3, :3].T, tuple(earlier_from_later[:3, 3])
        self._wanted = np.nan_to_num(sample(later.textures[texture], later.pixels[::stride]))

    def _warped(self, planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, slopes = np.zeros((2, len(planes), len(self._rays)))
        _warp(self._texture, self._lens, self._turned, self._shift, planes @ self._rays.T, values, slopes)
        return values, slopes

    def correlations(self, planes: np.ndarray) -> np.ndarray:
        seen = self._warped(planes)[0]
        return seen @ self._wanted / (np.sqrt(np.einsum("cn,cn->c", seen, seen)) * np.linalg.norm(self._wanted) + 1e-6)

    def refine(self, plane: np.ndarray, down: np.ndarray) -> tuple[np.ndarray, float]:
        """Gauss-Newton, with the normal held softly at `down`. Also the relative deviation of the height."""
        across = np.eye(3) - np.outer(down, down)
        for _ in range(GROUND.steps):
            (seen,), (slopes,) = self._warped(plane[None])
            length, errors, jacobian = np.linalg.norm(plane), seen - self._wanted, slopes[:, None] * self._rays
            weights = 1 / (GROUND.mismatch**2 + errors**2) / GROUND.correlated_pixels
            stiffness = across / (GROUND.tilt_deviation * length) ** 2
            hessian = (jacobian.T * weights) @ jacobian + stiffness + np.eye(3) / length**2
            gradient = jacobian.T @ (weights * errors) + stiffness @ plane
            plane = plane - GROUND.overshoot * np.linalg.solve(hessian, gradient)
        return plane, float(np.sqrt(down @ np.linalg.solve(hessian, down)) / length)


def measure_height(
    earlier: Ground, later: Ground, earlier_from_later: np.ndarray, scene_depth: float, map_from_learnt: float | None
) -> Height | None:
    """None if no level ground shows. A vehicle moves along the ground, which refines the direction of `down`.

    PoseNet's motion is too rough to align with. For such a step give `map_from_learnt`: the learnt depth is used.
    """
    travel = earlier_from_later[:3, :3].T @ earlier_from_later[:3, 3]
    travel /= np.linalg.norm(travel)
    if (
        abs(later.down @ travel) > GROUND.steepest_travel
        or min(len(earlier.rays), len(later.rays)) < GROUND.least_points
    ):
        return None
    down = later.down - (later.down @ travel) * travel
    down /= np.linalg.norm(down)
    if map_from_learnt is None:
        plane, deviation = _fit_to_images(earlier, later, earlier_from_later, down, scene_depth)
    else:
        plane, deviation = _fit_to_learnt(later, down, map_from_learnt)
    height = 1 / float(np.linalg.norm(plane))
    is_level = plane @ down * height > np.cos(GROUND.most_tilt)
    return Height(height, deviation) if is_level and deviation < GROUND.most_deviation else None


def _fit_to_learnt(ground: Ground, down: np.ndarray, map_from_learnt: float) -> tuple[np.ndarray, float]:
    """The free fit only shows whether the ground is level: a small false tilt would be a large error of height."""
    rays, lengths = ground.rays, np.linalg.norm(ground.rays, axis=1)
    inverse_depths = ground.view.learnt_inverse_distances(rays / lengths[:, None]) * lengths / map_from_learnt
    plane = np.linalg.lstsq(rays, inverse_depths, rcond=None)[0]
    length = np.median(inverse_depths / (rays @ down))
    deviation = np.hypot(GROUND.learnt_deviation, np.std(rays @ plane / inverse_depths))
    return plane * length / np.linalg.norm(plane), float(deviation)


def _fit_to_images(
    earlier: Ground, later: Ground, earlier_from_later: np.ndarray, down: np.ndarray, scene_depth: float
) -> tuple[np.ndarray, float]:
    coarse = _Alignment(earlier, later, earlier_from_later, 0, _STRIDE)
    fine = _Alignment(earlier, later, earlier_from_later, 1, 1)
    candidates = down / (scene_depth * np.geomspace(*GROUND.heights))[:, None]
    plane = coarse.refine(candidates[coarse.correlations(candidates).argmax()], down)[0]
    plane, deviation = fine.refine(plane, down)
    return plane, deviation if fine.correlations(plane[None])[0] > GROUND.least_correlation else np.inf
