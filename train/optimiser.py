"""Muon for the hidden layers and AdamW for the rest. In short trainings Muon needs about half the steps.

A PyTorch before 2.9, such as a Jetson's, has no Muon. There AdamW takes every layer.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

_DECAY = 0.02
_LEAST_WIDTH = 16


def _as_matrix(weight: Tensor) -> Tensor:
    """A view, where the weight is channels-last."""
    return weight.movedim(1, -1).flatten(1)


def _is_hidden(weight: Tensor) -> bool:
    return weight.dim() > 1 and min(weight.shape[:2]) >= _LEAST_WIDTH


class Optimiser:
    """For a module that is already on its device, channels-last."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        has_muon = hasattr(torch.optim, "Muon")
        hidden = {each: has_muon and _is_hidden(each) for each in module.parameters()}
        # PyTorch's Muon takes only matrices, so it is given views of the kernels.
        self._matrices = {weight: _as_matrix(weight.detach()) for weight in hidden if hidden[weight]}
        assert all(matrix.data_ptr() == weight.data_ptr() for weight, matrix in self._matrices.items())
        self._parts: list[torch.optim.Optimizer] = []
        if self._matrices:
            matrices = self._matrices.values()
            self._parts.append(
                torch.optim.Muon(matrices, weight_decay=_DECAY, momentum=0.9, adjust_lr_fn="match_rms_adamw")
            )
        others = [weight for weight in hidden if not hidden[weight]]
        self._parts.append(torch.optim.AdamW(others, weight_decay=_DECAY, fused=True))

    def descend(self, loss: Tensor, rate: float) -> None:
        """One step. A gradient that is not finite counts as zero: to skip the step would mean waiting for the GPU."""
        self._module.zero_grad()
        loss.backward()
        # Clipping by a norm that is not finite leaves only zeros and NaNs.
        nn.utils.clip_grad_norm_(self._module.parameters(), 2.0)
        for weight in self._module.parameters():
            if weight.grad is not None:
                weight.grad.nan_to_num_(0.0)
        for weight, matrix in self._matrices.items():
            matrix.grad = None if weight.grad is None else _as_matrix(weight.grad)
        for part in self._parts:
            part.param_groups[0]["lr"] = rate
            part.step()

    def state_dict(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self._parts]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for part, state in zip(self._parts, states, strict=True):
            part.load_state_dict(state)
