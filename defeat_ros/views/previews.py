"""Pictures of the outputs, for people. All are uint8 RGB."""

from __future__ import annotations

import functools

import cv2
import numpy as np

from defeat_ros.data import Frame, Keypoints, Result
from defeat_ros.geometry.camera import rescale_pixels
from defeat_ros.geometry.images import resize, size_of, size_within

_TRACKED, _UNTRACKED = (60, 255, 90), (255, 170, 40)


def draw_keypoints(frame: Frame, keypoints: Keypoints, earlier: Keypoints | None = None) -> np.ndarray:
    """Tracked keypoints are green and larger, with a tail to their place among `earlier`. The others are orange."""
    picture = resize(frame.rgb, size_within(size_of(frame.rgb), 200_000)).copy()

    def placed(pixels: np.ndarray) -> np.ndarray:
        return np.rint(rescale_pixels(pixels, frame.size, size_of(picture))).astype(np.int32)

    xy = placed(keypoints.xy)
    if earlier is not None:
        ids, now, before = np.intersect1d(keypoints.track_ids, earlier.track_ids, return_indices=True)
        cv2.polylines(picture, list(np.stack([xy[now], placed(earlier.xy[before])], 1)[ids >= 0]), False, _TRACKED)
    tracked = keypoints.track_ids >= 0
    for chosen, colour, side in ((~tracked, _UNTRACKED, 1 if tracked.any() else 2), (tracked, _TRACKED, 3)):
        dots = xy[chosen, None] + np.indices((side, side)).reshape(2, -1).T - (side - 1) // 2
        x, y = np.clip(dots, 0, np.subtract(size_of(picture), 1)).T
        picture[y, x] = colour
    return picture


def draw_depth(depth: np.ndarray) -> np.ndarray:
    """Near is bright, relative to the median, so that any unit looks right. Invalid pixels are grey."""
    coarse = depth[::4, ::4]
    finite = coarse[np.isfinite(coarse)]
    nearness = (np.median(finite) if finite.size else 1) / depth
    levels = np.nan_to_num(255 * nearness / (nearness + 1.2)).astype(np.uint8)
    picture = cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_MAGMA), cv2.COLOR_BGR2RGB)
    picture[np.isnan(depth)] = 128
    return picture


def draw_features(features: np.ndarray) -> np.ndarray:
    """A fixed projection, so that a place keeps its colour over time."""
    return np.clip(128 + features @ _colour_axes(features.shape[2]), 0, 255).astype(np.uint8)


@functools.cache
def _colour_axes(channels: int) -> np.ndarray:
    axes = np.linalg.qr(np.random.default_rng(0).standard_normal((max(channels, 3), 3)))[0][:channels]
    return (60 * np.sqrt(channels) * axes).astype(np.float32)


def draw_path(positions: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """(N, 3) positions in the first optical frame, from above, with the first heading to the right."""
    picture, flat = np.full((size[1], size[0], 3), 24, np.uint8), positions[:, [2, 0]]
    centred = flat - (flat.min(0) + flat.max(0)) / 2
    points = np.rint(centred * 0.4 / (np.abs(centred / size).max() + 1e-9) + np.divide(size, 2)).astype(np.int32)
    cv2.polylines(picture, [points], False, _TRACKED, 2, cv2.LINE_AA)
    return cv2.circle(picture, points[-1].tolist(), 5, _UNTRACKED, -1, cv2.LINE_AA)


def draw_all(result: Result, positions: np.ndarray) -> np.ndarray:
    """The outputs that there are, two to a row, each with its name."""
    width, height = size_of(result.frame.rgb)
    size = 640, max(2, round(320 * height / width) * 2)
    panels = {}
    if result.keypoints is not None:
        panels["keypoints"] = draw_keypoints(result.frame, result.keypoints)
    if result.depth is not None:
        panels["depth"] = draw_depth(result.depth.values)
    if result.features is not None:
        panels["features"] = draw_features(result.features)
    if len(positions):
        panels["path, from above"] = draw_path(positions, size)
    tiles = [_named(cv2.resize(picture, size), name) for name, picture in panels.items()]
    tiles += [np.zeros_like(tiles[0])] * (len(tiles) % 2)
    return np.vstack([np.hstack(tiles[index : index + 2]) for index in range(0, len(tiles), 2)])


def _named(picture: np.ndarray, name: str) -> np.ndarray:
    picture[:24, : 12 + cv2.getTextSize(name, cv2.FONT_HERSHEY_SIMPLEX, 0.55, 1)[0][0]] //= 4
    return cv2.putText(picture, name, (6, 17), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (255, 255, 255), 1, cv2.LINE_AA)
