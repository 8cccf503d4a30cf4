"""The mapper, run beside the next frames."""

from __future__ import annotations

from concurrent.futures import Executor, Future
from typing import NamedTuple

from defeat_ros.mapping.keyframe import Keyframe, MapUpdate
from defeat_ros.mapping.mapper import Mapper
from defeat_ros.odometry.tuning import KEYFRAMES


class _Pending(NamedTuple):
    keyframe: Keyframe
    seconds: float
    update: Future[MapUpdate]


class BackgroundMapper:
    """It has one keyframe at a time. Its work is due at a fixed point of the camera's time, so that results repeat."""

    def __init__(self, mapper: Mapper, thread: Executor) -> None:
        self._mapper, self._thread = mapper, thread
        self._pending: _Pending | None = None
        self.count = 0
        """Of the keyframes so far."""

    @property
    def is_busy(self) -> bool:
        return self._pending is not None

    def begin(self, keyframe: Keyframe, seconds: float) -> None:
        assert not self._pending
        self._pending = _Pending(keyframe, seconds, self._thread.submit(self._mapper, keyframe))
        self.count += 1

    def is_due(self, seconds: float, waits: bool) -> bool:
        """Unless it `waits`, work that is late is due only once it is done."""
        pending = self._pending
        return pending is not None and seconds >= pending.seconds + KEYFRAMES.delay and (waits or pending.update.done())

    def finish(self) -> tuple[Keyframe, MapUpdate]:
        pending, self._pending = self._pending, None
        assert pending
        return pending.keyframe, pending.update.result()
