"""The recipe of the shipped depth networks: `python -m defeat_train.pretrain --help`.

Each step keeps its results in the work folder, so the same command carries on after an interruption.
"""

from __future__ import annotations

import argparse
import functools
import logging
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
from tqdm import tqdm

from defeat_ros.networks import checkpoints
from defeat_ros.networks.depth_net import BaseDepth, DepthNet, LiteDepth
from defeat_ros.networks.model import depth_file, load_keypoint_net, load_model, read_depth_net, save_depth_net
from defeat_ros.runtime.devices import create_runtime
from defeat_ros.runtime.process import tune_process
from defeat_ros.settings import Settings
from defeat_ros.tools.rendering.library import load_library
from defeat_ros.tools.rendering.stills import stills

from . import bank, picture_sets
from .clips import clips_in
from .depth_task import DepthTask
from .job import has_bfloat16
from .reading import read_recordings
from .sources import Source, fill_bank, read_example, read_still, write_example, write_stills
from .teaching import GUESS_WEIGHT, Teacher, completed, from_clip
from .trainer import Run, fit

_STILLS, _HELD_OUT_STILLS = 3500, 42
_HELD_OUT_EVERY = 33
"""One NYU picture in this many only validates."""
_DRIVING_HEIGHT = 1.65
_SHARES: dict[str, float] = {"nyu": 27, "rooms": 16, "streets": 17, "camvid": 11, "drives": 15}
_SHARES |= {"rolled_nyu": 2.5, "rolled_rooms": 4.5, "fenced_streets": 3, "fenced_drives": 4}
_VARIED = {"nyu": 380, "rooms": 1100, "streets": 400, "drives": 400}
"""About this many pictures of a source are shown again: indoors by a rolled camera, outdoors with a fence."""
_ROLL = 0.4
_BATCH = 8


class Recipe:
    def __init__(self, pictures: Path, meshes: Path, drives: list[Path], work: Path) -> None:
        self._pictures, self._meshes, self._drives, self._work = pictures, meshes, drives, work
        self._runtime = create_runtime("auto", "auto")

    def teacher(self, minutes: float) -> None:
        """A first `base`, from pictures and renders. It tells the next steps what can move in the drives."""
        self._train(BaseDepth(checkpoints.read_dinov2()), self._still_sources(), "teacher", minutes, 3e-3)

    def base(self, minutes: float) -> None:
        net = read_depth_net(self._work / "teacher", "base")
        self._train(net, _and_varied([*self._still_sources(), self._drive_source()]), "base", minutes, 2e-3)

    def lite(self, minutes: float) -> None:
        """The teacher gives it the depth that CamVid lacks, and fills the gaps that parallax leaves."""
        net = LiteDepth()
        imagenet = checkpoints.imagenet_resnet18()
        for part, prefix in ((net.encoder, ""), (net.layer3, "layer3.")):
            part.load_state_dict({name: imagenet[prefix + name] for name in part.state_dict()})
        sources = [self._taught(each) if each.name == "camvid" else each for each in self._still_sources()]
        self._train(net.eval(), _and_varied([*sources, self._drive_source()]), "lite", minutes, 2e-3)

    @functools.cached_property
    def _teacher(self) -> Teacher:
        return Teacher(read_depth_net(self._work / "teacher", "base"), self._runtime)

    def _still_sources(self) -> list[Source]:
        library = functools.cache(lambda: load_library(self._meshes))
        nyu, camvid = (sorted((self._pictures / name).glob("*.jpg")) for name in ("nyu", "camvid"))
        held_out = nyu[5::_HELD_OUT_EVERY]
        sources = [
            Source("nyu", [each for each in nyu if each not in held_out], picture_sets.nyu, 8, 0.03),
            Source("nyu_held", held_out, picture_sets.nyu, 1, 0, most_zoom=1),
            Source("camvid", camvid, picture_sets.camvid, 4, 0.1, other_shapes=0.25),
        ]
        for name, night_share in (("rooms", 0.03), ("streets", 0.16)):
            folder = self._work / "rendered" / name
            if len(list(folder.glob("*.npz"))) < _STILLS:
                write_stills(folder, stills(0, name == "rooms", library()), _STILLS)
            files = sorted(folder.glob("*.npz"))
            sources.append(Source(name, files[:-_HELD_OUT_STILLS], read_still, 1, night_share, most_zoom=1.25))
            sources.append(Source(f"{name}_held", files[-_HELD_OUT_STILLS:], read_still, 1, 0, most_zoom=1))
        return sources

    def _examples(self, name: str, write: Callable[[Path], None]) -> list[Path]:
        folder = self._work / "examples" / name
        if not folder.exists():
            write(partial := folder.with_suffix(".partial"))
            partial.rename(folder)
        return sorted(folder.glob("*.npz"))

    def _taught(self, source: Source) -> Source:
        def write(folder: Path) -> None:
            for file in tqdm(source.files, f"Teaching {source.name}", disable=None):
                write_example(folder / f"{file.stem}.npz", completed(source.read(file), self._teacher, GUESS_WEIGHT))

        return replace(source, files=self._examples(source.name, write), read=read_example)

    def _drive_source(self) -> Source:
        def write(folder: Path) -> None:
            settings = Settings().changed({"scale.camera_height": _DRIVING_HEIGHT})
            networks = replace(load_model("lite"), depth_net=None), load_keypoint_net("lite")
            read_recordings(self._drives, settings, self._work / "clips", networks, float("inf"))
            for clip in clips_in(self._work / "clips"):
                for frame in tqdm(clip.targets[:: len(clip) // 400 or 1], f"Measuring {clip.name}", disable=None):
                    if example := from_clip(clip, frame, self._teacher):
                        write_example(folder / f"{clip.name}_{frame}.npz", example)

        return Source("drives", self._examples("drives", write), read_example, 3, 0.25, 0.35, most_zoom=1.3)

    def _train(self, net: DepthNet, sources: list[Source], name: str, minutes: float, rate: float) -> None:
        banks, folder, device = self._work / "bank" / net.architecture, self._work / name, self._runtime.device
        if depth_file(folder, net.architecture).exists():
            return
        camvid = sorted((self._pictures / "camvid").glob("*.jpg"))
        things = [thing for picture in camvid for thing in picture_sets.camvid_cut_outs(picture)]
        cut_outs = {"streets": things, "rooms": [thing for thing in things if thing.kind.is_person]}
        write = bank.Writer(net, self._runtime)
        for source in sources:
            fill_bank(banks, source, net, write, cut_outs.get(source.name, []))

        shares = {banks / each.name: _SHARES[each.name] for each in sources if each.name in _SHARES}
        held_out = [banks / each.name for each in sources if each.name not in _SHARES]
        folder.mkdir(parents=True, exist_ok=True)
        run = Run(DepthTask(net, shares, held_out, _BATCH, rate, metric=False), device)
        fit([run], folder, time.monotonic(), 60 * minutes, 0, has_bfloat16(device))
        save_depth_net(folder, net)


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
    parser.add_argument("step", choices=["teacher", "base", "lite"], help="the last two need the first")
    parser.add_argument("--pictures", type=Path, required=True, help="holds the folders nyu and camvid")
    parser.add_argument("--meshes", type=Path, required=True, help="holds Sweet Home 3D's furniture libraries")
    parser.add_argument("--drives", type=Path, nargs="+", required=True, help="KITTI recordings")
    parser.add_argument("--work", type=Path, required=True, help="takes about 30 GB")
    parser.add_argument("--minutes", type=float, required=True, help="of training, after the examples are made")
    options = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.INFO)
    tune_process(training=True)
    torch.manual_seed(0)
    getattr(Recipe(options.pictures, options.meshes, options.drives, options.work), options.step)(options.minutes)


if __name__ == "__main__":
    main()
