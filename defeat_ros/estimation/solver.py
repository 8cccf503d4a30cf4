"""Robust Gauss-Newton over any factors. It places single frames as well as the whole window."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dgesv

from defeat_ros.estimation.factors import Factor, Linearisation
from defeat_ros.estimation.normal_equations import (
    NormalEquations,
    add_factor,
    add_landmark_terms,
    landmark_steps,
    schur_complement,
)
from defeat_ros.estimation.prior import Prior
from defeat_ros.estimation.state import FRAME, INTRINSICS, State
from defeat_ros.estimation.tuning import SOLVER
from defeat_ros.runtime.compiled import compiled

_LEAST_DAMPING = 1e-6
"""Of the lens and the scales. It only keeps the equations solvable."""


@dataclass(frozen=True)
class Problem:
    factors: Sequence[Factor]
    free: np.ndarray
    """The columns that may move. Every landmark may."""
    scene_depth: float
    """In the map's unit. It weighs the damping of translations against that of rotations."""
    prior: Prior | None = None


@dataclass(frozen=True)
class Solution:
    """`residuals` and `information` are of the first factor, and from before the last step."""

    state: State
    residuals: np.ndarray
    information: np.ndarray
    """(M,) the inverse variance of each landmark."""
    cost: float
    hessian: np.ndarray
    """Of the free columns."""

    @functools.cached_property
    def errors(self) -> np.ndarray:
        """(N,) standard deviations."""
        return np.sqrt(np.einsum("nr,nr->n", self.residuals, self.residuals))


def solve(problem: Problem, state: State, widths: Sequence[float]) -> Solution:
    """Takes one step for each of `widths`, which is the kernel's for the factors that leave it open."""
    slots, damping, step = _slots(problem, state), _damping(problem, state), np.zeros(state.size)
    weights: list[np.ndarray] = []
    for width in widths:
        linear = [factor.linearise(state) for factor in problem.factors]
        weights = weights or [np.ones(len(each.residuals)) for each in linear]
        inverse_distances = _move_landmarks_first(linear, weights, state.inverse_distances)
        cost = _reweigh(problem, linear, weights, width)
        equations = _assemble(problem, state, linear, weights, slots)
        # A landmark that is held at infinity cannot give way any further.
        variances = (inverse_distances > 0) / equations.landmark_hessian
        hessian, gradient = schur_complement(equations, variances)
        hessian += damping
        step[problem.free] = free_step = _solved(hessian, -gradient)
        state = state.moved(step, np.maximum(inverse_distances + landmark_steps(equations, variances, free_step), 0))
    information = np.zeros(len(inverse_distances))
    add_landmark_terms(linear[0], weights[0], information, np.zeros_like(information))
    return Solution(state, linear[0].residuals, information, cost, hessian)


def without_landmarks(factors: Sequence[Factor], state: State, width: float, prior: Prior) -> Prior:
    """Marginalises the state's landmarks: gives `prior`, with all that `factors` say of the frames and the lens."""
    problem = Problem(factors, np.arange(state.size), 1.0, prior)
    linear = [factor.linearise(state) for factor in factors]
    weights = [np.ones(len(each.residuals)) for each in linear]
    _reweigh(problem, linear, weights, width)
    equations = _assemble(problem, state, linear, weights, problem.free)
    variances = (state.inverse_distances > 0) / equations.landmark_hessian
    return Prior(state, *schur_complement(equations, variances))


def _solved(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """LAPACK itself: for six unknowns, NumPy's checks take most of the time."""
    *_, solution, failure = dgesv(matrix, vector)
    return solution * np.nan if failure else solution


def _slots(problem: Problem, state: State) -> np.ndarray:
    slots = np.full(state.size, -1)
    slots[problem.free] = np.arange(len(problem.free))
    return slots


def _damping(problem: Problem, state: State) -> np.ndarray:
    damping = np.full(state.size, _LEAST_DAMPING)
    frames = damping[INTRINSICS:].reshape(-1, FRAME)
    frames[:, :3], frames[:, 3:6] = SOLVER.damping / problem.scene_depth**2, SOLVER.damping
    return np.diag(damping[problem.free])


def _move_landmarks_first(linear: list[Linearisation], weights: list[np.ndarray], values: np.ndarray) -> np.ndarray:
    """An error that a plausible change of distance explains is no sign of an outlier. The residuals move along."""
    hessian, gradient = np.zeros((2, len(values)))
    for factor, weight in zip(linear, weights, strict=True):
        add_landmark_terms(factor, weight, hessian, gradient)
    steps = np.maximum(-gradient / hessian, -values)
    for factor in linear:
        _shift_residuals(factor, steps)
    return values + steps


@compiled
def _shift_residuals(factor: Linearisation, steps: np.ndarray) -> None:
    for index in range(len(factor.landmarks)):
        for axis in range(factor.residuals.shape[1]):
            factor.residuals[index, axis] += factor.by_landmark[index, axis] * steps[factor.landmarks[index]]


def _reweigh(problem: Problem, linear: list[Linearisation], weights: list[np.ndarray], width: float) -> float:
    """Fills in `weights`, and gives the robust cost."""
    cost = 0.0
    for factor, each, weight in zip(problem.factors, linear, weights, strict=True):
        cost += _cauchy(each.residuals, float(min(factor.width or width, 1e6)), weight)
    return cost


@compiled
def _cauchy(residuals: np.ndarray, width: float, weights: np.ndarray) -> float:
    cost = 0.0
    for index in range(len(residuals)):
        square = 0.0
        for axis in range(residuals.shape[1]):
            square += residuals[index, axis] ** 2
        weights[index] = 1 / (1 + square / width**2)
        cost -= np.log(weights[index])
    return cost * width**2


def _assemble(
    problem: Problem, state: State, linear: list[Linearisation], weights: list[np.ndarray], slots: np.ndarray
) -> NormalEquations:
    equations = NormalEquations.empty(len(problem.free), len(state.inverse_distances))
    for factor, weight in zip(linear, weights, strict=True):
        add_factor(equations, factor, weight, slots)
    if problem.prior:
        equations.hessian[:] += problem.prior.hessian[problem.free][:, problem.free]
        equations.gradient[:] += problem.prior.gradient_at(state)[problem.free]
    return equations
