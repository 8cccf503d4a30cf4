"""Training as a GPU, a container or a Jetson would have it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from defeat_ros.geometry import warping
from defeat_ros.geometry.camera import Camera
from defeat_ros.networks.model import Card, Model
from defeat_train import disk_loss, loader
from defeat_train.defeat_task import DeFeatTask
from defeat_train.optimiser import Optimiser
from defeat_train.task import Task

aten = torch.ops.aten


class Tf32(TorchDispatchMode):
    """Rounds the factors of every matrix product to ten bits, as TensorFloat-32 does."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator is aten._euclidean_dist.default:  # How `cdist` makes a matrix product of |a|² − 2ab + |b|².
            a, b = (each.double() for each in args)
            squares = rounded(a.square().sum(-1))[..., None] + rounded(b.square().sum(-1))[..., None, :]
            return (squares - 2 * rounded(a) @ rounded(b).mT).clamp(min=0).sqrt()
        if operator.overloadpacket in (aten.mm, aten.bmm, aten.addmm, aten.baddbmm):
            args = (*args[:-2], *map(rounded, args[-2:]))
        return operator(*args, **kwargs or {})


def rounded(values):
    return ((values.float().contiguous().view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)


def test_tf32_loses_none_of_disks_right_matches():
    grid, shift = warping.pixel_grid(160, 160, torch.zeros(1)).permute(2, 0, 1), torch.tensor([1.3, 0.9])[:, None, None]
    pairs = disk_loss.Pairs(None, torch.stack([grid + shift, grid - shift])[None], torch.zeros(1, 3, 3))
    pixels = grid[:, 3::8, 5::8].flatten(1)
    found = disk_loss.Proposals(*pixels.long()[:, None], *[None] * 3)
    with Tf32():
        right, _ = disk_loss.judge(pairs, found, found)
        by_product = torch.cdist(pixels.T + shift[:, 0, 0], pixels.T) < disk_loss.RADIUS
    assert right[0].equal(torch.eye(400, dtype=torch.bool)) and by_product.sum() < 300


def test_tf32_moves_a_warp_by_a_fiftieth_of_a_pixel_at_most():
    motion = warping.from_step(torch.tensor([[0.1, 0, 0.3, 0.01, 0.02, 0.01]]))
    arguments = torch.full((1, 1, 256, 864), 0.2), motion, torch.tensor([[500.0, 500, 432, 128]])
    with Tf32():
        lands = warping.correspondences(*arguments)
    assert (lands - warping.correspondences(*arguments)).abs().max() < 0.02


class Noise(Task):
    name = "noise"

    def __init__(self, megabytes):
        super().__init__()
        self.count = megabytes << 20

    def draw(self, rng):
        return (torch.tensor(rng.integers(256), dtype=torch.uint8).expand(self.count),)


@pytest.mark.parametrize(
    ("free_megabytes", "processes", "workers"), [(64, 1, 0), (1024, 1, 2), (8192, 1, 12), (8192, 4, 4), (2048, 4, 1)]
)
def test_loader_workers_fit_in_shared_memory(monkeypatch, caplog, free_megabytes, processes, workers):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free_megabytes << 20))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16))
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(processes))
    assert loader.count_workers(Noise(48)) == workers
    assert ("--shm-size" in caplog.text) == (free_megabytes < 8192)


DRAW_BATCHES = """
import sys, torch
from test_training_devices import Noise, loader

loader.count_workers = lambda _: int(sys.argv[1])
batches = loader.load_batches(Noise(1), [0], torch.device("meta"))
print(*(next(batches)[0][0].item() for _ in range(4)))
"""


@pytest.mark.parametrize("workers", ["0", "2"])
def test_batches_differ_with_and_without_workers(workers):
    """In a process of its own: one that holds the threads of DDS and OpenVINO is not safe to fork."""
    drawn = subprocess.check_output(
        [sys.executable, "-c", DRAW_BATCHES, workers], cwd=Path(__file__).parent, timeout=120
    )
    assert len(set(drawn.split())) == 4


def test_each_clip_has_a_unit_that_follows_its_samples():
    camera = Camera(160, 96, 100.0, 100.0, 80.0, 48.0)
    clips = [SimpleNamespace(camera=camera, metric=True, rendered=each) for each in (False, True, True)]
    task = DeFeatTask(Model(Card(), Card().new_defeat_net()), clips, "odometry", 3, True, True)
    error = task._scale_error(torch.tensor([0.6, 1.0, 3.0]), torch.tensor([0, 1, 1]))
    assert error == pytest.approx((0.6 + 1 + 1) / 3)
    task._scale_error(torch.tensor([5.0, 3.0, 3.0]), torch.tensor([0, 1, 1]))
    np.testing.assert_allclose(task.log_scales, [0, 3 - 0.97**2, np.nan], rtol=1e-6)
    # Released checkpoints hold just this beside the network.
    assert [name for name in task.state_dict() if not name.startswith("net.")] == ["log_scales"]


@pytest.mark.parametrize("old_pytorch", [False, True])
@pytest.mark.parametrize("fault", [torch.nan, torch.inf])
def test_the_optimiser_learns_through_a_gradient_that_is_not_finite(monkeypatch, old_pytorch, fault):
    if old_pytorch:
        monkeypatch.delattr(torch.optim, "Muon", raising=False)
    torch.manual_seed(0)
    net, inputs = nn.Linear(16, 16), torch.randn(64, 16)
    optimiser = Optimiser(net)
    for step in range(60):
        loss = (net(inputs) - inputs).square().mean()
        optimiser.descend(loss * (fault if step == 5 else 1), 0.04)
    assert loss < 0.02
