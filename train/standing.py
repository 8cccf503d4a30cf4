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
_SMALL = 30
"""Cells. A thing of this area counts by its area, and a larger one by the root of it, or small ones would not count."""


class Standing(NamedTuple):
    """(h, w) maps. The first two hold indices of cells, counted row by row; -1 where there is none."""

    foot: np.ndarray
    """On a thing: the ground just below it."""
    behind: np.ndarray
    """Beside the upper half of a thing: that same ground, which is nearer."""
    share: np.ndarray
    """float32: how much each cell of a thing counts."""


def standing_things(things: np.ndarray, allowed: np.ndarray) -> Standing:
    """Both are as in `Example`. Each thing has a foot of its own, though it may touch a nearer one in the picture."""
    foot, behind, share = np.full(things.shape, -1), np.full(things.shape, -1), np.zeros(things.shape, np.float32)
    movers, ground = allowed == one_of(Label.CAN_MOVE), allowed == one_of(Label.GROUND)
    for number in np.unique(things[things > 0]):
        thing = things == number
        left, top, width, height = cv2.boundingRect(thing.view(np.uint8))
        below = top + height
        if height < _LEAST_HEIGHT or width > _MOST_ASPECT * height or below == len(things):
            continue
        columns = np.flatnonzero(thing[below - 1] & ground[below])
        if not len(columns):
            continue
        foot[thing] = cell = below * things.shape[1] + columns[len(columns) // 2]
        share[thing] = min(1, (_SMALL / thing.sum()) ** 0.5)
        beside = np.s_[max(0, top - 2) : top + height // 2, max(0, left - 3) : left + width + 3]
        behind[beside][~movers[beside]] = cell
    return Standing(foot, behind, share)
