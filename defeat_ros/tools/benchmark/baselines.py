"""The published networks through our runtime, beside their baselines. Time does not depend on the weights' values,
so these are random, and no output is used.
"""

from __future__ import annotations

import importlib.util

import numpy as np
import torch

from defeat_ros.depth.network import DepthStage
from defeat_ros.geometry.camera import Camera
from defeat_ros.geometry.images import resize, size_of
from defeat_ros.inference.defeat import DeFeatStage, Heads
from defeat_ros.inference.detector import KeypointStage
from defeat_ros.networks.depth_net import BaseDepth, LiteDepth
from defeat_ros.networks.dinov2 import Dinov2
from defeat_ros.networks.disk import Disk
from defeat_ros.networks.lite_disk import LiteDisk
from defeat_ros.networks.paper_defeat import PaperDeFeat, PaperOptions
from defeat_ros.runtime.base import Runtime, to_network_input
from defeat_ros.runtime.cuda_flags import without_tf32
from defeat_ros.tools.benchmark.measures import milliseconds

_PAPER_CAMERA = Camera(480, 352, 400, 400, 240, 176)
_VGA_CAMERA = Camera(640, 480, 525, 525, 319.5, 239.5)
_DEPTH_ANYTHING_SIZE = 686, 518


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


def time_depth(rgb: np.ndarray, runtime: Runtime) -> dict[str, float]:
    """From a 640x480 image to depth, deviation and labels on the host, beside Depth Anything V2 Small."""
    torch.manual_seed(0)
    rgb, figures = resize(rgb, _VGA_CAMERA.size), {}
    for net in (BaseDepth(Dinov2()), LiteDepth()):
        stage, camera = DepthStage(net, runtime), _VGA_CAMERA.resized(net.input_size(_VGA_CAMERA.size))
        figures[f"{net.architecture}_ms"] = milliseconds(lambda s=stage, c=camera: s(resize(rgb, c.size), c))  # type: ignore[misc]
    if importlib.util.find_spec("transformers"):
        from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation

        # The defaults of this configuration are the small model.
        peer = DepthAnythingForDepthEstimation(DepthAnythingConfig()).eval().to(runtime.device)

        def baseline() -> object:
            image = to_network_input(runtime.upload(resize(rgb, _DEPTH_ANYTHING_SIZE))[0]).contiguous()
            return peer(image).predicted_depth.cpu()

        with without_tf32():
            figures["depth_anything_eager_ms"] = milliseconds(baseline)
        figures["base_speed_up"] = figures["depth_anything_eager_ms"] / figures["base_ms"]
    return figures
