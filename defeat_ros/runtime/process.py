"""Process-wide settings. The commands and nodes apply them; the Python classes leave the caller's process alone."""

from __future__ import annotations

import ctypes
import platform

import cv2
import threadpoolctl
import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_process(training: bool = False) -> None:
    """Leave the cores to one thread pool, and keep freed image buffers instead of faulting them in anew.

    The idle pools of BLAS and PyTorch spin, so on a small CPU a second one slows the first by more than it gains.
    """
    threadpoolctl.threadpool_limits(1, "blas")
    if training:
        cv2.setNumThreads(1)
        torch.set_flush_denormal(True)
    else:
        torch.set_num_threads(1)
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, (1024 if training else 128) << 20)
