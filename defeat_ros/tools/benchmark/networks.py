"""The first part of `make gpu`: networks through our runtime, checked against PyTorch on the CPU and timed.

It needs no pydantic, so it runs on a bare checkout. The weights are random.
"""

from __future__ import annotations

import argparse
import copy
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import nn

from defeat_ros.depth.network import DepthInference
from defeat_ros.errors import DefeatError
from defeat_ros.geometry.camera import Camera
from defeat_ros.inference.defeat import Estimation, Heads
from defeat_ros.inference.detector import Detection
from defeat_ros.networks.depth_net import BaseDepth, LiteDepth
from defeat_ros.networks.dinov2 import Dinov2
from defeat_ros.networks.disk import Disk
from defeat_ros.networks.lite_defeat import LiteDeFeat
from defeat_ros.networks.lite_disk import LiteDisk
from defeat_ros.runtime.base import Runtime
from defeat_ros.runtime.cuda_flags import without_tf32
from defeat_ros.runtime.devices import create_runtime
from defeat_ros.tools.benchmark.measures import milliseconds

CAMERA = Camera(640, 480, 500.0, 500.0, 320.0, 240.0)
GRAPHS: dict[str, Callable[[], tuple[nn.Module, int]]] = {
    "lite_disk": lambda: (Detection(LiteDisk(), 2048), 2),
    "paper_disk": lambda: (Detection(Disk(), 2048), 2),
    "lite_defeat": lambda: (Estimation(LiteDeFeat(), CAMERA, Heads()), 0),
    "base_depth": lambda: (DepthInference(BaseDepth(Dinov2()), CAMERA), 1),
    "lite_depth": lambda: (DepthInference(LiteDepth(), CAMERA), 1),
}
"""Each gives a module that takes an image, and which of its outputs to compare: scores, nearness or deviation."""
_MOST_ERROR = 0.03
"""Of the output's mean size. Half precision stays well within it."""


def measure(module: nn.Module, output: int, rgb: np.ndarray, runtime: Runtime) -> dict[str, float]:
    with torch.no_grad():
        expected = module.eval()(torch.from_numpy(rgb))[output].numpy()
    graph, plain = runtime.compile(module), copy.deepcopy(module).to(runtime.device)

    def ours() -> list[np.ndarray]:
        return runtime.download(*graph(*runtime.upload(rgb)))

    error = float(np.abs(ours()[output] - expected).mean() / np.abs(expected).mean())
    with without_tf32():
        eager_ms = milliseconds(lambda: [each.cpu() for each in plain(torch.from_numpy(rgb).to(runtime.device))])
    return {"relative_error": error, "ours_ms": milliseconds(ours), "eager_fp32_ms": eager_ms}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the JSON file to write, anew after each network")
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args(argv)
    try:
        runtime = create_runtime(arguments.device, "auto")
    except DefeatError as error:
        raise SystemExit(str(error)) from error
    rgb = np.random.default_rng(0).integers(256, size=(CAMERA.height, CAMERA.width, 3), dtype=np.uint8)
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    figures = {}
    for name, build in GRAPHS.items():
        torch.manual_seed(0)
        figures[name] = measure(*build(), rgb, runtime)
        print(name, *(f"{key} {value:.3g}" for key, value in figures[name].items()), sep="  ", flush=True)
        arguments.out.write_text(json.dumps({"device": runtime.description, **figures}, indent=2) + "\n")
    if wrong := [name for name, each in figures.items() if not each["relative_error"] < _MOST_ERROR]:
        raise SystemExit(f"{runtime.description} disagrees with PyTorch on the CPU: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
