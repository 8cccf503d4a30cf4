"""The networks as ONNX files, each checked against PyTorch."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from defeat_ros.data import Frame
from defeat_ros.errors import ModelError
from defeat_ros.geometry.camera import Size
from defeat_ros.geometry.images import resize
from defeat_ros.inference.defeat import Comparison
from defeat_ros.inference.detector import Detection
from defeat_ros.networks.defeat_net import DeFeatNet
from defeat_ros.networks.depth_net import DepthNet
from defeat_ros.networks.keypoint_net import KeypointNet
from defeat_ros.networks.model import Model
from defeat_ros.runtime.base import to_network_input
from defeat_ros.runtime.cpu import run_onnx

_TOLERANCE, _LEAST_SHARE = 2e-3, 0.99
"""Of an output's typical size; and the values that must be within it, since near ties may fall either way."""


class _Keypoints(nn.Module):
    def __init__(self, net: KeypointNet, count: int) -> None:
        super().__init__()
        self.detection = Detection(net, count)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        x, y, scores, descriptors = self.detection.in_image(image)
        return torch.stack([x, y], 1).float(), scores, nn.functional.normalize(descriptors)


class _DeFeat(nn.Module):
    def __init__(self, net: DeFeatNet) -> None:
        super().__init__()
        self.net = net

    def forward(self, image: Tensor, intrinsics: Tensor) -> tuple[Tensor, ...]:
        net, encoding = self.net, self.net.encode(image)
        features = nn.functional.normalize(net.features(encoding))
        return 1 / net.inverse_depths(encoding, intrinsics)[0], features, net.motion_code(encoding).clone()


class _Depth(nn.Module):
    def __init__(self, net: DepthNet) -> None:
        super().__init__()
        self.net = net

    def forward(self, image: Tensor, intrinsics: Tensor) -> tuple[Tensor, ...]:
        log_depth, deviation, logits = self.net(image, intrinsics)
        return log_depth.exp(), deviation, logits


def _by_place(outputs: list[np.ndarray], places: np.ndarray) -> list[np.ndarray]:
    """Keypoint outputs at these places, NaN where there is none. Nearly equal scores may come in either order."""
    rows = {tuple(xy): row for row, xy in enumerate(outputs[0].tolist())}
    order = [rows.get(tuple(xy), -1) for xy in places.tolist()]
    return [np.concatenate([each, np.full_like(each[:1], np.nan)])[order] for each in outputs]


def _export(path: Path, module: nn.Module, inputs: dict[str, Tensor], names: Sequence[str]) -> dict[str, str | float]:
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        expected = [each.numpy() for each in module.eval()(*inputs.values())]
        options = {"input_names": list(inputs), "output_names": names, "external_data": False, "verbose": False}
        torch.onnx.export(module, tuple(inputs.values()), path, dynamo=True, opset_version=18, **options)  # type: ignore[arg-type]
    got = run_onnx(path, {name: each.numpy() for name, each in inputs.items()})
    if "keypoints" in names:
        places = expected[0][expected[1] > 0]
        expected, got = _by_place(expected, places), _by_place(got, places)
    share = min(
        float(np.mean(np.abs(ours - theirs) <= _TOLERANCE * np.abs(theirs).mean()))
        for ours, theirs in zip(got, expected, strict=True)
    )
    if not share >= _LEAST_SHARE:
        raise ModelError(f"{path.name} gives other numbers than PyTorch: only {share:.1%} agree")
    shapes = {name: "x".join(map(str, each.shape)) for name, each in inputs.items()}
    return {**shapes, "outputs": ", ".join(names), "agreement_percent": 100 * share}


def export_onnx(
    folder: Path, model: Model, keypoint_net: KeypointNet, size: Size, count: int, frames: Sequence[Frame]
) -> dict[str, dict[str, str | float]]:
    """For images of `size`. Gives each file's inputs, outputs, and agreement with PyTorch on two `frames`."""
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    small = model.input_size(size)
    assert frames[0].camera

    def image(number: int, at: Size) -> Tensor:
        return to_network_input(torch.from_numpy(resize(frames[number].rgb, at))).contiguous()

    intrinsics, defeat = torch.from_numpy(frames[0].camera.resized(small).intrinsics)[None], _DeFeat(model.net).eval()
    with torch.no_grad():
        previous, code = (defeat(image(number, small), intrinsics)[2].contiguous() for number in range(2))
    motion = ["cell", "offset", "probability"] if model.net.architecture == "lite" else ["motion"]
    plans: dict[str, tuple[nn.Module, dict[str, Tensor], list[str]]] = {
        "keypoints": (
            _Keypoints(keypoint_net, count),
            {"image": image(0, size)},
            ["keypoints", "scores", "descriptors"],
        ),
        "defeat": (defeat, {"image": image(0, small), "intrinsics": intrinsics}, ["depth", "features", "code"]),
        "posenet": (Comparison(model.net), {"code": code, "previous_code": previous}, motion),
    }
    if model.depth_net:
        camera = frames[0].camera.resized(model.depth_net.input_size(size))
        inputs = {"image": image(0, camera.size), "intrinsics": torch.from_numpy(camera.intrinsics)[None]}
        plans["depth"] = _Depth(model.depth_net), inputs, ["depth", "relative_deviation", "label_logits"]
    return {f"{name}.onnx": _export(folder / f"{name}.onnx", *plan) for name, plan in plans.items()}
