import functools
import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from defeat_ros.geometry import rigid, warping
from defeat_ros.geometry.images import sample
from defeat_train import defeat_loss, disk_loss
from defeat_train.view_pairs import homography_pair


@pytest.fixture(scope="module")
def scene(shots):
    """The warp of a rendered frame to its neighbours, as a function of errors in its depth and pose."""
    target, others = shots[25], [shots[24], shots[26]]
    images = torch.tensor(np.stack([shot.frame.rgb for shot in (target, *others)])).permute(0, 3, 1, 2)[None] / 255
    intrinsics = torch.tensor(target.frame.camera.intrinsics).expand(2, -1)

    def warp(depth_factor=1.0, nudge=(0,) * 6):
        true = [rigid.inverse(shot.world_from_camera) @ target.world_from_camera for shot in others]
        motions = torch.tensor(rigid.from_step(np.array(nudge, float)) @ true, dtype=torch.float32)
        nearness = torch.tensor(1 / (depth_factor * target.depth)).expand(2, 1, -1, -1)
        lands = warping.correspondences(nearness, motions, intrinsics)[None]
        return defeat_loss.reprojection(images, torch.ones_like(images[:, :, 0], dtype=torch.bool), lands), lands

    return images, warp


def test_true_depth_and_pose_minimise_the_warp_losses(scene):
    images, warp = scene
    (best, lands), usable = warp(), torch.ones_like(images[:, :, 0], dtype=torch.bool)
    features = torch.cat([images, torch.ones_like(images[:, :, :1])], 2)
    feature_warp = functools.partial(defeat_loss.feature_warp, features, usable)
    nudges = [sign * step for sign in (-1, 1) for step in np.diag([0.03] * 3 + [0.002] * 3)]
    for wrong, wrong_lands in [warp(0.95), warp(1.05), *(warp(nudge=each) for each in nudges)]:
        assert wrong.loss > best.loss
        assert feature_warp(wrong_lands) > feature_warp(lands)


def test_the_feature_warp_teaches_the_geometry_and_leaves_the_features(scene):
    images, warp = scene
    features, lands = images.clone().requires_grad_(), warp(1.05)[1].requires_grad_()
    defeat_loss.feature_warp(features, torch.ones_like(images[:, :, 0], dtype=torch.bool), lands).backward()
    assert features.grad is None and lands.grad.abs().sum() > 0


def test_the_automask_drops_a_scene_that_does_not_move(scene):
    images, warp = scene
    still = images[:, :1].expand(-1, 3, -1, -1, -1)
    result = defeat_loss.reprojection(still, torch.ones_like(still[:, :, 0], dtype=torch.bool), warp()[1])
    assert result.loss == 0 and not result.chosen.any()


def test_each_pixel_takes_the_neighbour_that_sees_it(scene):
    chosen = scene[1]()[0].chosen[0]
    assert chosen[0, -10:].float().mean() > 0.8 and not chosen[1, -10:].any()


def test_dissimilarity_is_the_published_formula_with_its_gradient():
    a, b = torch.rand(2, 1, 3, 6, 7, dtype=torch.float64, generator=torch.manual_seed(0))

    def mean(x):
        return F.avg_pool2d(F.pad(x, [1] * 4, mode="replicate"), 3, 1)

    variances, covariance = mean(a * a + b * b) - mean(a) ** 2 - mean(b) ** 2, mean(a * b) - mean(a) * mean(b)
    ssim = (
        (2 * mean(a) * mean(b) + 1e-4)
        * (2 * covariance + 9e-4)
        / (mean(a) ** 2 + mean(b) ** 2 + 1e-4)
        / (variances + 9e-4)
    )
    torch.testing.assert_close(
        defeat_loss.dissimilarity(a, b), (0.85 * (1 - ssim) / 2 + 0.15 * (a - b).abs()).mean(1, True)
    )
    assert torch.autograd.gradcheck(lambda x: defeat_loss.dissimilarity(x, b), a.clone().requires_grad_())


def test_contrastive_loss_on_known_features():
    lands, chosen = (
        warping.pixel_grid(32, 32, torch.zeros(1)).expand(1, 2, -1, -1, -1),
        torch.ones(1, 2, 32, 32, dtype=torch.bool),
    )

    def loss(features, chosen):
        return defeat_loss.contrastive(features, defeat_loss.dense_matches(lands, chosen, 600), (32, 32), (0.5, 0.5))

    constant = torch.ones(1, 3, 4, 32, 32)
    assert loss(constant, chosen) == pytest.approx(2 * 0.5**2 / 2, abs=2e-3)
    distinct = torch.randn(1, 1, 64, 32, 32, generator=torch.manual_seed(0)).expand(-1, 3, -1, -1, -1)
    assert loss(distinct, chosen) < 2e-3 and loss(constant, ~chosen) == 0


def test_measured_matches_move_by_their_parallax():
    marks = torch.tensor([[[10.0, 20, 0.5, 1], [30, 20, 0.5, 1], [0, 0, 1, 0]]])
    motion = warping.from_step(torch.tensor([[0.1, 0, 0, 0, 0, 0]]))
    found = defeat_loss.measured_matches(marks, motion, torch.tensor([[100.0, 100, 16, 16]]), (32, 32), 50)
    assert found.landed[found.weight > 0].unique(dim=0).tolist() == [pytest.approx([15, 20], abs=1e-4)]


def test_smoothness_ignores_scale_and_forgives_edges():
    step = torch.tensor([1.0, 1, 3, 3]).expand(1, 1, 4, 4)
    assert defeat_loss.smoothness(7 * step, torch.zeros_like(step)) == pytest.approx(1 / 3)
    assert defeat_loss.smoothness(step, step) == pytest.approx(np.exp(-2) / 3)


@pytest.mark.parametrize("cells", [1, 2])
def test_disks_gradient_agrees_with_enumerating_every_outcome(monkeypatch, cells):
    """Two images with cells of four pixels. As published, a match's reward is credited to its own two keypoints
    and not to their rivals; with one cell an image there are none, and this is the whole gradient.
    """
    monkeypatch.setattr(disk_loss, "CELL", 2)
    torch.manual_seed(0)
    heat, field = (torch.randn(2, depth, 2, 2 * cells, dtype=torch.float64, requires_grad=True) for depth in (1, 3))
    rewards, theta, cost = torch.tensor([1, 0, -0.25])[torch.randint(3, (8, 8))], 3.0, 0.05
    outcomes = torch.tensor(list(itertools.product(range(8), repeat=2 * cells))).view(-1, 2, cells)
    choice, accepted = outcomes % 4, outcomes >= 4
    pixel = choice // 2 * 2 * cells + choice % 2 + 2 * torch.arange(cells)
    descriptors = [F.normalize(field[side].flatten(1).T, dim=1)[pixel[:, side]] for side in range(2)]
    reward = rewards[pixel[:, 0, :, None], pixel[:, 1, None]]

    logits = torch.stack([heat[side].flatten()[pixel[:, side]] for side in range(2)], 1)
    proposed = logits.exp() / heat.exp().view(2, 2, cells, 2).sum((1, 3))
    own = proposed * torch.where(accepted, logits.sigmoid(), 1 - logits.sigmoid())
    chance, credit = own.detach().prod(2).prod(1), own / own.detach()
    weight = (-theta * (descriptors[0][:, :, None] - descriptors[1][:, None]).norm(dim=-1)).exp()
    weight = weight * accepted[:, 0, :, None] * accepted[:, 1, None]
    match = weight**2 / (weight.sum(1, True) * weight.sum(2, True)).clamp(min=1e-30)
    earned = (match * reward * credit[:, 0, :, None] * credit[:, 1, None]).sum((1, 2))
    expected_reward = chance @ (earned - cost * (accepted * credit).sum((1, 2)))

    first, second = (
        disk_loss.propose(heat[side].expand(len(outcomes), -1, -1, -1), choice[:, side, None], accepted[:, side, None])
        for side in range(2)
    )
    log_match = disk_loss.match_log_probability(
        disk_loss.descriptor_distances(*descriptors), first.accepted, second.accepted, theta
    )
    surrogate = chance @ disk_loss.policy_surrogate(first, second, log_match, reward, cost)
    exact = torch.autograd.grad(expected_reward, (heat, field), retain_graph=True)
    assert chance.sum().item() == pytest.approx(1) and all(each.abs().max() > 1e-3 for each in exact[:cells])
    torch.testing.assert_close(torch.autograd.grad(surrogate, (heat, field)), exact, atol=1e-7, rtol=1e-5)


def test_the_policy_is_drawn_with_its_own_probabilities():
    torch.manual_seed(0)
    heat = torch.full((4000, 1, 8, 8), -30.0)
    heat[:, 0, 1, 2], heat[:, 0, 5, 6] = np.log(3), 0
    drawn = disk_loss.draw(heat)
    strong = (drawn.x == 2) & (drawn.y == 1)
    assert strong.float().mean() == pytest.approx(0.75, abs=0.03)
    assert drawn.accepted[strong].float().mean() == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize(
    ("has_depth", "has_lines", "rewards"),
    [(True, False, [1, -1, -1]), (True, True, [1, 0, -1]), (False, True, [1, 1, -1])],
    ids=["homography", "depth", "epipolar"],
)
def test_rewards(has_depth, has_lines, rewards):
    """The camera moves sideways. The candidates are the true match, a point on its line, and one off it."""
    grid, shift = warping.pixel_grid(32, 32, torch.zeros(1)).permute(2, 0, 1), torch.tensor([5.0, 0])[:, None, None]
    lands = torch.stack([grid + shift, grid - shift])[None] * (1 if has_depth else torch.nan)
    fundamental = torch.tensor(rigid.skew([1.0, 0, 0]), dtype=torch.float32)[None] * has_lines
    first, second = (
        disk_loss.Proposals(torch.tensor([x]), torch.tensor([y]), *[None] * 3)
        for x, y in [([10], [10]), ([15, 25, 15], [10, 10, 20])]
    )
    right, wrong = disk_loss.judge(disk_loss.Pairs(None, lands, fundamental), first, second)
    assert (right.int() - wrong.int())[0, 0].tolist() == rewards


def test_a_homography_pair_shows_the_same_thing_where_it_says(shots):
    correlations = []
    for seed in range(8):
        images, lands, _ = homography_pair(shots[0].frame.rgb[..., 1].copy(), np.random.default_rng(seed))
        inside = ((lands[0] > 0) & (lands[0] < images.shape[1] - 1)).all(0)
        correlations.append(
            np.corrcoef(images[0][inside], sample(images[1], lands[0].transpose(1, 2, 0))[inside])[0, 1]
        )
    assert np.median(correlations) > 0.9
