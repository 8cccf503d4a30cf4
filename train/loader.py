"""An endless stream of a task's batches, drawn by as many processes as the cores and the shared memory allow."""

from __future__ import annotations

import logging
import os
import shutil
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from .task import Task

log = logging.getLogger(__name__)
_MOST_WORKERS = 12
_PREFETCHED = 2
"""Batches that each worker keeps ready, in shared memory."""
_MEMORY_SHARE = 0.25
"""Of the free shared memory, for one task. The other tasks need theirs, and batches vary in size."""


class _Batches(IterableDataset[Any]):
    def __init__(self, task: Task, seed: list[int]) -> None:
        self._task, self._seed = task, seed

    def __iter__(self) -> Iterator[Any]:
        worker = get_worker_info()
        rng = np.random.default_rng([*self._seed, worker.id if worker else 0])
        while True:
            yield self._task.draw(rng)


def count_workers(task: Task) -> int:
    """For one of this machine's training processes. A worker that overflows /dev/shm dies of a bus error."""
    processes = int(os.getenv("LOCAL_WORLD_SIZE", "1"))
    wanted = min(_MOST_WORKERS, max(1, len(os.sched_getaffinity(0)) // processes))
    batch_bytes = sum(field.nbytes for field in task.draw(np.random.default_rng(0)))
    free_bytes = shutil.disk_usage("/dev/shm").free if os.path.isdir("/dev/shm") else 0
    fitting = int(_MEMORY_SHARE * free_bytes / processes / (_PREFETCHED * batch_bytes))
    if fitting < wanted:
        log.warning(
            "/dev/shm has %d MB free, so %s gets %d of %d loader workers and the GPU may wait for them: "
            "give the container more, as with --shm-size=8g",
            free_bytes >> 20,
            task.name,
            fitting,
            wanted,
        )
    return min(wanted, fitting)


def load_batches(task: Task, seed: list[int], device: torch.device) -> Iterator[Any]:
    """On the host. A CPU that trains has no cores to spare, so it draws its batches itself."""
    workers = 0 if device.type == "cpu" else count_workers(task)
    loader = DataLoader(
        _Batches(task, seed),
        batch_size=None,
        num_workers=workers,
        pin_memory=device.type == "cuda",
        prefetch_factor=_PREFETCHED if workers else None,
        # Any other way to start a worker would pickle the task, with its weights on the GPU.
        multiprocessing_context="fork" if workers else None,
    )
    return iter(loader)
