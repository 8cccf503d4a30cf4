"""Depth cannot be learnt from a camera that only stands or turns: finding that out, at a glance or for certain."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from defeat_ros.data import Keypoints, Output
from defeat_ros.errors import InputError
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Camera, homogeneous
from defeat_ros.pipeline import Perception
from defeat_ros.recordings.recording import Recording
from defeat_ros.tracking.matching import mutual_neighbours

from .clips import Clip

_LEAST_TARGETS = 20
_LEAST_TRAVEL = 0.35
"""The extent of the path, over the scene's depth."""
_GLANCES = 40
_LEAST_MATCHES = 60
_UNEXPLAINED = 0.008
"""Radians by which half the matches may miss a pure rotation."""


def _no_parallax(name: str, largest_turn: float) -> InputError:
    how = "only turns on the spot" if largest_turn > 0.15 else "stands still"
    return InputError(
        f"the camera of {name} {how}, so it shows no parallax to learn depth from: record while travelling"
    )


def _pure_turn(first: Keypoints, second: Keypoints, camera: Camera) -> tuple[float, int] | None:
    """The angle between two views and the number of matches, if a rotation alone explains them."""
    ours, theirs = mutual_neighbours(first.descriptors, second.descriptors, 0.7)
    rays = homogeneous(np.stack([camera.rays(first.xy[ours]), camera.rays(second.xy[theirs])]))
    here, there = (rays / np.linalg.norm(rays, axis=2, keepdims=True))[:, np.isfinite(rays).all((0, 2))]
    if len(here) < _LEAST_MATCHES:
        return None
    errors = np.zeros(len(here))
    for _ in range(8):
        turn = Rotation.align_vectors(here, there, 1 / (_UNEXPLAINED**2 + errors**2))[0]
        errors = np.linalg.norm(here - turn.apply(there), axis=1)
    return (float(turn.magnitude()), len(here)) if np.median(errors) < _UNEXPLAINED else None


def glance(recording: Recording, name: str, perception: Perception) -> None:
    """Refuses if a rotation explains every one of a few frames from all over the recording. Any doubt lets it pass."""
    anchor, turned, angle, count = None, 0.0, 0.0, 0
    for frame in recording.frames(recording.length // _GLANCES + 1):
        keypoints = perception(frame, Output.KEYPOINTS).keypoints
        assert keypoints is not None
        anchor = anchor or (keypoints, frame.camera)
        if not frame.camera or frame.camera != anchor[1] or not (fit := _pure_turn(anchor[0], keypoints, frame.camera)):
            return
        angle, count = max(angle, turned + fit[0]), count + 1
        # The anchor stays for as long as it can, so that slow travel adds up.
        if fit[1] < 3 * _LEAST_MATCHES:
            anchor, turned = (keypoints, frame.camera), turned + fit[0]
    if count > _GLANCES / 3:
        raise _no_parallax(name, angle)


def check_parallax(clip: Clip) -> None:
    extent = np.linalg.norm(np.ptp(clip.poses[:, :3, 3], axis=0)) / np.median(clip.scene_depths)
    if clip.metric and not extent:
        raise InputError(
            f"{clip.name} gave no scale: the camera only stands or turns, or the source of metres does not work in it"
        )
    if extent < _LEAST_TRAVEL:
        raise _no_parallax(clip.name, rigid.angle(clip.poses).max())
    if len(clip.frames(held_out=False)) < _LEAST_TARGETS or not len(clip.frames(held_out=True)):
        raise InputError(f"{clip.name} has only {len(clip.targets)} tracked frames with parallax: record for longer")
