"""The depth network at run time: an image and its camera in; depth, its deviation and labels out."""

from __future__ import annotations

import functools

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from defeat_ros.data import Label
from defeat_ros.depth.maps import DepthMap
from defeat_ros.errors import FrameError
from defeat_ros.geometry.camera import Camera
from defeat_ros.networks.depth_net import DepthNet
from defeat_ros.runtime.base import Graph, Runtime, to_network_input

_GAIN, _FLOOR = 1.35, 0.04
"""A network is surer than it should be in places that it has not seen. These widen its deviation."""
_LOG_RANGE = 4.5
"""Of log depth, to either side of the median."""
_DEVIATIONS_A_GAP = 1.5
"""The deviation of a pixel between two surfaces, over its gap to the closer. It may as well belong to the other."""
_SIDES = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


class DepthInference(nn.Module):
    """An (H, W, 3) image to (H, W) log depth, deviation and labels."""

    intrinsics: Tensor
    """A constant, so that it is folded into the graph before the precision is lowered."""

    def __init__(self, net: DepthNet, camera: Camera) -> None:
        super().__init__()
        self.net = net
        self.register_buffer("intrinsics", torch.from_numpy(camera.intrinsics)[None])

    def forward(self, rgb: Tensor) -> tuple[Tensor, ...]:
        log_depth, deviation, logits = self.net(to_network_input(rgb), self.intrinsics)
        other, ground, sky, can_move = logits[0].unbind(0)
        most = torch.maximum(torch.maximum(other, ground), torch.maximum(sky, can_move))
        labels = torch.where(sky == most, Label.SKY.value, (ground == most).int())
        labels = torch.where(can_move == most, Label.CAN_MOVE.value, labels)
        # What may be sky may be at any distance.
        doubt = (sky - most).exp() / 2
        return log_depth[0, 0].float(), (_GAIN * deviation[0, 0] + _FLOOR + doubt).float(), labels.to(torch.uint8)


class DepthStage:
    def __init__(self, net: DepthNet, runtime: Runtime) -> None:
        self._runtime = runtime
        as_run = functools.cache(lambda: net.in_integers() if runtime.has_fast_integers else net)

        @functools.lru_cache(maxsize=4)
        def graph(camera: Camera, beside: bool) -> Graph:
            return runtime.compile(DepthInference(as_run(), camera), beside)

        self._graph = graph

    def prepare(self, rgb: np.ndarray, camera: Camera, beside: bool) -> None:
        """Compile for such an image. What the network answers is not looked at."""
        self._graph(camera, beside)(*self._runtime.upload(rgb))

    def __call__(self, rgb: np.ndarray, camera: Camera, beside: bool = False) -> DepthMap:
        """`rgb` is upright and rectified. `beside` leaves a core to the odometry."""
        log_depth, deviation, labels = self._runtime.download(*self._graph(camera, beside)(*self._runtime.upload(rgb)))
        if not np.isfinite(log_depth.sum() + deviation.sum()):
            raise FrameError("the depth network gave numbers that are not finite")
        log_depth = _bounded(log_depth, labels == np.uint8(Label.SKY))
        return DepthMap(log_depth, cv2.max(deviation, _between_surfaces(log_depth)), labels)


def _bounded(log_depth: np.ndarray, sky: np.ndarray) -> np.ndarray:
    """The sky has no depth to learn, so the network may give nearly any number there and beside it."""
    solid = log_depth[::8, ::8][~sky[::8, ::8]]
    middle = np.median(solid) if solid.size else np.float32(0)
    bounded = np.clip(log_depth, middle - _LOG_RANGE, middle + _LOG_RANGE)
    bounded[sky] = middle + _LOG_RANGE
    return bounded


def _between_surfaces(log_depth: np.ndarray) -> np.ndarray:
    """A pixel that is far from both its nearest and its farthest neighbour hangs in the air, and is either's."""
    gap = cv2.min(cv2.dilate(log_depth, _SIDES) - log_depth, log_depth - cv2.erode(log_depth, _SIDES))
    return _DEVIATIONS_A_GAP * gap
