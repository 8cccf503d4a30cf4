"""H.264 and H.265 packets, in any of the messages that carry them, as raw images."""

from __future__ import annotations

import itertools
import re
from typing import Any

from defeat_ros.errors import InputError, one_line
from defeat_ros.geometry.images import MAX_SIDE
from defeat_ros.messages.images import encode_image
from defeat_ros.messages.store import (
    COMPRESSED_IMAGE,
    COMPRESSED_VIDEO,
    FFMPEG_PACKET,
    IMAGE,
    Message,
    header,
    header_of,
    make,
    stamp_of,
)
from defeat_ros.messages.topics import encoding_of

_CODECS = {"h264": r"[hx]\.?264|avc", "hevc": r"[hx]\.?265|hevc"}
"""By what the format may be called. ffmpeg_image_transport names the encoder, such as libx264 or hevc_nvenc."""
_START_CODES = (b"\0\0\1", b"\0\0\0\1")
_MOST_PENDING = 32
"""A decoder holds back at most 16 pictures."""


def is_video(message: Message) -> bool:
    """A CompressedImage must have a video's payload too, since its format may say anything."""
    if message.__msgtype__ == COMPRESSED_IMAGE:
        return bytes(message.data[:4]).startswith(_START_CODES) and _codec(message) is not None
    return message.__msgtype__ != IMAGE


def _codec(message: Message) -> str | None:
    return next((name for name, pattern in _CODECS.items() if re.search(pattern, encoding_of(message), re.I)), None)


def in_standard_type(message: Message) -> Message:
    """A packet of a transport's own type as a CompressedImage, which every ROS has. Any other message as it is."""
    if message.__msgtype__ not in (FFMPEG_PACKET, COMPRESSED_VIDEO):
        return message
    return make(COMPRESSED_IMAGE, header_of(message), encoding_of(message), message.data)


class VideoDecoder:
    """Give it every packet of one stream, in order: each picture builds on those before."""

    def __init__(self) -> None:
        self._context: Any = None
        self._numbers = itertools.count()
        self._pending: dict[int, tuple[int, str]] = {}
        """The stamp and frame of each packet whose picture has not come out, by the packet's number."""

    def decode(self, message: Message, received: int) -> list[Message]:
        """The Images that this packet completes: none before the first keyframe. `received` replaces a zero stamp."""
        av = _import_av()
        if (codec := _codec(message)) is None:
            raise InputError(f"the video format '{encoding_of(message)}' is not H.264 or H.265")
        if self._context is None or self._context.name != codec:
            self._context = av.CodecContext.create(codec, "r")
            self._context.options = {"max_pixels": str(MAX_SIDE**2)}
            self._context.thread_type = "SLICE"  # Threads over frames would each delay the picture by one.
        if not len(message.data):
            return []
        packet = av.Packet(message.data.tobytes())
        packet.pts = number = next(self._numbers)
        self._pending[number] = stamp_of(message) or received, header_of(message).frame_id
        self._pending.pop(number - _MOST_PENDING, None)
        try:
            return self._images(self._context.decode(packet))
        except av.FFmpegError as error:
            del self._pending[number]
            raise InputError(f"a video packet is damaged, or comes before any keyframe: {one_line(error)}") from error

    def flush(self) -> list[Message]:
        """The pictures that are still held back at the stream's end."""
        context, self._context = self._context, None
        return self._images(context.decode(None), context) if context and context.is_open else []

    def _images(self, pictures: list[Any], context: Any = None) -> list[Message]:
        reorders = (context or self._context).has_b_frames
        images = []
        for picture in pictures:
            if picture.pts not in self._pending:
                continue
            if picture.key_frame or not reorders:
                self._pending = {number: each for number, each in self._pending.items() if number >= picture.pts}
            # Pictures come out in the order of time, whether the sender stamped the packets in that or in its own.
            earliest = min(self._pending, key=self._pending.__getitem__) if reorders else picture.pts
            self._pending[earliest], self._pending[picture.pts] = self._pending[picture.pts], self._pending[earliest]
            head = header(*self._pending.pop(picture.pts))
            if not picture.is_corrupt:
                images.append(encode_image(head, picture.to_ndarray(format="rgb24")))
        return images


def _import_av() -> Any:
    try:
        import av
    except ImportError as error:
        raise InputError("H.264 and H.265 need PyAV: pip install 'defeat_ros[video]'") from error
    return av
