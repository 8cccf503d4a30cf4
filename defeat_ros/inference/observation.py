"""The networks' work on each frame. It needs no earlier frame, so it runs in a thread of its own."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from defeat_ros.data import Frame, Keypoints, Output
from defeat_ros.depth.estimator import DepthEstimator, Learnt
from defeat_ros.geometry.images import resize, to_grey
from defeat_ros.geometry.layout import Layout
from defeat_ros.inference.defeat import DeFeatStage, Estimate, Heads
from defeat_ros.inference.detector import KeypointStage
from defeat_ros.networks.defeat_net import DeFeatNet
from defeat_ros.networks.keypoint_net import KeypointNet
from defeat_ros.runtime.base import Runtime
from defeat_ros.settings import Settings

_LEAST_CONTRAST = 2.0


@dataclass(frozen=True)
class Observation:
    frame: Frame
    wanted: Output
    layout: Layout
    grey: np.ndarray
    """At the working size."""
    small: np.ndarray
    keypoints: Future[Keypoints | None]
    estimate: Future[Estimate]
    learnt: Future[Learnt] | None
    """The depth network's answer, if it was to run at once."""
    seconds: dict[str, float]

    @functools.cached_property
    def blank(self) -> bool:
        """The networks answer whatever they are shown, but such a view holds neither depth nor motion."""
        return bool(self.small[::4, ::4, 1].std() < _LEAST_CONTRAST)


@contextlib.contextmanager
def timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[stage] = time.perf_counter() - start


class Observer:
    def __init__(
        self, defeat_net: DeFeatNet, keypoint_net: KeypointNet, depth: DepthEstimator, runtime: Runtime
    ) -> None:
        self.defeat, self._depth, self._runtime = DeFeatStage(defeat_net, runtime), depth, runtime
        self._detector = functools.lru_cache(maxsize=2)(lambda count: KeypointStage(keypoint_net, count, runtime))
        self._thread = ThreadPoolExecutor(1, "networks")

    def __call__(
        self,
        frame: Frame,
        wanted: Output,
        layout: Layout,
        settings: Settings,
        keypoints: Keypoints | None = None,
        with_depth: bool = True,
    ) -> Observation:
        """Returns at once. `keypoints` stand in for DISK's. Unless `with_depth`, the depth network runs later."""
        seconds, (tracking, heads) = dict[str, float](), self._needs(wanted, settings)

        def detect() -> Keypoints | None:
            if keypoints is not None or not (tracking or Output.KEYPOINTS in wanted):
                return keypoints
            with timed(seconds, "keypoints"):
                return self._detector(settings.keypoints.max)(on_device[0], layout.input_size, layout.working_usable)

        def estimate() -> Estimate:
            if not any(heads):
                return Estimate(None, None, None)
            with timed(seconds, "defeat"):
                return _as_taken(self.defeat(on_device[1], layout.upright_camera, heads, tracking), layout)

        def learn() -> Learnt:
            with timed(seconds, "depth_network"):
                return self._depth.learn(frame.rgb, layout, estimated.result().nearness)

        with timed(seconds, "prepare"):
            working = resize(frame.rgb, layout.working_size)
            small, grey = layout.rectified(working, layout.small_size), to_grey(working)
            on_device = self._runtime.upload(working, layout.upright(small))
        detected, estimated = self._thread.submit(detect), self._thread.submit(estimate)
        learnt = self._thread.submit(learn) if with_depth and Output.DEPTH in wanted else None
        return Observation(frame, wanted, layout, grey, small, detected, estimated, learnt, seconds)

    def prepare(self, wanted: Output, layout: Layout, settings: Settings) -> None:
        """Compile DISK and DeFeat-Net. What they answer is not looked at."""
        sizes = layout.working_size, layout.upright_camera.size
        working, small = self._runtime.upload(*(np.zeros((height, width, 3), np.uint8) for width, height in sizes))
        tracking, heads = self._needs(wanted, settings)
        if tracking or Output.KEYPOINTS in wanted:
            self._thread.submit(lambda: self._detector(settings.keypoints.max).graph(working)).result()
        self._thread.submit(lambda: self.defeat.prepare(small, layout.upright_camera, heads, tracking)).result()

    def motion(self, code: Tensor, previous: Tensor, nearness: np.ndarray, layout: Layout) -> np.ndarray | None:
        """PoseNet's previous_from_current, in the camera's own axes. The codes are of the upright view."""
        upright = self.defeat.motion(code, previous, layout.upright(nearness), layout.upright_camera)
        return None if upright is None else layout.camera_from_upright @ upright @ layout.camera_from_upright.T

    def _needs(self, wanted: Output, settings: Settings) -> tuple[bool, Heads]:
        """Whether keypoints are tracked, and DeFeat-Net's outputs."""
        moving, is_the_depth = Output.MOTION in wanted, Output.DEPTH in wanted and self._depth.needs_dispnet
        heads = Heads(moving or is_the_depth, Output.FEATURES in wanted, moving)
        return moving and settings.odometry.method == "refined", heads


def _as_taken(upright: Estimate, layout: Layout) -> Estimate:
    nearness, features = (
        None if each is None else layout.as_taken(each) for each in (upright.nearness, upright.features)
    )
    return Estimate(nearness, features, upright.code)
