"""What the shipped depth networks learn from, and how each source becomes a bank."""

from __future__ import annotations

import io
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from defeat_ros.geometry.camera import Camera, Size
from defeat_ros.networks.depth_net import DepthNet
from defeat_ros.runtime.files import write_whole
from defeat_ros.tools.rendering.stills import Still
from defeat_ros.views.pictures import pack, read_picture

from . import bank
from .examples import Example, in_other_light, random_view
from .fences import with_fence
from .pasting import CutOut, pasted

_SHAPES = (640, 480), (800, 450), (1242, 375)
"""A batch has one size, so every view takes one of these shapes."""
_FAR, _FAR_WEIGHT = 80.0, 0.3
"""Metres beyond which rendered depth matters less."""
_PASTED = 0.35
"""The share of views that get cut-outs, in a source that takes them."""


@dataclass(frozen=True)
class Source:
    name: str
    files: list[Path]
    read: Callable[[Path], Example]
    views: int
    """Of each picture."""
    night_share: float
    other_shapes: float = 0.0
    """The share of views that do not keep the picture's shape."""
    most_zoom: float = 1.45
    roll: float = 0.0
    slope: float = 0.0
    """See `random_view`, as for `roll`."""
    fenced: bool = False


def fill_bank(folder: Path, source: Source, net: DepthNet, write: bank.Writer, cut_outs: list[CutOut]) -> None:
    """Carries on where an earlier call stopped. `cut_outs` are stood on some of the examples."""
    done = {file.stem for files in bank.shelves(folder / source.name).values() for file in files}
    for number, file in enumerate(tqdm(source.files, f"Encoding {source.name}", disable=None)):
        missing = [view for view in range(source.views) if f"{file.stem}_{view}" not in done]
        example = source.read(file) if missing else None
        for view in missing:
            assert example
            rng = np.random.default_rng([number, view, net.pixels, *source.name.encode()])
            shape = _shape(example.camera.size, rng.random() < source.other_shapes, rng)
            changed = with_fence(example, rng) if source.fenced else example
            for _ in range(rng.integers(1, 5) if cut_outs and rng.random() < _PASTED else 0):
                changed = pasted(changed, cut_outs[rng.integers(len(cut_outs))], rng)
            changed = random_view(changed, net.input_size(shape), rng, source.most_zoom, source.roll, source.slope)
            write(folder / source.name, f"{file.stem}_{view}", in_other_light(changed, rng, source.night_share), rng)


def _shape(size: Size, another: bool, rng: np.random.Generator) -> Size:
    by_likeness = sorted(_SHAPES, key=lambda shape: abs(np.log(shape[0] / shape[1] * size[1] / size[0])))
    return by_likeness[1 + (rng.random() < 0.3) if another else 0]


def write_stills(folder: Path, stills: Iterator[Still], count: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, still in enumerate(tqdm(itertools.islice(stills, count), "Rendering", count, disable=None)):
        pack(still.rgb).tofile(folder / f"{number:05}.jpg")
        depth, intrinsics = still.depth.astype(np.float16), still.camera.intrinsics
        np.savez(content := io.BytesIO(), depth=depth, labels=still.labels, intrinsics=intrinsics)
        write_whole(folder / f"{number:05}.npz", content.getbuffer(), durable=False)


def read_still(file: Path) -> Example:
    with np.load(file) as stored:
        depth, labels, intrinsics = stored["depth"].astype(np.float32), stored["labels"], stored["intrinsics"]
    camera = Camera(*depth.shape[::-1], *intrinsics.tolist())
    example = Example.exact(read_picture(file.with_suffix(".jpg")), camera, depth, np.uint8(1) << labels, True)
    return replace(example, weight=np.where(depth > _FAR, np.float32(_FAR_WEIGHT), 1) * example.weight)


def write_example(file: Path, example: Example) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    np.savez(
        content := io.BytesIO(),
        rgb=example.rgb,
        intrinsics=example.camera.intrinsics,
        log_depth=example.log_depth.astype(np.float16),
        weight=example.weight.astype(np.float16),
        allowed=example.allowed,
        metric=example.metric,
        things=np.zeros_like(example.allowed) if example.things is None else example.things,
    )
    write_whole(file, content.getbuffer(), durable=False)


def read_example(file: Path) -> Example:
    with np.load(file) as stored:
        log_depth, weight = (stored[name].astype(np.float32) for name in ("log_depth", "weight"))
        camera = Camera(*weight.shape[::-1], *stored["intrinsics"].tolist())
        rgb, allowed, things = stored["rgb"], stored["allowed"], stored["things"]
        return Example(rgb, camera, log_depth, weight, allowed, bool(stored["metric"]), things)
