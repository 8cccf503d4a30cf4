"""What surfaces are made of, and what they count as."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from defeat_ros.data import Label

OTHER, GROUND, SKY, CAN_MOVE = map(int, Label)
"""As plain numbers, which compiled code can take."""

Colour = Sequence[float] | np.ndarray
"""Red, green and blue in 0..255, gamma-encoded."""


class Texture:
    """A mip-mapped uint8 RGB or RGBA image, square with a side that is a power of two.

    `texels` is (N, 4): the image row by row, then each half size down to one texel. Alpha below a half cuts holes.
    """

    def __init__(self, image: np.ndarray, mirrored: bool = False) -> None:
        if image.shape[2] == 3:
            image = cv2.cvtColor(image, cv2.COLOR_RGB2RGBA)
        self.side = len(image)
        self.mirrored = mirrored
        self.has_holes = bool(image[..., 3].min() < 128)
        levels = [image]
        while len(levels[-1]) > 1:
            levels.append(cv2.resize(levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
        self.texels = np.concatenate([level.reshape(-1, 4) for level in levels])


@dataclass(frozen=True, eq=False)
class Material:
    colour: Colour = (255, 255, 255)
    """Multiplies the texture."""
    texture: Texture | None = None
    tile: float = 0.0
    """Metres that the texture spans, projected along the part's axes. At 0, the mesh's own coordinates place it."""
    gloss: float = 0.0
    """From 0 for chalk to 1 for glass."""
    glow: float = 0.0
    """Light given off, as a multiple of the colour."""
    repeats: tuple[float, float] = (1.0, 1.0)
    """Multiplies the mesh's own texture coordinates."""


GLASS = Material((30, 36, 42), gloss=1.0)
RUBBER = Material((32, 32, 34), gloss=0.1)
STEEL = Material((165, 168, 172), gloss=0.6)
