"""The training loop: a time budget, validation, the best weights, checkpoints, and several processes."""

from __future__ import annotations

import copy
import io
import logging
import time
import zipfile
from pathlib import Path
from typing import Any

import torch
import torch.distributed as distributed
from torch import nn
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from defeat_ros.errors import ModelError, one_line
from defeat_ros.networks.checkpoints import load_without_code
from defeat_ros.runtime.files import write_whole

from .loader import load_batches
from .optimiser import Optimiser
from .task import Task, to_device

log = logging.getLogger(__name__)
CHECKPOINT = "checkpoint.pt"
CHECKPOINT_VERSION = 1
_VALIDATIONS = 10
_CHECKPOINT_SECONDS = 30
_WARM_UP_STEPS = 30
_SETTLE_NORMS = 0.6
"""Batch statistics differ between cameras, so a new network's are frozen at this progress, and others' always."""


class Run:
    """One task, its optimiser and its record. `record` holds only what a safe load accepts."""

    def __init__(self, task: Task, device: torch.device) -> None:
        self.task, self.device = task.to(device, memory_format=torch.channels_last), device  # type: ignore[call-overload]
        self.optimiser, self._half = Optimiser(task), False
        self.record: dict[str, Any] = {"steps": 0, "seconds": 0.0, "history": []}
        self._parallel = (
            nn.parallel.DistributedDataParallel(task, find_unused_parameters=True, broadcast_buffers=False)
            if distributed.is_initialized()
            else task
        )

    def start(self, seed: int, half: bool) -> None:
        rank = distributed.get_rank() if distributed.is_initialized() else 0
        self._batches, self._half = load_batches(self.task, [seed, rank, self.record["steps"]], self.device), half

    def step(self, progress: float) -> dict[str, torch.Tensor]:
        began = time.monotonic()
        terms = self.learn(to_device(next(self._batches), self.device), progress)
        self.record["seconds"] += time.monotonic() - began
        return terms

    def learn(self, batch: Any, progress: float) -> dict[str, torch.Tensor]:
        """From a batch that is on the device. Nothing here waits for the device."""
        task = self.task
        self.record["steps"] += 1
        rate = task.learning_rate * min(1, self.record["steps"] / _WARM_UP_STEPS) * min(1, 1.5 * (1 - progress) + 0.01)
        task.train(task.new and progress < _SETTLE_NORMS)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._half):
            terms = self._parallel(batch, progress)
        self.optimiser.descend(torch.stack(list(terms.values())).sum(), rate)
        return terms

    def validate(self, seconds: float, board: SummaryWriter) -> None:
        """A collapsed or diverged network scores worse than the start, and so is never kept."""
        with torch.no_grad():
            figures, picture = self.task.eval().validate(self.device)
        entry = {"seconds": seconds, "steps": self.record["steps"], **figures}
        self.record["history"].append(entry)
        shown = torch.from_numpy(picture)
        self.record.setdefault("first_picture", shown)
        if "best" not in self.record or figures["error"] < self.record["best"]["error"]:
            self.record |= {
                "best": entry,
                "best_picture": shown,
                "best_weights": copy.deepcopy(self.task.net.state_dict()),
            }
        for name, value in figures.items():
            board.add_scalar(f"{self.task.name}_validation/{name}", value, self.record["steps"])
        board.add_image(self.task.name, picture, self.record["steps"], dataformats="HWC")
        log.info(
            "%s after %d steps: %s",
            self.task.name,
            entry["steps"],
            ", ".join(f"{name} {value:.3f}" for name, value in figures.items()),
        )


def _save(path: Path, runs: list[Run], progress: float) -> None:
    state = {
        run.task.name: {"task": run.task.state_dict(), "optimiser": run.optimiser.state_dict(), "record": run.record}
        for run in runs
    }
    torch.save({"format_version": CHECKPOINT_VERSION, "progress": progress, "runs": state}, content := io.BytesIO())
    write_whole(path, content.getbuffer())


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        saved = load_without_code(path)
        if saved["format_version"] != CHECKPOINT_VERSION:
            raise ValueError(f"it has format version {saved['format_version']}")
        with zipfile.ZipFile(path) as archive:
            if damaged := archive.testzip():
                raise ValueError(f"{damaged} in it is damaged")
    except Exception as error:  # The unpickler raises whatever the damaged bytes lead it to.
        raise ModelError(f"cannot resume from {path}: {one_line(error)}. Use --overwrite to start again") from error
    return saved


def _resume(path: Path, runs: list[Run]) -> float:
    """A network that the checkpoint does not hold begins its training now."""
    saved = read_checkpoint(path)
    for run in runs:
        if state := saved["runs"].get(run.task.name):
            try:
                run.task.load_state_dict(state["task"])
                run.optimiser.load_state_dict(state["optimiser"])
            except (RuntimeError, ValueError) as error:
                raise ModelError(f"{path} is of another training: {one_line(error)}. Delete its folder") from error
            run.record = state["record"]
    log.info("Resuming at %.0f %%", 100 * saved["progress"])
    return saved["progress"]


def _agree(*values: Any) -> list[Any]:
    """The first process's values. Clocks differ, and every process must take the same step."""
    shared = list(values)
    if distributed.is_initialized():
        distributed.broadcast_object_list(shared)
    return shared


def fit(runs: list[Run], folder: Path, began: float, seconds: float, seed: int, half: bool) -> None:
    """Train until `seconds` after `began`, less the share already done, and leave each network at its best."""
    leader = not distributed.is_initialized() or distributed.get_rank() == 0
    checkpoint = folder / CHECKPOINT
    resumed = _resume(checkpoint, runs) if checkpoint.exists() else 0.0
    board = SummaryWriter(str(folder / "tensorboard")) if leader else None
    for run in runs:
        run.start(seed, half)

    def validate() -> None:
        if board:
            for run in runs:
                run.validate(sum(each.record["seconds"] for each in runs), board)

    before = time.monotonic()
    if not all(run.record["history"] for run in runs):
        validate()
    start = saved = time.monotonic()
    validation_seconds = start - before
    # The last validation and the report come out of the budget too.
    span = max(began + seconds * (1 - resumed) - start - 1.5 * validation_seconds - 4, 0.01 * seconds)
    interval = max(1 / _VALIDATIONS, 10 * validation_seconds / span)
    progress, due = resumed, resumed + interval
    with tqdm(
        total=1.0,
        initial=resumed,
        desc="Training",
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
        disable=None if leader else True,
    ) as bar:
        while True:
            behind = min(
                range(len(runs)), key=lambda index: runs[index].record["seconds"] / runs[index].task.time_share
            )
            progress, behind = _agree(resumed + (1 - resumed) * (time.monotonic() - start) / span, behind)
            if progress >= 1:
                break
            run = runs[behind]
            terms = run.step(progress)
            bar.update(progress - bar.n)
            if board and run.record["steps"] % 10 == 1:
                for name, value in terms.items():
                    board.add_scalar(f"{run.task.name}_loss/{name}", value.item(), run.record["steps"])
            if due <= progress < 1 - interval / 2:
                validate()
                due = progress + interval
            if leader and time.monotonic() - saved > min(_CHECKPOINT_SECONDS, span / 5):
                _save(checkpoint, runs, progress)
                saved = time.monotonic()
    validate()
    if board:
        board.close()
        for run in runs:
            run.task.net.load_state_dict(run.record["best_weights"])
