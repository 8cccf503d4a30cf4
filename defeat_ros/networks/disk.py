"""DISK as published (Tyszkiewicz, Fua, Trulls; NeurIPS 2020)."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from defeat_ros.networks.blocks import upsample
from defeat_ros.networks.keypoint_net import DESCRIPTOR_SIZE, KeypointNet, gather


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.gate = nn.PReLU(inputs)
        self.conv = nn.Conv2d(inputs, outputs, 5, padding=2)

    def activate(self, x: Tensor) -> Tensor:
        return self.gate(F.instance_norm(x))

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(self.activate(x))


class Disk(KeypointNet):
    """A thin U-Net. Its last convolution is four fifths of the work, so only the heat channel is run densely."""

    architecture = "paper"
    padding = "constant"

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 16, 5, padding=2)
        self.down = nn.ModuleList(_Block(*sizes) for sizes in [(16, 32), (32, 64), (64, 64), (64, 64)])
        self.up = nn.ModuleList(_Block(inputs, 64) for inputs in (128, 128, 96))
        self.head = _Block(80, DESCRIPTOR_SIZE + 1)

    def forward(self, image: Tensor) -> tuple[Tensor, list[Tensor]]:
        skips = [self.stem(image)]
        for block in self.down:
            skips.append(block(F.avg_pool2d(skips[-1], 2)))
        x = skips.pop()
        for block in self.up:
            x = block(torch.cat([upsample(x), skips.pop()], 1))
        x = self.head.activate(torch.cat([upsample(x), skips.pop()], 1))
        return self._heat(x), [x]

    def _heat(self, x: Tensor) -> Tensor:
        # Vector units spend as long on one output channel as on sixteen. So each kernel row
        # becomes a channel, and the five results are shifted and added.
        weight, bias = self.head.conv.weight[-1], self.head.conv.bias
        assert bias is not None
        rows = F.conv2d(x, weight.transpose(0, 1).unsqueeze(2), padding=2)
        height = x.shape[2]
        return sum((rows[:, row : row + 1, row : row + height] for row in range(5)), bias[-1])

    def describe(self, maps: list[Tensor], x: Tensor, y: Tensor) -> Tensor:
        height, width = maps[0].shape[2:]
        offsets = torch.arange(-2, 3, device=x.device)
        xs, ys = x[..., None, None] + offsets, y[..., None, None] + offsets[:, None]
        inside = (xs >= 0) & (xs < width) & (ys >= 0) & (ys < height)
        xs, ys = torch.broadcast_tensors(xs.clamp(0, width - 1), ys.clamp(0, height - 1))
        patches = gather(maps[0], xs, ys) * inside[..., None]
        weight, bias = self.head.conv.weight[:-1], self.head.conv.bias
        assert bias is not None
        return F.linear(patches.flatten(2), weight.permute(0, 2, 3, 1).flatten(1), bias[:-1])
