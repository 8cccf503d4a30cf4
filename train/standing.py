"""A thing is as far as the ground it stands on: depth for people and vehicles, from labels alone."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from defeat_ros.data import Label

from .examples import one_of

_LEAST_HEIGHT = 5
"""Cells."""
_MOST_ASPECT = 2.0
"""Width over height. A wider patch is a row of cars or a crowd, which has no one distance."""
_MEASURED = 0.5
"""The mean weight from which a thing's depth counts as known."""


class Standing(NamedTuple):
    """(h, w) indices of cells, counted row by row; -1 where there is none."""

    foot: np.ndarray
    """On a thing: the ground just below it."""
    behind: np.ndarray
    """Beside the upper half of a thing: that same ground, which is nearer."""


def standing_things(allowed: np.ndarray, weight: np.ndarray) -> Standing:
    """Of the things that can move and have no measured depth."""
    foot, behind = np.full(allowed.shape, -1), np.full(allowed.shape, -1)
    movers, ground = allowed == one_of(Label.CAN_MOVE), allowed == one_of(Label.GROUND)
    if not movers.any() or weight[movers].mean() > _MEASURED:
        return Standing(foot, behind)
    _, things, boxes, _ = cv2.connectedComponentsWithStats(movers.view(np.uint8))
    for number, (left, top, width, height, _) in enumerate(boxes[1:].tolist(), 1):
        below = top + height
        if height < _LEAST_HEIGHT or width > _MOST_ASPECT * height or below == len(allowed):
            continue
        thing = things == number
        columns = np.flatnonzero(thing[below - 1] & ground[below])
        if not len(columns):
            continue
        foot[thing] = cell = below * allowed.shape[1] + columns[len(columns) // 2]
        beside = np.s_[max(0, top - 2) : top + height // 2, max(0, left - 3) : left + width + 3]
        behind[beside][~movers[beside]] = cell
    return Standing(foot, behind)
