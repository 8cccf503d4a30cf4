"""Random changes of light, sharpness, noise and viewpoint."""

from __future__ import annotations

import cv2
import numpy as np

from defeat_ros.geometry.images import to_grey


def relight(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A uint8 image under another exposure and response curve."""
    levels = np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.3)) * np.exp(rng.normal(-0.1, 0.3))
    return cv2.LUT(image, np.clip(levels * 255 + rng.uniform(0, 12), 0, 255).astype(np.uint8))


def degrade(image: np.ndarray, rng: np.random.Generator, blur: float) -> np.ndarray:
    """A uint8 image as a worse camera would have taken it. `blur` is the widest blur's deviation, in pixels."""
    kind = rng.random()
    if kind < 0.25:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, blur))
    elif kind < 0.4:
        reach = int(2 * blur) + 1
        dx, dy = np.rint(rng.uniform(-reach, reach, 2)).astype(int).tolist()
        streak = np.zeros((2 * reach + 1, 2 * reach + 1), np.uint8)
        cv2.line(streak, (reach - dx, reach - dy), (reach + dx, reach + dy), (1,))
        image = cv2.filter2D(image, -1, streak.astype(np.float32) / streak.sum())
    if rng.random() < 0.5:
        noise = rng.standard_normal(image.shape, np.float32) * rng.uniform(0, 7)
        image = np.clip(image + noise, 0, 255).astype(np.uint8)
    if rng.random() < 0.2:
        packed = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(5, 60))])[1]
        image = np.asarray(cv2.imdecode(packed, cv2.IMREAD_UNCHANGED))
    return image


def recolour(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A uint8 RGB image as another camera would have taken it, perhaps a grey one."""
    if rng.random() < 0.25:
        rgb = cv2.cvtColor(to_grey(rgb), cv2.COLOR_GRAY2RGB)
    else:
        saturation = rng.uniform(0.5, 1.5)
        rgb = cv2.transform(rgb, saturation * np.eye(3) + (1 - saturation) / 3 + rng.normal(0, 0.05, (3, 3)))
    rgb = relight(rgb, rng)
    return degrade(rgb, rng, blur=1.0) if rng.random() < 0.4 else rgb


def shift(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1.0]])


def turn(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])


def viewpoint(rng: np.random.Generator, strength: float) -> np.ndarray:
    """A homography about the origin: rotation, zoom, foreshortening and perspective."""
    zoom, squeeze = np.exp(rng.normal(0, [0.25 * strength, 0.15 * strength]))
    axis = turn(rng.uniform(0, np.pi))
    homography = turn(rng.normal(0, 0.3 * strength)) @ axis @ np.diag([zoom * squeeze, zoom / squeeze, 1]) @ axis.T
    homography[2, :2] = rng.normal(0, 4e-4 * strength, 2)
    return homography
