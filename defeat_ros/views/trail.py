"""A whole trajectory in bounded memory."""

from __future__ import annotations

from typing import Generic, TypeVar

Item = TypeVar("Item")
_MOST = 400


class Trail(Generic[Item]):
    """When it is full, every other item goes."""

    def __init__(self) -> None:
        self.items: list[Item] = []
        """Evenly spaced, and then the latest."""
        self._kept: list[Item] = []
        self._count, self._stride = 0, 1

    def add(self, item: Item) -> None:
        self.items = [*self._kept, item]
        if self._count % self._stride == 0:
            self._kept = self.items
        if len(self._kept) > _MOST:
            self._kept, self._stride = self._kept[::2], 2 * self._stride
        self._count += 1
