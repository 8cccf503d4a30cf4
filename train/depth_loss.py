"""The terms of a depth network's loss. Maps are (B, h, w)."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

_GRADIENT_STEPS = (1, 3, 9)
"""Cells."""
_THICKNESS = -0.02, 0.12
"""How much farther than its foot a part of a standing thing may be, in log depth."""
_CLEARANCE = 0.2
"""How much farther than a thing's foot its background usually is, at least."""
_FAR_MARGIN, _TOO_FAR_EXTRA = 0.1, 1.0
"""An error of log depth beyond the first has this much further weight."""
_LEAST_DEVIATION = 0.01
_FREE_SCALE, _FREE_RANGE = 1.5, 4.5
"""Of log depth: how far a map without metres may be off as a whole, and a pixel from the map's mean."""


def _mean(values: Tensor, weight: Tensor) -> Tensor:
    """(B,). An example with only a handful of targets counts for less than a whole one."""
    return (values * weight).sum((1, 2)) / (weight.sum((1, 2)) + 30)


def _shift(log_depth: Tensor, weight: Tensor) -> Tensor:
    """(B,) zeros with the gradient of the mean. A detached reference needs it, or a loss would shift the whole map."""
    mean = (log_depth * weight).sum((1, 2)) / weight.sum((1, 2)).clamp(min=1e-3)
    return mean - mean.detach()


def aligned_error(log_depth: Tensor, true: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """The error in log depth about its median, as depth is scaled when it is used; and those (B,) medians."""
    error = log_depth - true
    sampled = torch.where(weight > 0, error.detach(), torch.nan)[:, ::2, ::2]
    offset = sampled.flatten(1).nanmedian(1).values.nan_to_num()
    offset = offset + _shift(error, weight)
    return error - offset[:, None, None], offset


def absolute(error: Tensor, weight: Tensor) -> Tensor:
    return _mean(error.abs(), weight).mean()


def cautious(error: Tensor, weight: Tensor) -> Tensor:
    """Too far costs more than too near: a robot hits what it takes to be far."""
    return absolute(error, weight * (1 + _TOO_FAR_EXTRA * (error > _FAR_MARGIN)))


def scale(offset: Tensor, metric: Tensor) -> Tensor:
    """Without metres the scale is free, but it must not run away."""
    return F.relu(offset.abs() - _FREE_SCALE * ~metric).mean()


def gradient_matching(error: Tensor, weight: Tensor) -> Tensor:
    """An error that changes between neighbours is a blurred edge or a bent surface."""
    terms = []
    for step in _GRADIENT_STEPS:
        for axis in (1, 2):
            length = error.shape[axis] - step
            change = error.narrow(axis, step, length) - error.narrow(axis, 0, length)
            both = torch.minimum(weight.narrow(axis, step, length), weight.narrow(axis, 0, length))
            terms.append(absolute(change, both))
    return torch.stack(terms).mean()


def likelihood(error: Tensor, deviation: Tensor, weight: Tensor) -> Tensor:
    """Of a Laplace distribution. It teaches only the deviation."""
    deviation = deviation + _LEAST_DEVIATION
    return _mean(2**0.5 * error.detach().abs() / deviation + deviation.log(), weight * (weight > 0.5)).mean()


def cross_entropy(logits: Tensor, allowed: Tensor, can_move_bit: int) -> Tensor:
    """Against the set of labels that each pixel may have. What can move is small, so it counts double."""
    bits = 1 << torch.arange(logits.shape[1], device=logits.device, dtype=torch.uint8)
    is_allowed = (allowed[:, None] & bits[:, None, None]) > 0
    surprise = -((logits.softmax(1) * is_allowed).sum(1) + 1e-6).log()
    return (surprise * (1 + (allowed == can_move_bit))).mean()


def bounded(log_depth: Tensor, weight: Tensor, is_sky: Tensor) -> Tensor:
    """Where nothing is measured, any depth would do, but it must not run away; and the sky is not the nearest thing."""
    middle = (log_depth * weight).sum((1, 2)) / weight.sum((1, 2)).clamp(min=1e-3)
    farther = log_depth - middle[:, None, None]
    excess = F.relu(farther.abs() - _FREE_RANGE) + is_sky * F.relu(-farther)
    return excess.log1p().mean()


def _beyond_foot(log_depth: Tensor, foot: Tensor) -> Tensor:
    """The foot's depth is the reference, and does not follow the thing."""
    return log_depth - log_depth.detach().flatten(1).gather(1, foot.clamp(min=0).flatten(1)).view_as(log_depth)


def standing(log_depth: Tensor, weight: Tensor, foot: Tensor, behind: Tensor, share: Tensor) -> Tensor:
    """Things are as far as their feet, and what shows beside their heads is farther."""
    log_depth = log_depth - _shift(log_depth, weight)[:, None, None]
    thickness = _beyond_foot(log_depth, foot)
    upright = F.relu(_THICKNESS[0] - thickness) + F.relu(thickness - _THICKNESS[1])
    apart = F.relu(_CLEARANCE - _beyond_foot(log_depth, behind))
    return (_mean(upright, share) + 0.5 * _mean(apart, (behind >= 0).float())).mean()
