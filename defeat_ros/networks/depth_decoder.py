"""From an encoder's tokens and the image to depth, its deviation and labels, with edges as sharp as the image's."""

from __future__ import annotations

import functools
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from defeat_ros.geometry import warping
from defeat_ros.networks.blocks import TransformerBlock, standardise, upsample

CELL = 4
"""Pixels along the side of a cell. The decoder answers for cells, and each pixel mixes the nine cells around it."""
CLASSES = 4
_RAY_CHANNELS = 5
_HEAD_WIDTH = 64


class Cells(NamedTuple):
    values: Tensor
    """(B, 6, h, w): log depth about the scene's own, the log of its deviation, and the logits of the labels."""
    guide: Tensor
    """(B, C, h, w): what the mixing weights are made from."""
    log_scale: Tensor
    """(B, 1, 1, 1): to be added to the log depth."""


class Prediction(NamedTuple):
    """Maps of shape (B, 1 or `CLASSES`, H, W)."""

    log_depth: Tensor
    deviation: Tensor
    """Of the log depth, once the map as a whole is scaled."""
    logits: Tensor


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = nn.Conv2d(channels, channels, 3, 1, 1), nn.Conv2d(channels, channels, 3, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(F.relu(self.first(F.relu(x))))


class _Mixer(nn.Module):
    """A convolution among neighbouring tokens, then attention among all."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.local = nn.Conv2d(width, width, 3, 1, 1, groups=width)
        self.block = TransformerBlock(width, width // _HEAD_WIDTH, 3 * width)

    def forward(self, x: Tensor) -> Tensor:
        tokens = (x + self.local(x)).permute(0, 2, 3, 1)
        return self.block(tokens.flatten(1, 2)).view(tokens.shape).permute(0, 3, 1, 2)


class DepthDecoder(nn.Module):
    """It is told each pixel's ray, so one model serves many lenses. The image's sides are multiples of 8."""

    def __init__(self, inputs: int, width: int, blocks: int, at8: int = 64, at4: int = 32) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(inputs, width, 1)
        self.token_rays = nn.Sequential(nn.Conv2d(_RAY_CHANNELS, 64, 1), nn.GELU(), nn.Conv2d(64, width, 1))
        self.mixers = nn.Sequential(*(_Mixer(width) for _ in range(blocks)))
        self.norm, self.scale = nn.LayerNorm(width), nn.Linear(width, 1)
        self.widen = nn.Linear(width, 4 * at8)
        self.image4, self.image8 = nn.Conv2d(3, at4, 6, CELL, 1), nn.Conv2d(at4, at8, 4, 2, 1)
        self.rays8, self.level8 = nn.Conv2d(_RAY_CHANNELS, at8, 1), nn.Sequential(_Residual(at8), _Residual(at8))
        self.lift, self.level4 = nn.Conv2d(at8, at4, 1), _Residual(at4)
        self.out8, self.out4 = nn.Conv2d(at8, 2 + CLASSES, 1), nn.Conv2d(at4, 2 + CLASSES, 1)
        self.guide = nn.Conv2d(at4, at4, 3, 1, 1)
        self.mixing = nn.Parameter(torch.zeros(CELL * CELL, 9, at4))
        self.mixing_bias = nn.Parameter(_bilinear_logits())

    def forward(self, tokens: Tensor, image: Tensor, intrinsics: Tensor, skip: Tensor | None = None) -> Cells:
        """`skip` is added at stride 8."""
        x = self.narrow(tokens)
        x = self.mixers(x + self.token_rays(_ray_channels(intrinsics, image, x)))
        x = self.norm(x.permute(0, 2, 3, 1))
        log_scale = self.scale(x.mean((1, 2))).float()[..., None, None]

        image4 = F.relu(self.image4(standardise(image)))
        image8 = self.image8(image4)
        x = F.interpolate(_unfold_quarters(self.widen(x)), image8.shape[2:], mode="bilinear")
        x = x + image8 + self.rays8(_ray_channels(intrinsics, image, image8))
        at8 = self.level8(x if skip is None else x + skip)
        at4 = self.level4(upsample(self.lift(at8)) + image4)
        values = upsample(self.out8(at8).float()) + self.out4(at4).float()
        return Cells(values, F.relu(self.guide(at4 + image4)), log_scale)

    def all_pixels(self, cells: Cells) -> Prediction:
        """Convex upsampling, as in RAFT (Teed and Deng, 2020)."""
        logits = self.mixing.transpose(0, 1).flatten(0, 1) @ cells.guide.flatten(2)
        logits = logits.unflatten(1, (9, CELL * CELL)) + self.mixing_bias.T[..., None]
        return _prediction(F.pixel_shuffle(_mixed(cells.values, logits), CELL), cells.log_scale)

    def one_pixel(self, cells: Cells, place: Tensor) -> Prediction:
        """The same for only one pixel of each cell, which is all that training needs. `place` is (B,), row by row."""
        logits = cells.guide.permute(0, 2, 3, 1).flatten(1, 2) @ self.mixing[place].transpose(1, 2)
        logits = logits.transpose(1, 2) + self.mixing_bias[place][..., None]
        return _prediction(_mixed(cells.values, logits[:, :, None]), cells.log_scale)


def _mixed(values: Tensor, logits: Tensor) -> Tensor:
    """(B, C·P, h, w) from (B, C, h, w) values and the (B, 9, P, h·w) logits of P pixels in each cell."""
    height, width = int(values.shape[2]), int(values.shape[3])
    weights, padded = logits.float().softmax(1), F.pad(values.contiguous(), (1, 1, 1, 1), mode="replicate")
    around = [padded[..., top : top + height, left : left + width].flatten(2) for top in range(3) for left in range(3)]
    terms = [weight * neighbour[:, :, None] for weight, neighbour in zip(weights.split(1, 1), around, strict=True)]
    return functools.reduce(torch.add, terms).flatten(1, 2).unflatten(2, (height, width))


def _prediction(values: Tensor, log_scale: Tensor) -> Prediction:
    return Prediction(values[:, :1] + log_scale, (values[:, 1:2].clamp(-3, 3) - 2).exp(), values[:, 2:])


def _unfold_quarters(tokens: Tensor) -> Tensor:
    """(B, h, w, 4C) as a channels-last (B, C, 2h, 2w) map."""
    return tokens.unflatten(3, (2, 2, -1)).transpose(2, 3).flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)


def _bilinear_logits() -> Tensor:
    """(16, 9): mixing starts as nearly bilinear."""
    offsets = (torch.arange(CELL) + 0.5) / CELL - 0.5
    tent = (1 - (offsets[:, None] - torch.arange(-1, 2)).abs()).clamp(min=0.02).log()
    return (tent[:, None, :, None] + tent[None, :, None, :]).reshape(CELL * CELL, 9)


def _ray_channels(intrinsics: Tensor, image: Tensor, like: Tensor) -> Tensor:
    """Each place's ray, and the depth of a level floor along it."""
    height, width = int(like.shape[2]), int(like.shape[3])
    x, y = warping.pixel_grid(height, width, intrinsics).unbind(-1)
    fx, fy, cx, cy = intrinsics[..., None, None].unbind(1)
    x = ((x + 0.5) * (int(image.shape[3]) / width) - 0.5 - cx) / fx
    y = ((y + 0.5) * (int(image.shape[2]) / height) - 0.5 - cy) / fy
    floor = (y.clamp(min=0) + 0.03).log() + 2.5
    return torch.stack([2 * x, 4 * y, floor, 4 * x.abs() - 1, 2 * (fy / 450).log().expand_as(x)], 1)
