"""Sky that parallax contradicts. A bright wall that is taken for sky reads +Inf, and would clear a scan's beams."""

from __future__ import annotations

import cv2
import numpy as np

from defeat_ros.data import Label
from defeat_ros.depth.maps import DepthMap
from defeat_ros.depth.weighing import Landmarks

_RIM = np.ones((9, 9), np.uint8)
"""Pixels. A landmark on the outline of a tree or a roof may fall this far into true sky."""
_LEAST_LANDMARKS = 5
_LEAST_SPREAD = 0.25
"""The share of a patch of sky that its landmarks must enclose. Those on a wire or a mast enclose next to nothing."""
_FARTHEST = np.log(4)
"""Of log depth beyond the median landmark. A drifting cloud can look as if it had a depth, but a large one."""
_DEVIATION = 1.0
"""Of such a patch's log depth: too uncertain to be marked or cleared."""


def without_false_sky(learnt: DepthMap, landmarks: Landmarks) -> DepthMap:
    """A patch of sky that is strewn with measured landmarks becomes an uncertain surface at their depth."""
    sky = learnt.shows(Label.SKY).view(np.uint8)
    inner = landmarks.within(cv2.erode(sky, _RIM) > 0)
    if len(inner.pixels) < _LEAST_LANDMARKS:
        return learnt
    is_near = inner.log_depths < np.median(landmarks.log_depths) + _FARTHEST
    pixels, log_depths = inner.pixels[is_near], inner.log_depths[is_near]
    _, patches, boxes, _ = cv2.connectedComponentsWithStats(sky)
    owners = patches.ravel()[pixels]
    for patch in np.flatnonzero(np.bincount(owners) >= _LEAST_LANDMARKS):
        places = np.column_stack(np.divmod(pixels[owners == patch], sky.shape[1])).astype(np.int32)
        if cv2.contourArea(cv2.convexHull(places)) > _LEAST_SPREAD * boxes[patch, cv2.CC_STAT_AREA]:
            learnt = _as_surface(learnt, patches == patch, float(np.median(log_depths[owners == patch])))
    return learnt


def _as_surface(learnt: DepthMap, patch: np.ndarray, log_depth: float) -> DepthMap:
    assert learnt.labels is not None
    return DepthMap(
        np.where(patch, np.float32(log_depth), learnt.log_depth),
        np.where(patch, np.float32(_DEVIATION), learnt.deviation),
        np.where(patch, np.uint8(Label.OTHER), learnt.labels),
    )
