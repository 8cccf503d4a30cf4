"""Descriptor matching."""

from __future__ import annotations

import numpy as np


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
