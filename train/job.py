"""One call of `defeat train`: recordings in, a model folder and a report out."""

from __future__ import annotations

import dataclasses
import json
import logging
import os
import shutil
from datetime import timedelta
from pathlib import Path
from typing import Literal

import numpy as np
import torch
import torch.distributed as distributed

from defeat_ros.errors import InputError, ModelError, OutputError
from defeat_ros.evaluation.report import plot, write_report
from defeat_ros.evaluation.table import Columns
from defeat_ros.networks.checkpoints import start_from_imagenet
from defeat_ros.networks.model import Card, Model, load_keypoint_net, load_model, save_model
from defeat_ros.networks.paper_defeat import PaperDeFeat, PaperOptions
from defeat_ros.pictures import list_pictures
from defeat_ros.recordings.output import SETTINGS_FILE, begin_output, check_output, finish_output, partial_folder
from defeat_ros.runtime import choose_device
from defeat_ros.runtime.process import tune_process
from defeat_ros.settings import Settings, read_values

from .clips import INDEX, Clip
from .defeat_task import DeFeatTask
from .disk_task import DiskTask
from .reading import Networks, read_recordings, render
from .task import Task
from .trainer import CHECKPOINT, Run, fit

log = logging.getLogger(__name__)
_READING_SHARE = 0.5
"""The most of the time that decoding and odometry may take."""
_MOST_SCALE_ERROR = 0.2


@dataclasses.dataclass(frozen=True)
class Job:
    """The options of `defeat train`, which explains them."""

    inputs: list[Path]
    minutes: float = 10.0
    recipe: str = "odometry"
    networks: str = "all"
    new: Literal["lite", "paper"] | None = None
    rendered: int = 0
    pictures: Path | None = None
    no_feature_loss: bool = False
    batch: int = 0
    rate: float = 1.0
    seed: int = 0


def train(job: Job, settings: Settings, out: Path, overwrite: bool, started: float) -> Columns:
    """Gives the figures before and after; nothing in a process that is not the first. `started` is monotonic time."""
    device, folder = choose_device(settings.device), partial_folder(out)
    model, keypoint_net = load_model(settings.model), load_keypoint_net(settings.keypoint_weights)
    pictures = list_pictures(job.pictures) if job.pictures else []
    if "WORLD_SIZE" in os.environ:
        if device.type == "cuda":
            torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
        distributed.init_process_group(
            "nccl" if device.type == "cuda" else "gloo", timeout=timedelta(minutes=30 + job.minutes)
        )
    leader, threads = not distributed.is_initialized() or distributed.get_rank() == 0, torch.get_num_threads()
    if leader:
        _open_folder(job, settings, out, overwrite)
        tune_process()
        _make_clips(job, settings, folder / "clips", (model, keypoint_net), started + 60 * job.minutes * _READING_SHARE)
    if distributed.is_initialized():
        distributed.barrier()

    torch.set_num_threads(threads)
    tune_process(training=True)
    torch.manual_seed(job.seed)
    clips = [Clip(each) for each in sorted((folder / "clips").iterdir()) if (each / INDEX).exists()]
    batch, tasks = job.batch or default_batch(device), list[Task]()
    if job.networks != "keypoints":
        model = _new_model(job.new) if job.new else model
        tasks.append(DeFeatTask(model, clips, job.recipe, batch, bool(job.new), not job.no_feature_loss))
    if job.networks != "defeat":
        keypoint_net = Card(keypoint_architecture=job.new).new_keypoint_net() if job.new else keypoint_net
        tasks.append(DiskTask(keypoint_net, clips, pictures, max(1, batch // 3), bool(job.new)))
    for task in tasks:
        task.learning_rate *= job.rate
    runs = [Run(task, device) for task in tasks]
    fit(runs, folder, started, 60 * job.minutes, job.seed, settings.precision == "auto" and has_bfloat16(device))
    if distributed.is_initialized():
        distributed.destroy_process_group()
    if not leader:
        return {}

    for run in runs:
        if not run.record["best"]["steps"]:
            if job.new:
                shutil.rmtree(folder)
                raise ModelError(f"the new {run.task.name} network learnt nothing in this time: give it more --minutes")
            log.warning(
                "Training did not improve %s on the held-out frames, so it keeps the weights it began with",
                run.task.name,
            )
        elif isinstance(run.task, DeFeatTask):
            metric = run.task.metric and run.record["best"]["scale_log_error"] < _MOST_SCALE_ERROR
            cameras = tuple(dict.fromkeys(clip.camera for clip in clips if not clip.rendered))
            model.card = model.card.model_copy(update={"metric": metric, "cameras": cameras})
    save_model(folder, model, keypoint_net)
    columns = _report(folder, runs, model)
    shutil.rmtree(folder / "clips")
    (folder / CHECKPOINT).unlink(missing_ok=True)
    finish_output(out)
    return columns


def default_batch(device: torch.device) -> int:
    return 12 if device.type == "cpu" else 32


def has_bfloat16(device: torch.device) -> bool:
    return (
        torch.cuda.is_bf16_supported(including_emulation=False)
        if device.type == "cuda"
        else torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def _new_model(size: Literal["lite", "paper"]) -> Model:
    if size == "lite":
        return Model(Card(), Card().new_defeat_net())
    start_from_imagenet(net := PaperDeFeat(options := PaperOptions()))
    return Model(Card(architecture="paper", paper_options=options, input_size=(480, 352)), net)


def _open_folder(job: Job, settings: Settings, out: Path, overwrite: bool) -> None:
    """An interrupted call leaves its folder, and the same call again carries on in it."""
    check_output(out, overwrite, job.inputs)
    recipe = dataclasses.asdict(job) | {
        "inputs": [each.resolve().name for each in job.inputs],
        "pictures": job.pictures and job.pictures.name,
    }
    folder = partial_folder(out)
    if (folder / "job.json").exists():
        earlier = dataclasses.asdict(Job([])) | json.loads((folder / "job.json").read_bytes())
        if earlier == recipe and Settings().changed(read_values(folder / SETTINGS_FILE)) == settings:
            return
        if (folder / CHECKPOINT).exists() and not overwrite:
            raise OutputError(
                f"{folder} holds an interrupted training with other options: repeat that command, or add --overwrite"
            )
    (begin_output(out, settings) / "job.json").write_text(json.dumps(recipe, indent=2) + "\n")


def _make_clips(job: Job, settings: Settings, folder: Path, networks: Networks, deadline: float) -> None:
    if (folder.parent / CHECKPOINT).exists():
        return
    try:
        read_recordings(job.inputs, settings, folder, networks, deadline)
    except InputError:
        shutil.rmtree(folder.parent)
        raise
    render(job.rendered, job.seed, settings, folder, networks, deadline)


def _report(folder: Path, runs: list[Run], model: Model) -> Columns:
    def figures(entry: dict[str, float]) -> dict[str, float]:
        return {name: value for name, value in entry.items() if name != "seconds"}

    columns: Columns = {
        "before": {run.task.name: figures(run.record["history"][0]) for run in runs},
        "after": {run.task.name: figures(run.record["best"]) for run in runs} | {"metric": model.card.metric},
    }
    curves = {
        run.task.name: np.array([(entry["seconds"] / 60, entry["error"]) for entry in run.record["history"]])
        for run in runs
    }
    plots = {
        f"Error of {name} on the held-out frames": plot({name: curve}, "minutes of training")
        for name, curve in curves.items()
    }
    pictures = {
        f"{run.task.name}, before and after": np.hstack([run.record["first_picture"], run.record["best_picture"]])
        for run in runs
    }
    write_report(folder, "Training report", columns, plots, pictures)
    return columns
