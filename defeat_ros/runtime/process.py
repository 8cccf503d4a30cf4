"""Process-wide settings. The commands and nodes apply them; the Python classes leave the caller's process alone."""

from __future__ import annotations

import ctypes
import platform
import sys
import threading

import cv2
import threadpoolctl
import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_SWITCH_INTERVAL = 0.0003
"""Seconds that a thread waits for Python's lock before it asks for it. The usual 5 ms are more than a pose takes."""


def tune_process(training: bool = False) -> None:
    """Leave the cores to one thread pool, and keep freed image buffers instead of faulting them in anew.

    The idle pools of BLAS and PyTorch spin, so on a small CPU a second one slows the first by more than it gains.
    """
    threadpoolctl.threadpool_limits(1, "blas")
    cv2.setNumThreads(1)
    if training:
        torch.set_flush_denormal(True)
    else:
        torch.set_num_threads(1)
        sys.setswitchinterval(_SWITCH_INTERVAL)
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, (1024 if training else 128) << 20)


class _OneBlasThread:
    """Our matrices are too small to share. The limit is the process's, so the last thread to leave lifts it."""

    def __init__(self) -> None:
        self._lock, self._inside = threading.Lock(), 0
        self._pools: threadpoolctl.ThreadpoolController | None = None

    def __enter__(self) -> None:
        with self._lock:
            self._inside += 1
            if self._inside == 1:
                self._pools = self._pools or threadpoolctl.ThreadpoolController().select(user_api="blas")
                self._limit = self._pools.limit(limits=1)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.restore_original_limits()


ONE_BLAS_THREAD = _OneBlasThread()
