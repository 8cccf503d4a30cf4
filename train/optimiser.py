"""Muon for the hidden layers and AdamW for the rest. In short trainings Muon needs about half the steps."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

_DECAY = 0.02
_LEAST_WIDTH = 16


def _as_matrix(weight: Tensor) -> Tensor:
    """A view, where the weight is channels-last."""
    return weight.movedim(1, -1).flatten(1)


class Optimiser:
    """For a module that is already on its device, channels-last."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        hidden = {each: each.dim() > 1 and min(each.shape[:2]) >= _LEAST_WIDTH for each in module.parameters()}
        # PyTorch's Muon takes only matrices, so it is given views of the kernels.
        self._matrices = {weight: _as_matrix(weight.detach()) for weight in hidden if hidden[weight]}
        assert all(matrix.data_ptr() == weight.data_ptr() for weight, matrix in self._matrices.items())
        self._parts = [
            torch.optim.Muon(
                self._matrices.values(), weight_decay=_DECAY, momentum=0.9, adjust_lr_fn="match_rms_adamw"
            ),
            torch.optim.AdamW([weight for weight in hidden if not hidden[weight]], weight_decay=_DECAY, fused=True),
        ]

    def descend(self, loss: Tensor, rate: float) -> None:
        """One step, unless the gradient is not finite."""
        self._module.zero_grad()
        loss.backward()
        if not nn.utils.clip_grad_norm_(self._module.parameters(), 2.0).isfinite():
            return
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
