"""One call of `defeat train`: recordings in, a model folder and a report out."""

from __future__ import annotations

import contextlib
import logging
import os
import shutil
from datetime import timedelta
from pathlib import Path
from typing import Literal

import numpy as np
import torch
import torch.distributed as distributed

from defeat_ros.errors import InputError, ModelError
from defeat_ros.evaluation.report import plot, write_report
from defeat_ros.evaluation.table import Columns
from defeat_ros.exports.output import claim_output, finish_output, partial_folder
from defeat_ros.networks.checkpoints import start_from_imagenet
from defeat_ros.networks.model import Card, Model, load_keypoint_net, load_model, save_model
from defeat_ros.networks.paper_defeat import PaperDeFeat, PaperOptions
from defeat_ros.runtime.devices import choose_device
from defeat_ros.runtime.process import tune_process
from defeat_ros.settings import Settings
from defeat_ros.views.pictures import list_pictures

from .adaptation import AdaptationTask, make_banks
from .clips import Clip, clips_in
from .defeat_task import DeFeatTask
from .depth_task import DepthTask
from .disk_task import DiskTask
from .options import Job
from .reading import Networks, read_recordings, render
from .resuming import model_to_resume, open_folder
from .task import Task
from .trainer import CHECKPOINT, Run, fit

log = logging.getLogger(__name__)
_READING_SHARE = 0.5
"""The most of the time that decoding and odometry may take."""
_MOST_SCALE_ERROR = 0.2


def train(job: Job, settings: Settings, out: Path, overwrite: bool, started: float) -> Columns:
    """Gives the figures before and after; nothing in a process that is not the first. `started` is monotonic time."""
    device, folder = _join_ranks(settings.device, job), partial_folder(out)
    model = load_model(model_to_resume(folder, settings.model))
    if settings.model == "auto":
        settings = settings.changed({"model": model.card.depth_architecture})
    keypoint_net = load_keypoint_net(settings.keypoint_weights)
    # Odometry needs no depth network, and the paper's recipe and a new model have none.
    depth_net = None if job.networks != "keypoints" and (job.new or job.recipe == "paper") else model.depth_net
    adapted = None if job.networks == "keypoints" else depth_net
    if job.depth and not adapted:
        raise InputError("--depth teaches the depth network of `base` or `lite`, which this call does not train")
    pictures = list_pictures(job.pictures) if job.pictures else []
    leader, threads = not distributed.is_initialized() or distributed.get_rank() == 0, torch.get_num_threads()
    with claim_output(out) if leader else contextlib.nullcontext():
        if leader:
            open_folder(job, settings, out, overwrite)
            tune_process()
            _make_clips(job, settings, folder / "clips", (Model(model.card, model.net), keypoint_net), started)
            if adapted:
                make_banks(folder / "clips", adapted, settings, started + 60 * job.minutes, job.seed)
        if distributed.is_initialized():
            distributed.barrier()

        torch.set_num_threads(threads)
        tune_process(training=True)
        torch.manual_seed(job.seed)
        clips, batch, tasks = clips_in(folder / "clips"), job.batch or default_batch(device), list[Task]()
        if job.networks != "keypoints":
            model = _new_model(job.new) if job.new else Model(model.card, model.net, depth_net)
            tasks.append(DeFeatTask(model, clips, job.recipe, batch, bool(job.new), not job.no_feature_loss))
        if adapted:
            tasks.append(AdaptationTask(folder / "clips", adapted, max(1, 2 * batch // 3)))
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

        _check_progress(runs, job, folder)
        for run in runs:
            if isinstance(run.task, AdaptationTask):
                figures, picture = run.task.settle(device)
                run.record |= {"best": run.record["best"] | figures, "best_picture": torch.from_numpy(picture)}
        model.card = _describe(model.card, runs, clips)
        save_model(folder, model, keypoint_net)
        columns = _report(folder, runs, model)
        shutil.rmtree(folder / "clips")
        (folder / CHECKPOINT).unlink(missing_ok=True)
        finish_output(out)
    return columns


def _join_ranks(device_name: str, job: Job) -> torch.device:
    """Under torchrun, each process takes a GPU of its own."""
    if "WORLD_SIZE" not in os.environ:
        return choose_device(device_name)
    if device_name != "cpu" and torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    device = choose_device(device_name.partition(":")[0])
    distributed.init_process_group(
        "nccl" if device.type == "cuda" else "gloo", timeout=timedelta(minutes=30 + job.minutes)
    )
    return device


def _check_progress(runs: list[Run], job: Job, folder: Path) -> None:
    for name in (run.task.name for run in runs if not run.record["best"]["steps"]):
        if job.new:
            shutil.rmtree(folder)
            raise ModelError(f"the new {name} network learnt nothing in this time: give it more --minutes")
        log.warning("Training did not improve %s on the held-out frames, so it keeps the weights it began with", name)


def _describe(card: Card, runs: list[Run], clips: list[Clip]) -> Card:
    """A model is metric if every network that gives depth has learnt the scale."""
    scores = [run.record["best"] for run in runs if isinstance(run.task, DeFeatTask | DepthTask)]
    if not any(best["steps"] for best in scores):
        return card
    metric = all(best.get("scale_log_error", np.inf) < _MOST_SCALE_ERROR for best in scores)
    cameras = tuple(dict.fromkeys(clip.camera for clip in clips if not clip.rendered))
    return card.model_copy(update={"metric": metric, "cameras": cameras})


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


def _make_clips(job: Job, settings: Settings, folder: Path, networks: Networks, started: float) -> None:
    if (folder.parent / CHECKPOINT).exists() and folder.exists():
        return
    deadline = started + 60 * job.minutes * _READING_SHARE
    try:
        read_recordings(job.inputs, settings, folder, networks, deadline, job.depth)
    except InputError:
        shutil.rmtree(folder if (folder.parent / CHECKPOINT).exists() else folder.parent, ignore_errors=True)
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
