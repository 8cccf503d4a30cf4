"""Our compact DeFeat-Net: one encoder under three heads."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from defeat_ros.geometry import warping
from defeat_ros.networks.blocks import Residual, conv_block, standardise, upsample
from defeat_ros.networks.defeat_net import DeFeatNet
from defeat_ros.networks.keypoint_net import gather, unravel

CODE_STRIDE = 8
CODE_SHARPNESS = 16.0
"""The inverse temperature on cosines between motion codes."""
_DOUBT = 8.0
"""The relative error of depth over the error of a match, in cells."""


class _Merge(nn.Module):
    """One decoder level: narrow the coarse map, enlarge it, add the encoder's, and convolve."""

    def __init__(self, coarse: int, skip: int, outputs: int) -> None:
        super().__init__()
        self.coarse = nn.Conv2d(coarse, outputs, 1, bias=False)
        self.skip = nn.Conv2d(skip, outputs, 1, bias=False)
        self.conv = conv_block(outputs, outputs)

    def forward(self, coarse: Tensor, skip: Tensor, extra: Tensor | None = None) -> Tensor:
        x = F.interpolate(self.coarse(coarse), skip.shape[2:], mode="bilinear") + self.skip(skip)
        return self.conv(x if extra is None else x + extra)


class LiteDeFeat(DeFeatNet):
    """DispNet is told each pixel's ray, so one model serves many lenses. PoseNet matches learnt codes and
    solves for the motion, so it is in the depth's scale by construction and gives zero when nothing moves.
    """

    architecture = "lite"
    side_multiple = 16

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.ModuleList([conv_block(3, 16, stride=2, kernel=4)])
        for inputs, outputs in [(16, 32), (32, 64), (64, 96), (96, 128)]:
            self.encoder.append(nn.Sequential(conv_block(inputs, outputs, stride=2, kernel=4), Residual(outputs)))
        self.scene = nn.Conv2d(128, 128, 1)
        self.rays16, self.rays8 = nn.Conv2d(3, 96, 1), nn.Conv2d(3, 48, 1)
        self.depth16, self.depth8 = _Merge(128, 96, 96), _Merge(96, 64, 48)
        self.depth4, self.depth2 = _Merge(48, 32, 32), _Merge(32, 16, 16)
        self.coarse_out, self.fine_out = nn.Conv2d(48, 1, 1), nn.Conv2d(16, 1, 1)
        self.match8, self.match4 = _Merge(96, 64, 64), _Merge(64, 32, 32)
        self.code = nn.Conv2d(64, 32, 1)
        self.feature4, self.feature2 = nn.Conv2d(32, 16, 1), nn.Conv2d(16, 16, 1, bias=False)

    def encode(self, image: Tensor) -> list[Tensor]:
        maps = [standardise(image)]
        for stage in self.encoder:
            maps.append(stage(maps[-1]))
        return [*maps[1:], self.match8(maps[4], maps[3])]

    def inverse_depths(self, encoding: list[Tensor], intrinsics: Tensor) -> list[Tensor]:
        at2, at4, at8, at16, at32, _ = encoding
        x = at32 + self.scene(at32.mean((2, 3), keepdim=True))
        x = self.depth16(x, at16, self.rays16(_ray_channels(intrinsics, at16, 16)))
        x = self.depth8(x, at8, self.rays8(_ray_channels(intrinsics, at8, 8)))
        logarithm = upsample(self.coarse_out(x).float(), 4) + self.fine_out(self.depth2(self.depth4(x, at4), at2))
        return [(upsample(logarithm).clamp(-6, 6) - 1.5).exp()]

    def features(self, encoding: list[Tensor]) -> Tensor:
        return upsample(self.feature4(self.match4(encoding[5], encoding[1]))) + self.feature2(encoding[0])

    def motion_code(self, encoding: list[Tensor]) -> Tensor:
        return F.normalize(self.code(encoding[5]).float(), dim=1)

    def compare(self, code: Tensor, other: Tensor, other_is_later: Tensor) -> tuple[Tensor, ...]:
        """For each cell: its best match, the offset from that cell's centre, and the match's probability."""
        affinity = CODE_SHARPNESS * code.flatten(2).transpose(1, 2) @ other.flatten(2)
        peak, best = affinity.max(2)
        itself = torch.arange(best.shape[1], device=best.device) + torch.zeros_like(best)
        offset = _offset(code, other, best) - _offset(code, code, itself)
        return best, offset, 1 / (affinity - peak[..., None]).exp().sum(2)

    def motion(
        self, comparison: tuple[Tensor, ...], inverse_depth: Tensor, intrinsics: Tensor, other_is_later: Tensor
    ) -> tuple[Tensor, Tensor]:
        best, offset, probability = comparison
        cells, coarse = warping.shrink_intrinsics(intrinsics, CODE_STRIDE), F.avg_pool2d(inverse_depth, CODE_STRIDE)
        source = warping.rays(cells, *coarse.shape[2:]).flatten(1, 2)
        target = source.gather(1, best[..., None].expand(-1, -1, 2).long()) + offset.float() / cells[:, None, :2]
        weight = probability.detach().float()[..., None]
        return _solve(source, target, coarse.flatten(1)[..., None], weight, cell=1 / cells[:, :1, None])


def _ray_channels(intrinsics: Tensor, like: Tensor, stride: int) -> Tensor:
    x, y = warping.rays(warping.shrink_intrinsics(intrinsics, stride), *like.shape[2:]).unbind(-1)
    return torch.stack([2 * x, 4 * y, (y.clamp(min=0) + 0.03).log() + 2.5], 1)


def _offset(code: Tensor, other: Tensor, cell: Tensor) -> Tensor:
    """(B, N, 2): the peak of a parabola through each code's cosines with `cell` of `other` and its neighbours."""
    height, width = other.shape[2:]
    around = torch.stack(unravel(torch.arange(9, device=cell.device), 3), -1) - 1
    x, y = unravel(cell[..., None], width)
    nearby = gather(other, (x + around[:, 0]).clamp(0, width - 1), (y + around[:, 1]).clamp(0, height - 1))
    cosines = (nearby * code.flatten(2).transpose(1, 2)[:, :, None]).sum(-1)
    before, after = cosines[..., 1:4:2].flip(-1), cosines[..., 5:8:2]
    curvature = (2 * cosines[..., 4:5] - before - after).clamp(min=0.02)
    return ((after - before) / (2 * curvature)).clamp(-1, 1)


def _solve(
    source: Tensor, target: Tensor, inverse_depth: Tensor, weight: Tensor, cell: Tensor
) -> tuple[Tensor, Tensor]:
    """The motion that takes (B, N, 2) rays to their targets: Gauss-Newton under a narrowing Cauchy kernel."""
    motion = torch.eye(4, device=source.device).expand(len(source), 4, 4)
    unit = inverse_depth.detach().mean(1, keepdim=True)
    nearness, damping = inverse_depth / unit, 1e-4 * torch.eye(6, device=source.device)
    for width in (4.0, 2.0, 1.0, 0.5, 0.3, 0.3):
        points = warping.move_rays(source, nearness, motion)
        z = points[..., 2:].clamp(min=0.1)
        landed = points[..., :2] / z
        x, y, near, zero = landed[..., :1], landed[..., 1:], nearness / z, torch.zeros_like(z)
        error_x, error_y = (target - landed).chunk(2, -1)
        along_x = torch.cat([near, zero, -near * x, -x * y, 1 + x * x, -y, error_x], -1)
        along_y = torch.cat([zero, near, -near * y, -1 - y * y, x * y, x, error_y], -1)
        # Depth is uncertain, so an error in the direction of a point's parallax counts for little.
        parallax = (near * (motion[:, None, :2, 3] - landed * motion[:, None, 2:3, 3])).detach() * _DOUBT / cell
        root = (1 + parallax.square().sum(-1, keepdim=True)).sqrt()
        excused = (parallax[..., :1] * along_x + parallax[..., 1:] * along_y) / (root * (root + 1))
        along_x, along_y = along_x - parallax[..., :1] * excused, along_y - parallax[..., 1:] * excused
        agreement = 1 / (1 + (along_x[..., 6:] ** 2 + along_y[..., 6:] ** 2).detach() / (width * cell) ** 2)
        rows = torch.cat([along_x, along_y], 1)
        normal = (rows[..., :6] * (weight * agreement.square()).repeat(1, 2, 1)).transpose(1, 2) @ rows
        step = torch.linalg.solve_ex(normal[..., :6] + damping, normal[..., 6:])[0]
        motion = warping.from_step(step[..., 0]) @ motion
    translation = torch.cat([motion[:, :3, 3:] / unit, motion[:, 3:, 3:]], 1)
    return torch.cat([motion[..., :3], translation], 2), (5 * (weight * agreement).mean((1, 2))).clamp(max=1)
