"""Adapting a depth network to a user's clips without making it worse elsewhere."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from defeat_ros.errors import InputError
from defeat_ros.geometry.camera import Camera
from defeat_ros.networks.depth_net import DepthNet
from defeat_ros.runtime.devices import create_runtime
from defeat_ros.settings import Settings
from defeat_ros.tools.rendering.stills import stills

from . import bank
from .clips import Clip, clips_in
from .depth_task import DepthTask
from .examples import ANY_LABEL, Example, in_other_light, plain_view, random_view
from .teaching import GUESS_WEIGHT, Teacher, completed, from_clip

_BANKS = "banks"
_TIME_SHARE = 0.35
"""Of the time that is left, the most that making examples may take."""
_LEAST_FRAMES, _MOST_FRAMES, _HELD_OUT_FRAMES = 8, 3000, 16
_VIEWS = 2
_FRAMES_A_REPLAY = 2
_REPLAY_SHARE = 0.25
"""Of the batches: these show rendered places, where the network must go on answering as it did."""
_ROOM_CAMERA = Camera(512, 384, 420.0, 420.0, 255.5, 191.5)
"""63 degrees across, as most cameras for indoors are."""
_RATE = 1.2e-4
_WAY_BACK = 0.5
_NIGHT_SHARE = 0.05


def _frames(clips: list[Clip], held_out: bool, rng: np.random.Generator) -> list[tuple[Clip, int]]:
    """In random order, with those first that have sensed depth."""
    frames = [(clip, frame) for clip in clips for frame in clip.frames(held_out).tolist()]
    shuffled = [frames[index] for index in rng.permutation(len(frames))]
    return sorted(shuffled, key=lambda each: not each[0].depth_file(each[1]).exists())


def _replays(teacher: Teacher, own: Camera, seed: int) -> Iterator[Example]:
    """Rooms through a common camera, and streets through the user's. The teacher is compiled anew for each camera."""
    rooms, streets = stills(seed, True, camera=_ROOM_CAMERA), stills(seed, False, camera=own)
    for still in itertools.chain.from_iterable(zip(rooms, streets, strict=True)):
        nothing, unlabelled = np.zeros_like(still.depth), np.full_like(still.labels, ANY_LABEL)
        yield completed(Example.exact(still.rgb, still.camera, nothing, unlabelled, False), teacher, GUESS_WEIGHT)


def make_banks(folder: Path, net: DepthNet, settings: Settings, end: float, seed: int) -> None:
    """Of the clips in `folder`, taught by `net` as it is. `end` is the monotonic time at which training must end."""
    if (folder / _BANKS).exists():
        return
    deadline = time.monotonic() + _TIME_SHARE * (end - time.monotonic())
    clips, rng, growing = clips_in(folder), np.random.default_rng(seed), folder / f"{_BANKS}.partial"
    runtime = create_runtime(settings.device, settings.precision)
    teacher, write = Teacher(net, runtime), bank.Writer(net, runtime)

    for number, (clip, frame) in enumerate(_frames(clips, True, rng)[:_HELD_OUT_FRAMES]):
        if example := from_clip(clip, frame, teacher):
            write(growing / "held_out", f"{number}", plain_view(example, net.input_size(clip.camera.size)), rng)
    replays = _replays(teacher, clips[0].camera.resized(net.input_size(clips[0].camera.size)), seed)
    frames = _frames(clips, False, rng)[:_MOST_FRAMES]
    for number, (clip, frame) in enumerate(tqdm(frames, "Measuring depth", leave=False, disable=None)):
        if time.monotonic() > deadline and number >= _LEAST_FRAMES:
            break
        if example := from_clip(clip, frame, teacher):
            for view in range(_VIEWS):
                seen = random_view(example, net.input_size(clip.camera.size), rng, most_zoom=1.2)
                write(growing / "own", f"{number}_{view}", in_other_light(seen, rng, _NIGHT_SHARE), rng)
        if number % _FRAMES_A_REPLAY == 0:
            replay = next(replays)
            write(growing / "replay", f"{number}", random_view(replay, net.input_size(replay.camera.size), rng), rng)
    if not ((growing / "own").exists() and (growing / "held_out").exists()):
        raise InputError("parallax has measured too few still points to learn depth from: record a richer scene")
    growing.rename(folder / _BANKS)


class AdaptationTask(DepthTask):
    """On the banks that `make_banks` left in `folder`."""

    def __init__(self, folder: Path, net: DepthNet, batch: int) -> None:
        banks, metric = folder / _BANKS, all(clip.metric for clip in clips_in(folder) if not clip.rendered)
        shares = {banks / "own": 1 - _REPLAY_SHARE, banks / "replay": _REPLAY_SHARE}
        super().__init__(net, shares, [banks / "held_out"], batch, _RATE, metric)
        if metric:
            net.decoder.scale.bias.data -= self.mean_offset(banks / "own")
        self._start = [weight.detach().clone() for weight in self.net.parameters()]

    def settle(self, device: torch.device) -> tuple[dict[str, float], np.ndarray]:
        """Goes part of the way back to the first weights, which keeps most of the gain and undoes most unlearning.

        Gives the validation of the result.
        """
        with torch.no_grad():
            for weight, start in zip(self.net.parameters(), self._start, strict=True):
                weight.lerp_(start.to(device), _WAY_BACK)
            return self.validate(device)
