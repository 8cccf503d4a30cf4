"""The hand-over from the executor to the worker."""

from __future__ import annotations

import threading
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Mailbox(Generic[Item]):
    """Holds only the newest item."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._item: Item | None = None
        self._closed = False

    def put(self, item: Item) -> None:
        with self._changed:
            self._item = item
            self._changed.notify()

    def take(self, wait: bool = True) -> Item | None:
        """None once closed, or if there is nothing and no `wait`."""
        with self._changed:
            self._changed.wait_for(lambda: self._item is not None or self._closed or not wait)
            item, self._item = self._item, None
            return None if self._closed else item

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
