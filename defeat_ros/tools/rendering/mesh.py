"""Triangle meshes, and the unit shapes that most things are made of."""

from __future__ import annotations

import numpy as np


class Mesh:
    """`vertices` is (V, 8): position, normal, texture coordinates. `triangles` is (T, 3) indices of vertices.

    Texture coordinates (0, 0) are the image's top left corner. Where normals are zero, the triangle is shaded flat.
    """

    def __init__(
        self, points: np.ndarray, triangles: np.ndarray, normals: np.ndarray | None = None, uv: np.ndarray | None = None
    ) -> None:
        self.vertices = np.zeros((len(points), 8), np.float32)
        self.vertices[:, :3] = points
        if normals is not None:
            self.vertices[:, 3:6] = normals
        if uv is not None:
            self.vertices[:, 6:] = uv
        self.triangles = np.asarray(triangles, np.int32)
        self.bounds = np.array([points.min(0), points.max(0)])


def quads(corners: np.ndarray, uv: np.ndarray | None = None, normals: np.ndarray | None = None) -> Mesh:
    """From (Q, 4, 3) corners, anticlockwise from the bottom left. By default each shows the whole texture."""
    triangles = 4 * np.arange(len(corners))[:, None, None] + np.array([[0, 1, 2], [0, 2, 3]])
    if uv is None:
        uv = np.tile([[0, 1], [1, 1], [1, 0], [0, 0]], (len(corners), 1))
    return Mesh(corners.reshape(-1, 3), triangles.reshape(-1, 3), normals, uv.reshape(-1, 2))


def sheet(points: np.ndarray, smooth: bool = True) -> Mesh:
    """The surface through (rows, columns, 3) points."""
    rows, columns, _ = points.shape
    first = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1, 1)
    triangles = first + np.array([[0, 1, columns + 1], [0, columns + 1, columns]])
    if not smooth:
        return Mesh(points.reshape(-1, 3), triangles.reshape(-1, 3))
    normals = np.cross(np.gradient(points, axis=1), np.gradient(points, axis=0)).reshape(-1, 3)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    uv = np.stack(np.meshgrid(np.linspace(0, 1, columns), np.linspace(1, 0, rows)), -1)
    return Mesh(points.reshape(-1, 3), triangles.reshape(-1, 3), normals, uv.reshape(-1, 2))


def _signed_power(values: np.ndarray, power: float) -> np.ndarray:
    return np.sign(values) * np.abs(values) ** power


def lathe(widths: list[float] | np.ndarray, heights: list[float] | np.ndarray, roundness: float = 1.0) -> Mesh:
    """Rings about the z axis: circles at roundness 1, squares near 0."""
    angles = np.linspace(0, 2 * np.pi, 17)
    radii = np.asarray(widths)[:, None] / 2
    x, y = radii * _signed_power(np.cos(angles), roundness), radii * _signed_power(np.sin(angles), roundness)
    return sheet(np.stack([x, y, np.broadcast_to(np.asarray(heights)[:, None], x.shape)], -1))


def _superellipsoid(roundness: float) -> Mesh:
    latitudes = np.linspace(-np.pi / 2, np.pi / 2, 9)
    return lathe(np.cos(latitudes) ** roundness, _signed_power(np.sin(latitudes), roundness) / 2, roundness)


def _box() -> Mesh:
    front = np.array([[1, -1, -1], [1, 1, -1], [1, 1, 1], [1, -1, 1]]) / 2
    left = front[:, [1, 0, 2]] * [-1, 1, 1]
    top = front[:, [1, 2, 0]]
    return quads(np.array([front, front * [-1, -1, 1], left, left * [-1, -1, 1], top, top * [1, 1, -1]]))


# Each of these fills the cube from −0.5 to 0.5.
BOX = _box()
BALL = _superellipsoid(1.0)
CUSHION = _superellipsoid(0.3)
CYLINDER = lathe([0, 0.98, 1, 1, 1, 1, 0.98, 0], [-0.5, -0.5, -0.5, -0.49, 0.49, 0.5, 0.5, 0.5])
LIMB = lathe([0, 0.8, 1, 0.92, 0.72, 0], [-0.5, -0.45, -0.25, 0.1, 0.46, 0.5])
BOTTLE = lathe([0, 1, 1, 0.9, 0.35, 0.35, 0], [-0.5, -0.5, 0.1, 0.17, 0.3, 0.5, 0.5])
SHADE = lathe([1, 0.55, 0], [-0.5, 0.5, 0.5])
PANEL = quads(np.array([[[0, -1, -1], [0, 1, -1], [0, 1, 1], [0, -1, 1]]]) / 2)
"""Faces along x."""
