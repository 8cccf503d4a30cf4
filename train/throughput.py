"""For `defeat bench`: samples a second of our training loop, and of a plain eager one on the same task."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from defeat_ros.networks.model import load_model
from defeat_ros.pipeline import Perception
from defeat_ros.settings import Settings
from defeat_ros.tools.rendering.drive import Drive

from .defeat_task import DeFeatTask
from .job import default_batch, has_bfloat16
from .labelling import write_clip
from .task import to_device
from .trainer import Run
from .triangulation import depth_labels

_SECONDS = 5


def _steps_a_second(step: Callable[[], torch.Tensor]) -> float:
    for _ in range(3):
        loss = step()
    loss.item()
    start, count = time.perf_counter(), 0
    while time.perf_counter() - start < _SECONDS:
        loss, count = step(), count + 1
    loss.item()
    return count / (time.perf_counter() - start)


def time_training(settings: Settings, folder: Path) -> dict[str, float]:
    perception = Perception(settings)
    clip = write_clip(folder, "rendered", (shot.frame for shot in Drive(30)), perception, rendered=True)
    for frame in clip.targets:
        depth_labels(clip, frame)
    device, rng = perception.runtime.device, np.random.default_rng(0)
    batch = default_batch(device)
    ours, plain = (DeFeatTask(load_model(settings.model), [clip], "odometry", batch, False, True) for _ in range(2))
    optimiser = torch.optim.AdamW(plain.to(device).parameters(), 1e-4)

    def plain_step() -> torch.Tensor:
        optimiser.zero_grad()
        loss = torch.stack(list(plain(to_device(plain.draw(rng), device), 0).values())).sum()
        loss.backward()
        optimiser.step()
        return loss

    plain_rate, run = batch * _steps_a_second(plain_step), Run(ours, device)
    run.start(0, settings.precision == "auto" and has_bfloat16(device))
    rate = batch * _steps_a_second(lambda: run.step(0)["photometric"])
    return {"samples_a_second": rate, "plain_fp32_samples_a_second": plain_rate, "speed_up": rate / plain_rate}
