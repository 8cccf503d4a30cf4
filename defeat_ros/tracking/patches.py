"""Sub-pixel tracking: each landmark's first patch is aligned to the new image under an affine warp.

Aligning to the first patch, not to the previous frame, keeps a track from sliding as the view changes. The method is
inverse compositional Lucas-Kanade, with brightness and contrast left free.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from defeat_ros.estimation.tables import Table
from defeat_ros.geometry.images import sample
from defeat_ros.runtime.compiled import compiled, inlined
from defeat_ros.tracking.pyramid import Pyramid, Warp, is_sane, new_scratch, sample_patch, square_grid
from defeat_ros.tracking.tuning import PATCHES, PatchTuning

RADIUS = 6.0
"""Pixels."""
_REACH = 5.0
"""Pixels of its level that a patch needs to the image's edge."""
_SIDE = 8
_COUNT = _SIDE**2
_GRID = square_grid(_SIDE, 1.6)
_WEIGHTS = np.exp(-(_GRID**2).sum(0) / (2 * (0.8 * RADIUS) ** 2))
_WEIGHTS /= _WEIGHTS.sum()
_DAMPING = np.diag(np.array([0.2, 0.2, 5e-5] * 2, np.float32))
"""Of the six numbers of a warp. Its shape changes slowly, and is weakly determined."""
_MOST_STEPS = 6
_SETTLED = np.float32(0.03)
"""Pixels."""
_HOPELESS = np.float32(0.4)
"""A correlation at which a patch is given up after its second step."""
_FLAT = np.float32(1e-3)
"""Squared grey levels, added to a patch's variance."""
_NOISE_GAIN = 1.8
"""From the median of what smoothing removes to the standard deviation of white noise."""
_ZERO, _ONE = np.float32(0), np.float32(1)


@dataclass(frozen=True)
class Patches(Table):
    """How each landmark looks."""

    levels: np.ndarray
    """Of the pyramid. Its pixels are those of the other columns."""
    templates: np.ndarray
    """(M, 3, P) float32: the normalised values, and their gradients by x and y."""
    inverse_hessians: np.ndarray
    """(M, 6, 6) float32."""
    sensitivities: np.ndarray
    """(M, 2, 2) the covariance of its place under white noise as strong as the patch itself."""


class Aligned(NamedTuple):
    found: np.ndarray
    pixels: np.ndarray
    shapes: np.ndarray
    """(N, 2, 2) from offsets in the patch to offsets in the image."""
    covariances: np.ndarray
    """(N, 2, 2) of the pixels."""

    @property
    def areas(self) -> np.ndarray:
        return self.shapes[:, 0, 0] * self.shapes[:, 1, 1] - self.shapes[:, 0, 1] * self.shapes[:, 1, 0]


def sharpness(pyramid: Pyramid, pixels: np.ndarray) -> np.ndarray:
    """The gradient around each of (N, 2) pixels in its weakest direction, in grey levels a pixel."""
    return np.sqrt(np.maximum(sample(cv2.cornerMinEigenVal(pyramid.image(1), 5), pixels / 2), 0)) / 4


def cut(pyramid: Pyramid, grey: np.ndarray, pixels: np.ndarray) -> Patches:
    """Small patches follow the scene's points best. One that is faint beside the noise is cut twice as large."""
    noise = _NOISE_GAIN * float(np.median(np.abs(grey[::5, ::5] - pyramid.image(0)[::5, ::5])))
    small, contrasts = _cut(pyramid, 0, pixels)
    is_noisy = noise > PATCHES.most_noise * contrasts
    both = small[~is_noisy] + _cut(pyramid, 1, pixels[is_noisy])[0]
    return both[np.argsort(np.argsort(is_noisy, kind="stable"))]


def cut_surroundings(pyramid: Pyramid, pixels: np.ndarray) -> Patches:
    """Coarse patches, which align from far away."""
    return _cut(pyramid, min(PATCHES.coarse_level, len(pyramid.levels) - 1), pixels)[0]


def _cut(pyramid: Pyramid, level: int, pixels: np.ndarray) -> tuple[Patches, np.ndarray]:
    """With their contrasts."""
    image, points = pyramid.image(level), (pixels[:, None] / 2**level).astype(np.float32) + _GRID.T
    centred = sample(image, points)
    centred -= (centred @ _WEIGHTS)[:, None]
    contrasts = np.sqrt(centred**2 @ _WEIGHTS + _FLAT)[:, None]
    by_x, by_y = (
        sample(image, points + half) - sample(image, points - half) for half in np.eye(2, dtype=np.float32) / 2
    )
    templates = np.stack([centred, by_x, by_y], 1) / contrasts[..., None]

    values, by_warp = templates[:, 0], np.vstack([_GRID, np.ones(_COUNT, np.float32)])
    jacobians = (templates[:, 1:, None] * by_warp).reshape(-1, 6, _COUNT)
    # Brightness and contrast are free, so the parts of a warp that only look like them do not count.
    jacobians -= (jacobians @ _WEIGHTS)[..., None]
    jacobians -= (jacobians @ (values * _WEIGHTS)[..., None]) * values[:, None]
    weighted = jacobians * _WEIGHTS
    inverse_hessians = np.linalg.inv(weighted @ jacobians.transpose(0, 2, 1) + _DAMPING)
    shifts = inverse_hessians[:, 2::3] @ weighted
    sensitivities = shifts @ shifts.transpose(0, 2, 1)
    return Patches(np.full(len(pixels), level), templates, inverse_hessians, sensitivities), contrasts[:, 0]


@inlined
def _compare(patch: np.ndarray, templates: np.ndarray, row: int) -> tuple[np.float32, tuple[np.float32, ...]]:
    """The correlation with a template, and the gradient of the mismatch by the six numbers of the warp."""
    mean = _ZERO
    for each in range(_COUNT):
        mean += _WEIGHTS[each] * patch[each]
    variance, covariance = _FLAT, _ZERO
    for each in range(_COUNT):
        variance += _WEIGHTS[each] * (patch[each] - mean) * (patch[each] - mean)
        covariance += _WEIGHTS[each] * (patch[each] - mean) * templates[row, 0, each]
    gain = _ONE / np.sqrt(variance)
    correlation = covariance * gain
    xx, xy, x, yx, yy, y = _ZERO, _ZERO, _ZERO, _ZERO, _ZERO, _ZERO
    for each in range(_COUNT):
        mismatch = _WEIGHTS[each] * ((patch[each] - mean) * gain - correlation * templates[row, 0, each])
        by_x, by_y = mismatch * templates[row, 1, each], mismatch * templates[row, 2, each]
        xx, xy, x = xx + by_x * _GRID[0, each], xy + by_x * _GRID[1, each], x + by_x
        yx, yy, y = yx + by_y * _GRID[0, each], yy + by_y * _GRID[1, each], y + by_y
    return correlation, (xx, xy, x, yx, yy, y)


@inlined
def _composed(warp: Warp, step: np.ndarray) -> Warp:
    """With the inverse of a small warp, to first order."""
    xx, xy, x, yx, yy, y = warp
    return (
        xx - xx * step[0] - xy * step[3],
        xy - xx * step[1] - xy * step[4],
        x - xx * step[2] - xy * step[5],
        yx - yx * step[0] - yy * step[3],
        yy - yx * step[1] - yy * step[4],
        y - yx * step[2] - yy * step[5],
    )


@inlined
def _covariance(warp: Warp, sensitivities: np.ndarray, row: int, noise: float) -> tuple[float, float, float]:
    """The xx, xy and yy of a patch's place in the image, where its mismatch has the variance `noise`."""
    xx, xy, _, yx, yy, _ = warp
    across, mixed, down = sensitivities[row, 0, 0], sensitivities[row, 0, 1], sensitivities[row, 1, 1]
    return (
        noise * (xx * xx * across + 2 * xx * xy * mixed + xy * xy * down),
        noise * (xx * yx * across + (xx * yy + xy * yx) * mixed + xy * yy * down),
        noise * (yx * yx * across + 2 * yx * yy * mixed + yy * yy * down),
    )


@compiled
def _align(
    pyramid: Pyramid, patches: tuple[np.ndarray, ...], rows: np.ndarray, tuning: PatchTuning, result: Aligned
) -> None:
    levels, templates, inverse_hessians, sensitivities = patches
    found, pixels, shapes, covariances = result
    scratch, patch, step = new_scratch(_COUNT), np.empty(_COUNT, np.float32), np.empty(6, np.float32)
    for index, row in enumerate(rows):
        level, size = levels[row], 1 << levels[row]
        xx, xy, x = (
            np.float32(shapes[index, 0, 0]),
            np.float32(shapes[index, 0, 1]),
            np.float32(pixels[index, 0] / size),
        )
        yx, yy, y = (
            np.float32(shapes[index, 1, 0]),
            np.float32(shapes[index, 1, 1]),
            np.float32(pixels[index, 1] / size),
        )
        warp, correlation = (xx, xy, x, yx, yy, y), _ZERO
        for count in range(_MOST_STEPS):
            if not is_sane(warp) or (count > 1 and correlation < _HOPELESS):
                break
            sample_patch(pyramid, level, warp, _GRID, scratch, patch)
            correlation, gradient = _compare(patch, templates, row)
            for each in range(6):
                total = _ZERO
                for other in range(6):
                    total += inverse_hessians[row, each, other] * gradient[other]
                step[each] = total
            warp = _composed(warp, step)
            if step[2] * step[2] + step[5] * step[5] < _SETTLED * _SETTLED:
                break

        is_near = (warp[2] - x) ** 2 + (warp[5] - y) ** 2 < tuning.most_shift**2
        is_whole = tuning.least_area < warp[0] * warp[4] - warp[1] * warp[3] < tuning.most_area
        right, bottom = pyramid.levels[level, 1] - _REACH, pyramid.levels[level, 2] - _REACH
        is_inside = _REACH - 1 <= warp[2] <= right and _REACH - 1 <= warp[5] <= bottom
        found[index] = is_near and is_whole and is_inside and correlation > tuning.least_correlation
        shapes[index, 0, 0], shapes[index, 0, 1], pixels[index, 0] = warp[0], warp[1], size * warp[2]
        shapes[index, 1, 0], shapes[index, 1, 1], pixels[index, 1] = warp[3], warp[4], size * warp[5]
        noise = 2 * max(1 - float(correlation), 0.0) * (size * tuning.mismatch_gain) ** 2
        across, mixed, down = _covariance(warp, sensitivities, row, noise)
        floor = tuning.least_deviation**2 + tuning.roundness * (across + down)
        covariances[index, 0, 0], covariances[index, 1, 1] = across + floor, down + floor
        covariances[index, 0, 1] = covariances[index, 1, 0] = mixed


def align(pyramid: Pyramid, patches: Patches, rows: np.ndarray, starts: np.ndarray, shapes: np.ndarray) -> Aligned:
    """The `rows` of `patches`, each from a guess of its pixel and shape."""
    result = Aligned(np.empty(len(rows), bool), starts.copy(), shapes.copy(), np.empty((len(rows), 2, 2)))
    _align(pyramid, tuple(vars(patches).values()), rows, PATCHES, result)
    return result
