"""An optional library of meshes and textures in Sweet Home 3D's formats. Reading meshes needs `trimesh`."""

from __future__ import annotations

import io
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from defeat_ros.errors import InputError
from defeat_ros.tools.rendering.materials import GLASS, Material, Texture
from defeat_ros.tools.rendering.mesh import Mesh
from defeat_ros.tools.rendering.model import Model, Part

_MOST_FACES = 36_000
_TEXTURE_SIDE = 256
_SMALL = 0.55
"""Metres across, below which a thing counts as clutter."""
_KINDS = {
    "": r"Lights/.*(lamppost|Street|Park)|.*(Lying|Sitting|Mannequin|Horse|Corner cab|corner cab|Contemporary|Shower)"
    r"|.*(rug$|carpet|mat$|Tatami|Fence)",
    "person": r"Characters/(Boy|Girl|Female|Male|Holding)",
    "pet": r"Characters/(Bulldog|Cat|Dog|Siamese)",
    "two_wheeler": r"Vehicles/(Bicycle|Bike|Scooter|Yamaha|Stroller)",
    "lorry": r"Vehicles/(Bus|City bus|Truck|Van)",
    "car": r"Vehicles/(Chevrolet|Concept|Ford|Peugeot|Renault|SUV|Seat|Smart|VW)",
    "street": r"Exterior/.*([bB]ench|bank|hydrant|trashcan|Mailbox|railing|Rock|Cafe|Plant box)|.*/(Cone|Barrel)",
    "door": r"Doors and windows/(Door|Exterior door)",
    "bed": r"Bedroom/(Bed$|.* bed$|Crib)",
    "sofa": r"(Living room|Office)/.*([sS]ofa|[cC]ouch|[aA]rmchair)",
    "chair": r"(Living room|Office|Kitchen)/.*([cC]hair|[sS]tool)",
    "low_table": r"Living room/Coffee table|Bedroom/Bedside",
    "table": r"(Living room|Office)/.*([tT]able|[dD]esk)",
    "screen": r"Office/(Apple|Laptop|Inkjet)|Living room/TV( 16:9)?$",
    "plant": r"Living room/.*([pP]lant|Ficus|Yucca|Bamboo)",
    "counter": r"Kitchen/.*([lL]ower cabinet|Drawers|Sink cab|machine$|stove|[fF]ridge|Refrig|High cab)",
    "bathroom": r"Bathroom/.*(Bath$|bath|Bidet|Toilets|[vV]anity|Washbasin|basket)",
    "cabinet": r"(Living room|Office|Bedroom)/.*([bB]ookcase|[sS]helves|Wardrobe|Chest|Cupboard|Dress[ei]|cabinet"
    r"|stand|Fireplace|Upright)",
}
"""Patterns of `category/name`. The first that matches decides; the first kind is left out."""
_INDOORS = ("Office", "Bedroom", "Living room", "Kitchen", "Bathroom", "Lights", "Miscellaneous")
_SURFACES = {
    "wood": "woodenfloor",
    "tiles": "tile",
    "bricks": "brick|stone.?wall",
    "paving": "paving",
    "grass": "grass",
}


@dataclass
class Library:
    models: dict[str, list[Model]] = field(default_factory=dict)
    """By kind, at their true sizes."""
    textures: dict[str, list[Texture]] = field(default_factory=dict)
    """By the name of the procedural pattern that they can stand in for."""


def load_library(folder: Path, pictures: Iterable[Path] = ()) -> Library:
    """Read each `.sh3f` file and `sweethome3d.jar` under `folder`. `pictures` become posters and screens."""
    archives = sorted(folder.rglob("*.sh3f"))
    if not archives:
        raise InputError(f"{folder} holds no Sweet Home 3D furniture library (*.sh3f)")
    library = Library()
    for path in archives:
        with zipfile.ZipFile(path) as archive:
            _read_furniture(archive, library)
    for path in sorted(folder.rglob("sweethome3d.jar")):
        with zipfile.ZipFile(path) as archive:
            _read_surfaces(archive, library)
    for path in pictures:
        library.textures.setdefault("poster", []).append(_decode(path.read_bytes(), str(path)))
    return library


def _square(image: np.ndarray) -> Texture:
    return Texture(cv2.resize(image, (_TEXTURE_SIDE, _TEXTURE_SIDE), interpolation=cv2.INTER_AREA))


def _decode(data: bytes, name: str) -> Texture:
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR) if data else None
    if image is None:
        raise InputError(f"{name} is not a picture")
    return _square(cv2.cvtColor(image, cv2.COLOR_BGR2RGB))


def _read_surfaces(archive: zipfile.ZipFile, library: Library) -> None:
    for name in archive.namelist():
        for kind, pattern in _SURFACES.items():
            if re.search(rf"resources/textures/\w*({pattern})\w*\.jpg", name, re.IGNORECASE):
                library.textures.setdefault(kind, []).append(_decode(archive.read(name), name))


def _read_furniture(archive: zipfile.ZipFile, library: Library) -> None:
    entries: dict[str, dict[str, str]] = defaultdict(dict)
    catalogue = archive.read("PluginFurnitureCatalog.properties").decode("latin1")
    for key, number, value in re.findall(r"^(\w+)#(\d+)=(.*?)\r?$", catalogue, re.MULTILINE):
        entries[number][key] = value
    for entry in entries.values():
        size = np.array([float(entry[key]) for key in ("depth", "width", "height")]) / 100
        kind = _kind(entry, size)
        if kind and (model := _read_model(archive, entry, size)):
            if kind in ("table", "low_table", "cabinet", "counter") and size[2] < 0.92:
                model.shelves.append(size[2])
            library.models.setdefault(kind, []).append(model)


def _kind(entry: dict[str, str], size: np.ndarray) -> str:
    if float(entry.get("elevation", 0)) > 0:
        return "fitting" if entry["category"] in ("Bathroom", "Miscellaneous") and size[0] < 0.3 else ""
    for kind, pattern in _KINDS.items():
        if re.match(pattern, f"{entry['category']}/{entry['name']}"):
            return kind
    if entry["category"] not in _INDOORS or not 0.1 < size.max() < 2.2:
        return ""
    return "clutter" if size.max() < _SMALL else "oddment"


def _read_model(archive: zipfile.ZipFile, entry: dict[str, str], size: np.ndarray) -> Model | None:
    import trimesh

    path = entry["model"].lstrip("/")
    text = archive.read(path)
    if text.count(b"\nf ") > _MOST_FACES:
        return None
    folder = posixpath.dirname(path) + "/"
    files = {name[len(folder) :]: archive.read(name) for name in archive.namelist() if name.startswith(folder)}
    scene = trimesh.load_scene(io.BytesIO(text), "obj", trimesh.resolvers.ZipResolver(files), process=False)
    pieces = [piece for piece in scene.geometry.values() if isinstance(piece, trimesh.Trimesh) and len(piece.faces)]
    if not pieces:
        return None

    # The catalogue has y up and z to the front, and gives the size that each model is stretched to.
    rotation = np.array(entry.get("modelRotation", "1 0 0 0 1 0 0 0 1").split(), float).reshape(3, 3)[[2, 0, 1]]
    points = np.concatenate([piece.vertices for piece in pieces]) @ rotation.T
    low, high = points.min(0), points.max(0)
    foot, scale = np.append((low + high)[:2] / 2, low[2]), size / np.maximum(high - low, 1e-9)
    model = Model(size)
    for piece in sorted(pieces, key=lambda piece: -piece.area):
        uv = getattr(piece.visual, "uv", None)
        uv = uv * [1, -1] if uv is not None and len(uv) == len(piece.vertices) else None
        positions = (piece.vertices @ rotation.T - foot) * scale
        mesh = Mesh(positions, piece.faces, piece.vertex_normals @ rotation.T, uv)
        model.parts.append(Part(mesh, _material(getattr(piece.visual, "material", None), uv is not None)))
    return model


def _material(source: Any, mapped: bool) -> Material:
    if source is None:
        return Material((200, 200, 200))
    if mapped and source.image is not None and min(source.image.size) > 2:
        return Material(texture=_square(np.asarray(source.image.convert("RGBA"))), gloss=0.1)
    if float(np.ravel(source.kwargs.get("d", 1))[-1]) < 0.9:
        return GLASS
    return Material(np.clip(source.diffuse[:3], 25, 240).astype(float), gloss=0.25)
