"""Random materials and ready-made models. Textures are slow to draw, so scenes share a stock that changes slowly."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from defeat_ros.tools.rendering import patterns, textures
from defeat_ros.tools.rendering.library import Library
from defeat_ros.tools.rendering.materials import Colour, Material, Texture
from defeat_ros.tools.rendering.model import Model

T = TypeVar("T")
_STOCK = 10
"""Textures kept of each pattern."""
_RENEWAL = 0.02
"""The chance that a texture is drawn anew."""
_PHOTOGRAPHED = 0.3
"""The share of surfaces that take a texture from the library, where it has one."""
_PATTERNS: dict[str, Callable[[np.random.Generator], np.ndarray]] = {
    "plaster": lambda rng: patterns.mottle(rng, 0.003, 0.02),
    "concrete": lambda rng: patterns.mottle(rng, 0.03, 0.07, 0.8),
    "carpet": lambda rng: patterns.mottle(rng, 0.03, 0.1, 1.3),
    "grass": lambda rng: patterns.mottle(rng, 0.12, 0.22, 1.05),
    "asphalt": patterns.asphalt,
    "books": patterns.books,
    "bricks": patterns.bricks,
    "cloth": patterns.cloth,
    "leaves": patterns.leaves,
    "ornament": patterns.ornament,
    "paving": patterns.paving,
    "pleats": patterns.pleats,
    "poster": patterns.poster,
    "railings": patterns.railings,
    "tiles": patterns.tiles,
    "veneer": patterns.veneer,
    "window": patterns.window,
    "wood": patterns.wood,
}
_MIRRORED = ("plaster", "concrete", "carpet", "grass", "asphalt", "cloth", "veneer")
WHITE = (255, 255, 255)


class Palette:
    def __init__(self, rng: np.random.Generator, library: Library | None = None) -> None:
        self.rng = rng
        self._library = library or Library()
        self._stock: dict[str, list[Texture]] = defaultdict(list)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick(self, choices: Sequence[T]) -> T:
        return choices[int(self.rng.random() * len(choices))]

    def ready_made(self, kind: str, share: float = 1.0) -> Model | None:
        """A model from the library, on this share of calls, if it has any of the kind."""
        models = self._library.models.get(kind)
        return self.pick(models) if models and self.chance(share) else None

    def texture(self, pattern: str) -> Texture:
        stock = self._stock[pattern]
        if not stock or self.chance(max(_RENEWAL, 0.5 - len(stock) / _STOCK)):
            stock.append(Texture(_PATTERNS[pattern](self.rng), pattern in _MIRRORED))
            del stock[:-_STOCK]
        return self.pick(stock)

    def surface(self, pattern: str, colour: Colour = WHITE, tile: float = 0.0, gloss: float = 0.0) -> Material:
        if (photographs := self._library.textures.get(pattern)) and self.chance(_PHOTOGRAPHED):
            return Material(self.colour(190, 255, 6), self.pick(photographs), tile / 2, gloss)
        return Material(colour, self.texture(pattern), tile, gloss)

    def colour(self, low: float = 30, high: float = 230, tint: float = 25) -> Colour:
        return textures.colour(self.rng, low, high, tint)

    def pale(self) -> Colour:
        """Of walls: mostly white to beige."""
        if self.chance(0.2):
            return self.colour(130, 230, 22)
        return np.array(self.colour(205, 255, 4)) - self.rng.random() * np.array([0, 12, 35])

    def brown(self) -> Colour:
        return self.rng.uniform(80, 245) * (1 - self.rng.uniform(0.5, 1.3) * np.array([0, 0.26, 0.5]))

    def green(self) -> Colour:
        return self.rng.uniform(75, 150) * self.rng.uniform([0.6, 0.95, 0.35], [1.0, 1.05, 0.62])

    def plastic(self) -> Material:
        return Material(self.colour(25, 245, self.pick([3, 8, 50])), gloss=self.rng.uniform(0, 0.5))

    def fabric(self) -> Material:
        pattern = self.pick(["cloth", "cloth", "carpet", "ornament"])
        return self.surface(pattern, self.colour(45, 250, self.pick([6, 15, 35])), self.rng.uniform(0.4, 1))

    def board(self) -> Material:
        """What furniture is made of."""
        if self.chance(0.55):
            return self.surface("veneer", self.brown(), 0.8, self.rng.uniform(0.1, 0.45))
        return Material(self.pale() if self.chance(0.7) else self.colour(30, 150, 8), gloss=self.rng.uniform(0, 0.4))
