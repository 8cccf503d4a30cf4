"""The published networks through our runtime, beside their baselines. Time does not depend on the weights' values,
so these are random, and no output is used.
"""

from __future__ import annotations

import importlib.util

import numpy as np
import torch

from defeat_ros.benchmark.measures import milliseconds
from defeat_ros.detector import KeypointStage
from defeat_ros.estimator import DeFeatStage, Heads
from defeat_ros.geometry.camera import Camera
from defeat_ros.geometry.images import resize, size_of
from defeat_ros.networks.disk import Disk
from defeat_ros.networks.lite_disk import LiteDisk
from defeat_ros.networks.paper_defeat import PaperDeFeat, PaperOptions
from defeat_ros.runtime.base import Runtime, to_network_input
from defeat_ros.runtime.cuda_flags import without_tf32

_PAPER_CAMERA = Camera(480, 352, 400, 400, 240, 176)


def time_disk(rgb: np.ndarray, count: int, runtime: Runtime) -> dict[str, float]:
    torch.manual_seed(0)
    figures = {}
    for name, net in (("lite_ms", LiteDisk()), ("paper_ms", Disk())):
        detect = KeypointStage(net, count, runtime)
        figures[name] = milliseconds(lambda detect=detect: detect(runtime.upload(rgb)[0], size_of(rgb)))  # type: ignore[misc]
    if importlib.util.find_spec("kornia"):
        from kornia.feature import DISK

        peer = DISK().eval().to(runtime.device)

        def baseline() -> object:
            (found,) = peer(to_network_input(runtime.upload(rgb)[0]).contiguous(), count, 5, -1e9, True)
            return found.descriptors.cpu()

        figures["kornia_ms"] = milliseconds(baseline)
        figures["paper_speed_up"] = figures["kornia_ms"] / figures["paper_ms"]
    return figures


def time_defeat(rgb: np.ndarray, runtime: Runtime) -> dict[str, float]:
    torch.manual_seed(0)
    rgb, net = resize(rgb, _PAPER_CAMERA.size), PaperDeFeat(PaperOptions()).eval()
    stage = DeFeatStage(net, runtime)

    def ours() -> object:
        estimate = stage(runtime.upload(rgb)[0], _PAPER_CAMERA, Heads())
        assert estimate.code is not None and estimate.nearness is not None
        return stage.motion(estimate.code, estimate.code, estimate.nearness, _PAPER_CAMERA)

    def baseline() -> object:
        image = to_network_input(runtime.upload(rgb)[0]).contiguous()
        return net.depth_net(image)[0].cpu(), net.feat_net(image).cpu(), net.pose_net(image, image).cpu()

    ours_ms = milliseconds(ours)
    net.to(runtime.device)
    with without_tf32():
        eager_ms = milliseconds(baseline)
    return {"paper_ms": ours_ms, "eager_fp32_ms": eager_ms, "paper_speed_up": eager_ms / ours_ms}
