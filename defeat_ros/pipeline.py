"""One frame in; keypoints, depth, features and ego-motion out."""

from __future__ import annotations

import contextlib
import functools
import logging
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from threadpoolctl import ThreadpoolController
from torch import Tensor

from defeat_ros.data import STALE, Depth, Frame, Keypoints, Motion, Output, Result, State, is_stale
from defeat_ros.detector import KeypointStage
from defeat_ros.errors import InputError
from defeat_ros.estimator import DeFeatStage, Estimate
from defeat_ros.geometry.camera import Camera, Size, rescale_pixels
from defeat_ros.geometry.images import check_rgb, resize, size_of, size_within, to_grey
from defeat_ros.geometry.views import Layout
from defeat_ros.networks.keypoint_net import KeypointNet
from defeat_ros.networks.model import Model, load_keypoint_net, load_model
from defeat_ros.odometry.ego_motion import EgoMotion
from defeat_ros.odometry.scale import ScaleSources
from defeat_ros.odometry.types import View
from defeat_ros.pictures import read_picture
from defeat_ros.robot import Robot
from defeat_ros.runtime import create_runtime
from defeat_ros.settings import Settings

log = logging.getLogger(__name__)
_LEAST_CONTRAST = 2.0


class Perception:
    """Call it with each frame of one camera in turn. `robot` supplies TF and wheel odometry, if there are any."""

    def __init__(
        self,
        settings: Settings | None = None,
        robot: Robot | None = None,
        networks: tuple[Model, KeypointNet] | None = None,
    ) -> None:
        self.settings = settings = settings or Settings()
        self.robot = robot or Robot()
        self.runtime = create_runtime(settings.device, settings.precision)
        self.model, keypoint_net = networks or (
            load_model(settings.model),
            load_keypoint_net(settings.keypoint_weights),
        )
        self._detect = KeypointStage(keypoint_net, settings.keypoints.max, self.runtime)
        self._estimate = DeFeatStage(self.model.net, self.runtime)
        self._mask = to_grey(read_picture(Path(settings.camera.mask))) if settings.camera.mask else None
        self.layout = functools.lru_cache(maxsize=2)(self._lay_out)
        self._pools = ThreadpoolController()
        self.reset()

    def reset(self) -> None:
        """Start a new trajectory at the origin."""
        self.ego_motion = EgoMotion(self.settings.odometry.method)
        self._previous: tuple[int, str, Tensor | None] | None = None

    def __call__(
        self,
        frame: Frame,
        wanted: Output = Output.ALL,
        keypoints: Keypoints | None = None,
        nearness: np.ndarray | None = None,
    ) -> Result:
        """Computes only what `wanted` needs. `keypoints` and DispNet's `nearness` are taken if made elsewhere."""
        check_rgb(frame.rgb)
        # The runtime's threads get the cores. Other pools would spin against them, for matrices too small to share.
        with self._pools.limit(limits=1):
            return self._perceive(frame, wanted, keypoints, nearness)

    def _perceive(
        self, frame: Frame, wanted: Output, keypoints: Keypoints | None, nearness: np.ndarray | None
    ) -> Result:
        if frame.camera is None:
            wanted &= Output.KEYPOINTS | Output.FEATURES
        moving, seconds = Output.MOTION in wanted, dict[str, float]()
        tracking = moving and self.settings.odometry.method == "refined"
        heads = (moving or Output.DEPTH in wanted) and nearness is None, Output.FEATURES in wanted, moving
        estimate, motion, depth = Estimate(None, None, None), None, None

        with _timed(seconds, "prepare"):
            layout = self.layout(frame.camera, size_of(frame.rgb))
            working = resize(frame.rgb, layout.working_size)
            small = layout.small(working)
            on_device = self.runtime.upload(working, small)
        if keypoints is None and (tracking or Output.KEYPOINTS in wanted):
            with _timed(seconds, "keypoints"):
                keypoints = self._detect(on_device[0], layout.input_size, layout.working_usable)
        if any(heads):
            with _timed(seconds, "defeat"):
                estimate = self._estimate(on_device[1], layout.small_camera, *heads)
                nearness = estimate.nearness if nearness is None else nearness
        if moving:
            with _timed(seconds, "odometry"):
                assert nearness is not None
                code = None if _is_blank(small) else estimate.code
                motion = self._move(frame, layout, _view(frame, layout, working, keypoints, nearness), code)
                keypoints = None if keypoints is None else self.ego_motion.locate(keypoints)
        if Output.DEPTH in wanted:
            with _timed(seconds, "depth"):
                assert nearness is not None
                depth = self._depth(layout, small, nearness, motion)
        return Result(
            frame, keypoints if Output.KEYPOINTS in wanted else None, depth, estimate.features, motion, seconds
        )

    def prepare(self, frame: Frame, wanted: Output = Output.ALL) -> None:
        """Compile the networks for frames like this one, which would otherwise stall the first that needs each."""
        layout = self.layout(frame.camera, size_of(frame.rgb))
        working, small = self.runtime.upload(resize(frame.rgb, layout.working_size), layout.small(frame.rgb))
        if wanted & (Output.KEYPOINTS | Output.MOTION):
            self._detect(working, layout.input_size)
        self._estimate.prepare(small, layout.small_camera, wanted)

    @property
    def may_be_metric(self) -> bool:
        """Whether the settings or the model name a source of metres. TF may still give one."""
        return bool(self.settings.scale.camera_height or self.settings.scale.wheel_topic or self.model.card.metric)

    def _lay_out(self, camera: Camera | None, size: Size) -> Layout:
        if camera and camera.size != size:
            raise InputError(
                f"the image is {size[0]}x{size[1]} but its camera is {camera.width}x{camera.height}: use Camera.resized"
            )
        return Layout(
            camera, size, size_within(size, self.settings.keypoints.max_pixels), self.model.input_size(size), self._mask
        )

    def scale_sources(self, frame: Frame) -> ScaleSources:
        scale = self.settings.scale
        footprint_from_camera = self.robot.frames.lookup(scale.footprint_frame, frame.frame_id)
        height, down = scale.camera_height, ScaleSources().down
        if footprint_from_camera is not None:
            height, down = height or max(0.0, float(footprint_from_camera[2, 3])), -footprint_from_camera[2, :3]
        wheels = functools.partial(self.robot.wheel_pose, camera_frame=frame.frame_id) if scale.wheel_topic else None
        return ScaleSources(
            wheels, height, frame.camera is not None and self.model.card.is_metric_for(frame.camera), down
        )

    def _move(self, frame: Frame, layout: Layout, view: View, code: Tensor | None) -> Motion:
        sources, previous = self.scale_sources(frame), self._previous
        if previous and is_stale(frame.stamp, previous[0]):
            raise InputError(f"the frame cannot be tracked: {STALE}")
        if previous and (frame.stamp < previous[0] or sources.name != previous[1]):
            log.warning(
                "%s: starting a new trajectory",
                "Time ran backwards" if frame.stamp < previous[0] else "The source of scale changed",
            )
            self.reset()

        def posenet() -> np.ndarray | None:
            assert previous is not None and view.nearness is not None
            if code is None or previous[2] is None:
                return None
            return self._estimate.motion(code, previous[2], view.nearness, layout.small_camera)

        self._previous = frame.stamp, sources.name, code
        return self.ego_motion.advance(view, posenet, sources, view.camera.resized(layout.input_size).focal)

    def _depth(self, layout: Layout, small: np.ndarray, nearness: np.ndarray, motion: Motion | None) -> Depth:
        assert layout.camera
        if motion:
            values, metric = self.ego_motion.depth(nearness, small, layout.small_camera), motion.metric
        else:
            values, metric = 1 / nearness, self.model.card.is_metric_for(layout.camera)
        if metric:
            values[values > self.settings.depth.max_range] = np.inf
        blind = _is_blank(small) or (motion is not None and motion.state is State.LOST)
        values[~layout.small_usable | blind] = np.nan
        return Depth(values, small, layout.small_camera, metric)


def _is_blank(rgb: np.ndarray) -> bool:
    """The networks answer whatever they are shown, but such a view holds neither depth nor motion."""
    return bool(rgb[::4, ::4, 1].std() < _LEAST_CONTRAST)


def _view(frame: Frame, layout: Layout, working: np.ndarray, keypoints: Keypoints | None, nearness: np.ndarray) -> View:
    if keypoints is None:
        keypoints = Keypoints.untracked(np.zeros((0, 2)), np.zeros(0), np.zeros((0, 0)))
    xy, descriptors = rescale_pixels(keypoints.xy, layout.input_size, layout.working_size), keypoints.descriptors
    return View(frame.stamp, layout.working_camera, to_grey(working), xy, descriptors, nearness, layout.working_usable)


@contextlib.contextmanager
def _timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[stage] = time.perf_counter() - start
