"""Our safetensors files, which are whole and right or else refused."""

from __future__ import annotations

import hashlib
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from defeat_ros.errors import ModelError, one_line
from defeat_ros.runtime.files import write_whole

MOST_BYTES = 1 << 30
_DISK_BLOCK = 4096
"""Bytes. A copy that was cut short leaves whole blocks of zeros, which no trained layer has."""


def _checksum(weights: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(weights):
        digest.update(weights[name].numpy().tobytes())
    return digest.hexdigest()


def write_weights(path: Path, weights: dict[str, Tensor], half: bool = False) -> None:
    """With `half`, matrices and kernels are stored in float16."""
    stored = {
        name: value.detach().to("cpu", torch.float16 if half and value.dim() > 1 else value.dtype).contiguous()
        for name, value in weights.items()
    }
    write_whole(path, safetensors.torch.save(stored, {"sha256": _checksum(stored)}))


def read_weights(path: Path) -> dict[str, Tensor]:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ModelError(f"{path} is larger than {MOST_BYTES >> 30} GiB, which no model of ours is")
        with safetensors.safe_open(path, "pt") as file:
            checksum, weights = (file.metadata() or {}).get("sha256"), file.get_tensors()
    except (OSError, safetensors.SafetensorError) as error:
        raise ModelError(f"{path} is missing or damaged: {one_line(error)}") from error
    if checksum and checksum != _checksum(weights):
        raise ModelError(f"{path} is damaged: its weights do not have the checksum that they were saved with")
    if not checksum and bytes(_DISK_BLOCK) in path.read_bytes():
        raise ModelError(f"{path} is damaged: part of it is all zeros")
    return weights
