"""A scene of textured rectangles, and the camera that looks at it. The world has z up, in metres."""

from __future__ import annotations

from dataclasses import dataclass, field

import cv2
import numpy as np

from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Camera, ray_grid

TEXTURE_SIDE = 512
_LEVELS = 7
_NEAR = 0.05
_SUN = np.array([0.45, 0.35, 0.82])


@dataclass(frozen=True)
class Face:
    """The rectangle corner + a·across + b·up, for a and b in 0..1."""

    corner: np.ndarray
    across: np.ndarray
    up: np.ndarray
    texture: int
    tile: float
    """Metres that the texture spans before it repeats, mirrored."""
    offset: np.ndarray
    outline: np.ndarray | None = None
    """A square bool mask that cuts the face out."""
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(3))


class Scene:
    def __init__(self, textures: list[np.ndarray], faces: list[Face], sky: list[float]) -> None:
        self._faces, self._sky = faces, np.array(sky, np.float32)
        # One row of the atlas holds a texture at full size, then at each half size.
        self._atlas = np.zeros((len(textures) * TEXTURE_SIDE, 2 * TEXTURE_SIDE, 3), np.uint8)
        for row, texture in enumerate(textures):
            for _ in range(_LEVELS):
                top, left = row * TEXTURE_SIDE, 2 * (TEXTURE_SIDE - len(texture))
                self._atlas[top : top + len(texture), left : left + len(texture)] = texture
                texture = cv2.resize(texture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        self._frames = np.array([np.stack([face.across, face.up, face.corner], 1) for face in faces])
        self._velocities = np.array([face.velocity for face in faces])
        normals = np.cross(self._frames[..., 0], self._frames[..., 1])
        self._shade = (0.7 + 0.35 * np.abs(normals @ _SUN) / np.linalg.norm(normals, axis=1)).astype(np.float32)

    def render(self, camera: Camera, world_from_camera: np.ndarray, time: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Float RGB in 0..255, and depth in metres, +Inf in the sky. The camera must be a pinhole."""
        which, nearness, texel, footprint = self._cast(camera, world_from_camera, time)
        level = np.clip(np.log2(np.maximum(footprint, 1)), 0, _LEVELS - 1.001)
        rows = np.array([face.texture * TEXTURE_SIDE for face in self._faces], np.float32)[which]
        mirrored = np.abs(texel - 2 * np.rint(texel / 2))
        finer = np.floor(level)
        share = level - finer
        rgb = cv2.blendLinear(
            self._look_up(mirrored, rows, finer), self._look_up(mirrored, rows, finer + 1), 1 - share, share
        )
        rgb = rgb * self._shade[which][..., None]
        sky = nearness == 0
        height = ray_grid(camera)[sky] @ world_from_camera[2, :3].astype(np.float32)
        rgb[sky] = 235 + np.clip(2.5 * height, 0, 1)[:, None] * (self._sky - 235)
        with np.errstate(divide="ignore"):
            return cv2.GaussianBlur(rgb, (3, 3), 0.6), 1 / nearness

    def _look_up(self, texel: np.ndarray, rows: np.ndarray, level: np.ndarray) -> np.ndarray:
        side = TEXTURE_SIDE * np.exp2(-level)
        x, y = (np.clip(texel[axis] * side - 0.5, 0, side - 1) for axis in range(2))
        return cv2.remap(self._atlas, x + 2 * (TEXTURE_SIDE - side), y + rows, cv2.INTER_LINEAR)

    def _cast(self, camera: Camera, world_from_camera: np.ndarray, time: float) -> tuple[np.ndarray, ...]:
        """For each pixel: the nearest face, its inverse depth, the place in its texture, and the texels covered."""
        shape = camera.height, camera.width
        which, nearness = np.zeros(shape, np.intp), np.zeros(shape, np.float32)
        place = np.zeros((2, *shape), np.float32)
        camera_from_world = rigid.inverse(world_from_camera)
        frames = camera_from_world[:3, :3] @ self._frames
        frames[..., 2] += camera_from_world[:3, 3] + time * self._velocities @ camera_from_world[:3, :3].T
        pixel_from_face = camera.matrix @ frames
        visible = np.abs(np.linalg.det(frames)) > 1e-9
        face_from_pixel = np.linalg.inv(np.where(visible[:, None, None], pixel_from_face, np.eye(3))).astype(np.float32)

        for index, (left, top, right, bottom) in enumerate(_bounds(pixel_from_face, camera).tolist()):
            if left >= right or top >= bottom or not visible[index]:
                continue
            xs, ys = np.arange(left, right, dtype=np.float32), np.arange(top, bottom, dtype=np.float32)[:, None]
            a, b, near = (row[0] * xs + (row[1] * ys + row[2]) for row in face_from_pixel[index])
            box = np.s_[top:bottom, left:right]
            hit = (near > nearness[box]) & (np.minimum(a, b) >= 0) & (np.maximum(a, b) < near)
            a, b = a[hit] / near[hit], b[hit] / near[hit]
            if (outline := self._faces[index].outline) is not None:
                solid = outline[(b * (len(outline) - 1)).astype(int), (a * (len(outline) - 1)).astype(int)]
                hit[hit], a, b = solid, a[solid], b[solid]
            which[box][hit], nearness[box][hit], place[0][box][hit], place[1][box][hit] = index, near[hit], a, b

        tiles = np.linalg.norm(self._frames[..., :2], axis=1) / [[face.tile] for face in self._faces]
        offsets = np.array([face.offset for face in self._faces], np.float32)
        texel, squared = np.empty_like(place), np.zeros(shape, np.float32)
        for axis in range(2):
            count = tiles[:, axis].astype(np.float32)[which]
            texel[axis] = place[axis] * count + offsets[:, axis][which]
            for along in range(2):
                slope = face_from_pixel[:, axis, along][which] - place[axis] * face_from_pixel[:, 2, along][which]
                squared += (slope * count) ** 2
        return which, nearness, texel, 0.5 * TEXTURE_SIDE * np.sqrt(squared) / np.maximum(nearness, 1e-6)


def _bounds(pixel_from_face: np.ndarray, camera: Camera) -> np.ndarray:
    """(F, 4) boxes of pixels around the part of each face that is in front of the camera."""
    corners = (pixel_from_face @ np.array([[0, 1, 1, 0], [0, 0, 1, 1], [1, 1, 1, 1]])).transpose(0, 2, 1)
    edges = np.roll(corners, -1, 1) - corners
    share = np.clip((_NEAR - corners[..., 2:]) / np.where(edges[..., 2:] == 0, 1, edges[..., 2:]), 0, 1)
    points = np.concatenate([corners, corners + share * edges], 1)
    front = points[..., 2:] > 0.99 * _NEAR
    pixels = points[..., :2] / np.where(front, points[..., 2:], 1)
    low, high = np.where(front, pixels, np.inf).min(1), np.where(front, pixels, -np.inf).max(1) + 1
    return np.clip(np.concatenate([low, high], 1), 0, camera.size * 2).astype(int)
