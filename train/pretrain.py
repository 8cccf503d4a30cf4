"""The recipe of the shipped depth networks: `python -m defeat_train.pretrain --help`.

Each step keeps its results in the work folder, so the same command carries on after an interruption.
"""

from __future__ import annotations

import argparse
import functools
import logging
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from defeat_ros.networks import checkpoints, int8
from defeat_ros.networks.depth_net import ENCODER_RANGES, BaseDepth, DepthNet, LiteDepth
from defeat_ros.networks.model import depth_file, load_keypoint_net, load_model, read_depth_net, save_depth_net
from defeat_ros.networks.weight_files import write_weights
from defeat_ros.runtime.base import to_network_input
from defeat_ros.runtime.devices import create_runtime
from defeat_ros.runtime.process import tune_process
from defeat_ros.settings import Settings
from defeat_ros.tools.rendering.stills import Library, Still, load_library, near_stills, stills

from . import bank, picture_sets
from .clips import Clip, clips_in
from .depth_task import DepthTask
from .examples import in_other_light, random_view
from .job import has_bfloat16
from .reading import read_recordings
from .sources import Source, fill_bank, read_example, read_still, write_example, write_stills
from .teaching import Teacher, from_clip, with_background
from .trainer import Run, fit

_STILLS = {"rooms": 3500, "streets": 3500, "near": 1600}
_HELD_OUT_STILLS = 42
_HELD_OUT_EVERY = 33
"""One NYU picture in this many only validates."""
_DRIVING_HEIGHT = 1.65
_SHARES: dict[str, float] = {"nyu": 24, "rooms": 10, "near": 10, "streets": 14, "camvid": 12}
_SHARES |= {"drives": 18, "rolled_nyu": 2.5, "rolled_rooms": 2.5, "fenced_streets": 2, "fenced_drives": 5}
_SHARES["taught_camvid"] = _SHARES["camvid"]
"""How often each source is drawn from, in per cent."""
_VARIED = {"nyu": 380, "rooms": 1100, "streets": 400, "drives": 400}
"""About this many pictures of a source are shown again: indoors by a rolled camera, outdoors with a fence."""
_ROLL = 0.4
"""Radians of deviation."""
_SLOPE = 0.025
"""The deviation of the gradient across the road. On level roads alone, a network learns depth by the row."""
_RANGE_PICTURES = 16
"""Of each source."""
_BATCH = 8


class Recipe:
    def __init__(self, pictures: Path, meshes: Path, drives: list[Path], work: Path) -> None:
        self._pictures, self._drives, self._work = pictures, drives, work
        self._runtime = create_runtime("auto", "auto")
        self._library = functools.cache(lambda: load_library(meshes))

    def draft(self, minutes: float) -> None:
        """A first `base`, from pictures and renders. It tells the next step what can move in the drives."""
        self._train(BaseDepth(checkpoints.read_dinov2()), self._still_sources(), "draft", minutes, 3e-3)

    def teacher(self, minutes: float) -> None:
        """The draft carries on, with the drives. It labels them anew for the shipped networks."""
        sources = _and_varied([*self._still_sources(), self._drive_source("draft")])
        self._train(self._trained("draft"), sources, "teacher", minutes, 2e-3)

    def base(self, minutes: float) -> None:
        self._train(self._trained("teacher"), self._taught_sources(), "base", minutes, 1.5e-3)
        self._write_ranges()

    def lite(self, minutes: float) -> None:
        net = LiteDepth()
        imagenet = checkpoints.imagenet_resnet18()
        for part, prefix in ((net.encoder, ""), (net.layer3, "layer3.")):
            part.load_state_dict({name: imagenet[prefix + name] for name in part.state_dict()})
        self._train(net.eval(), self._taught_sources(), "lite", minutes, 2e-3)

    def _write_ranges(self) -> None:
        """What the inputs of the encoder's layers span, by day and by night, so that it can run in integers."""
        net, rng = BaseDepth(checkpoints.read_dinov2()), np.random.default_rng(0)

        def images() -> Iterator[torch.Tensor]:
            for source in (each for each in self._still_sources() if each.name in _SHARES):
                for file in source.files[:: len(source.files) // _RANGE_PICTURES]:
                    example = source.read(file)
                    view = random_view(example, net.input_size(example.camera.size), rng)
                    yield net.encoder_input(to_network_input(torch.from_numpy(in_other_light(view, rng, 0.15).rgb)))

        write_weights(self._work / "base" / ENCODER_RANGES.name, int8.measure_ranges(net.encoder, images()), half=True)

    def _trained(self, step: str) -> DepthNet:
        return read_depth_net(self._work / step, "base")

    def _taught_sources(self) -> list[Source]:
        """The teacher gives the depth that CamVid lacks, and fills the gaps that parallax leaves."""
        sources = [self._taught(each) if each.name == "camvid" else each for each in self._still_sources()]
        return _and_varied([*sources, self._drive_source("teacher")])

    def _still_sources(self) -> list[Source]:
        nyu, camvid = (sorted((self._pictures / name).glob("*.jpg")) for name in ("nyu", "camvid"))
        held_out = nyu[5::_HELD_OUT_EVERY]
        return [
            Source("nyu", [each for each in nyu if each not in held_out], picture_sets.nyu, 8, 0.03),
            Source("nyu_held", held_out, picture_sets.nyu, 1, 0, most_zoom=1),
            Source("camvid", camvid, picture_sets.camvid, 4, 0.1, other_shapes=0.25, slope=_SLOPE),
            *self._rendered("rooms", lambda library: stills(0, True, library), 0.03),
            *self._rendered("near", lambda library: near_stills(0, library), 0.02),
            *self._rendered("streets", lambda library: stills(0, False, library), 0.16),
        ]

    def _rendered(
        self, name: str, render: Callable[[Library], Iterator[Still]], night_share: float
    ) -> tuple[Source, Source]:
        """To learn from, and to validate."""
        folder = self._work / "rendered" / name
        if len(list(folder.glob("*.npz"))) < _STILLS[name]:
            write_stills(folder, render(self._library()), _STILLS[name])
        files = sorted(folder.glob("*.npz"))
        return (
            Source(name, files[:-_HELD_OUT_STILLS], read_still, 1, night_share, most_zoom=1.25),
            Source(f"{name}_held", files[-_HELD_OUT_STILLS:], read_still, 1, 0, most_zoom=1),
        )

    def _examples(self, step: str, name: str, write: Callable[[Path, Teacher], None]) -> list[Path]:
        """Those that the network of this step has helped to label."""
        folder = self._work / "examples" / step / name
        if not folder.exists():
            write(partial := folder.with_suffix(".partial"), Teacher(self._trained(step), self._runtime))
            partial.rename(folder)
        return sorted(folder.glob("*.npz"))

    def _taught(self, source: Source) -> Source:
        def write(folder: Path, teacher: Teacher) -> None:
            for file in tqdm(source.files, f"Teaching {source.name}", disable=None):
                example = with_background(source.read(file), teacher)
                write_example(folder / f"{file.stem}.npz", example)

        files = self._examples("teacher", source.name, write)
        return replace(source, name=f"taught_{source.name}", files=files, read=read_example)

    def _drive_source(self, step: str) -> Source:
        def write(folder: Path, teacher: Teacher) -> None:
            # These hold an earlier teacher's labels.
            for stale in (self._work / "bank").glob("*/*drives"):
                shutil.rmtree(stale)
            for clip in self._clips():
                for frame in tqdm(clip.targets[:: len(clip) // 400 or 1], f"Measuring {clip.name}", disable=None):
                    if example := from_clip(clip, frame, teacher):
                        write_example(folder / f"{clip.name}_{frame}.npz", example)

        files = self._examples(step, "drives", write)
        return Source("drives", files, read_example, 4, 0.15, 0.35, most_zoom=1.3, slope=_SLOPE)

    def _clips(self) -> list[Clip]:
        settings = Settings().changed({"scale.camera_height": _DRIVING_HEIGHT})
        networks = replace(load_model("lite"), depth_net=None), load_keypoint_net("lite")
        read_recordings(self._drives, settings, self._work / "clips", networks, float("inf"))
        return clips_in(self._work / "clips")

    def _train(self, net: DepthNet, sources: list[Source], name: str, minutes: float, rate: float) -> None:
        banks, folder, device = self._work / "bank" / net.architecture, self._work / name, self._runtime.device
        if depth_file(folder, net.architecture).exists():
            return
        self._fill_banks(banks, net, sources)
        shares = {banks / each.name: _SHARES[each.name] for each in sources if each.name in _SHARES}
        held_out = [banks / each.name for each in sources if each.name not in _SHARES]
        folder.mkdir(parents=True, exist_ok=True)
        run = Run(DepthTask(net, shares, held_out, _BATCH, rate, metric=False), device)
        fit([run], folder, time.monotonic(), 60 * minutes, 0, has_bfloat16(device))
        save_depth_net(folder, net)

    def _fill_banks(self, banks: Path, net: DepthNet, sources: list[Source]) -> None:
        camvid = sorted((self._pictures / "camvid").glob("*.jpg"))
        things = [thing for picture in camvid for thing in picture_sets.camvid_cut_outs(picture)]
        cut_outs = dict.fromkeys(("streets", "drives", "camvid", "taught_camvid"), things)
        cut_outs["rooms"] = [thing for thing in things if thing.kind.is_person]
        write = bank.Writer(net, self._runtime)
        for source in sources:
            fill_bank(banks, source, net, write, cut_outs.get(source.name, []))


def _and_varied(sources: list[Source]) -> list[Source]:
    varied = []
    for source in (each for each in sources if each.name in _VARIED):
        few = replace(source, files=source.files[:: len(source.files) // _VARIED[source.name]], views=1)
        if source.name in ("nyu", "rooms"):
            varied.append(replace(few, name=f"rolled_{source.name}", roll=_ROLL, most_zoom=1.5))
        else:
            varied.append(replace(few, name=f"fenced_{source.name}", fenced=True))
    return sources + varied


def main() -> None:
    parser = argparse.ArgumentParser(description="Train one of the shipped depth networks into WORK/STEP.")
    parser.add_argument("step", choices=["draft", "teacher", "base", "lite"], help="the last two need the first two")
    parser.add_argument("--pictures", type=Path, required=True, help="holds the folders nyu and camvid")
    parser.add_argument("--meshes", type=Path, required=True, help="holds Sweet Home 3D's furniture libraries")
    parser.add_argument("--drives", type=Path, nargs="+", required=True, help="KITTI recordings")
    parser.add_argument("--work", type=Path, required=True, help="takes about 40 GB")
    parser.add_argument("--minutes", type=float, required=True, help="of training, after the examples are made")
    options = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.INFO)
    tune_process(training=True)
    torch.manual_seed(0)
    getattr(Recipe(options.pictures, options.meshes, options.drives, options.work), options.step)(options.minutes)


if __name__ == "__main__":
    main()
