"""Times and memory."""

from __future__ import annotations

import re
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch


def milliseconds(work: Callable[[], object]) -> float:
    """The median over a second, and at least three calls, after one to warm up."""
    times: list[float] = []
    with torch.no_grad():
        work()
        while len(times) < 3 or sum(times) < 1:
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def spread(seconds: Sequence[float]) -> dict[str, float]:
    median, worst = (1000 * np.percentile(seconds, [50, 99])).tolist()
    return {"mean_ms": 1000 * statistics.fmean(seconds), "median_ms": median, "p99_ms": worst}


def megabytes(process: int, field: str = "VmHWM") -> float:
    """By default the most that has been resident; 0 once it has ended. `getrusage` would count its parent's too."""
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) / 1024 if found else 0.0
