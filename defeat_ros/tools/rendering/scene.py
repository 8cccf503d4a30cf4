"""A scene, and the camera that looks at it. The world has z up, in metres."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Camera, ray_grid
from defeat_ros.tools.rendering.materials import SKY
from defeat_ros.tools.rendering.model import Model
from defeat_ros.tools.rendering.packing import move_last, pack
from defeat_ros.tools.rendering.raster import Visibility, rasterise
from defeat_ros.tools.rendering.shading import Light, ShadowMap, exposure_to_light, shade
from defeat_ros.tools.rendering.surfaces import surfaces

_SUN_DISTANCE = 2000.0
"""Metres. The shadow map is a pinhole's view, from so far that its rays are all but parallel."""
_FLAT_SUN = np.array([0.45, 0.35, 0.82], np.float32)
_FLAT_SOFTNESS, _LIT_SOFTNESS = 0.5, 0.33
"""Of textures. A lit picture is blurred by its lens afterwards."""


class FlatLight(NamedTuple):
    """No shadows and no highlights: a surface looks the same from everywhere."""

    zenith: list[float]


class Shadows(NamedTuple):
    """The sphere within which shadows are cast, and the side of their map in texels."""

    centre: tuple[float, float, float] = (0.0, 0.0, 0.0)
    radius: float = 10.0
    side: int = 512


_NEARBY = Shadows()
Actor = Callable[[float], Model]
"""A moving thing at a time in seconds. Only the places of its parts may change."""


class View(NamedTuple):
    """What a camera sees of a scene, before shading."""

    camera: Camera
    world_from_camera: np.ndarray
    seen: Visibility
    depth: np.ndarray
    """(H, W) float32 metres along z, +Inf in the sky."""
    labels: np.ndarray
    """(H, W) uint8, as named in `materials`."""


class Scene:
    def __init__(
        self, model: Model, light: Light | FlatLight, shadows: Shadows = _NEARBY, actor: Actor | None = None
    ) -> None:
        parts = model.parts + (actor(0.0).parts if actor else [])
        self.light = light
        self._packed, self._shadows, self._actor = pack(parts), shadows, actor
        self._labels = np.array([part.label for part in parts] + [SKY], np.uint8)
        self._casts_shadow = np.array([part.casts_shadow for part in parts])
        self._shadow_map: ShadowMap | None = None

    def set_time(self, seconds: float) -> None:
        if self._actor:
            move_last(self._packed, self._actor(seconds).parts)
            self._shadow_map = None

    def view(self, camera: Camera, world_from_camera: np.ndarray) -> View:
        """The camera must be a pinhole."""
        seen = rasterise(self._packed, camera, rigid.inverse(world_from_camera))
        with np.errstate(divide="ignore"):
            return View(camera, world_from_camera, seen, 1 / seen.inverse_depth, self._labels.take(seen.part))

    def colours(self, view: View) -> np.ndarray:
        """(H, W, 3) float32 RGB: gamma-encoded in 0..255 under a `FlatLight`, and otherwise linear radiance."""
        pixel_from_part = view.camera.matrix @ rigid.inverse(view.world_from_camera)[:3] @ self._packed.world_from_part
        if isinstance(self.light, FlatLight):
            return _flat(view, *surfaces(self._packed, view.seen, pixel_from_part, _FLAT_SOFTNESS), self.light)
        colours, normals = surfaces(self._packed, view.seen, pixel_from_part, _LIT_SOFTNESS)
        world_from_pixel = view.world_from_camera[:3].copy()
        world_from_pixel[:, :3] = world_from_pixel[:, :3] @ np.linalg.inv(view.camera.matrix)
        self._shadow_map = self._shadow_map or self._cast_shadows(self.light)
        shares = exposure_to_light(
            view.seen.inverse_depth, normals, world_from_pixel, view.camera.focal, self.light, self._shadow_map
        )
        shares = cv2.resize(cv2.blur(shares, (3, 3)), view.camera.size)
        return shade(view.seen, self._packed.records, colours, normals, shares, world_from_pixel, self.light)

    def _cast_shadows(self, light: Light) -> ShadowMap:
        centre, radius, side = self._shadows
        texel, forward = 2 * radius / side, -np.array(light.to_sun)
        right = np.cross(forward, [1.0, 0.0, 0.0])
        right /= np.linalg.norm(right)
        rotation = np.stack([right, np.cross(forward, right), forward], 1)
        sun_from_world = rigid.inverse(rigid.transform(rotation, centre - _SUN_DISTANCE * forward))
        sun = Camera(side, side, _SUN_DISTANCE / texel, _SUN_DISTANCE / texel, side / 2, side / 2)
        seen = rasterise(self._packed, sun, sun_from_world, self._casts_shadow)
        return ShadowMap(seen.inverse_depth, sun.matrix @ sun_from_world[:3], texel)


def _flat(view: View, colours: np.ndarray, normals: np.ndarray, light: FlatLight) -> np.ndarray:
    rgb = colours * (0.7 + 0.35 * np.abs(cv2.transform(normals, _FLAT_SUN[None])))[..., None]
    sky = view.labels == SKY
    height = ray_grid(view.camera)[sky] @ view.world_from_camera[2, :3].astype(np.float32)
    rgb[sky] = 235 + np.clip(2.5 * height, 0, 1)[:, None] * (np.array(light.zenith, np.float32) - 235)
    return cv2.GaussianBlur(rgb, (3, 3), 0.6)
