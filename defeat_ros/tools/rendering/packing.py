"""A model as the flat arrays that the compiled kernels read."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from defeat_ros.tools.rendering.model import Part

_RECORD = np.dtype(
    [(name, np.int64) for name in ("first_vertex", "vertex_count", "first_triangle", "triangle_count")]
    + [(name, np.int64) for name in ("first_texel", "side", "mirrored", "has_holes")]
    + [(name, np.float32) for name in ("red", "green", "blue", "tile", "gloss", "glow", "repeat_u", "repeat_v")]
)


class Packed(NamedTuple):
    """Each mesh and each texture is held once, however many of the P parts use it."""

    records: np.ndarray
    """(P,) where each part's mesh and texture are, and its material. `side` is 0 without a texture."""
    vertices: np.ndarray
    triangles: np.ndarray
    texels: np.ndarray
    world_from_part: np.ndarray
    """(P, 4, 4)"""
    centres: np.ndarray
    """(P, 3) of the bounding spheres, in the world."""
    radii: np.ndarray


def pack(parts: list[Part]) -> Packed:
    meshes = list(dict.fromkeys(part.mesh for part in parts))
    textures = list(dict.fromkeys(part.material.texture for part in parts if part.material.texture))
    first_vertex = dict(zip(meshes, _starts([mesh.vertices for mesh in meshes]), strict=True))
    first_triangle = dict(zip(meshes, _starts([mesh.triangles for mesh in meshes]), strict=True))
    first_texel = dict(zip(textures, _starts([texture.texels for texture in textures]), strict=True))

    records = []
    for mesh, material, *_ in parts:
        texture = material.texture
        shape = first_vertex[mesh], len(mesh.vertices), first_triangle[mesh], len(mesh.triangles)
        image = (first_texel[texture], texture.side, texture.mirrored, texture.has_holes) if texture else (0, 0, 0, 0)
        finish = *material.colour, material.tile, material.gloss, material.glow, *material.repeats
        records.append(shape + image + finish)

    return Packed(
        np.array(records, _RECORD),
        np.concatenate([mesh.vertices for mesh in meshes]),
        np.concatenate([mesh.triangles for mesh in meshes]),
        np.concatenate([np.zeros((0, 4), np.uint8)] + [texture.texels for texture in textures]),
        *_places(parts),
    )


def move_last(packed: Packed, parts: list[Part]) -> None:
    """Give the last parts the places of these, which have the same meshes."""
    last = slice(len(packed.records) - len(parts), None)
    packed.world_from_part[last], packed.centres[last], packed.radii[last] = _places(parts)


def _places(parts: list[Part]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    world_from_part = np.array([part.model_from_mesh for part in parts])
    bounds = np.array([part.mesh.bounds for part in parts])
    axes = world_from_part[:, :3, :3]
    centres = np.einsum("pij,pj->pi", axes, bounds.mean(1)) + world_from_part[:, :3, 3]
    radii = np.linalg.norm(axes * (bounds[:, 1] - bounds[:, 0])[:, None] / 2, axis=(1, 2))
    return world_from_part, centres, radii


def _starts(arrays: list[np.ndarray]) -> list[int]:
    return np.cumsum([0] + [len(array) for array in arrays])[:-1].tolist()
