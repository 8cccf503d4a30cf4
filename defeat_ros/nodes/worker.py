"""A thread that always works on the newest item that it was given."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from defeat_ros.nodes.mailbox import Mailbox

Item = TypeVar("Item")


class Worker(Generic[Item]):
    """Whatever is wrong with one item costs that item only.

    All workers have one priority. On a busy machine, a lower one would be set aside while it holds Python's lock.
    """

    def __init__(self, work: Callable[[Item], None], on_failure: Callable[[Exception], None]) -> None:
        self._work, self._on_failure = work, on_failure
        self.mailbox = Mailbox[Item]()
        self._thread: threading.Thread | None = None

    @property
    def is_started(self) -> bool:
        return self._thread is not None

    @property
    def has_died(self) -> bool:
        return self._thread is not None and not self._thread.is_alive()

    def start(self) -> None:
        self.mailbox, self._thread = Mailbox[Item](), threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Waits for the item in hand."""
        self.mailbox.close()
        if self._thread:
            self._thread.join()
        self._thread = None

    def _run(self) -> None:
        while item := self.mailbox.take():
            try:
                self._work(item)
            except Exception as error:
                self._on_failure(error)
