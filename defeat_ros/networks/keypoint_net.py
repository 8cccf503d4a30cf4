"""What both sizes of DISK have in common: a heat map everywhere, descriptors only at keypoints."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

DESCRIPTOR_SIZE = 128
SIDE_MULTIPLE = 16
_RADIUS = 2


class KeypointNet(nn.Module):
    """Images are (B, 3, H, W) RGB in 0..1, with sides in multiples of `SIDE_MULTIPLE`."""

    architecture: str
    padding: str
    """How an image is extended to such sides."""

    def forward(self, image: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The (B, 1, H, W) heat map, and the maps that `describe` reads."""
        raise NotImplementedError

    def describe(self, maps: list[Tensor], x: Tensor, y: Tensor) -> Tensor:
        """(B, N, 128) descriptors, not yet of unit length, at (B, N) whole pixels."""
        raise NotImplementedError


def gather(features: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """The (B, ..., C) columns of a (B, C, H, W) map at (B, ...) whole pixels."""
    batch, channels, height, width = features.shape
    first = torch.arange(batch, device=x.device).view(-1, *[1] * (x.dim() - 1)) * (height * width)
    rows = features.permute(0, 2, 3, 1).reshape(-1, channels)
    return rows.index_select(0, (first + y * width + x).flatten()).view(*x.shape, channels)


def unravel(index: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Column and row."""
    row = torch.div(index, width, rounding_mode="trunc")
    return index - row * width, row


def strongest_peaks(heat: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """x, y and score, each (B, count), of the best maxima in a 5x5 window. A score of 0 marks an unused place.

    Equal neighbours are common in half precision: the first in reading order wins. Shapes do not depend
    on the image's content, so this can be part of a compiled graph.
    """
    inner = heat[..., _RADIUS:-_RADIUS, _RADIUS:-_RADIUS]
    rows = F.max_pool2d(heat, (1, 5), 1)
    above = torch.maximum(rows[..., :-4, :], rows[..., 1:-3, :])
    below = torch.maximum(rows[..., 3:-1, :], rows[..., 4:, :])
    before = torch.maximum(above, torch.maximum(heat[..., 2:-2, :-4], heat[..., 2:-2, 1:-3]))
    is_peak = (inner > before) & (inner >= torch.maximum(below, rows[..., 2:-2, :]))
    peaks = torch.where(is_peak, inner.clamp(min=0), 0)

    # A 3x3 cell holds at most one peak, so only a ninth of the pixels need sorting.
    peaks = F.pad(peaks, (0, 2, 0, 2))
    cells = F.max_pool2d(peaks, 3)
    scores, best = cells.flatten(1).topk(count)
    x, y = unravel(best, cells.shape[3])
    across, down = unravel(torch.arange(9, device=heat.device), 3)
    within = gather(peaks, 3 * x[..., None] + across, 3 * y[..., None] + down)[..., 0].argmax(-1)
    across, down = unravel(within, 3)
    return 3 * x + across + _RADIUS, 3 * y + down + _RADIUS, scores


def most_peaks(width: int, height: int) -> int:
    """The largest `count` that `strongest_peaks` takes for an image of this size."""
    return ((width - 2) // 3) * ((height - 2) // 3)
