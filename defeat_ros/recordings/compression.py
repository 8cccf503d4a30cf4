"""The compressors that bags use."""

from __future__ import annotations

import bz2
import sys

import lz4.frame

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["ZSTD_MAGIC", "decompress_start", "zstd"]
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_DECOMPRESSORS = {"zstd": zstd.ZstdDecompressor, "lz4": lz4.frame.LZ4FrameDecompressor, "bz2": bz2.BZ2Decompressor}


def decompress_start(content: bytes, name: str) -> bytes:
    """As much as can be had of a stream that may be cut short."""
    return _DECOMPRESSORS[name]().decompress(content) if name else content
