"""ResNet-18 and ResNet-50 as encoders, with the parameter names that published weights use."""

from __future__ import annotations

import torch.nn.functional as F
from torch import Tensor, nn


class Block(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        if bottleneck:
            plan = [(inputs, width, 1, 1), (width, width, 3, stride), (width, 4 * width, 1, 1)]
        else:
            plan = [(inputs, width, 3, stride), (width, width, 3, 1)]
        for number, (source, target, kernel, step) in enumerate(plan, 1):
            self.add_module(f"conv{number}", nn.Conv2d(source, target, kernel, step, kernel // 2, bias=False))
            self.add_module(f"bn{number}", nn.BatchNorm2d(target))
        self.length, self.outputs = len(plan), plan[-1][1]
        self.downsample = nn.Sequential()
        if stride > 1 or inputs != self.outputs:
            self.downsample.extend(
                [nn.Conv2d(inputs, self.outputs, 1, stride, bias=False), nn.BatchNorm2d(self.outputs)]
            )

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for number in range(1, self.length + 1):
            y = self.get_submodule(f"conv{number}")(F.relu(y) if number > 1 else y)
            y = self.get_submodule(f"bn{number}")(y)
        return F.relu(y + self.downsample(x))


class ResNet(nn.Module):
    """Takes images in 0..1 and gives maps at stride 2 and after each of its `stages`, with `channels` channels."""

    def __init__(self, layers: int, inputs: int, stages: int = 4) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.channels = [64]
        for stage, repeats in enumerate({18: (2, 2, 2, 2), 50: (3, 4, 6, 3)}[layers][:stages]):
            blocks, channels = nn.Sequential(), self.channels[-1]
            for index in range(repeats):
                block = Block(channels, 64 << stage, 2 if stage and not index else 1, layers == 50)
                blocks.append(block)
                channels = block.outputs
            self.add_module(f"layer{stage + 1}", blocks)
            self.channels.append(channels)

    def forward(self, image: Tensor) -> list[Tensor]:
        maps = [F.relu(self.bn1(self.conv1((image - 0.45) / 0.225)))]
        x = F.max_pool2d(maps[0], 3, 2, 1)
        for stage in range(1, len(self.channels)):
            x = self.get_submodule(f"layer{stage}")(x)
            maps.append(x)
        return maps
