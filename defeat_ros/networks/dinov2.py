"""DINOv2-small (Oquab and others, 2023), frozen, as the encoder of the `base` depth network."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from defeat_ros.networks.blocks import TransformerBlock

PATCH = 14
WIDTH = 384
LAYERS = (6, 9, 12)
"""The blocks whose tokens the decoder gets, counted from 1."""
_HEADS = 6
_TRAINED_GRID = 37
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Dinov2(nn.Module):
    """(B, 3, H, W) in 0..1, with sides in multiples of `PATCH`, to a map of the normalised tokens of `LAYERS`."""

    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, WIDTH, PATCH, PATCH)
        self.class_token = nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.positions = nn.Parameter(torch.zeros(1, WIDTH, _TRAINED_GRID, _TRAINED_GRID))
        self.blocks = nn.ModuleList(TransformerBlock(WIDTH, _HEADS, 4 * WIDTH) for _ in range(max(LAYERS)))
        self.register_buffer("mean", torch.zeros(3, 1, 1))
        self.register_buffer("deviation", torch.ones(3, 1, 1))

    def forward(self, image: Tensor) -> Tensor:
        patches = self.patches((image - self.mean) / self.deviation)
        grid = int(patches.shape[2]), int(patches.shape[3])
        patches = patches + F.interpolate(self.positions, grid, mode="bicubic")
        tokens = torch.cat([self.class_token.expand(len(image), -1, -1), patches.flatten(2).transpose(1, 2)], 1)
        kept = []
        for number, block in enumerate(self.blocks, 1):
            tokens = block(tokens)
            if number in LAYERS:
                kept.append(F.layer_norm(tokens[:, 1:], (WIDTH,)))
        return torch.cat(kept, 2).unflatten(1, grid).permute(0, 3, 1, 2)


def from_published(published: dict[str, Tensor]) -> dict[str, Tensor]:
    """The hub's weights under our names, with query, key and value joined, and the layer scales folded in."""
    positions = published["embeddings.position_embeddings"]
    weights = {
        "class_token": published["embeddings.cls_token"] + positions[:, :1],
        "positions": positions[:, 1:].transpose(1, 2).unflatten(2, (_TRAINED_GRID, _TRAINED_GRID)),
        "mean": torch.tensor(MEAN).view(3, 1, 1),
        "deviation": torch.tensor(DEVIATION).view(3, 1, 1),
    }
    for kind in ("weight", "bias"):
        weights[f"patches.{kind}"] = published[f"embeddings.patch_embeddings.projection.{kind}"]
        for number in range(max(LAYERS)):
            theirs, ours = f"encoder.layer.{number}", f"blocks.{number}"
            parts = [published[f"{theirs}.attention.attention.{part}.{kind}"] for part in ("query", "key", "value")]
            weights[f"{ours}.qkv.{kind}"] = torch.cat(parts)
            for source, target in (("norm1", "attention_norm"), ("norm2", "mlp_norm"), ("mlp.fc1", "expand")):
                weights[f"{ours}.{target}.{kind}"] = published[f"{theirs}.{source}.{kind}"]
            for source, target, scale in (("attention.output.dense", "project", 1), ("mlp.fc2", "contract", 2)):
                gain = published[f"{theirs}.layer_scale{scale}.lambda1"]
                gain = gain[:, None] if kind == "weight" else gain
                weights[f"{ours}.{target}.{kind}"] = gain * published[f"{theirs}.{source}.{kind}"]
    return weights
