"""`defeat bench`: each stage through Python, beside its baseline in the same run."""

from __future__ import annotations

import argparse
import importlib.util
import itertools
import re
import resource
import statistics
import time
from collections.abc import Callable
from dataclasses import replace

import torch

from defeat_ros.data import Frame
from defeat_ros.detector import KeypointStage
from defeat_ros.errors import InputError, SettingsError
from defeat_ros.estimator import DeFeatStage
from defeat_ros.evaluation.report import table, write_report
from defeat_ros.geometry.camera import Camera, Size
from defeat_ros.geometry.images import check_size, resize, size_of
from defeat_ros.networks.disk import Disk
from defeat_ros.networks.paper_defeat import PaperDeFeat, PaperOptions
from defeat_ros.pipeline import Perception
from defeat_ros.recordings.output import output_folder
from defeat_ros.recordings.sources import open_recording
from defeat_ros.rendering.drive import Drive
from defeat_ros.runtime.base import Runtime, to_network_input
from defeat_ros.runtime.process import tune_process
from defeat_ros.settings import Settings

_FRAMES = 60
_PAPER_CAMERA = Camera(480, 352, 400, 400, 240, 176)


def _milliseconds(work: Callable[[], object]) -> float:
    """The median over two seconds, and at least three calls, after one to warm up."""
    times: list[float] = []
    with torch.no_grad():
        work()
        while len(times) < 3 or sum(times) < 2:
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def _frames(arguments: argparse.Namespace, settings: Settings, size: Size) -> list[Frame]:
    source = open_recording(arguments.input, settings) if arguments.input else (shot.frame for shot in Drive(_FRAMES))
    frames = [
        replace(each, rgb=resize(each.rgb, size), camera=each.camera and each.camera.resized(size))
        for each in itertools.islice(source, _FRAMES)
    ]
    if len(frames) < 2:
        raise InputError("timing needs at least two frames")
    return frames


def _paper_disk(frame: Frame, count: int, runtime: Runtime) -> dict[str, float]:
    """Time does not depend on the weights' values, so these are random, and no output is used."""
    detect = KeypointStage(Disk(), count, runtime)
    figures = {"ours_ms": _milliseconds(lambda: detect(runtime.upload(frame.rgb)[0], size_of(frame.rgb)))}
    if importlib.util.find_spec("kornia"):
        from kornia.feature import DISK

        peer = DISK().eval().to(runtime.device)

        def baseline() -> object:
            return peer(to_network_input(runtime.upload(frame.rgb)[0]).contiguous(), count, 5, -1e9, True)[
                0
            ].descriptors.cpu()

        figures["kornia_ms"] = _milliseconds(baseline)
        figures["speed_up"] = figures["kornia_ms"] / figures["ours_ms"]
    return figures


def _paper_defeat(frame: Frame, runtime: Runtime) -> dict[str, float]:
    rgb, net = resize(frame.rgb, _PAPER_CAMERA.size), PaperDeFeat(PaperOptions()).eval()
    stage = DeFeatStage(net, runtime)

    def ours() -> object:
        estimate = stage(runtime.upload(rgb)[0], _PAPER_CAMERA, True, True, True)
        assert estimate.code is not None and estimate.nearness is not None
        return stage.motion(estimate.code, estimate.code, estimate.nearness, _PAPER_CAMERA)

    def baseline() -> object:
        image = to_network_input(runtime.upload(rgb)[0]).contiguous()
        return net.depth_net(image)[0].cpu(), net.feat_net(image).cpu(), net.pose_net(image, image).cpu()

    ours_ms = _milliseconds(ours)
    net.to(runtime.device)
    eager_ms = _milliseconds(baseline)
    return {"ours_ms": ours_ms, "eager_fp32_ms": eager_ms, "speed_up": eager_ms / ours_ms}


def main(arguments: argparse.Namespace, settings: Settings) -> None:
    if not (sides := re.fullmatch(r"(\d+)[xX](\d+)", arguments.size)):
        raise SettingsError(f"--size takes a width and height such as 640x480, not '{arguments.size}'")
    check_size(size := (int(sides[1]), int(sides[2])))
    with output_folder(arguments.out, arguments.overwrite, filter(None, [arguments.input]), settings) as folder:
        frames, threads = _frames(arguments, settings, size), torch.get_num_threads()
        tune_process()
        perception = Perception(settings)
        perception.prepare(frames[0])
        stages = [perception(frame).seconds for frame in frames][1:]
        pipeline = {f"{name}_ms": 1000 * statistics.fmean(each[name] for each in stages) for name in stages[0]}
        pipeline |= {
            "total_ms": sum(pipeline.values()),
            "peak_memory_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        }

        torch.set_num_threads(threads)
        working = replace(frames[0], rgb=resize(frames[0].rgb, perception.layout(frames[0].camera, size).working_size))
        metrics = {
            "device": perception.runtime.description,
            "size": arguments.size,
            "pipeline": pipeline,
            "paper_disk": _paper_disk(working, settings.keypoints.max, perception.runtime),
            "paper_defeat": _paper_defeat(working, perception.runtime),
        }
        write_report(folder, "Benchmark", {"bench": metrics}, {}, {})
    print(table({"bench": metrics}))
