"""What every runtime offers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

Graph = Callable[..., Sequence[Tensor]]
"""Tensors on the runtime's device in, and out. The outputs are the caller's to keep."""


class Runtime:
    description: str
    device: torch.device
    has_fast_integers = False
    """Whether 8-bit layers are faster than floats here, and may be used."""

    def upload(self, *images: np.ndarray) -> list[Tensor]:
        """A frame's uint8 images on the device, in one transfer."""
        raise NotImplementedError

    def download(self, *outputs: Tensor) -> list[np.ndarray]:
        """A graph's outputs on the host, after one wait for the device."""
        raise NotImplementedError

    def specialise(self, module: nn.Module, example: Sequence[Tensor], beside: bool) -> Graph:
        """`module`, which returns a tuple, for inputs of exactly these shapes."""
        raise NotImplementedError

    def compile(self, module: nn.Module, beside: bool = False) -> Graph:
        """`module` for inputs of any shape. The first call with a new shape is slow.

        `beside` leaves one core to the work that runs beside the graph.
        """

        @functools.lru_cache(maxsize=8)
        def graph_for(*kinds: tuple[torch.Size, torch.dtype]) -> Graph:
            example = [torch.ones(shape, dtype=dtype, device=self.device) for shape, dtype in kinds]
            with torch.no_grad():
                return self.specialise(module.eval(), example, beside)

        return lambda *inputs: graph_for(*((each.shape, each.dtype) for each in inputs))(*inputs)


def to_network_input(rgb: Tensor) -> Tensor:
    """(H, W, 3) uint8 as (1, 3, H, W) in 0..1, which leaves it channels-last."""
    return rgb[None].permute(0, 3, 1, 2).float() / 255
