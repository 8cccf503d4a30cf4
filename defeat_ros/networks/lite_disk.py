"""Our compact DISK: the same outputs for a hundredth of the arithmetic."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from defeat_ros.networks.blocks import Residual, conv_block, standardise, upsample
from defeat_ros.networks.keypoint_net import DESCRIPTOR_SIZE, KeypointNet, gather, unravel

_STRIDES = (4, 8, 16)


class LiteDisk(KeypointNet):
    """Works on brightness alone, and never at full size: the heat map comes from half size, four pixels a cell."""

    architecture = "lite"
    padding = "replicate"

    def __init__(self) -> None:
        super().__init__()
        self.at2 = conv_block(1, 16, stride=2, kernel=6)
        self.at4 = nn.Sequential(conv_block(16, 32, stride=2, kernel=4), conv_block(32, 32))
        self.at8 = nn.Sequential(conv_block(32, 64, stride=2, kernel=4), Residual(64))
        self.at16 = nn.Sequential(conv_block(64, 96, stride=2, kernel=4), Residual(96))
        self.context8 = nn.Conv2d(64, 16, 1)
        self.context4 = nn.Conv2d(32, 16, 1)
        self.heat = nn.Sequential(conv_block(16, 16), nn.Conv2d(16, 4, 3, padding=1), nn.PixelShuffle(2))
        self.descriptor = nn.Sequential(nn.Linear(192, 192), nn.ReLU(inplace=True), nn.Linear(192, DESCRIPTOR_SIZE))
        self.shortcut = nn.Linear(192, DESCRIPTOR_SIZE, bias=False)

    def forward(self, image: Tensor) -> tuple[Tensor, list[Tensor]]:
        grey = 0.299 * image[:, :1] + 0.587 * image[:, 1:2] + 0.114 * image[:, 2:]
        at2 = self.at2(standardise(grey))
        at4 = self.at4(at2)
        at8 = self.at8(at4)
        context = upsample(self.context4(at4) + upsample(self.context8(at8)))
        return self.heat(at2 + context), [at4, at8, self.at16(at8)]

    def describe(self, maps: list[Tensor], x: Tensor, y: Tensor) -> Tensor:
        columns = torch.cat(
            [_interpolate(level, x, y, stride) for level, stride in zip(maps, _STRIDES, strict=True)], -1
        )
        return self.descriptor(columns) + self.shortcut(columns)


def _interpolate(level: Tensor, x: Tensor, y: Tensor, stride: int) -> Tensor:
    """Bilinear sampling in whole-number arithmetic: half precision cannot hold pixel coordinates."""
    (left, right, across), (top, bottom, down) = (
        _neighbours(pixel, stride, cells, level.dtype) for pixel, cells in [(x, level.shape[3]), (y, level.shape[2])]
    )
    corners = gather(level, torch.stack([left, right, left, right], -1), torch.stack([top, top, bottom, bottom], -1))
    weights = torch.stack([(1 - across) * (1 - down), across * (1 - down), (1 - across) * down, across * down], -1)
    return (corners * weights[..., None]).sum(-2)


def _neighbours(pixel: Tensor, stride: int, cells: int, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    remainder, after = unravel(pixel + stride // 2, stride)
    share = (remainder.to(dtype) + 0.5) / stride
    return (after - 1).clamp(0, cells - 1), after.clamp(max=cells - 1), share
