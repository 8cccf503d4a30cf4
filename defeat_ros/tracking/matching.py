"""Descriptor matching."""

from __future__ import annotations

import numpy as np

_STRIP = 96
"""Descriptors of the first set in one strip."""


def mutual_neighbours(
    first: np.ndarray, second: np.ndarray, least_cosine: float = -1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Indices into two sets of unit descriptors, of the pairs in which each is the other's nearest."""
    if not len(first) or not len(second):
        return np.zeros(0, int), np.zeros(0, int)
    cosines = first @ second.T
    nearest = cosines.argmax(1)
    best = cosines[np.arange(len(first)), nearest]
    mutual = np.flatnonzero((best >= cosines.max(0)[nearest]) & (best >= least_cosine))
    return mutual, nearest[mutual]


def nearby_neighbours(
    first: np.ndarray,
    first_xy: np.ndarray,
    second: np.ndarray,
    second_xy: np.ndarray,
    reach: float,
    least_cosine: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The same within upright strips of the image, which costs a fraction. Pairs within `reach` are always compared."""
    ours, theirs = np.argsort(first_xy[:, 0]), np.argsort(second_xy[:, 0])
    first, second, xs, other_xs = first[ours], second[theirs], first_xy[ours, 0], second_xy[theirs, 0]
    nearest, best = np.zeros(len(first), int), np.full(len(first), -np.inf, np.float32)
    best_of_theirs = np.full(max(len(second), 1), -np.inf, np.float32)
    for start in range(0, len(first), _STRIP):
        rows = slice(start, start + _STRIP)
        low, high = np.searchsorted(other_xs, [xs[start] - reach, xs[rows][-1] + reach]).tolist()
        if low < high:
            cosines = first[rows] @ second[low:high].T
            columns = cosines.argmax(1)
            nearest[rows], best[rows] = low + columns, cosines[np.arange(len(columns)), columns]
            np.maximum(best_of_theirs[low:high], cosines.max(0), out=best_of_theirs[low:high])
    mutual = np.flatnonzero((best >= best_of_theirs[nearest]) & (best >= least_cosine))
    return ours[mutual], theirs[nearest[mutual]]
