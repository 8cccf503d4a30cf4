"""Picture files and payloads."""

from __future__ import annotations

import io
import re
import struct
import warnings
from decimal import Decimal
from pathlib import Path

import cv2
import numpy as np
import PIL.ExifTags
import PIL.Image

from defeat_ros.errors import InputError
from defeat_ros.geometry.camera import Size
from defeat_ros.geometry.images import MIN_SIDE, check_size

_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".ppm", ".pgm", ".tif", ".tiff", ".webp")
REDUCED = {
    1: cv2.IMREAD_UNCHANGED,
    2: cv2.IMREAD_REDUCED_COLOR_2 | cv2.IMREAD_IGNORE_ORIENTATION,
    4: cv2.IMREAD_REDUCED_COLOR_4 | cv2.IMREAD_IGNORE_ORIENTATION,
    8: cv2.IMREAD_REDUCED_COLOR_8 | cv2.IMREAD_IGNORE_ORIENTATION,
}
"""OpenCV's mode for each reduction."""
_UPRIGHT = {2: (True, 0), 3: (False, 2), 4: (True, 2), 5: (True, 1), 6: (False, 3), 7: (True, 3), 8: (False, 1)}
"""For each EXIF orientation: whether to mirror the stored pixels, then their quarter turns anticlockwise."""


def _peek(payload: np.ndarray) -> PIL.Image.Image:
    """The declared size is checked before any memory is taken."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PIL.Image.DecompressionBombWarning)
            picture = PIL.Image.open(io.BytesIO(payload.data))
    except (OSError, PIL.Image.DecompressionBombError) as error:
        raise InputError("the image is not a JPEG or PNG of a usable size") from error
    check_size(picture.size)
    return picture


def picture_size(path: Path) -> Size:
    try:
        return _peek(np.fromfile(path, np.uint8)).size
    except InputError as error:
        raise InputError(f"cannot read the picture {path}: {error}") from error


def upright(pixels: np.ndarray, payload: np.ndarray) -> np.ndarray:
    """The pixels that `payload` stores, turned as its EXIF orientation asks, which is how viewers show them."""
    exif = PIL.Image.Exif()
    try:
        # `getexif` would decode the whole of a PNG in search of it.
        exif.load(_peek(payload).info.get("exif", b""))
    except (SyntaxError, struct.error):  # Viewers, too, ignore EXIF that is damaged.
        return pixels
    mirrored, turns = _UPRIGHT.get(exif.get(PIL.ExifTags.Base.Orientation, 1), (False, 0))
    return np.ascontiguousarray(np.rot90(pixels[:, ::-1] if mirrored else pixels, turns))


def reduction_for(payload: np.ndarray, pixels: int) -> int:
    """How many times smaller a JPEG can be decoded, exactly, and still have this many pixels."""
    picture = _peek(payload)
    width, height = picture.size
    fits = [each for each in REDUCED if width % each == height % each == 0 and width * height >= pixels * each**2]
    return max(each for each in [1, *fits] if min(width, height) >= MIN_SIDE * each) if picture.format == "JPEG" else 1


def unpack(payload: np.ndarray, mode: int = cv2.IMREAD_UNCHANGED) -> np.ndarray:
    """(H, W, C) pixels in OpenCV's order."""
    _peek(payload)
    pixels = cv2.imdecode(payload, mode)
    if pixels is None or pixels.dtype.kind != "u":
        raise InputError("the image is damaged, or its pixels are not whole numbers")
    return pixels.reshape(*pixels.shape[:2], -1)


def read_picture(path: Path) -> np.ndarray:
    """(H, W, 3) uint8 RGB."""
    try:
        return cv2.cvtColor(unpack(np.fromfile(path.expanduser(), np.uint8), cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)
    except (InputError, OSError) as error:
        raise InputError(f"cannot read the picture {path}: {error}") from error


def pack(rgb: np.ndarray, suffix: str = ".jpg") -> np.ndarray:
    """The bytes of a picture file."""
    quality = [cv2.IMWRITE_JPEG_QUALITY, 93] if suffix == ".jpg" else []
    return cv2.imencode(suffix, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), quality)[1].ravel()


def list_pictures(folder: Path) -> list[Path]:
    """The pictures in a folder, with 2.png before 10.png and 1.25.png before 1.3.png."""
    files = [each for each in folder.glob("[!.]*") if each.suffix.lower() in _SUFFIXES]
    if not files:
        inner = sorted(each.name for each in folder.glob("[!.]*") if each.is_dir())
        hint = f"name a folder within it, such as {inner[0]}" if inner else f"pictures end in {', '.join(_SUFFIXES)}"
        raise InputError(f"there is no bag and no picture in {folder}: {hint}")

    def order(file: Path) -> list[Decimal | str]:
        parts = re.split(r"(\d+(?:\.\d+)?)", file.stem)
        return [Decimal(part) if index % 2 else part for index, part in enumerate(parts)]

    return sorted(files, key=order)
