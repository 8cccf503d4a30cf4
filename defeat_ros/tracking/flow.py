"""Pyramidal Lucas-Kanade: where a place of an earlier image has gone, under a known change of its shape."""

from __future__ import annotations

import numpy as np

from defeat_ros.runtime.compiled import compiled, inlined
from defeat_ros.tracking.pyramid import Pyramid, is_sane, new_scratch, sample_patch, square_grid

_SIDE = 8
_COUNT = _SIDE**2
_GRID, _FRAMED_GRID = square_grid(_SIDE, 1.0), square_grid(_SIDE + 2, 1.0)
_MOST_STEPS = 5
_SETTLED = np.float32(0.15)
"""Pixels of a level. The next level, or the alignment of the patch, does the rest."""
_DAMPING = np.float32(4.0)
"""Squared grey levels a pixel, summed over a patch. It keeps one on an edge from sliding along it."""
_ZERO, _HALF, _ONE, _SHARE = np.float32(0), np.float32(0.5), np.float32(1), np.float32(1 / _COUNT)


@inlined
def _template(framed: np.ndarray, template: np.ndarray) -> tuple[np.float32, np.float32, np.float32, np.float32]:
    """Fills in the values and their two gradients, each less its mean. Gives their Hessian and the values' energy."""
    for row in range(_SIDE):
        for column in range(_SIDE):
            centre, each = (row + 1) * (_SIDE + 2) + column + 1, row * _SIDE + column
            template[0, each] = framed[centre]
            template[1, each] = _HALF * (framed[centre + 1] - framed[centre - 1])
            template[2, each] = _HALF * (framed[centre + _SIDE + 2] - framed[centre - _SIDE - 2])
    for part in range(3):
        total = _ZERO
        for each in range(_COUNT):
            total += template[part, each]
        for each in range(_COUNT):
            template[part, each] -= total * _SHARE
    xx, xy, yy, energy = _DAMPING, _ZERO, _DAMPING, _DAMPING
    for each in range(_COUNT):
        xx += template[1, each] * template[1, each]
        xy += template[1, each] * template[2, each]
        yy += template[2, each] * template[2, each]
        energy += template[0, each] * template[0, each]
    return xx, xy, yy, energy


@inlined
def _compare(patch: np.ndarray, template: np.ndarray, energy: np.float32) -> tuple[np.float32, np.float32, np.float32]:
    """The gradient of the mismatch by x and y, whatever the exposure, and the correlation."""
    total = _ZERO
    for each in range(_COUNT):
        total += patch[each]
    own, product, by_x, by_y, template_x, template_y = _DAMPING, _ZERO, _ZERO, _ZERO, _ZERO, _ZERO
    for each in range(_COUNT):
        value = patch[each] - total * _SHARE
        own += value * value
        product += value * template[0, each]
        by_x += value * template[1, each]
        by_y += value * template[2, each]
        template_x += template[0, each] * template[1, each]
        template_y += template[0, each] * template[2, each]
    gain = np.sqrt(energy / own)
    return gain * by_x - template_x, gain * by_y - template_y, product * gain / energy


@compiled
def _follow(
    before: Pyramid,
    after: Pyramid,
    places: tuple[np.ndarray, ...],
    pixels: np.ndarray,
    correlations: np.ndarray,
) -> None:
    origins, shapes, levels = places
    scratch, template = new_scratch(_FRAMED_GRID.shape[1]), np.empty((3, _COUNT), np.float32)
    patch = np.empty(_FRAMED_GRID.shape[1], np.float32)
    for index in range(len(origins)):
        x, y = np.float32(pixels[index, 0]), np.float32(pixels[index, 1])
        xx, xy = np.float32(shapes[index, 0, 0]), np.float32(shapes[index, 0, 1])
        yx, yy = np.float32(shapes[index, 1, 0]), np.float32(shapes[index, 1, 1])
        for level in range(min(levels[index], len(after.levels) - 1), 0, -1):
            size = np.float32(1 << level)
            source = xx, xy, np.float32(origins[index, 0]) / size, yx, yy, np.float32(origins[index, 1]) / size
            if not is_sane(source):
                break
            sample_patch(before, level, source, _FRAMED_GRID, scratch, patch)
            across, mixed, down, energy = _template(patch, template)
            for _ in range(_MOST_STEPS):
                target = _ONE, _ZERO, x / size, _ZERO, _ONE, y / size
                if not is_sane(target):
                    break
                sample_patch(after, level, target, _GRID, scratch, patch)
                by_x, by_y, correlations[index] = _compare(patch, template, energy)
                determinant = across * down - mixed * mixed
                step_x, step_y = (
                    (down * by_x - mixed * by_y) / determinant,
                    (across * by_y - mixed * by_x) / determinant,
                )
                x, y = x - size * step_x, y - size * step_y
                if abs(step_x) + abs(step_y) < _SETTLED:
                    break
        pixels[index, 0], pixels[index, 1] = x, y


def follow(
    before: Pyramid, after: Pyramid, origins: np.ndarray, shapes: np.ndarray, guesses: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The (N, 2) pixels of `after` that show the `origins` of `before`, and the correlation of each.

    `shapes` (N, 2, 2) map offsets in `after` to offsets in `before`. Each search starts at its guess, on its level.
    """
    pixels, correlations = guesses.copy(), np.zeros(len(guesses), np.float32)
    _follow(before, after, (origins, shapes, levels), pixels, correlations)
    return pixels, correlations
