"""Making clips: our odometry runs over a recording, and its poses and landmarks become the labels."""

from __future__ import annotations

import io
import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from defeat_ros.data import Failure, Frame, Output, Result, State
from defeat_ros.errors import InputError
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Camera, homogeneous, ray_grid
from defeat_ros.geometry.images import size_of
from defeat_ros.geometry.layout import Layout, usable_after_rectifying
from defeat_ros.odometry.step import Anchor, InFront, Step
from defeat_ros.pipeline import Perception
from defeat_ros.recordings.ground_truth import DepthSource
from defeat_ros.runtime.files import write_whole
from defeat_ros.tools.rendering.drive import Drive
from defeat_ros.views.pictures import pack

from .clips import INDEX, Clip

_HINDSIGHT = 40
"""Frames for which labels wait, since a landmark is best measured after it was first seen."""
_SETTLING = 2
"""Keyframes at the start of a map whose poses are not yet trusted."""


class _Hindsight:
    """Writes each frame's landmarks with the best depth that any later frame gave them."""

    def __init__(self, folder: Path, layout: Layout) -> None:
        self._folder, self._layout = folder, layout
        self._waiting: deque[tuple[int, InFront, np.ndarray, float, np.ndarray]] = deque()
        self._best: dict[int, np.ndarray] = {}

    def add(self, frame: int, step: Step, unit: float, nearness: np.ndarray) -> None:
        seen = step.landmarks_in_front()
        points = np.column_stack([homogeneous(seen.rays), seen.nearness]) @ step.map_from_camera.T
        self._best.update(zip(seen.ids.tolist(), np.column_stack([points, seen.deviation]), strict=True))
        self._waiting.append((frame, seen, step.map_from_camera, unit, nearness))
        self.flush(_HINDSIGHT)

    def flush(self, keep: int = 0) -> None:
        while len(self._waiting) > keep:
            frame, seen, map_from_camera, unit, nearness = self._waiting.popleft()
            best = np.array([self._best[each] for each in seen.ids.tolist()]).reshape(-1, 5)
            z = best[:, :4] @ rigid.inverse(map_from_camera)[2]
            good = (z > 0.1) & np.isfinite(best[:, 4])
            rays = seen.rays[good] @ self._layout.camera_from_upright[:2, :2]
            nearness = self._layout.upright(nearness)
            marks = np.column_stack([rays, best[good, 3:] / z[good, None] / unit])
            np.savez(
                self._folder / f"{frame}.npz", landmarks=marks.astype(np.float32), nearness=nearness.astype(np.float16)
            )
            if frame % _HINDSIGHT == 0:
                live = np.concatenate([np.zeros(0, int)] + [waiting[1].ids for waiting in self._waiting])
                self._best = {each: self._best[each] for each in np.unique(live).tolist()}


def _rectified_depth(depth: np.ndarray, camera: Camera) -> np.ndarray:
    """At the camera's size. Neighbouring readings are never mixed, since they may lie across an edge."""
    source = camera.resized(size_of(depth)).pixels(ray_grid(camera.rectified())[..., :2]).astype(np.float32)
    return cv2.remap(depth, source, None, cv2.INTER_NEAREST, borderValue=(np.nan,)).astype(np.float16)


def _outcomes(perception: Perception, frames: Iterable[Frame]) -> Iterator[tuple[Result, Anchor] | Failure]:
    for tracked in perception.stream_tracked(frames, Output.MOTION | Output.DEPTH):
        if isinstance(tracked, Failure):
            yield tracked
        elif isinstance(result := perception.concluded(tracked), Failure):
            yield result
        else:
            assert tracked.anchor
            yield result, tracked.anchor


def write_clip(
    folder: Path,
    name: str,
    frames: Iterable[Frame],
    perception: Perception,
    rendered: bool = False,
    sensor: DepthSource | None = None,
) -> Clip:
    """`frames` hold only images, stamps and the calibration, which must not change. `sensor` adds measured depth."""
    folder.mkdir(parents=True, exist_ok=True)
    perception.reset()
    rows, layout, fault = list[tuple[np.ndarray, float, int]](), None, ""
    stretch, keyframes, stamp, period, pose, last = 0, 0, 0, np.inf, np.eye(4), np.eye(4)
    for outcome in _outcomes(perception, frames):
        if isinstance(outcome, Failure):
            stretch, fault = stretch + 1, outcome.reason
            continue
        result, anchor = outcome
        frame, number = result.frame, len(rows)
        assert frame.camera and result.depth and result.motion
        if layout is None:
            layout = perception.layout_of(frame)
            hindsight = _Hindsight(folder, layout)
        step, unit, source = anchor.step, anchor.unit, result.motion.scale_source
        if step.state is State.STARTING:
            hindsight.flush()
            keyframes, last = 0, step.map_from_camera
        keyframes += step.drifts
        gap = (frame.stamp - stamp) / 1e9
        stretch += step.state is not State.TRACKING or step.was_reversed or gap > max(0.5, 5 * period)
        trusted = result.motion.is_mappable and keyframes >= _SETTLING
        pose = pose @ rigid.scaled(rigid.inverse(last) @ step.map_from_camera, unit)
        stamp, last, period = frame.stamp, step.map_from_camera, min(period, gap) if gap > 0 else period

        pack(layout.upright(layout.rectified(frame.rgb, layout.working_size))).tofile(folder / f"{number}.jpg")
        if sensor and (sensed := sensor.at(frame.stamp)) is not None:
            np.save(folder / f"{number}.depth.npy", layout.upright(_rectified_depth(sensed, layout.working_camera)))
        hindsight.add(number, step, unit, 1 / result.depth.values)
        rows.append((pose @ layout.camera_from_upright, step.scene_depth * unit, stretch if trusted else -1))
    if not layout:
        raise InputError(f"no frame of {name} could be processed: {fault}")
    hindsight.flush()

    poses, scene_depths, stretches = map(np.array, zip(*rows, strict=True))
    np.savez_compressed(
        content := io.BytesIO(),
        name=name,
        rendered=rendered,
        metric=source != "none",
        intrinsics=layout.working_camera.turned(layout.turns).intrinsics,
        usable=layout.upright(usable_after_rectifying(layout.working_camera, layout.mask)),
        poses=poses,
        scene_depths=scene_depths,
        stretches=stretches,
    )
    write_whole(folder / INDEX, content.getbuffer())
    return Clip(folder)


def rendered_drives(seed: int) -> Iterator[Drive]:
    """Streets by day and night, and rooms, through varied lenses. Their exact depth and poses are never read."""
    rng = np.random.default_rng(seed)
    for number in itertools.count():
        indoors = number % 3 == 2
        width, height = (544, 416) if indoors else (864, 256)
        focal = width * (rng.choice([0.55, 0.7, 0.85]) if indoors else 0.58)
        camera = Camera(width, height, focal, focal, width / 2, height * (0.5 if indoors else 0.46))
        yield Drive(
            70 if indoors else 45,
            int(rng.integers(10**6, 10**9)),
            night=number % 12 == 4,
            indoors=indoors,
            camera=camera,
        )
