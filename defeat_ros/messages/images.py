"""Image and CompressedImage messages."""

from __future__ import annotations

import re
import struct
from collections import deque
from dataclasses import replace

import cv2
import numpy as np

from defeat_ros.errors import InputError
from defeat_ros.geometry.images import check_size
from defeat_ros.messages.store import COMPRESSED_IMAGE, IMAGE, Message, make
from defeat_ros.views.pictures import REDUCED, pack, unpack

_TO_RGB = {"mono": cv2.COLOR_GRAY2RGB, "bgr": cv2.COLOR_BGR2RGB, "rgba": cv2.COLOR_RGBA2RGB, "bgra": cv2.COLOR_BGRA2RGB}
_CHANNELS = {"mono": 1, "rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4}
_OPENCV_ORDER = {1: "mono", 3: "bgr", 4: "bgra"}
# OpenCV names a Bayer pattern by its second row and column, ROS by its first.
_BAYER = {
    "rggb": cv2.COLOR_BayerBG2RGB,
    "bggr": cv2.COLOR_BayerRG2RGB,
    "gbrg": cv2.COLOR_BayerGR2RGB,
    "grbg": cv2.COLOR_BayerGB2RGB,
}
_PACKED_YUV = {
    "yuv422": cv2.COLOR_YUV2RGB_UYVY,
    "uyvy": cv2.COLOR_YUV2RGB_UYVY,
    "yuv422_yuy2": cv2.COLOR_YUV2RGB_YUY2,
    "yuyv": cv2.COLOR_YUV2RGB_YUY2,
}
_PLANAR_YUV = {"nv12": cv2.COLOR_YUV2RGB_NV12, "nv21": cv2.COLOR_YUV2RGB_NV21}
_RGB_FROM_YUV = np.array([[1.164, 0, 1.596], [1.164, -0.391, -0.813], [1.164, 2.018, 0]])
"""BT.601, as OpenCV takes the other YUV forms."""
_STUCK_SHARE = 0.002
"""Of a sensor's pixels, at most."""
_CONFIRMING = 3
"""Frames in a row that show how many bits a camera uses."""


def _pixels(message: Message, dtype: str, channels: int, rows: int | None = None) -> np.ndarray:
    """(rows, width, channels) in this machine's byte order, without the padding at the end of each row."""
    kind = np.dtype(dtype).newbyteorder(">" if message.is_bigendian else "<")
    rows, used = rows or message.height, message.width * channels * kind.itemsize
    if message.step < used or len(message.data) < rows * message.step:
        raise InputError(
            f"a {message.width}x{message.height} {message.encoding} image cannot have "
            f"{len(message.data)} bytes in rows of {message.step}"
        )
    packed = np.ascontiguousarray(message.data[: rows * message.step].reshape(rows, message.step)[:, :used])
    return packed.view(kind).astype(dtype, copy=False).reshape(rows, message.width, channels)


def _from_nv24(message: Message) -> np.ndarray:
    """A plane of Y, then one of U and V in turn with rows twice as long. OpenCV has no such conversion."""
    luma, rest = _pixels(message, "u1", 1), message.data[message.height * message.step :]
    chroma = _pixels(replace(message, data=rest, step=2 * message.step), "u1", 2)
    offsets = -_RGB_FROM_YUV @ [16, 128, 128]
    return cv2.transform(np.dstack([luma, chroma]), np.column_stack([_RGB_FROM_YUV, offsets]))


def _bits_used(pixels: np.ndarray) -> int:
    """8, 10, 12, 14 or 16. Stuck pixels do not count: a few of any value, or any number with every bit set."""
    values = pixels[::3, ::3, :3]  # An odd step meets each colour of a Bayer pattern.
    values = values[values != 0xFFFF]
    brightest = int(np.quantile(values, 1 - _STUCK_SHARE, method="lower")) if values.size else 0
    bits = max(8, brightest.bit_length())
    return bits + bits % 2


class ImageDecoder:
    """Turns one camera's messages into (H, W, 3) uint8 RGB.

    Cameras put 10, 12, 14 or 16 bits in a 16-bit pixel without saying which. The decoder keeps the most that the
    first frame, or three in a row, have used, so a dark frame is not stretched and a corrupt one darkens no others.
    """

    def __init__(self) -> None:
        self._bits, self._recent, self._count = 0, deque[int](maxlen=_CONFIRMING), 0

    def __call__(self, message: Message) -> np.ndarray:
        """A raw Image."""
        check_size((message.width, message.height))
        encoding = message.encoding.strip().lower()
        if encoding in _PACKED_YUV and message.width % 2 == 0:
            return cv2.cvtColor(_pixels(message, "u1", 2), _PACKED_YUV[encoding])
        if encoding in _PLANAR_YUV and message.width % 2 == message.height % 2 == 0:
            return cv2.cvtColor(_pixels(message, "u1", 1, message.height * 3 // 2), _PLANAR_YUV[encoding])
        if encoding == "nv24":
            return _from_nv24(message)
        if plain := re.fullmatch(r"(8|16)uc([134])", encoding):
            encoding = _OPENCV_ORDER[int(plain[2])] + plain[1]
        named = re.fullmatch(r"(mono|rgba?|bgra?|bayer_(?:rggb|bggr|gbrg|grbg))(8|16)", encoding)
        if not named:
            raise InputError(
                f"a {message.width}x{message.height} image in the encoding '{message.encoding}' is not supported"
            )
        return self._to_rgb(_pixels(message, f"u{int(named[2]) // 8}", _CHANNELS.get(named[1], 1)), named[1])

    def from_file(self, content: np.ndarray, description: str = "", reduction: int = 1) -> np.ndarray:
        pixels = unpack(content, REDUCED[reduction])
        mosaic = re.match(r"bayer_(rggb|bggr|gbrg|grbg)", description)
        return self._to_rgb(pixels, mosaic[0] if mosaic and pixels.shape[2] == 1 else _OPENCV_ORDER[pixels.shape[2]])

    def _depth_of(self, pixels: np.ndarray) -> int:
        self._recent.append(_bits_used(pixels))
        self._count += 1
        if self._count == _CONFIRMING + 1 and self._bits == 16 > max(self._recent):
            self._bits = 0  # A sensor's first frame can be noise, which fills all the bits.
        self._bits = max(self._bits, min(self._recent))
        return max(self._bits, self._recent[-1])

    def _to_rgb(self, pixels: np.ndarray, order: str) -> np.ndarray:
        if pixels.dtype == np.uint16:
            pixels = np.minimum(pixels >> (self._depth_of(pixels) - 8), 255).astype(np.uint8)
        if order == "rgb":
            return pixels
        return cv2.cvtColor(pixels, _TO_RGB[order] if order in _TO_RGB else _BAYER[order.removeprefix("bayer_")])


def decode_floats(message: Message) -> np.ndarray:
    """A 32FC(n) image as (H, W, n)."""
    return _pixels(message, "f4", int(message.encoding.removeprefix("32FC")))


def decode_labels(message: Message) -> np.ndarray:
    """A mono8 image as (H, W)."""
    return _pixels(message, "u1", 1)[..., 0]


def decode_depth(message: Message) -> np.ndarray:
    """(H, W) float32 metres from any usual depth encoding, NaN where there is no reading."""
    if message.__msgtype__ == COMPRESSED_IMAGE:
        has_header = "compressedDepth" in message.format
        depth = unpack(message.data[12 * has_header :])[..., 0].astype(np.float32)
        if has_header and message.format.startswith("32FC1"):
            _, gain, offset = struct.unpack("<iff", message.data[:12])
            depth[depth > 0] = gain / (depth[depth > 0] - offset)
        else:
            depth /= 1000
    elif message.encoding in ("16UC1", "mono16"):
        depth = _pixels(message, "u2", 1)[..., 0] / np.float32(1000)
    elif message.encoding in ("32FC1", "64FC1"):
        depth = _pixels(message, f"f{int(message.encoding[:2]) // 8}", 1)[..., 0].astype(np.float32)
    else:
        raise InputError(f"the depth encoding '{message.encoding}' is not supported")
    return np.where(depth > 0, depth, np.float32("nan"))


def encode_image(header: Message, image: np.ndarray) -> Message:
    """uint8 as rgb8 or mono8; float32 with n channels as 32FC(n)."""
    height, width = image.shape[:2]
    channels = image.size // (height * width)
    encoding = {1: "mono8", 3: "rgb8"}[channels] if image.dtype == np.uint8 else f"32FC{channels}"
    data = np.ascontiguousarray(image).reshape(-1).view(np.uint8)
    return make(IMAGE, header, height, width, encoding, 0, len(data) // height, data)


def encode_jpeg(header: Message, rgb: np.ndarray) -> Message:
    return make(COMPRESSED_IMAGE, header, "rgb8; jpeg compressed bgr8", pack(rgb))
