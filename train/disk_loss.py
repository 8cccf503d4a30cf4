"""DISK's objective: detection and matching as a policy, and the gradient of its expected reward."""

from __future__ import annotations

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from defeat_ros.geometry.warping import constant, sample
from defeat_ros.networks.keypoint_net import KeypointNet, gather

CELL = 8
RADIUS = 2.0
"""Pixels within which a match is right."""
WRONG_MATCH = -0.25
KEYPOINT_COST = 0.001


class Pairs(NamedTuple):
    """B pairs of views, and what is known of the geometry between them."""

    images: Tensor
    """(B, 2, H, W) uint8 brightness."""
    lands: Tensor
    """(B, 2, 2, H, W): for each view, the x and y at which each pixel appears in the other; NaN if unknown."""
    fundamental: Tensor
    """(B, 3, 3) from pixels of the first view to lines in the second; zero where `lands` is exact."""


class ExactPairs(Pairs):
    """Pairs whose `lands` are all exact. The type tells the host so, without a read from the device."""


class Proposals(NamedTuple):
    """One pixel for each cell; every field is (B, N)."""

    x: Tensor
    y: Tensor
    logit: Tensor
    accepted: Tensor
    log_probability: Tensor
    """Of proposing this pixel, and then of accepting or rejecting it as was done."""


def cell_log_softmax(heat: Tensor) -> Tensor:
    """(B, 64, H/8, W/8): the log-probability of each pixel within its cell."""
    return F.pixel_unshuffle(heat, CELL).log_softmax(1)


def propose(heat: Tensor, choice: Tensor, accepted: Tensor) -> Proposals:
    """The outcome in which each cell chose pixel `choice` and accepted it or not; both are (B, H/8, W/8)."""
    rows, columns = (torch.arange(side, device=heat.device) * CELL for side in choice.shape[1:])
    x, y = (columns + choice % CELL).flatten(1), (rows[:, None] + choice // CELL).flatten(1)
    logit, accepted = gather(heat, x, y)[..., 0], accepted.flatten(1)
    chosen = cell_log_softmax(heat).gather(1, choice[:, None]).flatten(1)
    return Proposals(x, y, logit, accepted, chosen + F.logsigmoid(torch.where(accepted, logit, -logit)))


def draw(heat: Tensor) -> Proposals:
    """Sample the detection policy."""
    logits = F.pixel_unshuffle(heat.detach(), CELL)
    gumbel = -torch.rand_like(logits).clamp_(min=1e-12).log_().neg_().log_()
    choice = (logits + gumbel).argmax(1)
    chance = logits.gather(1, choice[:, None])[:, 0].sigmoid()
    return propose(heat, choice, torch.rand_like(chance) < chance)


def descriptor_distances(first: Tensor, second: Tensor) -> Tensor:
    """(B, N, M) distances between unit descriptors."""
    return (2 - 2 * first @ second.transpose(1, 2)).clamp(min=1e-4).sqrt()


def match_log_probability(distances: Tensor, first: Tensor, second: Tensor, theta: float) -> Tensor:
    """log P(i↔j) = log softmax_j(−θd) + log softmax_i(−θd), among the keypoints marked in `first` and `second`."""
    affinity = -theta * distances
    forward = (affinity + torch.where(second, 0, -1e4)[:, None]).log_softmax(2)
    backward = (affinity + torch.where(first, 0, -1e4)[:, :, None]).log_softmax(1)
    return forward + backward


def policy_surrogate(first: Proposals, second: Proposals, log_match: Tensor, reward: Tensor, cost: float) -> Tensor:
    """(B,) values whose gradient is DISK's estimate of that of the expected reward.

    The sum over matches is exact. Each match's reward is credited to its own two keypoints.
    """
    gain = log_match.detach().clamp(min=-40).exp() * reward
    gain = gain * first.accepted[:, :, None] * second.accepted[:, None]
    total = (gain * log_match).sum((1, 2))
    for proposals, earned in ((first, gain.sum(2)), (second, gain.sum(1))):
        total = total + ((earned - cost * proposals.accepted) * proposals.log_probability).sum(1)
    return total


def _are_near(first: Tensor, second: Tensor) -> Tensor:
    """(B, N, M) of (B, N, 2) and (B, M, 2) pixels. By a matrix product, TF32 would be several pixels off."""
    return torch.cdist(first, second, compute_mode="donot_use_mm_for_euclid_dist") < RADIUS


@torch.no_grad()
def judge(pairs: Pairs, first: Proposals, second: Proposals) -> tuple[Tensor, Tensor]:
    """Which of the (B, N, M) possible matches are right, and which are surely wrong."""
    here, there = (torch.stack([found.x, found.y], -1).float() for found in (first, second))
    forward = gather(pairs.lands[:, 0], first.x, first.y).nan_to_num(1e4)
    backward = gather(pairs.lands[:, 1], second.x, second.y).nan_to_num(1e4)
    right = _are_near(forward, there) & _are_near(here, backward)
    if isinstance(pairs, ExactPairs):
        return right, ~right
    exact = (pairs.fundamental == 0).flatten(1).all(1)
    lines = (F.pad(here, (0, 1), value=1)[:, :, None] * pairs.fundamental[:, None]).sum(-1)
    a, b, c = (lines / lines[..., :2].norm(dim=-1, keepdim=True).clamp(min=1e-12)).chunk(3, -1)
    off_line = (a * second.x[:, None] + b * second.y[:, None] + c).abs() > RADIUS
    # A pair with no depth at all is judged by the epipolar constraint alone.
    no_depth = pairs.lands.isnan().flatten(1).all(1)
    right = torch.where(no_depth[:, None, None], ~off_line, right)
    return right, ~right & (off_line | exact[:, None, None])


def repeatability(heat: Tensor, other: Tensor, lands: Tensor) -> Tensor:
    """The mean log-chance that a cell's proposal has a proposal of the other view next to where it lands."""
    chance, others = (F.pixel_shuffle(cell_log_softmax(each).exp(), CELL) for each in (heat, other))
    kernel = constant([0.4, 0.7, 0.4, 0.7, 1, 0.7, 0.4, 0.7, 0.4], others).view(1, 1, 3, 3)
    nearby = F.conv2d(others, kernel, padding=1)
    found, inside = sample(nearby, lands.permute(0, 2, 3, 1).nan_to_num(-1e4))
    seen = F.avg_pool2d(inside.float(), CELL) == 1
    per_cell = F.avg_pool2d(chance * found, CELL, divisor_override=1)
    return ((per_cell + 0.05).log() * seen).sum() / seen.sum().clamp(min=1)


def disk_loss(net: KeypointNet, pairs: Pairs, maturity: float, guided: bool) -> dict[str, Tensor]:
    """The terms to minimise. `maturity` runs from 0 to 1: it anneals θ and ramps the penalties up.

    `guided` adds three terms with dense gradients, with which a new network learns in minutes.
    """
    count = len(pairs.images)
    views = pairs.images.transpose(0, 1).reshape(2 * count, 1, *pairs.images.shape[2:]) / 255
    heat, maps = net(views.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last))
    heat = heat.float()
    drawn = draw(heat)
    descriptors = F.normalize(net.describe(maps, drawn.x, drawn.y).float(), dim=-1)

    with torch.autocast(heat.device.type, enabled=False):
        first, second = (Proposals(*(field[part] for field in drawn)) for part in (slice(count), slice(count, None)))
        right, wrong = judge(pairs, first, second)
        distances = descriptor_distances(descriptors[:count], descriptors[count:])
        log_match = match_log_probability(distances, first.accepted, second.accepted, 15 + 35 * maturity)
        reward = right + maturity * WRONG_MATCH * wrong
        surrogate = policy_surrogate(first, second, log_match, reward, maturity * KEYPOINT_COST)
        terms = {"policy": -surrogate.mean() / first.x.shape[1]}
        if guided:
            terms |= _guidance(pairs, heat, drawn, distances, right)
    return terms


def _guidance(pairs: Pairs, heat: Tensor, drawn: Proposals, distances: Tensor, right: Tensor) -> dict[str, Tensor]:
    count, affinity = len(right), -20 * distances
    log_match = affinity.log_softmax(2) + affinity.log_softmax(1)

    # The score learns to rank keypoints by the chance that their nearest neighbour is the right one.
    lands = pairs.lands.transpose(0, 1).flatten(0, 1)
    matched = torch.cat([right.gather(axis, distances.argmin(axis, True)).flatten(1) for axis in (2, 1)])
    landing = gather(lands, drawn.x, drawn.y)
    in_view = ((landing >= 0) & (landing < constant(heat.shape[:1:-1], landing))).all(-1)
    ranking = F.binary_cross_entropy_with_logits(drawn.logit - 2, matched.float(), in_view.float())
    return {
        "descriptor": -0.25 * (log_match * right).sum() / right.sum().clamp(min=1),
        "repeatability": -repeatability(heat, heat.roll(count, 0), lands),
        "ranking": ranking,
    }
