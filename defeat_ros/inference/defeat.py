"""DeFeat-Net at run time: depth, dense features and PoseNet's motion."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from defeat_ros.errors import FrameError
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


class Heads(NamedTuple):
    """Which outputs are wanted."""

    depth: bool = True
    features: bool = True
    code: bool = True


class Estimation(nn.Module):
    """An (H, W, 3) image to those of its nearness, features and motion code that are wanted."""

    intrinsics: Tensor
    """A constant, so that it is folded into the graph before the precision is lowered."""

    def __init__(self, net: DeFeatNet, camera: Camera, wanted: Heads) -> None:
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


class Comparison(nn.Module):
    """The half of PoseNet that takes the motion codes of a frame and the one before."""

    def __init__(self, net: DeFeatNet) -> None:
        super().__init__()
        self.net = net

    def forward(self, code: Tensor, previous: Tensor) -> tuple[Tensor, ...]:
        return self.net.compare(code, previous, torch.zeros(1, dtype=torch.bool, device=code.device))


class DeFeatStage:
    def __init__(self, net: DeFeatNet, runtime: Runtime) -> None:
        self._net, self._compare, self._download = net, runtime.compile(Comparison(net)), runtime.download

        @functools.lru_cache(maxsize=8)
        def graph(camera: Camera, wanted: Heads, beside: bool) -> Graph:
            # The published networks take far longer than the odometry, so they keep every core.
            return runtime.compile(Estimation(net, camera, wanted), beside and net.architecture == "lite")

        self._graph = graph

    def __call__(self, rgb: Tensor, camera: Camera, wanted: Heads, beside: bool = False) -> Estimate:
        """`beside` says that tracking runs at the same time."""
        outputs = list(self._graph(camera, wanted, beside)(rgb))
        code = outputs.pop() if wanted.code else None
        maps = self._download(*outputs)
        if not all(np.isfinite(each.sum()) for each in maps):
            raise FrameError("DeFeat-Net gave numbers that are not finite")
        return Estimate(maps[0] if wanted.depth else None, _unit(maps[-1]) if wanted.features else None, code)

    def prepare(self, rgb: Tensor, camera: Camera, wanted: Heads, beside: bool) -> None:
        """Compile for `wanted`, with and without the features, whose subscribers come and go."""
        for heads in {wanted, wanted._replace(features=False)}:
            if any(heads):
                last = self._graph(camera, heads, beside)(rgb)[-1]
                if heads.code:
                    self._compare(last, last)

    def motion(self, code: Tensor, previous: Tensor, nearness: np.ndarray, camera: Camera) -> np.ndarray | None:
        """previous_from_current in the unit of `nearness`, or None if PoseNet recognises too little."""
        comparison = tuple(map(torch.from_numpy, self._download(*self._compare(code, previous))))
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


def _unit(features: np.ndarray) -> np.ndarray:
    return features * (np.einsum("hwn,hwn->hw", features, features)[..., None] + 1e-24) ** -0.5
