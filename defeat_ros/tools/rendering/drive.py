"""Rendered sequences, as frames and as bags."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from defeat_ros.data import Frame
from defeat_ros.errors import InputError
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Camera
from defeat_ros.messages.camera_stream import camera_messages
from defeat_ros.messages.images import encode_image
from defeat_ros.messages.poses import encode_pose
from defeat_ros.messages.store import header
from defeat_ros.tools.rendering import sensor, worlds
from defeat_ros.tools.rendering.lighting import photograph
from defeat_ros.tools.rendering.patrol import patrol
from defeat_ros.tools.rendering.scene import FlatLight, Scene

_START = 1_000_000_000 * 10**9
_SHUTTER = 0.014
"""Seconds."""


class Shot(NamedTuple):
    frame: Frame
    depth: np.ndarray
    world_from_camera: np.ndarray
    labels: np.ndarray
    """(H, W) uint8: 0 other, 1 ground, 2 sky, 3 can move."""


@dataclass(frozen=True)
class Drive:
    """A drive down a street at 10 Hz and 8 m/s, or indoors a walk at 20 Hz and 0.8 m/s."""

    frames: int = 60
    seed: int = 0
    night: bool = False
    indoors: bool = False
    traffic: bool = False
    camera: Camera = Camera(640, 256, 400.0, 400.0, 319.5, 115.5)  # noqa: RUF009
    hurried: bool = False
    """With motion blur; indoors also at 10 Hz and 1 m/s, between bare walls."""
    robot_height: float | None = None
    """Metres. With it, a wheeled robot with a level camera this high rolls through a room at 10 Hz and 0.4 m/s."""
    person: bool = False
    """In that room, someone walks from left to right 2.5 m ahead, turning back every 3 s."""

    def __post_init__(self) -> None:
        if self.person and self.robot_height is None:
            raise InputError("a person walks only through the robot's room: give robot_height too")

    def __iter__(self) -> Iterator[Shot]:
        rng = np.random.default_rng(self.seed)
        period = 0.05 if self.indoors and not self.hurried and self.robot_height is None else 0.1
        scene, poses = self._world(rng, period)
        for index, pose in enumerate(poses):
            scene.set_time(index * period)
            view = scene.view(self.camera, pose)
            rgb, depth = scene.colours(view), view.depth
            if not isinstance(scene.light, FlatLight):
                rgb = photograph(rgb, np.random.default_rng(self.seed))  # The same lens and settings in each frame.
            if self.hurried:
                turn = rigid.to_step(rigid.inverse(poses[max(index - 1, 0)]) @ pose)[3:]
                rgb = sensor.blurred(rgb, self.camera, turn * _SHUTTER / period)
            rgb = sensor.by_night(rgb, depth, self.camera, rng) if self.night else sensor.by_day(rgb, rng)
            yield Shot(Frame(rgb, _START + round(index * period * 1e9), self.camera), depth, pose, view.labels)

    def _world(self, rng: np.random.Generator, period: float) -> tuple[Scene, list[np.ndarray]]:
        if self.robot_height is not None:
            return patrol(rng, period * np.arange(self.frames), self.robot_height, self.person)
        if self.indoors:
            return worlds.room(rng, self.frames, *((0.1, 0.15) if self.hurried else (0.04, 1.0)))
        return worlds.street(rng, self.frames, 0.8, self.traffic)

    def record(self, path: Path) -> None:
        """Write a bag with the camera's topics, every true pose, and every fifth true depth."""
        from defeat_ros.recordings.bag import write_bag  # Only bags need `rosbags`.

        with write_bag(path) as write:
            for index, (frame, depth, pose, _) in enumerate(
                tqdm(self, "Rendering", self.frames, leave=False, disable=None)
            ):
                for topic, message in camera_messages(frame):
                    write(topic, frame.stamp, message)
                write("/ground_truth/pose", frame.stamp, encode_pose(header(frame.stamp, "world"), pose))
                if index % 5 == 0:
                    write("/ground_truth/depth", frame.stamp, encode_image(header(frame.stamp, frame.frame_id), depth))
