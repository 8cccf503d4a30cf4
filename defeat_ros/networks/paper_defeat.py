"""DeFeat-Net as published (Spencer, Bowden, Hadfield; CVPR 2020)."""

from __future__ import annotations

from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from defeat_ros.geometry.warping import from_step, invert
from defeat_ros.networks.defeat_net import DeFeatNet
from defeat_ros.networks.resnet import ResNet

_NEAREST, _FARTHEST = 0.1, 100.0


class PaperOptions(BaseModel, frozen=True):
    """The choices that the authors' checkpoints record, under their names."""

    num_layers: Literal[18, 50] = 18
    scales: tuple[Literal[0, 1, 2, 3], ...] = Field(default=(0, 1, 2, 3), min_length=1)
    use_skips: bool = True
    n_dims: int = Field(default=10, ge=1, le=256)
    spp_branches: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (32, 16, 8, 4)
    activation: Literal["relu", "elu"] = "relu"
    im_pad: NonNegativeInt = 0


def _mirrored(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="reflect")


def _stretch(x: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(x, like.shape[2:], mode="bilinear", align_corners=True)


class DispNet(nn.Module):
    def __init__(self, options: PaperOptions) -> None:
        super().__init__()
        self.options = options
        self.encoder = ResNet(options.num_layers, 3)
        self.decoder = nn.ModuleList()
        channels = self.encoder.channels[-1]
        for level in reversed(range(5)):
            width = 16 << level
            skip = self.encoder.channels[level - 1] if options.use_skips and level else 0
            self.decoder.extend([_mirrored(channels, width), _mirrored(width + skip, width)])
            channels = width
        self.decoder.extend(_mirrored(16 << level, 1) for level in options.scales)

    def forward(self, image: Tensor) -> list[Tensor]:
        """Sigmoid disparities, finest first."""
        *skips, x = self.encoder(image)
        disparities = []
        for step, level in enumerate(reversed(range(5))):
            x = F.interpolate(F.elu(self.decoder[2 * step](x)), scale_factor=2)
            if self.options.use_skips and level:
                x = torch.cat([x, skips[level - 1]], 1)
            x = F.elu(self.decoder[2 * step + 1](x))
            if level in self.options.scales:
                disparities.append(self.decoder[10 + self.options.scales.index(level)](x).sigmoid())
        return disparities[::-1]


class PoseNet(nn.Module):
    def __init__(self, options: PaperOptions) -> None:
        super().__init__()
        self.encoder = ResNet(options.num_layers, 6)
        plan = [(self.encoder.channels[-1], 256, 1), (256, 256, 3), (256, 256, 3), (256, 12, 1)]
        self.decoder = nn.ModuleList(nn.Conv2d(inputs, outputs, k, padding=k // 2) for inputs, outputs, k in plan)

    def forward(self, later: Tensor, earlier: Tensor) -> Tensor:
        """(B, 6): rotation vector, then translation, of later_from_earlier."""
        x = self.encoder(torch.cat([later, earlier], 1))[-1]
        for conv in self.decoder:
            x = conv(F.relu(x))
        return 0.01 * x.mean((2, 3))[:, :6]


class _Unit(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, kernel: int, act: str | None, stride: int = 1, dilation: int = 1
    ) -> None:
        super().__init__()
        padding = dilation * (kernel // 2)
        mode: Literal["reflect", "zeros"] = "reflect" if padding else "zeros"
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False, padding_mode=mode)
        self.bn = nn.BatchNorm2d(outputs)
        self.act = {"relu": nn.ReLU, "elu": nn.ELU, None: nn.Identity}[act]()

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.bn(self.conv(x)))


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, act: str, stride: int, dilation: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _Unit(inputs, outputs, 3, act, stride, dilation), _Unit(outputs, outputs, 3, None, 1, dilation)
        )
        self.downsample = nn.Identity() if (stride, inputs) == (1, outputs) else _Unit(inputs, outputs, 1, None, stride)

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + self.downsample(x)


class FeatNet(nn.Module):
    def __init__(self, options: PaperOptions) -> None:
        super().__init__()
        self.options, act = options, options.activation

        def stage(inputs: int, outputs: int, length: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
            rest = (_Residual(outputs, outputs, act, 1, dilation) for _ in range(length - 1))
            return nn.Sequential(_Residual(inputs, outputs, act, stride, dilation), *rest)

        self.first_conv = nn.Sequential(_Unit(3, 32, 3, act, stride=2), _Unit(32, 32, 3, act), _Unit(32, 32, 3, act))
        self.layer1, self.layer2 = stage(32, 32, 3), stage(32, 64, 16, stride=2)
        self.layer3, self.layer4 = stage(64, 128, 3), stage(128, 128, 3, dilation=2)
        self.pyramid = nn.ModuleList(_Unit(128, 32, 1, act) for _ in options.spp_branches)
        self.merge = nn.Sequential(_Unit(320, 128, 3, act), nn.Conv2d(128, 32, 1, bias=False))
        self.feature_conv = nn.Conv2d(32, options.n_dims, 1, bias=False)

    def forward(self, image: Tensor) -> Tensor:
        pad = self.options.im_pad
        padded = F.pad(image, [pad] * 4, mode="reflect") if pad else image
        shallow = self.first_conv(padded)
        middle = self.layer2(self.layer1(shallow))
        deep = self.layer4(self.layer3(middle))
        pooled = [
            _stretch(unit(F.avg_pool2d(deep, [min(size, int(side)) for side in deep.shape[2:]])), deep)
            for unit, size in zip(self.pyramid, self.options.spp_branches, strict=True)
        ]
        merged = self.merge(_stretch(torch.cat([middle, deep, *pooled], 1), shallow)) + shallow
        # Both steps are linear, so the narrowing one goes first.
        features = _stretch(self.feature_conv(merged), padded)
        return features[..., pad:-pad, pad:-pad] if pad else features


class PaperDeFeat(DeFeatNet):
    """Three separate networks: nothing is shared, so a frame's encoding is the frame."""

    architecture = "paper"
    side_multiple = 32

    def __init__(self, options: PaperOptions) -> None:
        super().__init__()
        self.depth_net, self.pose_net, self.feat_net = DispNet(options), PoseNet(options), FeatNet(options)

    def encode(self, image: Tensor) -> list[Tensor]:
        return [image]

    def inverse_depths(self, encoding: list[Tensor], intrinsics: Tensor) -> list[Tensor]:
        maps = [1 / _FARTHEST + (1 / _NEAREST - 1 / _FARTHEST) * each for each in self.depth_net(encoding[0])]
        if 0 not in self.depth_net.options.scales:
            maps[0] = F.interpolate(maps[0], encoding[0].shape[2:], mode="bilinear")
        return maps

    def features(self, encoding: list[Tensor]) -> Tensor:
        return self.feat_net(encoding[0])

    def motion_code(self, encoding: list[Tensor]) -> Tensor:
        return encoding[0]

    def compare(self, code: Tensor, other: Tensor, other_is_later: Tensor) -> tuple[Tensor, ...]:
        swap = other_is_later[:, None, None, None]
        return (self.pose_net(torch.where(swap, other, code), torch.where(swap, code, other)),)

    def motion(
        self, comparison: tuple[Tensor, ...], inverse_depth: Tensor, intrinsics: Tensor, other_is_later: Tensor
    ) -> tuple[Tensor, Tensor]:
        rotation, translation = comparison[0].float().chunk(2, 1)
        later_from_earlier = from_step(torch.cat([translation * inverse_depth.mean((2, 3)), rotation], 1))
        return torch.where(
            other_is_later[:, None, None], later_from_earlier, invert(later_from_earlier)
        ), torch.ones_like(rotation[:, 0])
