"""One PyTorch definition of each network, made fast on CUDA or on a CPU."""

from __future__ import annotations

import torch

from defeat_ros.errors import SettingsError
from defeat_ros.runtime.base import Runtime


def choose_device(name: str) -> torch.device:
    """`auto`, `cpu`, `cuda` or `cuda:N` as a device that exists."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        why = f"PyTorch sees {torch.cuda.device_count()} GPUs" if torch.version.cuda else "this PyTorch has no CUDA"
        raise SettingsError(f"device is {name}, but {why}: set device to auto or cpu")
    return device


def create_runtime(device: str, precision: str) -> Runtime:
    chosen, exact = choose_device(device), precision == "fp32"
    if chosen.type == "cuda":
        from defeat_ros.runtime.cuda import CudaRuntime

        return CudaRuntime(chosen, exact)
    from defeat_ros.runtime.cpu import CpuRuntime

    return CpuRuntime(exact)
