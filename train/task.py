"""One network's training, as the trainer sees it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

Batch = TypeVar("Batch", bound=tuple[Tensor, ...])


class Task(nn.Module):
    """`forward(batch, progress)` gives the named terms of the loss; `progress` runs from 0 to 1."""

    name: str
    net: nn.Module
    learning_rate: float
    time_share: float
    new: bool
    """Whether the network starts from random weights."""

    def draw(self, rng: np.random.Generator) -> Any:
        """A random batch, on the CPU. It may be called in a worker process."""
        raise NotImplementedError

    def validate(self, device: torch.device) -> tuple[dict[str, float], np.ndarray]:
        """Figures from the held-out frames, among them the `error` that picks the best weights; and a picture."""
        raise NotImplementedError


def collate(kind: type[Batch], samples: Iterable[Sequence[np.ndarray]]) -> Batch:
    return kind(*(torch.from_numpy(np.stack(field)) for field in zip(*samples, strict=True)))


def to_device(batch: Batch, device: torch.device) -> Batch:
    return type(batch)(*(field.to(device, non_blocking=True) for field in batch))
