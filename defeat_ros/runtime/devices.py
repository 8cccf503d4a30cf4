"""Choosing the device and its runtime."""

from __future__ import annotations

import logging

import torch
import torch.nn.functional as F

from defeat_ros.errors import SettingsError, one_line
from defeat_ros.runtime.base import Runtime

log = logging.getLogger(__name__)


def _run_a_kernel(device: torch.device) -> None:
    """PyTorch lists a card even if it has no kernels for it, or no cuDNN that suits it."""
    ones = torch.ones(1, 8, 4, 4, device=device)
    F.conv2d(ones, ones).item()


def _working_gpu(index: int | None) -> torch.device:
    """Always with its index: plain `cuda` means whichever card is current in the calling thread."""
    if (index or 0) >= torch.cuda.device_count():
        raise SettingsError(
            f"PyTorch sees {torch.cuda.device_count()} GPUs" if torch.version.cuda else "this PyTorch has no CUDA"
        )
    try:
        device = torch.device("cuda", torch.cuda.current_device() if index is None else index)
        _run_a_kernel(device)
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        raise SettingsError(f"PyTorch {torch.__version__} cannot use the GPU ({one_line(error)})") from error
    return device


def choose_device(name: str) -> torch.device:
    """`auto`, `cpu`, `cuda` or `cuda:N` as a device that works."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    try:
        return _working_gpu(None if name == "auto" else torch.device(name).index)
    except SettingsError as error:
        if name != "auto":
            raise SettingsError(f"device is {name}, but {error}: set device to auto or cpu") from error
        log.warning("Running on the CPU, because %s: see docs/install.md", error)
        return torch.device("cpu")


def create_runtime(device: str, precision: str) -> Runtime:
    chosen, exact = choose_device(device), precision == "fp32"
    if chosen.type == "cuda":
        from defeat_ros.runtime.cuda import CudaRuntime

        return CudaRuntime(chosen, exact)
    from defeat_ros.runtime.cpu import CpuRuntime

    return CpuRuntime(exact)
