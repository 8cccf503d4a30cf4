"""DeFeat-Net at run time: depth, dense features and PoseNet's motion."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from defeat_ros.data import Output
from defeat_ros.errors import ModelError
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Camera
from defeat_ros.networks.defeat_net import DeFeatNet
from defeat_ros.runtime.base import Graph, Runtime, to_network_input

_LEAST_CONFIDENCE = 0.15


@dataclass(frozen=True)
class Estimate:
    """Each field is None unless it was asked for."""

    nearness: np.ndarray | None
    """(h, w) inverse depth, in the model's unit."""
    features: np.ndarray | None
    code: Tensor | None
    """What PoseNet keeps of the frame, on the device."""


class _Heads(nn.Module):
    intrinsics: Tensor
    """A constant, so that it is folded into the graph before the precision is lowered."""

    def __init__(self, net: DeFeatNet, camera: Camera, wanted: tuple[bool, bool, bool]) -> None:
        super().__init__()
        self.net, self.wanted = net, wanted
        self.register_buffer("intrinsics", torch.from_numpy(camera.intrinsics)[None])

    def forward(self, rgb: Tensor) -> tuple[Tensor, ...]:
        encoding = self.net.encode(to_network_input(rgb))
        heads = (
            lambda: self.net.inverse_depths(encoding, self.intrinsics)[0][0, 0],
            lambda: self.net.features(encoding)[0].permute(1, 2, 0),
            lambda: self.net.motion_code(encoding),
        )
        return tuple(head().float() for head, wanted in zip(heads, self.wanted, strict=True) if wanted)


class _Comparison(nn.Module):
    def __init__(self, net: DeFeatNet) -> None:
        super().__init__()
        self.net = net

    def forward(self, code: Tensor, previous: Tensor) -> tuple[Tensor, ...]:
        return self.net.compare(code, previous, torch.zeros(1, dtype=torch.bool, device=code.device))


class DeFeatStage:
    def __init__(self, net: DeFeatNet, runtime: Runtime) -> None:
        self._net, self._compare = net, runtime.compile(_Comparison(net))

        @functools.lru_cache(maxsize=8)
        def graph(camera: Camera, wanted: tuple[bool, bool, bool]) -> Graph:
            return runtime.compile(_Heads(net, camera, wanted))

        self._graph = graph

    def __call__(self, rgb: Tensor, camera: Camera, depth: bool, features: bool, code: bool) -> Estimate:
        outputs = iter(self._graph(camera, (depth, features, code))(rgb))
        nearness = _finite(next(outputs)) if depth else None
        return Estimate(
            nearness, _finite(F.normalize(next(outputs), dim=2)) if features else None, next(outputs) if code else None
        )

    def prepare(self, rgb: Tensor, camera: Camera, wanted: Output) -> None:
        """Compile for `wanted`, with and without the features, whose subscribers come and go."""
        moving = Output.MOTION in wanted
        for features in {False, Output.FEATURES in wanted}:
            if moving or features or Output.DEPTH in wanted:
                code = self(rgb, camera, moving or Output.DEPTH in wanted, features, moving).code
                if code is not None:
                    self._compare(code, code)

    def motion(self, code: Tensor, previous: Tensor, nearness: np.ndarray, camera: Camera) -> np.ndarray | None:
        """previous_from_current in the unit of `nearness`, or None if PoseNet recognises too little."""
        comparison = tuple(each.cpu() for each in self._compare(code, previous))
        with torch.inference_mode():
            motion, confidence = self._net.motion(
                comparison,
                torch.tensor(nearness)[None, None],
                torch.from_numpy(camera.intrinsics)[None],
                torch.tensor([False]),
            )
        if not (confidence[0] > _LEAST_CONFIDENCE and motion.isfinite().all()):
            return None
        return rigid.from_step(rigid.to_step(motion[0].double().numpy()))


def _finite(output: Tensor) -> np.ndarray:
    values = output.cpu().numpy()
    if not np.isfinite(values).all():
        raise ModelError("DeFeat-Net gave numbers that are not finite")
    return values
