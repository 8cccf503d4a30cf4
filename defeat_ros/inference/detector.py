"""DISK at run time: an image in, keypoints out."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn

from defeat_ros.data import Keypoints
from defeat_ros.errors import FrameError
from defeat_ros.geometry.camera import Size, rescale_pixels
from defeat_ros.geometry.images import check_rgb, resize, size_of, size_within
from defeat_ros.networks.keypoint_net import SIDE_MULTIPLE, KeypointNet, most_peaks, strongest_peaks
from defeat_ros.runtime.base import Runtime, to_network_input
from defeat_ros.runtime.devices import create_runtime


class Detection(nn.Module):
    """An (H, W, 3) image to the x, y, score and descriptor of `count` places. A score of 0 marks an unused one."""

    def __init__(self, net: KeypointNet, count: int) -> None:
        super().__init__()
        self.net, self.count = net, count

    def forward(self, rgb: Tensor) -> tuple[Tensor, ...]:
        return self.in_image(to_network_input(rgb))

    def in_image(self, image: Tensor) -> tuple[Tensor, ...]:
        height, width = int(image.shape[2]), int(image.shape[3])
        padding = (0, -width % SIDE_MULTIPLE, 0, -height % SIDE_MULTIPLE)
        if any(padding):
            image = F.pad(image, padding, mode=self.net.padding)
        heat, maps = self.net(image)
        x, y, scores = strongest_peaks(heat[..., :height, :width], min(self.count, most_peaks(width, height)))
        return x[0], y[0], scores[0].float(), self.net.describe(maps, x, y)[0].float()


class KeypointStage:
    """Keypoints of images that are already on a runtime's device."""

    def __init__(self, net: KeypointNet, count: int, runtime: Runtime, beside: bool = False) -> None:
        self.graph = runtime.compile(Detection(net, count), beside)
        self._download = runtime.download

    def __call__(self, rgb: Tensor, input_size: Size, usable: np.ndarray | None = None) -> Keypoints:
        """`rgb` may have been shrunk from `input_size`. `usable` is a bool mask of `rgb`'s size."""
        x, y, scores, descriptors = self._download(*self.graph(rgb))
        lengths = np.sqrt(np.einsum("nd,nd->n", descriptors, descriptors))
        if not np.isfinite(lengths + scores).all():
            raise FrameError("DISK gave numbers that are not finite")
        keep = (scores > 0) & (lengths > 0)
        if usable is not None:
            keep[keep] = usable[y[keep], x[keep]]
        xy = rescale_pixels(np.stack([x[keep], y[keep]], 1), (rgb.shape[1], rgb.shape[0]), input_size)
        descriptors = descriptors if keep.all() else descriptors[keep]
        descriptors *= 1 / lengths[keep, None]
        return Keypoints.untracked(xy.astype(np.float32), scores[keep], descriptors)


class KeypointDetector:
    """Call it on an HxWx3 uint8 RGB image. One of more than `max_pixels` is shrunk inside."""

    def __init__(
        self,
        weights: str | Path = "lite",
        max_keypoints: int = 2048,
        precision: str = "auto",
        device: str = "auto",
        max_pixels: int = 1_100_000,
    ) -> None:
        # These need pydantic, and `make gpu` runs the rest of this module where there is none.
        from defeat_ros.networks.model import load_keypoint_net
        from defeat_ros.settings import Settings

        chosen = {"keypoints.max": max_keypoints, "keypoints.max_pixels": max_pixels}
        settings = Settings().changed({**chosen, "precision": precision, "device": device})
        self.runtime = create_runtime(settings.device, settings.precision)
        self._stage = KeypointStage(load_keypoint_net(weights), settings.keypoints.max, self.runtime)
        self._max_pixels = settings.keypoints.max_pixels

    def __call__(self, rgb: np.ndarray) -> Keypoints:
        check_rgb(rgb)
        (uploaded,) = self.runtime.upload(resize(rgb, size_within(size_of(rgb), self._max_pixels)))
        return self._stage(uploaded, size_of(rgb))
