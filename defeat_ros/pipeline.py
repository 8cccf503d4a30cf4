"""One frame in; keypoints, depth, features and ego-motion out."""

from __future__ import annotations

import functools
import logging
import math
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from defeat_ros.data import Depth, Failure, Frame, Keypoints, Motion, Output, Result, State
from defeat_ros.depth.estimator import DepthEstimator, DepthJob, Learnt
from defeat_ros.depth.maps import DepthMap
from defeat_ros.errors import InputError, one_line
from defeat_ros.geometry.camera import Camera, Size
from defeat_ros.geometry.images import check_rgb, resize, size_within, to_grey
from defeat_ros.geometry.layout import Layout, turned_size
from defeat_ros.inference.defeat import Heads
from defeat_ros.inference.observation import Needs, Observation, Observer, timed
from defeat_ros.networks.keypoint_net import KeypointNet
from defeat_ros.networks.model import Model, load_keypoint_net, load_model
from defeat_ros.odometry.bundle import Bundle
from defeat_ros.odometry.ego_motion import EgoMotion, locate
from defeat_ros.odometry.step import Anchor
from defeat_ros.odometry.trajectory import with_focal_error
from defeat_ros.runtime.devices import create_runtime
from defeat_ros.runtime.process import ONE_BLAS_THREAD
from defeat_ros.sensors.axes import upright_turns
from defeat_ros.sensors.mount import Stance, camera_stance
from defeat_ros.sensors.robot import Robot
from defeat_ros.sensors.sources import ScaleSources
from defeat_ros.sensors.timeline import Tick, Timeline
from defeat_ros.settings import Settings
from defeat_ros.tracking.pyramid import Pyramid
from defeat_ros.tracking.view import View
from defeat_ros.views.pictures import read_picture

log = logging.getLogger(__name__)
Item = TypeVar("Item")


@dataclass(frozen=True)
class Tracked:
    """A frame on its way: its pose is made, and its other outputs may follow."""

    seen: Observation
    wanted: Output
    stance: Stance
    sources: ScaleSources
    learnt: Future[Learnt] | None = None
    """The depth network's answer, if that was begun with the frame."""
    motion: Motion | None = None
    anchor: Anchor | None = None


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
        self._depth_thread = ThreadPoolExecutor(1, "depth")
        self._observer = Observer(self.model.net, keypoint_net, self.runtime)
        self._timeline, self._ego_motion = Timeline(), EgoMotion(settings.odometry.method)
        self._mask = to_grey(read_picture(Path(settings.camera.mask))) if settings.camera.mask else None
        self._layout = functools.lru_cache(maxsize=2)(self._lay_out)
        self._mapped: Layout | None = None
        self._prepared: tuple[Layout, Output] | None = None

    def reset(self) -> None:
        """Start a new trajectory at the origin."""
        self._timeline.restart()
        self._mapped = None

    def __call__(self, frame: Frame, wanted: Output = Output.ALL) -> Result:
        """Computes only what `wanted` needs."""
        return self._conclude(self._track(self._begin(frame, wanted)))

    def stream(self, frames: Iterable[Frame], wanted: Output = Output.ALL) -> Iterator[Result | Failure]:
        """The same results, sooner: the networks take each frame while the odometry has the one before."""
        for tracked in self.stream_tracked(frames, wanted):
            yield tracked if isinstance(tracked, Failure) else self.concluded(tracked)

    def stream_tracked(self, frames: Iterable[Frame], wanted: Output) -> Iterator[Tracked | Failure]:
        """The first half of `stream`. `concluded` is the second."""

        def begin(frame: Frame) -> Tracked | Failure:
            try:
                self.prepare(frame, wanted)
                return self._begin(frame, wanted)
            except Exception as error:  # Whatever is wrong with one frame costs that frame only.
                return Failure(frame, one_line(error))

        for begun in _one_ahead(map(begin, frames)):
            try:
                tracked = begun if isinstance(begun, Failure) else self._track(begun)
            except Exception as error:
                assert isinstance(begun, Tracked)
                tracked = Failure(begun.seen.frame, one_line(error))
            yield tracked

    def concluded(self, tracked: Tracked) -> Result | Failure:
        try:
            return self._conclude(tracked)
        except Exception as error:
            return Failure(tracked.seen.frame, one_line(error))

    def _conclude(self, tracked: Tracked) -> Result:
        result = self.describe(tracked)
        return replace(
            result, depth=self.depth(tracked) if Output.DEPTH in tracked.wanted else None, motion=tracked.motion
        )

    def track(self, frame: Frame, wanted: Output, keypoints: Keypoints | None = None) -> Tracked:
        """For a live camera: the pose alone, which waits for no other work. `keypoints` are taken if made elsewhere.

        `describe` and `depth` may each run in a thread of their own, with any of the tracked frames in order.
        """
        begun = self._observe(frame, wanted, keypoints)
        return self._move(begun, self._tick(begun), waits=False)

    def describe(self, tracked: Tracked) -> Result:
        """The keypoints and features."""
        seen, wanted = tracked.seen, tracked.wanted
        keypoints = seen.keypoints() if Output.KEYPOINTS in wanted else None
        if keypoints is not None and tracked.anchor and tracked.motion:
            keypoints = locate(keypoints, seen.layout.input_size, tracked.anchor, tracked.motion.has_unit)
        return Result(
            seen.frame, keypoints, None, seen.features() if Output.FEATURES in wanted else None, None, seen.seconds
        )

    def depth(self, tracked: Tracked, learnt: DepthMap | None = None) -> Depth:
        """`learnt` is the depth network's answer, if that was made elsewhere."""
        seen, job = tracked.seen, self._depth_job(tracked)
        if learnt is not None:
            size = seen.layout.depth_size
            answer = Learnt(seen.layout.rectified(seen.frame.rgb, size), learnt.resized(size))
        else:
            answer = tracked.learnt.result() if tracked.learnt else self._learn(seen, beside=bool(tracked.motion))
        with timed(seen.seconds, "depth"), ONE_BLAS_THREAD:
            return self._depth.conclude(job, answer)

    def prepare(self, frame: Frame, wanted: Output = Output.ALL) -> bool:
        """Compile all that frames like this one need, which would otherwise stall the first that needs each.

        False if the latest call did so already.
        """
        layout, possible = self.layout_of(frame), _possible(wanted, frame)
        if (layout, wanted) == self._prepared:
            return False
        beside = [self._ego_motion.prepare()] if Output.MOTION in possible else []
        if Output.DEPTH in possible:
            beside.append(self._depth_thread.submit(self._depth.prepare, frame.rgb, layout, Output.MOTION in possible))
        self._observer.prepare(layout, self._needs(possible))
        for each in beside:
            each.result()
        self._prepared = layout, wanted
        return True

    @property
    def may_be_metric(self) -> bool:
        """Whether the settings or the model name a source of metres. TF may still give one."""
        return bool(self.settings.scale.camera_height or self.settings.scale.wheel_topic or self.model.card.metric)

    def scale_sources(self, frame: Frame) -> ScaleSources:
        return self._sources(frame, camera_stance(self.robot.frames, frame.frame_id, self.settings))

    def layout_of(self, frame: Frame) -> Layout:
        check_rgb(frame.rgb)
        down = camera_stance(self.robot.frames, frame.frame_id, self.settings).down
        return self._layout(frame.camera, frame.size, upright_turns(down))

    def _sources(self, frame: Frame, stance: Stance) -> ScaleSources:
        # A card does not say which way up its camera was mounted, so its metres hold only for an upright one.
        is_as_trained = upright_turns(stance.down) == 0 and math.isfinite(frame.focal_deviation)
        is_metric = bool(frame.camera and is_as_trained and self.model.card.is_metric_for(frame.camera))
        return ScaleSources(bool(self.settings.scale.wheel_topic), stance.height, is_metric, stance.down)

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

    def _needs(self, wanted: Output) -> Needs:
        moving, is_the_depth = Output.MOTION in wanted, Output.DEPTH in wanted and self._depth.needs_dispnet
        tracking = moving and self.settings.odometry.method == "refined"
        most_keypoints = self.settings.keypoints.max if tracking or Output.KEYPOINTS in wanted else 0
        return Needs(most_keypoints, Heads(moving or is_the_depth, Output.FEATURES in wanted, moving), tracking)

    def _observe(self, frame: Frame, wanted: Output, keypoints: Keypoints | None = None) -> Tracked:
        check_rgb(frame.rgb)
        stance, wanted = camera_stance(self.robot.frames, frame.frame_id, self.settings), _possible(wanted, frame)
        layout = self._layout(frame.camera, frame.size, upright_turns(stance.down))
        seen = Observation(self._observer, frame, layout, self._needs(wanted), keypoints)
        return Tracked(seen, wanted, stance, self._sources(frame, stance))

    def _begin(self, frame: Frame, wanted: Output) -> Tracked:
        """Sets the networks to work on the outputs."""
        begun = self._observe(frame, wanted)
        seen, wanted = begun.seen, begun.wanted
        seen.begin(Output.KEYPOINTS in wanted, self._needs_rough_depth(wanted), Output.FEATURES in wanted)
        if Output.DEPTH not in wanted:
            return begun
        return replace(begun, learnt=self._depth_thread.submit(self._learn, seen, beside=Output.MOTION in wanted))

    def _needs_rough_depth(self, wanted: Output) -> bool:
        return Output.DEPTH in wanted and (Output.MOTION in wanted or self._depth.needs_dispnet)

    def _learn(self, seen: Observation, beside: bool) -> Learnt:
        with timed(seen.seconds, "depth_network"):
            rough = seen.nearness() if self._depth.needs_dispnet else None
            return self._depth.learn(seen.frame.rgb, seen.layout, rough, beside)

    def _track(self, begun: Tracked) -> Tracked:
        return self._move(begun, self._tick(begun), waits=True) if Output.MOTION in begun.wanted else begun

    def _tick(self, begun: Tracked) -> Tick:
        """A trajectory rests on the camera's frame, the source of scale, and the camera's height."""
        frame, sources = begun.seen.frame, begun.sources
        height = 0.0 if sources.wheels else round(sources.camera_height, 3)
        tick = self._timeline.advance(frame.stamp, (frame.frame_id, sources.name, height))
        if tick.cause and Output.MOTION in begun.wanted:
            log.warning("%s: starting a new trajectory", tick.cause)
        return tick

    def _move(self, begun: Tracked, tick: Tick, waits: bool) -> Tracked:
        if Output.MOTION not in begun.wanted:
            return begun
        seen, frame = begun.seen, begun.seen.frame
        with timed(seen.seconds, "odometry"):
            wheel_pose = functools.partial(self.robot.wheel_pose, camera_frame=frame.frame_id)
            motion, anchor = self._ego_motion(Bundle(self._view(seen), tick, begun.sources, wheel_pose, waits))
        return replace(begun, motion=with_focal_error(motion, frame.focal_deviation), anchor=anchor)

    def _view(self, seen: Observation) -> View:
        """A stream that only changes its size keeps its map, and so the size at which the map was begun."""
        if not (self._mapped and self._mapped.shows_the_same(seen.layout)):
            self._mapped = seen.layout
        camera, usable = self._mapped.working_camera, self._mapped.working_usable
        grey = resize(to_grey(seen.working), camera.size)
        return View(seen.frame.stamp, camera, grey, Pyramid.of(grey), usable, seen, seen.layout.input_size)

    def _depth_job(self, tracked: Tracked) -> DepthJob:
        seen, motion = tracked.seen, tracked.motion
        return DepthJob(
            seen.frame,
            seen.layout,
            rough=seen.nearness() if self._needs_rough_depth(tracked.wanted) else None,
            anchor=tracked.anchor,
            stance=tracked.stance,
            metric=motion.metric if motion else tracked.sources.metric_model,
            blind=seen.is_blank or (motion is not None and motion.state is State.LOST),
            max_range=self.settings.depth.max_range,
        )


def _possible(wanted: Output, frame: Frame) -> Output:
    return wanted if frame.camera else wanted & (Output.KEYPOINTS | Output.FEATURES)


def _one_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Takes each item before it gives the one before."""
    waiting: list[Item] = []
    try:
        for item in items:
            waiting.append(item)
            if len(waiting) > 1:
                yield waiting.pop(0)
    except Exception:  # The source has failed, but what it gave last is good.
        yield from waiting
        raise
    yield from waiting
