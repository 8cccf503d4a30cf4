"""Procedural textures: (side, side, 3) uint8 RGB."""

from __future__ import annotations

import cv2
import numpy as np


def clouds(rng: np.random.Generator, side: int, roughness: float = 0.75) -> np.ndarray:
    """(side, side) noise of unit deviation with detail at every scale."""
    total = np.zeros((side, side), np.float32)
    for octave in range(2, side.bit_length() - 1):
        coarse = rng.standard_normal((2**octave, 2**octave), np.float32)
        total += roughness**octave * cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)
    return total / total.std()


def _weathered(image: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    return np.clip(image * (1 + strength * clouds(rng, len(image))[..., None]), 0, 255).astype(np.uint8)


def colour(rng: np.random.Generator, low: float = 30, high: float = 230, tint: float = 25) -> list[float]:
    return np.clip(rng.uniform(low, high) + rng.normal(0, tint, 3), 0, 255).tolist()


def grain(rng: np.random.Generator, side: int, base: list[float], strength: float) -> np.ndarray:
    """One colour with fine mottling: asphalt, grass or plaster."""
    noise = clouds(rng, side, roughness=0.95)[..., None]
    return np.clip(np.array(base) * (1 + strength * noise), 0, 255).astype(np.uint8)


def collage(rng: np.random.Generator, side: int, shapes: int = 1500) -> np.ndarray:
    """Overlapping shapes and lettering whose sizes follow a power law, as the contents of photographs do."""
    image = np.full((side, side, 3), colour(rng), np.uint8)
    radii = np.minimum(side / 100 / np.sqrt(rng.uniform(0, 1, shapes) + 1e-4), side / 4)
    for radius in radii:
        centre, kind, paint = rng.uniform(0, side, 2), rng.random(), colour(rng, 0, 255)
        x, y = centre.astype(int).tolist()
        if kind < 0.3:
            axes = int(radius), int(radius * rng.uniform(0.2, 1))
            cv2.ellipse(image, (x, y), axes, rng.uniform(0, 180), 0, 360, paint, -1, cv2.LINE_AA)
        elif kind < 0.9:
            corners = centre + rng.normal(0, radius, (rng.integers(3, 6), 2))
            cv2.fillPoly(image, [corners.astype(np.int32)], paint, cv2.LINE_AA)
        else:
            word = "".join(map(chr, rng.integers(48, 123, 4)))
            cv2.putText(image, word, (x, y), cv2.FONT_HERSHEY_SIMPLEX, radius / 16, paint, 2, cv2.LINE_AA)
    return _weathered(image, rng, 0.12)


def facade(rng: np.random.Generator, side: int) -> np.ndarray:
    """A wall with rows of windows, no two alike."""
    image = grain(rng, side, colour(rng, 110, 220), 0.08)
    cell = side // int(rng.integers(3, 6))
    frame = colour(rng, 170, 250, 5)
    for top in range(cell // 4, side - cell // 2, cell):
        for left in range(cell // 4, side - cell // 2, cell):
            right, bottom = left + cell // 2, top + int(cell * 0.6)
            cv2.rectangle(image, (left, top), (right, bottom), colour(rng, 15, 80, 10), -1)
            cv2.rectangle(image, (left, top), (right, int(rng.integers(top, bottom))), colour(rng), -1)
            cv2.rectangle(image, (left, top), (right, bottom), frame, max(1, cell // 30))
    return _weathered(image, rng, 0.08)
