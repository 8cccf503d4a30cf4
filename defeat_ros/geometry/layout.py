"""The views of a frame that the networks take: one for keypoints, and rectified ones for DeFeat-Net and the depth."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import cv2
import numpy as np

from defeat_ros.errors import InputError
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Camera, Size, rectified_view, rectify
from defeat_ros.geometry.images import resize, size_of


@dataclass(frozen=True, eq=False)
class Layout:
    """Everything about those views that depends only on the camera."""

    camera: Camera | None
    input_size: Size
    working_size: Size
    small_size: Size
    depth_size: Size
    mask: np.ndarray | None
    """(H, W) uint8 of the camera's shape, 0 on the robot's own body."""
    turns: int = 0
    """The counter-clockwise quarter turns that make the view upright, as the depth networks need it."""

    def __post_init__(self) -> None:
        if self.mask is not None:
            (width, height), (mask_width, mask_height) = self.input_size, size_of(self.mask)
            if abs(width / height * mask_height / mask_width - 1) > 0.02:
                raise InputError(
                    f"the mask is {mask_width}x{mask_height}, another shape than the {width}x{height} image"
                )

    @functools.cached_property
    def working_camera(self) -> Camera:
        assert self.camera
        return self.camera.resized(self.working_size)

    @functools.cached_property
    def small_camera(self) -> Camera:
        """A guess if there is no calibration: then only the features, which do not depend on it, are used."""
        width, height = self.small_size
        return (
            self.camera.resized(self.small_size).rectified()
            if self.camera
            else Camera(width, height, width, width, width / 2, height / 2)
        )

    @functools.cached_property
    def upright_camera(self) -> Camera:
        """Of the small view, turned upright."""
        return self.small_camera.turned(self.turns)

    @functools.cached_property
    def camera_from_upright(self) -> np.ndarray:
        return rigid.from_step(np.array([0, 0, 0, 0, 0, self.turns * np.pi / 2]))

    def upright(self, image: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.rot90(image, self.turns)) if self.turns else image

    def as_taken(self, upright: np.ndarray) -> np.ndarray:
        """An upright map, back in the camera's own orientation."""
        return np.ascontiguousarray(np.rot90(upright, -self.turns)) if self.turns else upright

    @functools.cached_property
    def working_usable(self) -> np.ndarray | None:
        return None if self.mask is None else _shrunk_mask(self.mask, self.working_size)

    @functools.cached_property
    def depth_camera(self) -> Camera:
        assert self.camera
        return self.camera.resized(self.depth_size).rectified()

    @functools.cached_property
    def depth_usable(self) -> np.ndarray:
        assert self.camera
        return usable_after_rectifying(self.camera.resized(self.depth_size), self.mask)

    def shows_the_same(self, other: Layout) -> bool:
        is_alike = (self.small_size, self.turns) == (other.small_size, other.turns)
        return self is other or (is_alike and self.working_camera.has_view_of(other.working_camera))

    def rectified(self, rgb: np.ndarray, size: Size) -> np.ndarray:
        resized = resize(rgb, size)
        return rectify(resized, self.camera.resized(size)) if self.camera else resized


def turned_size(size: Size, turns: int) -> Size:
    return (size[1], size[0]) if turns % 2 else size


def _shrunk_mask(mask: np.ndarray, size: Size) -> np.ndarray:
    return cv2.resize((mask > 127).astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0.999


def usable_after_rectifying(camera: Camera, mask: np.ndarray | None) -> np.ndarray:
    """(H, W) bool: the rectified pixels that the image covers and the mask does not."""
    if mask is None:
        return rectified_view(camera)
    return rectified_view(camera) & (rectify(_shrunk_mask(mask, camera.size).astype(np.float32), camera) > 0.999)
