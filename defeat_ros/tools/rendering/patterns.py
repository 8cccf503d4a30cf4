"""Textures that repeat, as uint8 RGB or RGBA. Most are light grey, and take their colour from the material."""

from __future__ import annotations

import cv2
import numpy as np

from defeat_ros.tools.rendering.textures import clouds, collage, colour

SIDE = 256
_LIGHT = 225


def _image(brightness: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(np.clip(_LIGHT * brightness, 0, 255).astype(np.uint8), cv2.COLOR_GRAY2RGB)


def mottle(rng: np.random.Generator, low: float, high: float, roughness: float = 0.9) -> np.ndarray:
    return _image(1 + rng.uniform(low, high) * clouds(rng, SIDE, roughness))


def _courses(
    rng: np.random.Generator, rows: int, columns: int, stagger: float, spread: float, joint: float
) -> np.ndarray:
    """The brightness of a bond of blocks."""
    y, x = np.mgrid[:SIDE, :SIDE]
    row = y * rows // SIDE
    x = (x + (row * stagger * SIDE / columns).astype(int)) % SIDE
    blocks = rng.normal(1, spread, (rows, columns))[row, x * columns // SIDE]
    return np.where((y * rows % SIDE < rows) | (x * columns % SIDE < columns), joint, blocks)


def _streaks(rng: np.random.Generator) -> np.ndarray:
    return cv2.resize(rng.standard_normal((SIDE // 2, 6)), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)


def veneer(rng: np.random.Generator) -> np.ndarray:
    return _image((1 + rng.uniform(0.02, 0.07) * _streaks(rng) + 0.03 * clouds(rng, SIDE)).T)


def wood(rng: np.random.Generator) -> np.ndarray:
    boards = _courses(rng, int(rng.choice([8, 16])), int(rng.integers(1, 4)), 0.37, rng.uniform(0.03, 0.1), 0.75)
    return _image(boards * (1 + 0.045 * _streaks(rng)))


def tiles(rng: np.random.Generator) -> np.ndarray:
    blocks = _courses(rng, 4, 4, rng.choice([0, 0, 0.5]), rng.uniform(0, 0.05), rng.uniform(0.5, 0.85))
    return _image(blocks * (1 + rng.uniform(0, 0.04) * clouds(rng, SIDE)))


def bricks(rng: np.random.Generator) -> np.ndarray:
    return _image(_courses(rng, 24, 8, 0.5, 0.09, rng.uniform(0.6, 1.3)) * (1 + 0.05 * clouds(rng, SIDE)))


def paving(rng: np.random.Generator) -> np.ndarray:
    count = int(rng.choice([2, 4, 8]))
    return _image(
        _courses(rng, count * int(rng.integers(1, 3)), count, 0.5, 0.04, 0.65) + 0.05 * clouds(rng, SIDE, 0.9)
    )


def asphalt(rng: np.random.Generator) -> np.ndarray:
    side = 2 * SIDE
    image = _image(1 + rng.uniform(0.02, 0.06) * clouds(rng, side, 0.7) + rng.normal(0, 0.045, (side, side)))
    marks = np.zeros_like(image)
    for _ in range(rng.poisson(1.5)):
        corner = rng.integers(0, side, 2)
        cv2.rectangle(marks, corner.tolist(), (corner + rng.integers(20, 200, 2)).tolist(), colour(rng, 8, 30, 0), -1)
    for _ in range(rng.poisson(3)):
        crack = rng.uniform(0, side, 2) + np.cumsum(rng.normal(rng.normal(0, 4, 2), 5, (30, 2)), 0)
        cv2.polylines(marks, [crack.astype(np.int32)], False, colour(rng, 25, 70, 0), 1, cv2.LINE_AA)
    return cv2.subtract(image, marks)


def cloth(rng: np.random.Generator) -> np.ndarray:
    """Creased, and at times striped or checked."""
    stripes = np.sign(np.sin(np.arange(SIDE) * 2 * np.pi * rng.integers(4, 16) / SIDE)) - 1
    across, down = rng.uniform(0.04, 0.2) * (rng.random(2) < 0.25)
    return _image(1 + 0.06 * clouds(rng, SIDE, 0.7) + across * stripes + down * stripes[:, None])


def pleats(rng: np.random.Generator) -> np.ndarray:
    folds = cv2.resize(rng.standard_normal((2, 40)), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    return _image(0.95 + 0.1 * folds)


def books(rng: np.random.Generator) -> np.ndarray:
    """A metre of spines, with gaps above them."""
    image, left = np.zeros((SIDE, SIDE, 4), np.uint8), 0
    while left < SIDE:
        right, top = left + int(rng.integers(4, 14)), int(rng.integers(0, 90))
        image[top:, left:right] = [*colour(rng, 30, 220, 30), 255]
        image[top + 30 : top + int(rng.integers(30, 130)), left + 2 : right - 2, :3] = colour(rng)
        image[top:, left, :3] //= 3
        left = right
    return image


def leaves(rng: np.random.Generator) -> np.ndarray:
    """A spray of leaves, cut out."""
    image = np.full((SIDE // 2, SIDE // 2, 4), (170, 170, 170, 0), np.uint8)
    size = rng.uniform(2.5, 5)
    for twig in rng.uniform(0.13, 0.37, (12, 2)) * SIDE:
        for x, y in np.clip(rng.normal(twig, 10, (int(500 / size**2), 2)), 5, SIDE // 2 - 5).astype(int).tolist():
            paint = [*colour(rng, 110, 255, 8), 255]
            cv2.ellipse(image, (x, y), (int(size), int(size * 0.6)), rng.uniform(0, 180), 0, 360, paint, -1)
    return image


def railings(rng: np.random.Generator) -> np.ndarray:
    image = np.full((SIDE, SIDE, 4), (_LIGHT, _LIGHT, _LIGHT, 0), np.uint8)
    image[:, np.arange(SIDE) % 32 < rng.choice([6, 12, 24]), 3] = 255
    image[20:36, :, 3] = image[200:216, :, 3] = 255
    return image


def window(rng: np.random.Generator) -> np.ndarray:
    """From the street: a frame, dark panes, and blinds."""
    image = (mottle(rng, 0.1, 0.3, 0.5) * np.array(colour(rng, 30, 100, 5)) / 255).astype(np.uint8)
    if rng.random() < 0.5:
        image[: rng.integers(30, 200)] = colour(rng, 110, 200, 6)
    frame = colour(rng, 200, 250, 3) if rng.random() < 0.7 else colour(rng, 30, 90, 8)
    for x in np.linspace(0, SIDE, rng.integers(2, 5)).astype(int).tolist():
        cv2.line(image, (x, 0), (x, SIDE), frame, 16)
    for y in (0, SIDE, int(rng.choice([0, SIDE // 3, SIDE // 2]))):
        cv2.line(image, (0, y), (SIDE, y), frame, 12)
    return image


def poster(rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.6:
        return collage(rng, SIDE, int(rng.integers(20, 250)))
    image, ink = np.full((SIDE, SIDE, 3), colour(rng, 200, 250, 15), np.uint8), colour(rng, 0, 90, 40)
    step = int(rng.integers(14, 70))
    for y in range(step + 10, SIDE - 10, step):
        words = "".join(map(chr, rng.integers(97, 123, rng.integers(3, 400 // step + 1))))
        cv2.putText(image, words, (18, y), cv2.FONT_HERSHEY_SIMPLEX, step / 36, ink, 1 + step // 25, cv2.LINE_AA)
    return image


def ornament(rng: np.random.Generator) -> np.ndarray:
    """For rugs, bedding and wallpaper: a motif, mirrored."""
    motif = collage(rng, SIDE // 2, 150).astype(np.float32)
    motif = _LIGHT + rng.uniform(0.15, 0.7) * (motif - 190)
    motif = np.concatenate([motif, motif[::-1]])
    return np.clip(np.concatenate([motif, motif[:, ::-1]], 1), 0, 255).astype(np.uint8)
