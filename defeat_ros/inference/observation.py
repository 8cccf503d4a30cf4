"""The networks' work on each frame. It runs in a thread of its own, and only once somebody asks for it."""

from __future__ import annotations

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import numpy as np
from torch import Tensor

from defeat_ros.data import Frame, Keypoints
from defeat_ros.errors import NetworkError, one_line
from defeat_ros.geometry.images import resize
from defeat_ros.geometry.layout import Layout
from defeat_ros.inference.defeat import DeFeatStage, Estimate, Heads
from defeat_ros.inference.detector import KeypointStage
from defeat_ros.networks.defeat_net import DeFeatNet
from defeat_ros.networks.keypoint_net import KeypointNet
from defeat_ros.runtime.base import Runtime

Answer = TypeVar("Answer")
_LEAST_CONTRAST = 2.0
"""Grey levels."""


class Needs(NamedTuple):
    """What may be asked of the networks."""

    most_keypoints: int
    """0 if none are."""
    heads: Heads
    beside: bool
    """Whether the odometry runs at the same time, so that they leave it a core."""


@contextlib.contextmanager
def timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[stage] = time.perf_counter() - start


class Observer:
    """The compiled networks, and their thread."""

    def __init__(self, defeat_net: DeFeatNet, keypoint_net: KeypointNet, runtime: Runtime) -> None:
        self.defeat, self.runtime, self.thread = (
            DeFeatStage(defeat_net, runtime),
            runtime,
            ThreadPoolExecutor(1, "networks"),
        )
        self.detector = functools.lru_cache(maxsize=2)(
            lambda count, beside: KeypointStage(keypoint_net, count, runtime, beside)
        )

    def prepare(self, layout: Layout, needs: Needs) -> None:
        """Compile DISK and DeFeat-Net. What they answer is not looked at."""
        sizes = layout.working_size, layout.upright_camera.size
        working, small = self.runtime.upload(*(np.zeros((height, width, 3), np.uint8) for width, height in sizes))
        if needs.most_keypoints:
            self.thread.submit(self.detector(needs.most_keypoints, needs.beside).graph, working).result()
        self.thread.submit(self.defeat.prepare, small, layout.upright_camera, needs.heads, needs.beside).result()


class Observation:
    """One frame. Any thread may ask for its outputs, and each is computed once."""

    def __init__(
        self, observer: Observer, frame: Frame, layout: Layout, needs: Needs, keypoints: Keypoints | None = None
    ) -> None:
        """`keypoints` stand in for DISK's."""
        self.frame, self.layout, self.seconds = frame, layout, dict[str, float]()
        self._observer, self._needs, self._given = observer, needs, keypoints
        self._asked: dict[str, Future[Any]] = {}
        self._lock = threading.Lock()
        with timed(self.seconds, "prepare"):
            # The networks may run after the caller has taken the image's memory back.
            working = resize(frame.rgb, layout.working_size)
            self.working = working.copy() if working is frame.rgb else working

    @functools.cached_property
    def is_blank(self) -> bool:
        """The networks answer whatever they are shown, but such a view holds neither depth nor motion."""
        return bool(self._small[::4, ::4, 1].std() < _LEAST_CONTRAST)

    def begin(self, keypoints: bool, nearness: bool, features: bool) -> None:
        """Starts what will be asked for, and returns at once."""
        if keypoints and self._given is None:
            self._ask("keypoints", self._detect)
        if nearness or features:
            self._estimate(features)

    def keypoints(self) -> Keypoints:
        return _answer(self._ask("keypoints", self._detect)) if self._given is None else self._given

    def nearness(self) -> np.ndarray:
        nearness = _answer(self._estimate(features=False)).nearness
        assert nearness is not None
        return nearness

    def features(self) -> np.ndarray | None:
        return _answer(self._estimate(features=True)).features

    def motion_from(self, previous: Observation) -> np.ndarray | None:
        """PoseNet's previous_from_current, in the camera's own axes. Its codes are of the upright view."""
        layout = self.layout
        if self.is_blank or previous.is_blank or not layout.shows_the_same(previous.layout):
            return None
        code, earlier = (_answer(each._estimate(features=False)).code for each in (self, previous))
        assert code is not None and earlier is not None
        upright = self._observer.defeat.motion(code, earlier, layout.upright(self.nearness()), layout.upright_camera)
        return None if upright is None else layout.camera_from_upright @ upright @ layout.camera_from_upright.T

    def _ask(self, name: str, work: Callable[[], Answer]) -> Future[Answer]:
        with self._lock:
            if name not in self._asked:
                self._asked[name] = self._observer.thread.submit(work)
            return self._asked[name]

    def _estimate(self, features: bool) -> Future[Estimate]:
        features = features or ("features" in self._asked and "nearness" not in self._asked)
        return self._ask("features" if features else "nearness", functools.partial(self._run_defeat_net, features))

    @functools.cached_property
    def _small(self) -> np.ndarray:
        return self.layout.rectified(self.working, self.layout.small_size)

    @functools.cached_property
    def _on_device(self) -> list[Tensor]:
        return self._observer.runtime.upload(self.working, self.layout.upright(self._small))

    def _detect(self) -> Keypoints:
        with timed(self.seconds, "keypoints"):
            detector = self._observer.detector(self._needs.most_keypoints, self._needs.beside)
            return detector(self._on_device[0], self.layout.input_size, self.layout.working_usable)

    def _run_defeat_net(self, features: bool) -> Estimate:
        layout, heads = self.layout, self._needs.heads._replace(features=features)
        with timed(self.seconds, "defeat"):
            upright = self._observer.defeat(self._on_device[1], layout.upright_camera, heads, self._needs.beside)
            maps = [None if each is None else layout.as_taken(each) for each in (upright.nearness, upright.features)]
            return Estimate(maps[0], maps[1], upright.code)


def _answer(asked: Future[Answer]) -> Answer:
    try:
        return asked.result()
    except Exception as error:
        raise NetworkError(one_line(error)) from error
