"""From a frame to the depth that is published. It takes only plain data, so it can run apart from the odometry."""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from defeat_ros.data import Depth, Frame, Label
from defeat_ros.depth.alignment import scaled_and_shifted
from defeat_ros.depth.fusion import DepthFusion
from defeat_ros.depth.maps import DepthMap
from defeat_ros.depth.network import DepthStage
from defeat_ros.depth.obstacles import seen_height
from defeat_ros.depth.other_networks import load_other_network
from defeat_ros.errors import FrameError
from defeat_ros.geometry.layout import Layout
from defeat_ros.networks.depth_net import DepthNet
from defeat_ros.odometry.step import Anchor
from defeat_ros.runtime.base import Runtime
from defeat_ros.sensors.mount import Stance

log = logging.getLogger(__name__)
_LEARNT_METRES = 0.1
"""The relative deviation of a metric model's scale, with no odometry to check it."""
_MOST_HEIGHT_RATIO = 1.5
"""Between the camera's height as the depth shows it and as it is known, beyond which the metres are wrong."""
_EVERY = 37
"""One pixel in this many aligns another network with ours."""


@dataclass(frozen=True)
class DepthJob:
    """One frame, with what the faster stages have found in it."""

    frame: Frame
    layout: Layout
    rough: np.ndarray | None
    """DispNet's nearness, if the odometry or the model needs it."""
    anchor: Anchor | None
    """None without odometry."""
    stance: Stance
    metric: bool
    blind: bool
    """Whether the view is blank or tracking is lost."""
    max_range: float


class Learnt(NamedTuple):
    rgb: np.ndarray
    """The rectified view at the depth's size."""
    depth: DepthMap


class DepthEstimator:
    """`learn` needs no earlier frame. `conclude` takes frames in order, though any may be left out."""

    def __init__(self, net: DepthNet | None, other_network: str, runtime: Runtime) -> None:
        self._own = DepthStage(net, runtime) if net else None
        self._other = load_other_network(other_network, runtime) if other_network else None
        self._fusion, self._epoch = DepthFusion(), -1
        self._has_warned = False

    @property
    def needs_dispnet(self) -> bool:
        return self._own is None

    def learn(self, image: np.ndarray, layout: Layout, rough: np.ndarray | None, beside: bool = False) -> Learnt:
        """The networks' word on a frame's image. `beside` leaves a core to the odometry."""
        rgb = layout.rectified(image, layout.depth_size)
        if self._own:
            learnt = self._own(layout.upright(rgb), layout.depth_camera.turned(layout.turns), beside)
        else:
            assert rough is not None
            learnt = DepthMap.from_dispnet(layout.upright(rough))
        if self._other:
            learnt = self._replaced(learnt, self._other(layout.upright(rgb)))
        return Learnt(rgb, learnt.changed(layout.as_taken))

    def prepare(self, image: np.ndarray, layout: Layout, beside: bool) -> None:
        """Compile the networks. What they answer is not looked at."""
        upright = layout.upright(layout.rectified(image, layout.depth_size))
        if self._own:
            self._own.prepare(upright, layout.depth_camera.turned(layout.turns), beside)
        if self._other:
            self._other(upright)

    def _replaced(self, own: DepthMap, other: np.ndarray) -> DepthMap:
        """Our labels and deviation stay. Our depth gives the other's a first scale and shift, and tells its sense."""
        if not np.isfinite(other).all():
            raise FrameError("depth.network gave numbers that are not finite")
        other = cv2.resize(other, own.log_depth.shape[::-1])
        pixels = np.flatnonzero(~own.shows(Label.SKY))[::_EVERY]
        known, weights = own.log_depth.ravel()[pixels], own.deviation.ravel()[pixels] ** -2
        log_depth = scaled_and_shifted(other, other, pixels, known, weights)
        if log_depth is not None:
            return replace(own, log_depth=log_depth)
        if not self._has_warned:
            log.warning("depth.network shows nothing of the scene's depth in some frames, which get the model's own")
        self._has_warned = True
        return own

    def conclude(self, job: DepthJob, learnt: Learnt) -> Depth:
        layout, anchor = job.layout, job.anchor
        depth = self._fused(job, anchor, learnt) if anchor else learnt.depth
        fault = _contradiction(depth, job) if job.metric else ""
        values, metric, scale_deviation = np.exp(depth.log_depth), job.metric and not fault, 0.0
        if metric:
            values[values > job.max_range] = np.inf
            scale_deviation = math.hypot(
                anchor.scale_deviation if anchor else _LEARNT_METRES, job.frame.focal_deviation
            )
        values[depth.shows(Label.SKY)] = np.inf
        invalid = ~layout.depth_usable | job.blind
        values[invalid] = np.nan
        deviation = values * np.sqrt(depth.deviation**2 + np.float32(scale_deviation**2))
        labels = None if depth.labels is None else np.where(invalid, np.uint8(Label.OTHER), depth.labels)
        return Depth(values, learnt.rgb, layout.depth_camera, metric, deviation, labels, scale_deviation, fault)

    def _fused(self, job: DepthJob, anchor: Anchor, learnt: Learnt) -> DepthMap:
        """In the trajectory's unit."""
        assert job.rough is not None
        if anchor.epoch != self._epoch:
            self._fusion, self._epoch = DepthFusion(has_shift=self._other is not None), anchor.epoch
        fused = self._fusion(learnt.depth, learnt.rgb, job.layout.depth_camera, job.rough, anchor.step)
        return fused.scaled(np.log(anchor.unit))


def _contradiction(depth: DepthMap, job: DepthJob) -> str:
    """Empty unless the ground shows that the depth's metres are wrong."""
    known = job.stance.height
    seen = seen_height(depth, job.layout.depth_camera, job.stance) if known and not job.blind else 0.0
    if not seen or max(seen / known, known / seen) < _MOST_HEIGHT_RATIO:
        return ""
    return f"the ground does not read {known:.2f} m below the camera, so depth is relative: check the scale's source"
