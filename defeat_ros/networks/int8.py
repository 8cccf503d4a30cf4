"""Linear layers in 8-bit integers, which a CPU with VNNI multiplies twice as fast as bf16.

They are written as PyTorch's fake quantisation, which OpenVINO compiles into integer kernels.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Module = TypeVar("Module", bound=nn.Module)
Ranges = dict[str, Tensor]
"""For each linear layer, by its name, (3, inputs): the least, the mean and the most that each input has been."""
_SMOOTHING = 0.8
"""The share of the channels' unevenness that is moved from the inputs to the weights, as in SmoothQuant (Xiao and
others, 2023). DINOv2's inputs suffer more from rounding than its weights: at a half, depth errs half again as much.
"""
_LEAST_SPAN = 0.01
"""Of a channel that never varied."""


class Int8Linear(nn.Module):
    """Each input channel is shifted and scaled into 0..255, and the weights undo that."""

    gain: Tensor
    offset: Tensor
    weight: Tensor
    weight_step: Tensor
    bias: Tensor

    def __init__(self, linear: nn.Linear, ranges: Tensor) -> None:
        super().__init__()
        (least, mean, most), weight = ranges, linear.weight.detach()
        span = (most - least).clamp(min=_LEAST_SPAN)
        step = span**_SMOOTHING / weight.abs().amax(0).clamp(min=1e-4) ** (1 - _SMOOTHING)
        step = step * (span / step).max() / 255
        # A channel's spare counts lie to either side of its mean as its values do.
        count_at_mean = 255 * (mean - least) / span
        weight_step = (weight * step).abs().amax(1, keepdim=True) / 127 + 1e-12
        counts = (weight * step / weight_step).round()
        self.register_buffer("gain", 1 / step)
        self.register_buffer("offset", count_at_mean - mean / step)
        self.register_buffer("weight", counts.to(torch.int8))
        self.register_buffer("weight_step", weight_step)
        # With the rounded weights, so that the mean input gives the exact answer.
        self.register_buffer("bias", linear.bias.detach() + weight @ mean - (counts * weight_step) @ count_at_mean)

    def forward(self, x: Tensor) -> Tensor:
        counts = torch.fake_quantize_per_tensor_affine(x * self.gain + self.offset, 1.0, 0, 0, 255)
        return F.linear(counts, self.weight.float() * self.weight_step, self.bias)


def measure_ranges(module: nn.Module, inputs: Iterable[Tensor]) -> Ranges:
    """Of every linear layer, while the module runs on each of the inputs."""
    layers = {layer: name for name, layer in module.named_modules() if isinstance(layer, nn.Linear)}
    seen: dict[str, list[Tensor]] = {name: [] for name in layers.values()}

    def record(layer: nn.Linear, arguments: tuple[Tensor]) -> None:
        rows = arguments[0].flatten(0, -2).float()
        seen[layers[layer]].append(torch.stack([rows.amin(0), rows.mean(0), rows.amax(0)]))

    hooks = [layer.register_forward_pre_hook(record) for layer in layers]
    with torch.no_grad():
        for each in inputs:
            module(each)
    for hook in hooks:
        hook.remove()
    stacks = {name: torch.stack(each, 1) for name, each in seen.items()}
    return {name: torch.stack([each[0].amin(0), each[1].mean(0), each[2].amax(0)]) for name, each in stacks.items()}


def quantised(module: Module, part: nn.Module, ranges: Ranges) -> Module:
    """A copy of `module` in which the linear layers of its `part`, whose ranges these are, are integer ones."""
    layers = {name: layer for name, layer in part.named_modules() if isinstance(layer, nn.Linear)}
    # What `deepcopy` finds in its memo, it puts in place of a copy.
    return copy.deepcopy(module, {id(layer): Int8Linear(layer, ranges[name].float()) for name, layer in layers.items()})
