"""Every inference graph and training step, on a device that is not the CPU and that cannot be read.

A new network is one more entry in `GRAPHS`, and a new task one more in `STEPS`.
"""

from types import SimpleNamespace

import pytest
import torch
from device_rules import META, HostError, device_only

from defeat_ros.depth.network import DepthInference
from defeat_ros.geometry.camera import Camera
from defeat_ros.inference.defeat import Comparison, Estimation, Heads
from defeat_ros.inference.detector import Detection
from defeat_ros.networks.depth_net import BaseDepth, LiteDepth
from defeat_ros.networks.dinov2 import Dinov2
from defeat_ros.networks.disk import Disk
from defeat_ros.networks.lite_defeat import LiteDeFeat
from defeat_ros.networks.lite_disk import LiteDisk
from defeat_ros.networks.model import Card, Model
from defeat_ros.networks.paper_defeat import PaperDeFeat, PaperOptions
from defeat_train.bank import DepthBatch
from defeat_train.defeat_task import DeFeatTask
from defeat_train.depth_task import DepthTask
from defeat_train.disk_loss import ExactPairs, Pairs
from defeat_train.disk_task import DiskTask
from defeat_train.trainer import Run
from defeat_train.triplets import Triplets

WIDTH, HEIGHT, BATCH = 160, 96, 2
CAMERA = Camera(WIDTH, HEIGHT, 100.0, 100.0, 80.0, 48.0)


def blank(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device=META)


def rgb(width=WIDTH, height=HEIGHT):
    return blank(height, width, 3, dtype=torch.uint8)


def defeat_step(architecture, recipe):
    card = Card(architecture=architecture, input_size=CAMERA.size)
    clips = [SimpleNamespace(camera=CAMERA, metric=True, rendered=rendered) for rendered in (False, True)]
    batch = Triplets(
        images=blank(BATCH, 3, HEIGHT, WIDTH, 3, dtype=torch.uint8),
        inputs=blank(BATCH, 3, HEIGHT, WIDTH, 3, dtype=torch.uint8),
        usable=blank(BATCH, 3, HEIGHT, WIDTH, dtype=torch.bool),
        intrinsics=blank(BATCH, 4),
        is_later=blank(BATCH, 2, dtype=torch.bool),
        motions=blank(BATCH, 2, 4, 4),
        landmarks=blank(BATCH, 100, 4),
        clip=blank(BATCH, dtype=torch.int64),
    )
    return DeFeatTask(Model(card, card.new_defeat_net()), clips, recipe, BATCH, True, True), batch


def disk_step(net, kind):
    batch = kind(blank(BATCH, 2, 64, 64, dtype=torch.uint8), blank(BATCH, 2, 2, 64, 64), blank(BATCH, 3, 3))
    return DiskTask(net, [], [], BATCH, False), batch


def depth_step(net, encoding):
    cells = BATCH, HEIGHT // 4, WIDTH // 4
    batch = DepthBatch(
        encoding=blank(BATCH, *encoding, dtype=torch.int8),
        encoding_step=blank(BATCH, encoding[-1]),
        rgb=blank(BATCH, HEIGHT, WIDTH, 3, dtype=torch.uint8),
        intrinsics=blank(BATCH, 4),
        place=blank(BATCH, dtype=torch.int64),
        log_depth=blank(*cells),
        weight=blank(*cells),
        allowed=blank(*cells, dtype=torch.uint8),
        foot=blank(*cells, dtype=torch.int64),
        behind=blank(*cells, dtype=torch.int64),
        share=blank(*cells),
        metric=blank(BATCH, dtype=torch.bool),
    )
    return DepthTask(net, {}, [], BATCH, 1e-3, True), batch


GRAPHS = {
    "base depth network": lambda: (DepthInference(BaseDepth(Dinov2()), CAMERA), [rgb()]),
    "lite depth network": lambda: (DepthInference(LiteDepth(), CAMERA), [rgb()]),
    "lite keypoints": lambda: (Detection(LiteDisk(), 100), [rgb(150, 90)]),
    "paper keypoints": lambda: (Detection(Disk(), 100), [rgb(150, 90)]),
    "lite depth and features": lambda: (Estimation(LiteDeFeat(), CAMERA, Heads()), [rgb()]),
    "paper depth and features": lambda: (Estimation(PaperDeFeat(PaperOptions()), CAMERA, Heads()), [rgb()]),
    "lite posenet": lambda: (Comparison(LiteDeFeat()), [blank(1, 32, 12, 20)] * 2),
    "paper posenet": lambda: (Comparison(PaperDeFeat(PaperOptions())), [blank(1, 3, HEIGHT, WIDTH)] * 2),
}
"""Each gives a module, as `Runtime.compile` takes it, and its inputs."""

STEPS = {
    "base depth network": lambda: depth_step(BaseDepth(Dinov2()), (5, 8, 1152)),
    "lite depth network": lambda: depth_step(LiteDepth(), (12, 20, 128)),
    "lite by odometry": lambda: defeat_step("lite", "odometry"),
    "lite as published": lambda: defeat_step("lite", "paper"),
    "paper by odometry": lambda: defeat_step("paper", "odometry"),
    "paper as published": lambda: defeat_step("paper", "paper"),
    "lite keypoints on homographies": lambda: disk_step(LiteDisk(), ExactPairs),
    "paper keypoints on real pairs": lambda: disk_step(Disk(), Pairs),
}
"""Each gives a task and a batch."""


@pytest.mark.parametrize("name", GRAPHS)
def test_an_inference_graph_stays_on_its_device(name):
    module, inputs = GRAPHS[name]()
    module.eval().to(META, memory_format=torch.channels_last)
    with torch.no_grad(), device_only():
        outputs = module(*inputs)
    assert outputs and all(each.is_meta for each in outputs)


@pytest.mark.parametrize("name", STEPS)
def test_a_training_step_stays_on_its_device(name):
    task, batch = STEPS[name]()
    run = Run(task, META)
    with device_only():
        terms = run.learn(batch, 0.0)
    assert terms and all(each.is_meta and each.shape == () for each in terms.values())
    assert any(weight.grad is not None for weight in task.parameters())


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x + torch.ones(3),
        lambda x: torch.arange(3).to(x.device),
        lambda x: x.new_tensor([1, 2]),
        lambda x: x[[0, 2]],
        lambda x: x[x > 0],
        lambda x: bool(x.any()),
        lambda x: x.nonzero(),
        lambda x: x.tolist(),
        lambda x: x.cpu(),
        lambda x: torch.linalg.inv(x.diag()),
    ],
)
def test_the_rules_catch_cpu_tensors_and_host_reads(fault):
    with pytest.raises(HostError), device_only():
        fault(blank(3))
