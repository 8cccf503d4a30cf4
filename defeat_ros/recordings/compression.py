"""The compressors that bags use. A few kilobytes can unpack to terabytes, so every output is capped."""

from __future__ import annotations

import bz2
import contextlib
import functools
import shutil
import sys
from pathlib import Path
from typing import Any

import lz4.frame
from rosbags.rosbag1 import reader as ros1_reader
from rosbags.rosbag2 import storage_mcap

from defeat_ros.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["ZSTD_MAGIC", "cap_rosbags", "decompress", "decompress_file", "decompress_start", "zstd"]
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
MOST_BYTES = 256 << 20
"""Of one message or chunk. An 8K colour image has 100 MB, and a recorder's chunk as a rule one."""
_MOST_RATIO = 1000
"""By which a file may grow beyond that. Camera images shrink by less than ten."""
_DISK_SHARE = 0.9
_BLOCK = 1 << 20
_DECOMPRESSORS: dict[str, Any] = {
    "zstd": zstd.ZstdDecompressor,
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "bz2": bz2.BZ2Decompressor,
}


def _unpack(content: bytes, name: str) -> tuple[bytes, bool]:
    """The output of each of the stream's frames, and whether the last one was whole."""
    blocks, size, decompressor = [], 0, _DECOMPRESSORS[name]()
    while True:
        blocks.append(decompressor.decompress(content, max_length=_BLOCK))
        size += len(blocks[-1])
        if size > MOST_BYTES:
            raise InputError(f"a piece of {name} data unpacks to more than {MOST_BYTES >> 20} MB")
        content = b""
        if decompressor.eof and (decompressor.unused_data or b"").strip(b"\0"):
            content, decompressor = decompressor.unused_data, _DECOMPRESSORS[name]()
        elif decompressor.eof or not blocks[-1]:
            return b"".join(blocks), decompressor.eof


def decompress(content: bytes, name: str = "zstd") -> bytes:
    plain, is_whole = _unpack(content, name)
    if not is_whole:
        raise InputError(f"a piece of {name} data is cut short")
    return plain


def decompress_start(content: bytes, name: str) -> bytes:
    """As much as can be had of a stream that may be cut short."""
    return _unpack(content, name)[0] if name else content


def decompress_file(path: Path, copy: Path) -> None:
    """A zstd file, or as much as can be had of one that is cut short."""
    plausible = max(MOST_BYTES, _MOST_RATIO * path.stat().st_size)
    room = _DISK_SHARE * shutil.disk_usage(copy.parent).free
    with zstd.open(path) as source, copy.open("wb") as target, contextlib.suppress(EOFError, zstd.ZstdError):
        while block := source.read1(_BLOCK):
            target.write(block)
            if target.tell() > plausible:
                raise InputError(f"{path} unpacks to over {_MOST_RATIO} times its size, which no camera's bag does")
            if target.tell() > room:
                raise InputError(f"{copy.parent} has no room to unpack {path}: set TMPDIR to a larger disk")


def cap_rosbags() -> None:
    """`rosbags` unpacks a chunk whole before it checks the size, and has no setting for that."""
    for name in ("zstd", "lz4"):
        storage_mcap.DECOMPRESSORS[name] = lambda content, _, name=name: decompress(content, name)  # type: ignore[misc]
    for name in ("bz2", "lz4"):
        ros1_reader.decompressors[name] = functools.partial(decompress, name=name)
