"""Random weather and room lighting, and the exposure that turns light into a picture."""

from __future__ import annotations

import cv2
import numpy as np

from defeat_ros.geometry.vectors import Vector
from defeat_ros.tools.rendering import textures
from defeat_ros.tools.rendering.shading import SKY_DIP, Light

_SKY_SIDE = 512
_WEATHERS = {"clear": 0.25, "broken": 0.3, "overcast": 0.22, "white": 0.15, "dusk": 0.08}
_TONE_STEPS, _WHITEST = 4096, 4.0
"""The tone curve's table, and the exposed radiance at its end."""


def _triple(values: np.ndarray) -> Vector:
    return float(values[0]), float(values[1]), float(values[2])


def _direction(rng: np.random.Generator, lowest: float, highest: float) -> Vector:
    azimuth, elevation = rng.uniform(0, 2 * np.pi), np.radians(rng.uniform(lowest, highest))
    return _triple(np.array([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)]) * np.cos(elevation))


def _sky(rng: np.random.Generator, zenith: np.ndarray, horizon: np.ndarray, cover: float, cloud: float) -> np.ndarray:
    """`cover` runs from −3 for no cloud to 3 for no gap; `cloud` is the clouds' brightness."""
    radius = np.hypot(*np.meshgrid(*[np.linspace(-1, 1, _SKY_SIDE, dtype=np.float32)] * 2))
    height = np.clip(SKY_DIP / (radius + SKY_DIP / 4) - SKY_DIP, 0, 1)[..., None]
    noise = textures.clouds(rng, _SKY_SIDE, rng.uniform(0.6, 0.8))[..., None]
    density = np.clip((noise + cover) * rng.uniform(0.6, 2.5), 0, 1)
    underside = np.clip(noise + np.roll(noise, 3, 0), 0, 4) * rng.uniform(0.02, 0.09)
    sky = zenith.astype(np.float32) * (1 - density) + cloud * (1 - underside) * density
    sky += (horizon.astype(np.float32) - sky) * np.exp(-height * rng.uniform(4, 12))
    return np.clip(sky, 0, 255).astype(np.uint8).reshape(-1, 3)


def daylight(rng: np.random.Generator) -> Light:
    weather = rng.choice(list(_WEATHERS), p=list(_WEATHERS.values()))
    zenith = np.array([70, 125, 215]) + rng.random() * np.array([85, 70, 35])
    horizon = np.array([215, 226, 240]) + rng.normal(0, 5, 3)
    to_sun, sun = _direction(rng, 18, 65), rng.uniform(0.9, 2.2) * np.array([1, 0.94, 0.82])
    ambient, gain, penumbra = rng.uniform(0.3, 0.5) * np.array([0.85, 0.98, 1.2]), rng.uniform(0.9, 1.7), 1.0
    cover, cloud = rng.uniform(-3, -1.2) if weather == "clear" else rng.uniform(-0.6, 1), rng.uniform(225, 255)
    if weather in ("overcast", "white"):
        cover, cloud = rng.uniform(1.8, 4), rng.uniform(185, 245)
        horizon, ambient = cloud * np.array([0.99, 1, 1.03]), np.array([0.66, 0.68, 0.72])
        to_sun, sun, penumbra = _direction(rng, 70, 85), np.full(3, rng.uniform(0.3, 0.5)), 4.0
        gain = rng.uniform(2.5, 5) if weather == "white" else gain
    elif weather == "dusk":
        zenith, horizon, cloud = 0.6 * zenith, rng.uniform([225, 160, 120], [255, 210, 190]), rng.uniform(110, 190)
        to_sun, sun, ambient = _direction(rng, 6, 16), rng.uniform(0, 0.9) * np.array([1, 0.65, 0.4]), 0.7 * ambient
    return Light(
        to_sun=to_sun,
        sun=_triple(sun),
        from_above=_triple(ambient),
        from_below=_triple(0.3 * ambient + 0.08 * sun),
        lamps=np.zeros((0, 6)),
        sky=_sky(rng, zenith, horizon, cover, cloud),
        sky_gain=gain,
        haze=_triple((horizon / 255) ** 2 * min(gain, 1.2)),
        visibility=rng.uniform(80, 400) if rng.random() < 0.06 else rng.uniform(1200, 6000),
        penumbra=penumbra,
        occlusion_radius=1.0,
    )


def room_light(rng: np.random.Generator, lamps: list[Vector], windows: list[Vector]) -> Light:
    warm = np.array([1, 1, 1]) + rng.random() * np.array([0.1, -0.05, -0.28])
    sources = [[*lamp, *(warm * rng.uniform(0.5, 3.5))] for lamp in lamps]
    sources += [[*window, *(np.array([0.9, 1, 1.1]) * rng.uniform(0.8, 4))] for window in windows]
    ambient = rng.uniform(0.15, 0.45) * np.sqrt(warm)
    return Light(
        to_sun=_direction(rng, 50, 85),
        sun=_triple(warm * rng.uniform(0.1, 0.55)),
        from_above=_triple(ambient),
        from_below=_triple(ambient * rng.uniform(0.7, 1.1)),
        lamps=np.array(sources).reshape(-1, 6),
        sky=np.full((1, 3), 150, np.uint8),
        sky_gain=1.0,
        haze=(0.0, 0.0, 0.0),
        visibility=1e6,
        penumbra=rng.uniform(1.5, 5),
        occlusion_radius=rng.uniform(0.3, 0.6),
    )


def photograph(radiance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Float RGB in 0..255, after automatic exposure, white balance, vignetting, a tone curve and a lens's blur."""
    height, width, _ = radiance.shape
    typical = np.sqrt(np.clip(radiance[::8, ::8], 0, 1.2)).mean() ** 2
    gain = rng.uniform(0.19, 0.44) / typical * rng.normal(1, 0.03, 3) * (_TONE_STEPS / _WHITEST)
    saturation = rng.uniform(0.7, 1.15)
    mixing = gain[:, None] * (saturation * np.eye(3) + (1 - saturation) / 3)
    x, y = np.linspace(-1, 1, width, dtype=np.float32), np.linspace(-1, 1, height, dtype=np.float32)[:, None]
    vignette = 1 - rng.uniform(0, 0.18) * (x**2 + y**2)
    exposed = cv2.multiply(cv2.transform(radiance, mixing), cv2.merge([vignette] * 3), dtype=cv2.CV_16U)

    steps = np.arange(_TONE_STEPS) * _WHITEST / _TONE_STEPS
    shoulder = rng.uniform(2, 6)
    curve = 260 * (steps / (1 + steps**shoulder) ** (1 / shoulder)) ** rng.uniform(0.45, 0.62)
    rgb = np.minimum(curve, 255).astype(np.float32).take(exposed.astype(np.intp), mode="clip")
    return cv2.GaussianBlur(rgb, (5, 5), rng.uniform(0.55, 0.85))
