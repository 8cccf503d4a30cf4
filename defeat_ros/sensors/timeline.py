"""Every decision on the stamps of one camera: which are stale, which leap, and where a trajectory begins."""

from __future__ import annotations

import itertools
import statistics
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field

from defeat_ros.errors import StaleFrame

LONGEST_GAP = 3.0
"""Seconds without a frame, after which the camera may be anywhere."""
_OVERTAKEN = 0.5
"""Seconds behind the latest frame up to which a frame is stale. A longer step is a restart, as of a looping bag."""
_BURST = 0.25
"""The share of the mean interval below which two frames were not taken as they are stamped, but delivered together."""
_SHORTEST = 0.004
"""Seconds. Without intervals to compare it with, a shorter one is taken for such a burst."""
_REMEMBERED = 9
"""Intervals."""


@dataclass(frozen=True)
class Tick:
    """One frame's place in time."""

    trajectory: int
    """Frames with the same id have poses from the same origin."""
    stretch: int
    """Frames with the same id follow each other closely enough to be tracked. A gap starts a new one."""
    seconds: float
    """Since the stretch began. It always grows, and evenly where stamps come in bursts."""
    doubt: float
    """The share by which the time since the previous frame may be wrong, since it is not the camera's usual period."""
    cause: str = ""
    """Why a trajectory begins here, unless it is the first or was asked for."""


@dataclass
class _Stretch:
    trajectory: int
    number: int
    basis: Hashable
    stamp: int
    before: int | None = None
    """The stamp before `stamp`."""
    seconds: float = 0.0
    intervals: deque[float] = field(default_factory=lambda: deque(maxlen=_REMEMBERED))

    def leads_to(self, stamp: int) -> bool:
        return 0 < stamp - self.stamp <= LONGEST_GAP * 1e9

    def had_a_wild_stamp(self, stamp: int) -> bool:
        """Whether this stamp follows the last but one, so that the last was ahead of its time."""
        return self.before is not None and self.before < stamp < self.stamp

    def advance(self, stamp: int) -> Tick:
        interval = (stamp - self.stamp) / 1e9
        if interval < 0:
            assert self.before is not None
            self.intervals.pop()
            interval, self.stamp = (stamp - self.before) / 2e9, self.before
        elapsed, doubt = self._judge(interval)
        self.intervals.append(interval)
        self.before, self.stamp, self.seconds = self.stamp, stamp, self.seconds + elapsed
        return Tick(self.trajectory, self.number, self.seconds, doubt)

    def _judge(self, interval: float) -> tuple[float, float]:
        """The time that has most likely passed, and `Tick.doubt`."""
        if not self.intervals:
            return interval, float("inf") if interval < _SHORTEST else 0.0
        mean, median = statistics.fmean(self.intervals), statistics.median(self.intervals)
        period = median if median > _BURST * mean else mean
        if interval < _BURST * period:
            return period, 1.0
        return interval, abs(interval - period) / period


class Timeline:
    """A single stamp that leaps costs only its frame: if the next returns to the old time, so does the trajectory."""

    def __init__(self) -> None:
        self._trajectories, self._stretches = itertools.count(), itertools.count()
        self._current: _Stretch | None = None
        self._before_leap: _Stretch | None = None

    def restart(self) -> None:
        """The next frame begins a trajectory."""
        self._current = self._before_leap = None

    def advance(self, stamp: int, basis: Hashable = None) -> Tick:
        """Raises `StaleFrame` for a frame that is to be left out. A trajectory ends if its `basis` changes."""
        current, left = self._current, self._before_leap
        if current and 0 <= current.stamp - stamp < _OVERTAKEN * 1e9 and not (left and left.leads_to(stamp)):
            raise StaleFrame("the frame's stamp is the same as, or just before, that of the frame before")
        if left and left.leads_to(stamp):
            current = left
        self._current, self._before_leap = current, None
        if current is None:
            return self._begin(stamp, basis, next(self._trajectories))
        if basis != current.basis:
            return self._begin(stamp, basis, next(self._trajectories), "The camera's frame or scale changed")
        if current.leads_to(stamp) or current.had_a_wild_stamp(stamp):
            return current.advance(stamp)
        self._before_leap = current
        if stamp < current.stamp:
            return self._begin(stamp, basis, next(self._trajectories), "Time ran backwards")
        return self._begin(stamp, basis, current.trajectory)

    def _begin(self, stamp: int, basis: Hashable, trajectory: int, cause: str = "") -> Tick:
        self._current = _Stretch(trajectory, next(self._stretches), basis, stamp)
        return Tick(trajectory, self._current.number, 0.0, 0.0, cause)
