"""From a rendered view to what a camera would record, by day and by night."""

from __future__ import annotations

import cv2
import numpy as np

from defeat_ros.geometry.camera import Camera, ray_grid
from defeat_ros.geometry.images import resize, size_within
from defeat_ros.tools.rendering.worlds import DRIVING_HEIGHT

_GRAINS = 70_000
"""In a frame. At high gain, demosaicing and compression leave noise in blotches, which shrinking does not remove."""


def blurred(rgb: np.ndarray, camera: Camera, turn: np.ndarray) -> np.ndarray:
    """The view of a camera that turns by this rotation vector while its shutter is open."""
    count = int(camera.focal * np.linalg.norm(turn)) + 1
    total = np.zeros(rgb.shape, np.float32)
    for share in (np.arange(count) + 0.5) / count - 0.5:
        warp = camera.matrix @ cv2.Rodrigues(share * turn)[0] @ np.linalg.inv(camera.matrix)
        total += cv2.warpPerspective(rgb, warp, camera.size, borderMode=cv2.BORDER_REPLICATE)
    return total / count


def by_day(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.clip(rgb + 1.5 * rng.standard_normal(rgb.shape[:2], np.float32)[..., None], 0, 255).astype(np.uint8)


def by_night(
    rgb: np.ndarray, depth: np.ndarray | None, camera: Camera, rng: np.random.Generator, ambient: float = 0.06
) -> np.ndarray:
    """Dipped headlights that move with the camera, glare, an exposure that changes with each frame, and sensor noise.

    Without `depth`, the light falls as on a level road. `ambient` is the light elsewhere, as a share of the day's.
    """
    x, y, _ = np.moveaxis(ray_grid(camera), -1, 0)
    depth = DRIVING_HEIGHT / np.maximum(y, 0.06) if depth is None else depth
    x, y = x - rng.normal(0, 0.03), y + rng.normal(0, 0.01)
    cut_off = 0.55 + 0.45 * np.tanh((y - 0.02 + 0.15 * np.maximum(x, 0)) / 0.02)
    beam = cut_off * np.exp(-((x / 0.55) ** 2) - ((y - 0.12) / 0.3) ** 2)
    light = np.where(np.isfinite(depth), ambient + 2.5 * beam / (1 + (depth / 8) ** 2), ambient / 6)
    radiance = (np.maximum(rgb, 0) / 255) ** 2.2 * light[..., None].astype(np.float32)
    bright = resize(np.maximum(radiance - 0.25, 0), (camera.width // 8, camera.height // 8))
    radiance += 1.5 * cv2.resize(cv2.GaussianBlur(bright, (0, 0), 3), camera.size)
    radiance *= np.exp(rng.normal(0, 0.25))
    width, height = size_within(camera.size, _GRAINS)
    grain = cv2.resize(rng.standard_normal((height, width, 3), np.float32), camera.size, interpolation=cv2.INTER_CUBIC)
    radiance += np.sqrt(radiance / 300 + 1e-5) * grain
    return (255 * np.clip(radiance, 0, 1) ** (1 / 2.2)).astype(np.uint8)
