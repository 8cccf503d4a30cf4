"""Examples on disk with the frozen encoder's answer to each, which would otherwise be most of a training step."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import safetensors.numpy
import torch
from torch import Tensor, nn

from defeat_ros.geometry.camera import Size
from defeat_ros.networks.depth_decoder import CELL
from defeat_ros.networks.depth_net import DepthNet
from defeat_ros.runtime.base import Runtime, to_network_input
from defeat_ros.runtime.files import write_whole
from defeat_ros.views.pictures import pack

from .examples import Example
from .standing import standing_things

_PLACES = 4
"""Of the sixteen pixels of a cell, the targets of this many are kept."""


class DepthBatch(NamedTuple):
    """B examples of one size. The targets are (B, h, w): for each cell, those of its pixel number `place`."""

    encoding: Tensor
    """(B, h', w', C) int8."""
    encoding_step: Tensor
    """(B, C): what one count of `encoding` stands for."""
    rgb: Tensor
    intrinsics: Tensor
    place: Tensor
    log_depth: Tensor
    weight: Tensor
    allowed: Tensor
    foot: Tensor
    """See `standing.Standing`, as for the next two."""
    behind: Tensor
    share: Tensor
    metric: Tensor


class _Encoding(nn.Module):
    def __init__(self, net: DepthNet) -> None:
        super().__init__()
        self.net = net

    def forward(self, rgb: Tensor) -> tuple[Tensor, ...]:
        return (self.net.encode(to_network_input(rgb))[0].permute(1, 2, 0).float(),)


class Writer:
    def __init__(self, net: DepthNet, runtime: Runtime) -> None:
        self._runtime, self._encode = runtime, runtime.compile(_Encoding(net))

    def __call__(self, folder: Path, name: str, example: Example, rng: np.random.Generator) -> None:
        (encoding,) = self._runtime.download(*self._encode(*self._runtime.upload(example.rgb)))
        step = np.abs(encoding).max((0, 1)) / 127 + 1e-9
        places = rng.permutation(CELL * CELL)[:_PLACES]

        def at_places(values: np.ndarray) -> np.ndarray:
            return np.stack([values[place // CELL :: CELL, place % CELL :: CELL] for place in places])

        fields = {
            "encoding": np.rint(encoding / step).astype(np.int8),
            "encoding_step": step,
            "jpeg": pack(example.rgb),
            "intrinsics": example.camera.intrinsics,
            "places": places,
            "log_depth": at_places(example.log_depth).astype(np.float16),
            "weight": np.rint(255 * at_places(example.weight)).astype(np.uint8),
            "allowed": at_places(example.allowed),
            "metric": np.array([example.metric]),
        }
        if example.things is not None:
            fields["things"] = at_places(example.things)
        shelf = folder / "{}x{}".format(*example.camera.size)
        shelf.mkdir(parents=True, exist_ok=True)
        content = safetensors.numpy.save({key: np.ascontiguousarray(value) for key, value in fields.items()})
        write_whole(shelf / f"{name}.safetensors", content, durable=False)


def shelves(folder: Path) -> dict[Size, list[Path]]:
    """The examples that a `Writer` put into a folder, by their size."""
    found = {}
    for shelf in sorted(folder.glob("*x*")):
        width, height = map(int, shelf.name.split("x"))
        found[width, height] = sorted(shelf.glob("*.safetensors"))
    return found


def read(file: Path, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """The fields of one example of a `DepthBatch`."""
    stored, chosen = safetensors.numpy.load_file(file), rng.integers(_PLACES)
    weight, allowed = stored["weight"][chosen] / np.float32(255), stored["allowed"][chosen]
    things = stored["things"][chosen] if "things" in stored else np.zeros_like(allowed)
    return (
        stored["encoding"],
        stored["encoding_step"],
        np.asarray(cv2.imdecode(stored["jpeg"], cv2.IMREAD_COLOR))[..., ::-1],
        stored["intrinsics"],
        stored["places"][chosen],
        stored["log_depth"][chosen].astype(np.float32),
        weight,
        allowed,
        *standing_things(things, allowed),
        stored["metric"][0],
    )


def network_inputs(batch: DepthBatch, half: bool) -> tuple[Tensor, Tensor, Tensor]:
    """What `DepthNet.decode` takes."""
    dtype = torch.bfloat16 if half else torch.float32
    encoding = batch.encoding.to(dtype) * batch.encoding_step[:, None, None].to(dtype)
    return encoding.permute(0, 3, 1, 2), batch.rgb.permute(0, 3, 1, 2).to(dtype) / 255, batch.intrinsics
