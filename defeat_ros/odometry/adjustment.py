"""Robust bundle adjustment of poses and inverse depths. It places single frames as well as the whole window."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import homogeneous

PIXEL_NOISE = 0.5
_JOLT = 20.0
"""Deviations from the expected position, beyond which inertia pulls no harder."""


@dataclass(frozen=True)
class Problem:
    """M landmarks, each on a known ray of its host frame, and N observations of them from other frames."""

    host: np.ndarray
    ray: np.ndarray
    nearness: np.ndarray
    prior: np.ndarray
    prior_deviation: np.ndarray
    frame: np.ndarray
    landmark: np.ndarray
    observed: np.ndarray
    """(N, 2) rays."""
    noise: np.ndarray
    """(N,) as a multiple of `PIXEL_NOISE`."""
    focal: float
    inertia: np.ndarray
    """(R, K + 3): each row says that a weighted sum of the K cameras' positions is near the last three numbers, to
    within 1. It carries the speed, and so the scale, across frames that show too little.
    """


@dataclass(frozen=True)
class Solution:
    poses: np.ndarray
    nearness: np.ndarray
    information: np.ndarray
    """(M,) the inverse variance of each nearness, from the observations alone."""
    errors: np.ndarray
    """(N,) pixels, over each observation's `noise`."""
    cost: float
    covariance: np.ndarray
    """6x6, of the last pose, in its own frame."""


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.stack([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]])


def _linearise(problem: Problem, poses: np.ndarray, nearness: np.ndarray) -> np.ndarray:
    """(8, 2, N), in units of noise: the derivatives by a step of the host in the world's axes (a step of the
    observer has the opposite effect), the derivative by the nearness, and the residual.
    """
    rho = nearness[problem.landmark]
    bearing = np.einsum("mij,mj->im", poses[problem.host, :3, :3], homogeneous(problem.ray)).take(problem.landmark, 1)
    columns = np.ascontiguousarray(poses[:, :3].transpose(2, 1, 0))
    right, down, ahead, centre = columns.take(problem.frame, 2)
    baseline = columns[3].take(problem.host[problem.landmark], 1) - centre
    direction = bearing + rho * baseline
    z = (direction * ahead).sum(0)
    behind, z = z < 0.02, np.maximum(z, 0.02)
    gain = problem.focal / (PIXEL_NOISE * problem.noise)
    terms, point = np.empty((8, 2, len(z))), direction + rho * centre
    for row, axis in enumerate((right, down)):
        projected = (direction * axis).sum(0) / z
        slope = (axis - projected * ahead) * np.where(behind, 0, gain / z)
        terms[:3, row], terms[3:6, row], terms[6, row] = rho * slope, _cross(point, slope), (slope * baseline).sum(0)
        terms[7, row] = np.where(behind, 1e3, (projected - problem.observed[:, row]) * gain)
    return terms


def _inertia(
    problem: Problem, poses: np.ndarray, origin: np.ndarray, free: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """The robustly weighted Jacobian and residual of the inertia rows, and their cost."""
    factors, centres = problem.inertia[:, :-3], poses[:, :3, 3]
    residual = (factors @ rigid.apply(origin, centres) - problem.inertia[:, -3:]) @ origin[:3, :3]
    excess = np.sqrt(1 + (residual**2).sum(1) / _JOLT**2)
    moves = np.array([np.hstack([np.eye(3), -rigid.skew(centre)]) for centre in centres[-free:]])
    jacobian = np.einsum("rk,kij->rikj", factors[:, -free:] / np.sqrt(excess)[:, None], moves).reshape(-1, 6 * free)
    return jacobian, (residual / np.sqrt(excess)[:, None]).ravel(), 2 * _JOLT**2 * float((excess - 1).sum())


def adjust(problem: Problem, poses: np.ndarray, free: int, widths: Sequence[float]) -> Solution:
    """Move the last `free` of the (K, 4, 4) map_from_camera poses, and every nearness.

    Takes one Gauss-Newton step for each of `widths`, the Cauchy kernel's width in pixels.
    """
    origin = poses[-1]
    poses, nearness = rigid.inverse(origin) @ poses, problem.nearness
    count, fixed, landmark = len(nearness), len(poses) - free, problem.landmark
    prior_information = problem.prior_deviation**-2.0

    # All fixed frames share slot 0. Observations between the same two slots share one block of the normal equations.
    slots, host_slot, frame_slot = (
        np.eye(free + 1),
        np.maximum(problem.host - fixed + 1, 0),
        np.maximum(problem.frame - fixed + 1, 0),
    )
    pair = host_slot[landmark] * (free + 1) + frame_slot
    order = np.argsort(pair, kind="stable")
    starts = np.unique(pair[order], return_index=True)[1]
    signs = (slots[host_slot[landmark[order[starts]]]] - slots[frame_slot[order[starts]]])[:, 1:]
    damping = np.diag(np.tile([float(np.median(nearness)) ** 2 + 1e-9] * 3 + [1.0] * 3, free)) * 100

    def per_landmark(values: np.ndarray) -> np.ndarray:
        return np.bincount(landmark, values, count)

    weight, trust = np.ones(len(landmark)), prior_information
    for width in widths:
        terms = _linearise(problem, poses, nearness)
        squared, pull = (terms[6] ** 2).sum(0), (terms[6] * terms[7]).sum(0)
        # Depths move first: an error that a plausible change of depth explains is no sign of an outlier.
        trial = (trust * (problem.prior - nearness) - per_landmark(weight * pull)) / (
            trust + per_landmark(weight * squared)
        )
        trial = np.maximum(trial, -nearness)
        terms[7] += terms[6] * trial[landmark]
        nearness, pull = nearness + trial, pull + squared * trial[landmark]
        errors = PIXEL_NOISE * np.hypot(*terms[7])
        surprise = (nearness - problem.prior) ** 2 * prior_information
        weight, trust = 1 / (1 + (errors / width) ** 2), prior_information / (1 + surprise / 4)

        information = per_landmark(weight * squared)
        gradient = per_landmark(weight * pull) + trust * (nearness - problem.prior)
        # A landmark held at infinity cannot give way any further.
        compliance = np.where(nearness > 0, 1 / (information + trust), 0)
        by_host = (terms[:6, 0] * terms[6, 0] + terms[:6, 1] * terms[6, 1]) * weight
        by_slot = np.zeros((count, free + 1, 6))
        by_slot[landmark, frame_slot] = -by_host.T
        by_slot[np.arange(count), host_slot] = np.transpose([per_landmark(each) for each in by_host])
        coupling = by_slot[:, 1:].reshape(count, -1)

        rows = (terms * np.sqrt(weight)).T[order]
        blocks = np.array([(flat := part.reshape(-1, 8)).T @ flat for part in np.split(rows, starts[1:])])
        hessian = np.tensordot(signs[:, :, None] * signs[:, None], blocks[:, :6, :6], (0, 0))
        hessian = (
            hessian.transpose(0, 2, 1, 3).reshape(6 * free, -1)
            - coupling.T @ (coupling * compliance[:, None])
            + damping
        )
        jacobian, residual, inertia_cost = _inertia(problem, poses, origin, free)
        hessian += jacobian.T @ jacobian
        steps = -np.linalg.solve(
            hessian, (signs.T @ blocks[:, :6, 7]).ravel() + jacobian.T @ residual - coupling.T @ (gradient * compliance)
        )
        nearness = np.maximum(nearness - (gradient + coupling @ steps) * compliance, 0)
        poses[fixed:] = np.array([rigid.from_step(step) for step in steps.reshape(-1, 6)]) @ poses[fixed:]

    cost = (
        np.log1p((errors / widths[-1]) ** 2).sum() * (widths[-1] / PIXEL_NOISE) ** 2 + 4 * np.log1p(surprise / 4).sum()
    )
    return Solution(
        origin @ poses, nearness, information, errors, float(cost) + inertia_cost, np.linalg.inv(hessian)[-6:, -6:]
    )
