"""What TF says about the robot around the camera."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from defeat_ros.geometry.rigid import inverse

_WORLD_FRAME = re.compile(r"(^|[/_])(odom|odometry|map|world|earth)($|[/_\d])", re.IGNORECASE)
"""REP 105's frames."""
_MOUNT_PLAY = 0.005
"""Metres or radians by which a fixed mount may vary on /tf, as when a simulator rounds it."""


@dataclass(frozen=True)
class Link:
    parent: str
    child: str
    parent_from_child: np.ndarray

    @property
    def carries_the_robot(self) -> bool:
        """Whether its names say that it is the robot's pose, which is no mount even while the robot stands still."""
        to_base = self.child.endswith(("base_link", "base_footprint")) and "base" not in self.parent
        return to_base or bool(_WORLD_FRAME.search(self.parent))

    def is_near(self, other: Link, tolerance: float) -> bool:
        """`tolerance` is in metres and radians."""
        difference = np.abs(self.parent_from_child - other.parent_from_child).max()
        return (self.parent, self.child) == (other.parent, other.child) and bool(difference <= tolerance)


class FrameTree:
    """The fixed links, and who else moves which frame. One thread may add while another reads.

    A link is fixed if it is static, or comes on /tf, joins two parts of the robot and has never changed.
    """

    def __init__(self) -> None:
        self._fixed: dict[str, Link] = {}
        self._static: set[str] = set()
        self._moved: set[str] = set()
        self.own_link: Link | None = None
        """The static link that we have added for the camera's optical frame, and have to publish."""

    def add(self, link: Link, static: bool) -> None:
        if static:
            self._static.add(link.child)
            self._fixed[link.child] = link
        elif link.child not in self._static and link.child not in self._moved:
            if link.carries_the_robot or not link.is_near(self._fixed.get(link.child, link), _MOUNT_PLAY):
                self._moved.add(link.child)
                self._fixed.pop(link.child, None)
            else:
                self._fixed.setdefault(link.child, link)

    def add_own(self, link: Link) -> None:
        if self.own_link is None or not link.is_near(self.own_link, 0):
            self.add(link, static=True)
            self.own_link = link

    @property
    def links(self) -> list[Link]:
        """The fixed ones."""
        return list(self._fixed.values())

    def has_parent(self, frame: str) -> bool:
        return frame in self._fixed or frame in self._moved

    def root(self, frame: str) -> tuple[str, np.ndarray]:
        """The top of the frame's tree of fixed links, and root_from_frame."""
        root_from_frame, visited = np.eye(4), set()
        while frame not in visited and (link := self._fixed.get(frame)):
            visited.add(frame)
            frame, root_from_frame = link.parent, link.parent_from_child @ root_from_frame
        return frame, root_from_frame

    def lookup(self, target: str, source: str) -> np.ndarray | None:
        """target_from_source, or None if no chain of fixed links joins them."""
        (target_root, root_from_target), (source_root, root_from_source) = self.root(target), self.root(source)
        return inverse(root_from_target) @ root_from_source if target_root == source_root else None
