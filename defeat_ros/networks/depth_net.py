"""The depth networks `base` and `lite`: a frozen, pretrained encoder under our decoder."""

from __future__ import annotations

from pathlib import Path

import torch.nn.functional as F
from torch import Tensor, nn

from defeat_ros.geometry.camera import Size
from defeat_ros.geometry.images import size_with_area
from defeat_ros.networks import dinov2, int8
from defeat_ros.networks.depth_decoder import Cells, DepthDecoder, Prediction
from defeat_ros.networks.resnet import Block, ResNet
from defeat_ros.networks.weight_files import read_weights

ENCODER_RANGES = Path(__file__).parents[1] / "weights" / "depth_encoder_ranges.safetensors"
"""DINOv2's `int8.Ranges`. The encoder is pinned and never learns, so they hold for every `base` model."""


class DepthNet(nn.Module):
    """Images are (B, 3, H, W) upright, rectified RGB in 0..1; intrinsics are (B, 4).

    The encoder never learns, so training runs it once for each picture and keeps what it gives.
    """

    architecture: str
    pixels: int
    """The area of its input and output."""
    encoder: nn.Module
    decoder: DepthDecoder

    def input_size(self, image: Size) -> Size:
        return size_with_area(image, self.pixels, 16)

    def encode(self, image: Tensor) -> Tensor:
        raise NotImplementedError

    def decode(self, encoding: Tensor, image: Tensor, intrinsics: Tensor) -> Cells:
        raise NotImplementedError

    def stored(self) -> nn.Module:
        """The part that goes into a model folder."""
        return self

    def in_integers(self) -> DepthNet:
        """The network for a CPU that is fast at 8-bit integers. It cannot be trained."""
        return self

    def forward(self, image: Tensor, intrinsics: Tensor) -> Prediction:
        return self.decoder.all_pixels(self.decode(self.encode(image), image, intrinsics))


class BaseDepth(DepthNet):
    """On DINOv2-small, which comes from the hub."""

    architecture, pixels = "base", 512 * 384
    _PIXELS_A_TOKEN = 512 / 24

    def __init__(self, encoder: dinov2.Dinov2) -> None:
        super().__init__()
        self.encoder = encoder.requires_grad_(False)
        self.decoder = DepthDecoder(len(dinov2.LAYERS) * dinov2.WIDTH, 192, 3)

    def encoder_input(self, image: Tensor) -> Tensor:
        sides = [dinov2.PATCH * max(1, round(int(side) / self._PIXELS_A_TOKEN)) for side in image.shape[2:]]
        return F.interpolate(image, sides, mode="bilinear")

    def encode(self, image: Tensor) -> Tensor:
        return self.encoder(self.encoder_input(image))

    def decode(self, encoding: Tensor, image: Tensor, intrinsics: Tensor) -> Cells:
        return self.decoder(encoding, image, intrinsics)

    def stored(self) -> nn.Module:
        return self.decoder

    def in_integers(self) -> DepthNet:
        return int8.quantised(self, self.encoder, read_weights(ENCODER_RANGES))


class LiteDepth(DepthNet):
    """On the first three stages of ResNet-18, of which the third learns."""

    architecture, pixels = "lite", 480 * 144

    def __init__(self) -> None:
        super().__init__()
        self.encoder = ResNet(18, 3, stages=2).requires_grad_(False)
        self.layer3 = nn.Sequential(Block(128, 256, 2, False), Block(256, 256, 1, False))
        self.skip = nn.Conv2d(128, 64, 1)
        self.decoder = DepthDecoder(256, 128, 2)

    def encode(self, image: Tensor) -> Tensor:
        return self.encoder(image)[-1]

    def decode(self, encoding: Tensor, image: Tensor, intrinsics: Tensor) -> Cells:
        return self.decoder(self.layer3(encoding), image, intrinsics, self.skip(encoding))
