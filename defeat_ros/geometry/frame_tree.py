"""What TF says about the robot around the camera."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from defeat_ros.geometry.rigid import inverse


@dataclass(frozen=True)
class Link:
    parent: str
    child: str
    parent_from_child: np.ndarray


class FrameTree:
    """Static links, and who else moves which frame. One thread may add while another reads."""

    def __init__(self) -> None:
        self._static: dict[str, Link] = {}
        self._moved: set[str] = set()

    def add(self, link: Link, static: bool) -> None:
        if static:
            self._static[link.child] = link
        else:
            self._moved.add(link.child)

    def has_parent(self, frame: str) -> bool:
        return frame in self._static or frame in self._moved

    def root(self, frame: str) -> tuple[str, np.ndarray]:
        """The top of the frame's static tree, and root_from_frame."""
        root_from_frame, visited = np.eye(4), set()
        while frame in self._static and frame not in visited:
            visited.add(frame)
            link = self._static[frame]
            frame, root_from_frame = link.parent, link.parent_from_child @ root_from_frame
        return frame, root_from_frame

    def lookup(self, target: str, source: str) -> np.ndarray | None:
        """target_from_source, or None if no chain of static links joins them."""
        (target_root, root_from_target), (source_root, root_from_source) = self.root(target), self.root(source)
        return inverse(root_from_target) @ root_from_source if target_root == source_root else None
