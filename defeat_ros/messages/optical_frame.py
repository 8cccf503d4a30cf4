"""The optical frame of the pixels, which is not always the frame that their header names."""

from __future__ import annotations

import logging

import numpy as np
from scipy.spatial.transform import Rotation

from defeat_ros.geometry import rigid
from defeat_ros.messages.store import Message
from defeat_ros.sensors.axes import has_body_axes, looks_vertically_in_doubt
from defeat_ros.sensors.frame_tree import FrameTree, Link
from defeat_ros.settings import Settings

log = logging.getLogger(__name__)
_IDENTITY = np.eye(4)
_NEGLIGIBLE = 1e-3
"""Metres or radians."""
_BASELINE_TOLERANCE = 0.25
"""The share of a stereo baseline by which TF and CameraInfo may disagree."""


class OpticalFrame:
    """Where the two differ, it adds a frame of our own under the header's, in which all outputs then are."""

    def __init__(self, frames: FrameTree, settings: Settings) -> None:
        self._frames, self._settings = frames, settings
        self._suffix = f"{settings.odometry.odom_frame.removesuffix('_odom').replace('/', '_')}_optical"
        self._told: set[str] = set()

    def __call__(self, named: str, info: Message | None, rectified: bool) -> str:
        axes, bases, own = self._settings.camera.axes, self._settings.level_frames, f"{named}_{self._suffix}"
        is_body = has_body_axes(self._frames, named, bases) if axes == "auto" else axes == "body"
        named_from_lens = rigid.BODY_FROM_OPTICAL if is_body else np.eye(4)
        if info is not None:
            named_from_lens = named_from_lens @ self._stereo_placement(named, named_from_lens, info, rectified)
        if axes == "auto" and not is_body and looks_vertically_in_doubt(self._frames, named, bases):
            self._tell(
                f"TF says that the camera of '{named}' looks straight up or down. "
                "If it does not, that frame has a body's axes: set camera.axes to body"
            )
        if np.abs(named_from_lens - np.eye(4)).max() < _NEGLIGIBLE:
            return named
        self._frames.add_own(Link(named, own, named_from_lens))
        cause = (
            "is taken to have a body's axes, x forward and z up (camera.axes overrules that)"
            if is_body
            else "is turned or shifted from them by CameraInfo's R or P"
        )
        self._tell(f"The images' frame '{named}' {cause}: outputs are in the optical frame '{own}'")
        return own

    def _tell(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            log.warning(text)

    def _stereo_placement(
        self, named: str, named_from_optical: np.ndarray, info: Message, rectified: bool
    ) -> np.ndarray:
        """R turns the camera into its rectified view. P's last column puts a pair's second camera beside the first."""
        r, p = info.r.reshape(3, 3), info.p.reshape(3, 4)
        if not p[:2, 3].any() and (not rectified or (r == _IDENTITY[:3, :3]).all()):
            return _IDENTITY
        is_rotation = np.isfinite(r).all() and np.allclose(r @ r.T, np.eye(3), atol=0.01) and np.linalg.det(r) > 0
        unrectify = Rotation.from_matrix(r).as_matrix().T if is_rotation else np.eye(3)
        offset = np.zeros(3)
        if np.isfinite(p).all() and min(p[0, 0], p[1, 1]) > 0:
            offset = unrectify @ [-p[0, 3] / p[0, 0], -p[1, 3] / p[1, 1], 0]
        if offset.any() and self._is_second_camera(named, named_from_optical[:3, :3] @ offset):
            offset = np.zeros(3)
        return rigid.transform(unrectify if rectified else np.eye(3), offset)

    def _is_second_camera(self, named: str, offset: np.ndarray) -> bool:
        """Many drivers give the second camera a frame of its own, and still state the baseline in P."""
        if "right" in named.lower():
            return True
        poses = (self._frames.lookup(named, name) for link in self._frames.links for name in (link.parent, link.child))
        reach = _BASELINE_TOLERANCE * np.linalg.norm(offset)
        return any(each is not None and np.linalg.norm(each[:3, 3] + offset) < reach for each in poses)
