"""The normal equations of linearised factors, and the Schur complement that takes the landmarks out of them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from defeat_ros.estimation.factors import Linearisation
from defeat_ros.runtime.compiled import compiled


class NormalEquations(NamedTuple):
    """Over F free columns and M landmarks. No factor joins two landmarks, so their own block is diagonal."""

    hessian: np.ndarray
    """(F, F)"""
    gradient: np.ndarray
    coupling: np.ndarray
    """(M, F)"""
    landmark_hessian: np.ndarray
    """(M,)"""
    landmark_gradient: np.ndarray

    @classmethod
    def empty(cls, free: int, landmarks: int) -> NormalEquations:
        zeros = np.zeros
        return cls(zeros((free, free)), zeros(free), zeros((landmarks, free)), zeros(landmarks), zeros(landmarks))


@compiled
def add_landmark_terms(factor: Linearisation, weights: np.ndarray, hessian: np.ndarray, gradient: np.ndarray) -> None:
    """To the landmarks' own (M,) Hessian and gradient."""
    for index in range(len(factor.landmarks)):
        landmark = factor.landmarks[index]
        for axis in range(factor.residuals.shape[1]):
            weighted = weights[index] * factor.by_landmark[index, axis]
            hessian[landmark] += weighted * factor.by_landmark[index, axis]
            gradient[landmark] += weighted * factor.residuals[index, axis]


@compiled
def add_factor(equations: NormalEquations, factor: Linearisation, weights: np.ndarray, slots: np.ndarray) -> None:
    """`slots` gives each column's place among the free ones, or -1."""
    hessian, gradient, coupling, landmark_hessian, landmark_gradient = equations
    residuals, jacobians, columns, landmarks, by_landmark = factor
    add_landmark_terms(factor, weights, landmark_hessian, landmark_gradient)
    count, axes, width = jacobians.shape
    # Neighbouring residuals mostly share their columns. Their sums are made apart, and scattered when those change.
    used, places, block = np.empty(width, np.uint64), np.empty(width, np.uint64), np.zeros((width, width + 1))
    values, free = np.empty(width + 1), 0
    for index in range(count):
        if free == 0:
            for each in range(width):
                if slots[columns[index, each]] >= 0:
                    used[free], places[free] = each, slots[columns[index, each]]
                    free += 1
        for axis in range(axes):
            for each in range(free):
                values[each] = jacobians[index, axis, used[each]]
            values[free] = residuals[index, axis]
            for each in range(free):
                weighted = weights[index] * values[each]
                for other in range(each, free + 1):
                    block[each, np.uint64(other)] += weighted * values[np.uint64(other)]
                if len(landmarks):
                    coupling[landmarks[index], places[each]] += weighted * by_landmark[index, axis]
        is_last = index + 1 == count
        for each in range(0 if is_last else width):
            first, second = slots[columns[index, each]], slots[columns[index + 1, each]]
            is_last |= first != second
        if is_last:
            for each in range(free):
                gradient[places[each]] += block[each, free]
                hessian[places[each], places[each]] += block[each, each]
                for other in range(each + 1, free):
                    hessian[places[each], places[other]] += block[each, other]
                    hessian[places[other], places[each]] += block[each, other]
                for other in range(each, free + 1):
                    block[each, other] = 0
            free = 0


def schur_complement(equations: NormalEquations, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Hessian and gradient of the free columns alone. `variances` invert the landmarks' Hessian; 0 holds one."""
    scaled = equations.coupling.T * variances
    return equations.hessian - scaled @ equations.coupling, equations.gradient - scaled @ equations.landmark_gradient


def landmark_steps(equations: NormalEquations, variances: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Back-substitution: what the landmarks do when the free columns take `step`."""
    return -(equations.landmark_gradient + equations.coupling @ step) * variances
