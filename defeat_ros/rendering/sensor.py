"""From a rendered view to what a camera would record, by day and by night."""

from __future__ import annotations

import cv2
import numpy as np

from defeat_ros.geometry.camera import Camera, ray_grid
from defeat_ros.geometry.images import resize
from defeat_ros.rendering.worlds import DRIVING_HEIGHT


def by_day(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.clip(rgb + 1.5 * rng.standard_normal(rgb.shape[:2], np.float32)[..., None], 0, 255).astype(np.uint8)


def by_night(
    rgb: np.ndarray, depth: np.ndarray | None, camera: Camera, rng: np.random.Generator, ambient: float = 0.06
) -> np.ndarray:
    """Headlights that move with the camera, glare, an exposure that changes with each frame, and sensor noise.

    Without `depth`, the light falls as on a level road. `ambient` is the light elsewhere, as a share of the day's.
    """
    x, y, _ = np.moveaxis(ray_grid(camera), -1, 0)
    depth = DRIVING_HEIGHT / np.maximum(y, 0.06) if depth is None else depth
    beam = np.exp(-(((x - rng.normal(0, 0.03)) / 0.55) ** 2) - ((y - 0.12) / 0.3) ** 2)
    light = np.where(np.isfinite(depth), ambient + 2.5 * beam / (1 + (depth / 8) ** 2), ambient / 6)
    radiance = (np.maximum(rgb, 0) / 255) ** 2.2 * light[..., None].astype(np.float32)
    bright = resize(np.maximum(radiance - 0.25, 0), (camera.width // 8, camera.height // 8))
    radiance += 1.5 * cv2.resize(cv2.GaussianBlur(bright, (0, 0), 3), camera.size)
    radiance *= np.exp(rng.normal(0, 0.25))
    radiance += np.sqrt(radiance / 500 + 2e-6) * rng.standard_normal(radiance.shape, np.float32)
    return (255 * np.clip(radiance, 0, 1) ** (1 / 2.2)).astype(np.uint8)
