"""The terms of DeFeat-Net's loss, and the two that our odometry adds."""

from __future__ import annotations

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from defeat_ros.geometry import warping
from defeat_ros.geometry.camera import Size
from defeat_ros.networks.keypoint_net import unravel
from defeat_ros.networks.lite_defeat import CODE_SHARPNESS, CODE_STRIDE

_OUTSIDE = 10.0
"""The error of a pixel that a neighbour does not see, above any real one."""
_SHRINK = 4
_RING = 1.5, 8.0
"""The pixels from the true match between which local negatives lie."""


class _LocalMean(torch.autograd.Function):
    """The 3x3 mean with repeated edges. It is its own adjoint, and on a CPU ten times faster than pooling."""

    @staticmethod
    def forward(context: object, x: Tensor) -> Tensor:
        for axis in (2, 3):
            total, rest = x.clone(), x.shape[axis] - 1
            for target, source, length in ((0, 1, rest), (1, 0, rest), (0, 0, 1), (rest, rest, 1)):
                total.narrow(axis, target, length).add_(x.narrow(axis, source, length))
            x = total
        return x.mul_(1 / 9)

    @staticmethod
    def backward(context: object, gradient: Tensor) -> Tensor:
        return _LocalMean.apply(gradient)


def dissimilarity(a: Tensor, b: Tensor) -> Tensor:
    """Ψ = 0.85·(1 − SSIM)/2 + 0.15·L1, as (B, 1, H, W)."""
    # In terms of the sum and the difference, SSIM needs four local means, not five.
    total, difference = a + b, a - b
    sum_mean, gap_mean, sum_power, gap_power = map(
        _LocalMean.apply, (total, difference, total * total, difference * difference)
    )
    sum_mean, gap_mean = sum_mean * sum_mean, gap_mean * gap_mean
    sum_variance, gap_variance = sum_power - sum_mean, gap_power - gap_mean
    luminance = 1 - 2 * gap_mean / (sum_mean + gap_mean + 2 * 0.01**2)
    structure = 1 - 2 * gap_variance / (sum_variance + gap_variance + 2 * 0.03**2)
    return (0.85 * (1 - luminance * structure) / 2 + 0.15 * difference.abs()).mean(1, keepdim=True)


class Reprojection(NamedTuple):
    loss: Tensor
    chosen: Tensor
    """(B, 2, H, W) bool: the neighbour that explains each pixel best, where that beats not warping at all."""


def reprojection(images: Tensor, usable: Tensor, lands: Tensor) -> Reprojection:
    """The photometric loss with minimum reprojection and the automask.

    `images` is (B, 3, C, H, W) and `usable` (B, 3, H, W), the target first; `lands` is (B, 2, H, W, 2).
    """
    batch, _, _, height, width = images.shape
    target, others = images[:, 0].repeat_interleave(2, 0), images[:, 1:].flatten(0, 1)
    warped, inside = warping.sample(others, lands.flatten(0, 1))
    usable_there = warping.sample(usable[:, 1:].reshape(-1, 1, height, width).float(), lands.detach().flatten(0, 1))[0]
    inside &= usable_there > 0.99
    errors = torch.where(inside, dissimilarity(warped, target), _OUTSIDE).view(batch, 2, height, width)
    unwarped = dissimilarity(others, target).view(batch, 2, height, width).amin(1, keepdim=True)
    least, which = errors.min(1, keepdim=True)
    moved = (least < unwarped) & usable[:, :1]
    loss = (torch.where(moved, least, unwarped) * usable[:, :1]).mean()
    return Reprojection(loss, torch.cat([which == 0, which == 1], 1) & moved)


def _mean_where(values: Tensor, weight: Tensor) -> Tensor:
    return (values * weight).sum() / weight.sum().clamp(min=1)


def feature_warp(features: Tensor, usable: Tensor, lands: Tensor) -> Tensor:
    """The same loss on (B, 3, n, h, w) features, at a quarter of the images' size.

    They choose their own neighbour and automask, because the images' choice is noise where features are needed most.
    The loss teaches only depth and motion: features would lower it by becoming all alike.
    """

    def pooled(maps: Tensor) -> Tensor:
        return F.avg_pool2d(maps.flatten(0, 1), _SHRINK * maps.shape[3] // lands.shape[2]).unflatten(0, maps.shape[:2])

    coarse = (pooled(lands.movedim(-1, 2)).movedim(2, -1) + 0.5) / _SHRINK - 0.5
    whole = pooled(usable[:, :, None].float())[:, :, 0] > 0.99
    return reprojection(F.normalize(pooled(features.detach()), dim=2), whole, coarse).loss


class Matches(NamedTuple):
    """N pixels of the target in each of P pairs of views, where they are in the neighbour, and how sure that is."""

    anchors: Tensor
    """(P, N, 2)."""
    landed: Tensor
    weight: Tensor


def dense_matches(lands: Tensor, chosen: Tensor, count: int) -> Matches:
    """Random pixels, through the network's own depth."""
    lands, chosen = lands.detach().flatten(0, 1), chosen.flatten(0, 1)
    pairs, height, width = chosen.shape
    place = torch.randint(height * width, (pairs, count), device=lands.device)
    return Matches(
        torch.stack(unravel(place, width), -1).float(),
        lands.flatten(1, 2).gather(1, place[..., None].expand(-1, -1, 2)),
        chosen.flatten(1).gather(1, place).float(),
    )


def measured_matches(landmarks: Tensor, motions: Tensor, intrinsics: Tensor, size: Size, count: int) -> Matches:
    """Random ones of (P, L, 4) landmarks, through their measured depth, which is sharper than the network's."""
    rows = torch.multinomial(landmarks[..., 3] + 1e-6, count, replacement=True)
    marks = landmarks.gather(1, rows[..., None].expand(-1, -1, 4))
    focal, centre = intrinsics[:, None].chunk(2, -1)
    points = warping.move_rays((marks[..., :2] - centre) / focal, marks[..., 2:3], motions)
    landed = points[..., :2] / points[..., 2:].clamp(min=1e-3) * focal + centre
    inside = ((landed >= 0) & (landed <= warping.constant(size, landed) - 1)).all(-1)
    return Matches(marks[..., :2], landed, inside * (marks[..., 3] > 0).float())


def contrastive(features: Tensor, pairs_of_pixels: Matches, size: Size, margins: tuple[float, float]) -> Tensor:
    """d²/2 for corresponding pixels and max(0, m − d)²/2 for others: five from anywhere, and five from a ring nearby.

    The pixels are those of images of `size`. `margins` are those of the two kinds of negative.
    """
    anchors, matches = pairs_of_pixels.anchors[:, :, None], pairs_of_pixels.landed[:, :, None]
    (pairs, count), width = pairs_of_pixels.weight.shape, size[0]
    anywhere = torch.rand(pairs, count, 5, 2, device=matches.device) * (warping.constant(size, matches) - 1)
    direction = F.normalize(torch.randn_like(anywhere), dim=-1)
    nearby = matches + direction * (_RING[0] + (_RING[1] - _RING[0]) * torch.rand_like(direction[..., :1]))

    def read(maps: Tensor, pixels: Tensor) -> Tensor:
        return F.normalize(warping.sample(maps, (pixels + 0.5) * maps.shape[3] / width - 0.5)[0], dim=1)

    here = read(features[:, 0].repeat_interleave(2, 0), anchors)
    there = read(features[:, 1:].flatten(0, 1), torch.cat([matches, anywhere, nearby], 2))
    distance = (2 - 2 * (here * there).sum(1)).clamp(min=1e-6).sqrt()
    margin = warping.constant(margins, distance).repeat_interleave(5)
    each = distance[..., 0] ** 2 / 2 + (F.relu(margin - distance[..., 1:]) ** 2 / 2).mean(-1) * 2
    return _mean_where(each, pairs_of_pixels.weight)


def smoothness(inverse_depth: Tensor, image: Tensor) -> Tensor:
    """|∂D|·exp(−|∂I|) on the mean-normalised disparity."""
    disparity = inverse_depth / inverse_depth.mean((2, 3), keepdim=True)
    across, down = (
        (disparity.diff(dim=axis).abs() * (-image.diff(dim=axis).abs().mean(1, keepdim=True)).exp()).mean()
        for axis in (3, 2)
    )
    return across + down


def landmark_error(inverse_depth: Tensor, landmarks: Tensor) -> tuple[Tensor, Tensor]:
    """The mean absolute log ratio to the landmarks once each sample is scaled to them, and those (B,) log scales."""
    ratio = warping.sample(inverse_depth, landmarks[:, None, :, :2])[0][:, 0, 0].log() - landmarks[..., 2].log()
    weight = landmarks[..., 3]
    scale = (ratio * weight).sum(1) / weight.sum(1).clamp(min=1e-3)
    return _mean_where((ratio - scale[:, None]).abs(), weight), scale


def code_matching(code: Tensor, other: Tensor, lands: Tensor, seen: Tensor) -> Tensor:
    """For the `lite` PoseNet: the cross-entropy of each cell's match against where the cell really lands."""
    batch, _, height, width = code.shape
    cells = (
        F.avg_pool2d(lands.detach().permute(0, 3, 1, 2), CODE_STRIDE).permute(0, 2, 3, 1) + 0.5
    ) / CODE_STRIDE - 0.5
    between, inside = warping.sample(other, cells)
    affinity = CODE_SHARPNESS * code.flatten(2).transpose(1, 2) @ other.flatten(2)
    right = CODE_SHARPNESS * (code * between).sum(1, keepdim=True)
    cross_entropy = affinity.logsumexp(2).view(batch, 1, height, width) - right
    return _mean_where(cross_entropy, inside * (F.avg_pool2d(seen[:, None].float(), CODE_STRIDE) > 0.1))
