"""Which frame true poses are of. A file or a PoseStamped does not say, but the motion shows its axes."""

from __future__ import annotations

import itertools

import numpy as np
from scipy.spatial.transform import Rotation

from defeat_ros.geometry import rigid
from defeat_ros.sensors.frame_tree import FrameTree

Mounts = dict[str, np.ndarray]
"""body_from_camera of each frame that the poses may be of, by a name for the report. The likeliest comes first."""
OPTICAL = "the optical frame"

_STRIDE = 10
"""Frames over which motions are compared, so that they stand out from the noise. A slow camera gets more."""
_LEAST_SHIFT, _LEAST_TURN = 0.05, np.radians(2)
"""Metres and radians in a stride. Less true motion than this shows no axes."""
_SAME_AXES = np.radians(10)
_TIE = 1 - np.cos(_SAME_AXES)
"""Agreements that differ by less tell no two frames apart."""
_LEAST_AGREEMENT = 0.5
"""Odometry that agrees less than this with the truth in every frame is no evidence for any."""


def possible_mounts(tree: FrameTree, camera_frame: str, imu_from_camera: np.ndarray | None) -> Mounts:
    """The optical frame; the calibration's IMU; the frames above the camera, from the base down; a bare body."""
    parents, above = {link.child: link.parent for link in tree.links}, [camera_frame]
    while above[-1] in parents and parents[above[-1]] not in above:
        above.append(parents[above[-1]])
    imus = [frame for frame in parents if "imu" in frame.lower()]
    candidates = itertools.chain(
        [(OPTICAL, np.eye(4)), ("the calibration's IMU", imu_from_camera)],
        ((frame, tree.lookup(frame, camera_frame)) for frame in (*reversed(above), *imus)),
        [("a body at the camera, with x forward and z up", rigid.BODY_FROM_OPTICAL)],
    )
    mounts: Mounts = {}
    for name, mount in candidates:
        if mount is not None and all(rigid.angle(rigid.inverse(each) @ mount) > _SAME_AXES for each in mounts.values()):
            mounts[name] = mount
    return mounts


def _motions(poses: np.ndarray, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """(N, 3) shifts and rotation vectors over each stride, in the axes of its first frame."""
    steps = rigid.inverse(poses[:-stride]) @ poses[stride:]
    return steps[:, :3, 3], Rotation.from_matrix(steps[:, :3, :3]).as_rotvec()


def _correlation(estimate: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """3x3, of the two sets of motions. Its trace is their agreement: the cosine of the angle between them."""
    stride = int(np.clip(len(truth) // 4, 1, _STRIDE))
    while stride <= len(truth) // 2:
        kinds = zip(_motions(estimate, stride), _motions(truth, stride), (_LEAST_SHIFT, _LEAST_TURN), strict=True)
        parts = [
            theirs.T @ ours / (np.linalg.norm(theirs) * np.linalg.norm(ours))
            for ours, theirs, least in kinds
            if ours.any() and np.linalg.norm(theirs) > least * np.sqrt(len(theirs))
        ]
        if parts:
            return np.mean(parts, 0)
        stride *= 2
    return np.zeros((3, 3))


def _best_agreement(correlation: np.ndarray) -> float:
    """Over every rotation of the axes, by Kabsch's method."""
    values = np.linalg.svd(correlation, compute_uv=False)
    return float(values @ [1, 1, np.sign(np.linalg.det(correlation))])


def choose_mount(estimate: np.ndarray, truth: np.ndarray, mounts: Mounts) -> str | None:
    """The frame in whose axes the (N, 4, 4) paired poses move alike. None if they clearly do so only in others."""
    correlations = {name: _correlation(estimate, truth @ mount) for name, mount in mounts.items()}
    agreements = {name: float(np.trace(each)) for name, each in correlations.items()}
    top, possible = max(agreements.values()), max(map(_best_agreement, correlations.values()))
    noise = 1 - possible
    if possible - top > max(_TIE, noise):
        return None
    if top < _LEAST_AGREEMENT:
        return OPTICAL
    return next(name for name, agreement in agreements.items() if agreement >= top - _TIE)
