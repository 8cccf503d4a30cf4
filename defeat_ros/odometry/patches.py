"""Sub-pixel tracking: each landmark's first patch is aligned to the new image under an affine warp.

Aligning to the first patch, not to the previous frame, keeps a track from sliding as the view changes.
"""

from __future__ import annotations

import cv2
import numpy as np

from defeat_ros.geometry.images import sample

_SPACING = 2.0
_OFFSETS = (_SPACING * np.stack(np.meshgrid(*[np.arange(-4, 5)] * 2), -1).reshape(-1, 2)).astype(np.float32)
_POINTS = np.concatenate([_OFFSETS, np.ones_like(_OFFSETS[:, :1])], 1)
_WEIGHT = np.exp(-(_OFFSETS**2).sum(1) / (2 * (3.2 * _SPACING) ** 2))
_WEIGHT /= _WEIGHT.sum()
RADIUS = 4 * _SPACING


def smooth(grey: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 0.6 * _SPACING)


def _normalised(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centred = values - (values @ _WEIGHT)[:, None]
    contrast = np.sqrt((centred * centred) @ _WEIGHT + 1e-3)
    return centred / contrast[:, None], contrast


def sharpness(image: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """The gradient around each of (N, 2) pixels in its weakest direction, in grey levels a pixel."""
    half = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_NEAREST)
    return np.sqrt(np.maximum(sample(cv2.cornerMinEigenVal(half, 5), xy / 2), 0)) / 4


def cut(image: np.ndarray, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (N, P) patches, and the (N, 6, P) matrices that turn a difference from them into a warp."""
    points = xy[:, None].astype(np.float32) + _OFFSETS
    patches, contrast = _normalised(sample(image, points))
    dx, dy = (sample(image, points + half) - sample(image, points - half) for half in np.eye(2, dtype=np.float32) / 2)
    jacobian = np.concatenate([dx[:, None] * _POINTS.T, dy[:, None] * _POINTS.T], 1) / contrast[:, None, None]
    # Brightness and contrast are free, so the parts of a warp that only look like them do not count.
    jacobian -= (jacobian @ _WEIGHT)[..., None]
    jacobian -= (jacobian @ (patches * _WEIGHT)[..., None]) * patches[:, None]
    weighted = jacobian * _WEIGHT
    hessian = weighted @ jacobian.transpose(0, 2, 1)
    damping = np.diag(np.array([0.2, 0.2, 5e-5] * 2, np.float32))
    return patches, np.linalg.inv(hessian + damping) @ weighted


def align(
    image: np.ndarray, patches: np.ndarray, solvers: np.ndarray, warps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Refine (N, 2, 3) warps from patch to image. Also gives the correlation that each reaches."""
    warps, correlation, moving = warps.astype(np.float32), np.zeros(len(warps), np.float32), np.arange(len(warps))
    for _ in range(6):
        if not len(moving):
            break
        current = warps[moving]
        points = (current.reshape(-1, 3) @ _POINTS.T).reshape(len(moving), 2, -1)
        seen = _normalised(
            cv2.remap(image, points[:, 0], points[:, 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        )[0]
        correlation[moving] = (seen * patches) @ _WEIGHT
        change = (solvers @ seen[..., None]).reshape(-1, 2, 3)
        warps[moving] = current - current[..., :2] @ change
        if not (unsettled := np.hypot(*change[..., 2].T) > 0.03).all():
            moving, patches, solvers = moving[unsettled], patches[unsettled], solvers[unsettled]
    return warps, correlation


def slip(solvers: np.ndarray, correlation: np.ndarray) -> np.ndarray:
    """The pixels by which a mismatch this large would move each patch, if it were noise."""
    shifts = solvers[:, 2::3]
    return np.sqrt(np.einsum("nip,nip->n", shifts, shifts) * 2 * np.maximum(1 - correlation, 0))
