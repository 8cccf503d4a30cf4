"""One frame in; keypoints, depth, features and ego-motion out."""

from __future__ import annotations

import copy
import functools
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from threadpoolctl import ThreadpoolController

from defeat_ros.data import STALE, Depth, Failure, Frame, Keypoints, Motion, Output, Result, State, is_stale
from defeat_ros.depth.estimator import DepthEstimator, DepthJob, Learnt
from defeat_ros.depth.maps import DepthMap
from defeat_ros.errors import InputError, one_line
from defeat_ros.geometry.camera import Camera, Size, rescale_pixels
from defeat_ros.geometry.images import check_rgb, resize, size_within, to_grey
from defeat_ros.geometry.layout import Layout, turned_size
from defeat_ros.inference.defeat import Estimate
from defeat_ros.inference.observation import Observation, Observer, timed
from defeat_ros.networks.keypoint_net import KeypointNet
from defeat_ros.networks.model import Model, load_keypoint_net, load_model
from defeat_ros.odometry.ego_motion import LONGEST_GAP, EgoMotion
from defeat_ros.odometry.scale import ScaleSources, with_focal_error
from defeat_ros.odometry.types import View
from defeat_ros.runtime import create_runtime
from defeat_ros.sensors.axes import upright_turns
from defeat_ros.sensors.mount import camera_stance
from defeat_ros.sensors.robot import Robot
from defeat_ros.settings import Settings
from defeat_ros.views.pictures import read_picture

log = logging.getLogger(__name__)
_NO_KEYPOINTS = Keypoints.untracked(np.zeros((0, 2)), np.zeros(0), np.zeros((0, 0)))
_Basis = tuple[str, str, float]
"""What a trajectory rests on: the camera's frame, the source of scale, and the camera's height."""


@dataclass(frozen=True)
class _Previous:
    """What the next frame needs of the latest one."""

    stamp: int
    basis: _Basis
    layout: Layout
    estimate: Estimate

    def leads_to(self, stamp: int) -> bool:
        return 0 < stamp - self.stamp <= LONGEST_GAP * 1e9


class Perception:
    """Call it with each frame of one camera in turn. `robot` supplies TF and wheel odometry, if there are any.

    `settings` may be replaced between frames by a copy in which only the `LIVE` ones differ.
    """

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
        self._depth = DepthEstimator(self.model.depth_net, settings.depth.network, self.runtime)
        self._observer = Observer(self.model.net, keypoint_net, self._depth, self.runtime)
        self._mask = to_grey(read_picture(Path(settings.camera.mask))) if settings.camera.mask else None
        self._layout = functools.lru_cache(maxsize=2)(self._lay_out)
        self._pools = ThreadpoolController()
        self._prepared: tuple[Camera | None, Size, int, Output] | None = None
        self.reset()

    def reset(self) -> None:
        """Start a new trajectory at the origin."""
        self.ego_motion = EgoMotion(self.settings.odometry.method)
        self._previous: _Previous | None = None
        self._before_jump: tuple[EgoMotion, _Previous] | None = None

    def __call__(self, frame: Frame, wanted: Output = Output.ALL) -> Result:
        """Computes only what `wanted` needs."""
        return self._conclude(self._observe(frame, wanted))

    def track(self, frame: Frame, wanted: Output, keypoints: Keypoints | None = None) -> tuple[Result, DepthJob | None]:
        """The result without its depth, and the job for `depth`. `keypoints` are taken if made elsewhere."""
        return self._track(self._observe(frame, wanted, keypoints, with_depth=False))

    def depth(self, job: DepthJob, learnt: DepthMap | None = None) -> Depth:
        """One other thread may call this beside `track`, with any of its jobs in order.

        `learnt` is the depth network's answer, if that was made elsewhere.
        """
        layout, image = job.layout, job.frame.rgb
        if learnt is None:
            return self._depth.conclude(job, self._depth.learn(image, layout, job.rough, job.anchor is not None))
        rgb = layout.rectified(image, layout.depth_size)
        return self._depth.conclude(job, Learnt(rgb, learnt.resized(layout.depth_size)))

    def stream(self, frames: Iterable[Frame], wanted: Output = Output.ALL) -> Iterator[Result | Failure]:
        """The same results, sooner: the networks take each frame while the odometry has the one before."""

        def observe(frame: Frame) -> Observation | Failure:
            try:
                self.prepare(frame, wanted)
                return self._observe(frame, wanted)
            except Exception as error:  # Whatever is wrong with one frame costs that frame only.
                return Failure(frame, one_line(error))

        def conclude(seen: Observation | Failure) -> Result | Failure:
            try:
                return seen if isinstance(seen, Failure) else self._conclude(seen)
            except Exception as error:
                return Failure(seen.frame, one_line(error))

        waiting: Observation | Failure | None = None
        try:
            for frame in frames:
                earlier, waiting = waiting, observe(frame)
                if earlier:
                    yield conclude(earlier)
        except Exception:  # The source has failed, but the frame that it gave last is good.
            if waiting:
                yield conclude(waiting)
            raise
        if waiting:
            yield conclude(waiting)

    def prepare(self, frame: Frame, wanted: Output = Output.ALL, apart: bool = False) -> bool:
        """Compile the networks for frames like this one, which would otherwise stall the first that needs each.

        `apart` prepares for `track` and `depth`. False if the latest call did so already.
        """
        layout = self.layout_of(frame)
        if (kind := (frame.camera, frame.size, layout.turns, wanted)) == self._prepared:
            return False
        self._observer.prepare(possible := _possible(wanted, frame), layout, self.settings)
        if Output.DEPTH in possible:
            self._depth.prepare(frame.rgb, layout, apart and Output.MOTION in possible)
        self._prepared = kind
        return True

    @property
    def may_be_metric(self) -> bool:
        """Whether the settings or the model name a source of metres. TF may still give one."""
        return bool(self.settings.scale.camera_height or self.settings.scale.wheel_topic or self.model.card.metric)

    def scale_sources(self, frame: Frame) -> ScaleSources:
        stance = camera_stance(self.robot.frames, frame.frame_id, self.settings)
        wheels = functools.partial(self.robot.wheel_pose, camera_frame=frame.frame_id)
        return ScaleSources(
            wheels if self.settings.scale.wheel_topic else None,
            stance.height,
            self._model_gives_metres(frame, upright_turns(stance.down)),
            stance.down,
        )

    def _model_gives_metres(self, frame: Frame, turns: int) -> bool:
        """A card does not say which way up its camera was mounted, so its metres hold only for an upright one."""
        is_as_trained = turns == 0 and np.isfinite(frame.focal_deviation)
        return bool(frame.camera and is_as_trained and self.model.card.is_metric_for(frame.camera))

    def layout_of(self, frame: Frame) -> Layout:
        check_rgb(frame.rgb)
        down = camera_stance(self.robot.frames, frame.frame_id, self.settings).down
        return self._layout(frame.camera, frame.size, upright_turns(down))

    def _lay_out(self, camera: Camera | None, size: Size, turns: int = 0) -> Layout:
        if camera and camera.size != size:
            raise InputError(
                f"the image is {size[0]}x{size[1]} but its camera is {camera.width}x{camera.height}: use Camera.resized"
            )
        working_size = size_within(size, self.settings.keypoints.max_pixels)
        upright_size, depth_net = turned_size(size, turns), self.model.depth_net
        small_size = turned_size(self.model.input_size(upright_size), turns)
        depth_size = turned_size(depth_net.input_size(upright_size), turns) if depth_net else small_size
        return Layout(camera, size, working_size, small_size, depth_size, self._mask, turns)

    def _observe(
        self, frame: Frame, wanted: Output, keypoints: Keypoints | None = None, with_depth: bool = True
    ) -> Observation:
        layout = self.layout_of(frame)
        return self._observer(frame, _possible(wanted, frame), layout, self.settings, keypoints, with_depth)

    def _conclude(self, seen: Observation) -> Result:
        result, job = self._track(seen)
        if not (job and seen.learnt):
            return result
        learnt = seen.learnt.result()
        with timed(seen.seconds, "depth"), self._pools.limit(limits=1):
            return replace(result, depth=self._depth.conclude(job, learnt))

    def _track(self, seen: Observation) -> tuple[Result, DepthJob | None]:
        keypoints, motion = seen.keypoints.result(), None
        if Output.MOTION in seen.wanted:
            # The runtime's threads get the cores. Other pools would spin against them, for matrices too small to share.
            with timed(seen.seconds, "odometry"), self._pools.limit(limits=1):
                motion = self._move(seen, _NO_KEYPOINTS if keypoints is None else keypoints)
                keypoints = None if keypoints is None else self.ego_motion.locate(keypoints)
        estimate, keypoints = seen.estimate.result(), keypoints if Output.KEYPOINTS in seen.wanted else None
        result = Result(seen.frame, keypoints, None, estimate.features, motion, seen.seconds)
        return result, self._depth_job(seen, estimate, motion) if Output.DEPTH in seen.wanted else None

    def _move(self, seen: Observation, keypoints: Keypoints) -> Motion:
        frame, layout, sources = seen.frame, seen.layout, self.scale_sources(seen.frame)
        basis = frame.frame_id, sources.name, 0.0 if sources.wheels else round(sources.camera_height, 3)
        previous = self._follow(frame.stamp, basis)
        if previous and not previous.layout.shows_the_same(layout):
            previous = None
        # A stream that only changes its size keeps its map, and so the size at which the map was begun.
        mapped, estimate = previous.layout if previous else layout, _estimate_or_stand_in(seen, previous)

        def nearness() -> np.ndarray:
            values = estimate().nearness
            assert values is not None
            return values

        def posenet() -> np.ndarray | None:
            code, earlier = estimate().code, previous.estimate.code if previous else None
            if code is None or earlier is None:
                return None
            return self._observer.motion(code, earlier, nearness(), layout)

        xy = rescale_pixels(keypoints.xy, layout.input_size, mapped.working_size)
        camera, grey, usable = mapped.working_camera, resize(seen.grey, mapped.working_size), mapped.working_usable
        view = View(frame.stamp, camera, grey, xy, keypoints.descriptors, nearness, usable)
        motion = self.ego_motion.advance(view, posenet, sources, camera.resized(layout.input_size).focal)
        self._previous = _Previous(frame.stamp, basis, mapped, estimate())
        return with_focal_error(motion, frame.focal_deviation)

    def _follow(self, stamp: int, basis: _Basis) -> _Previous | None:
        """The frame that this one follows. If the one between had a wild stamp, its trajectory is taken up again."""
        if self._previous and is_stale(stamp, self._previous.stamp):
            raise InputError(f"the frame cannot be tracked: {STALE}")
        if self._before_jump and self._before_jump[1].leads_to(stamp):
            self.ego_motion, self._previous = self._before_jump
        previous = self._previous
        jump = (copy.copy(self.ego_motion), previous) if previous and not previous.leads_to(stamp) else None
        if previous and (stamp < previous.stamp or basis != previous.basis):
            cause = "Time ran backwards" if stamp < previous.stamp else "The camera's frame or scale changed"
            log.warning("%s: starting a new trajectory", cause)
            self.reset()
        self._before_jump = jump
        return self._previous

    def _depth_job(self, seen: Observation, estimate: Estimate, motion: Motion | None) -> DepthJob:
        frame, layout = seen.frame, seen.layout
        return DepthJob(
            frame,
            layout,
            estimate.nearness,
            anchor=self.ego_motion.anchor if motion else None,
            stance=camera_stance(self.robot.frames, frame.frame_id, self.settings),
            metric=motion.metric if motion else self._model_gives_metres(frame, layout.turns),
            blind=seen.blank or (motion is not None and motion.state is State.LOST),
            max_range=self.settings.depth.max_range,
        )


def _possible(wanted: Output, frame: Frame) -> Output:
    return wanted if frame.camera else wanted & (Output.KEYPOINTS | Output.FEATURES)


def _estimate_or_stand_in(seen: Observation, previous: _Previous | None) -> Callable[[], Estimate]:
    """If the network fails while tracking is under way, the previous depth keeps the map whole for the next frame."""
    future = seen.estimate
    stand_in = previous.estimate.nearness if previous else None

    def estimate() -> Estimate:
        if stand_in is not None and future.exception():
            return Estimate(stand_in, None, None)
        return replace(future.result(), code=None) if seen.blank else future.result()

    return estimate
