"""Compiled networks, kept on disk so that a later start skips the compiling. Losing them costs only time."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import sys
import zlib
from pathlib import Path

import torch
from torch import Tensor, nn

from defeat_ros.runtime.files import cache_home, write_whole

_MOST_BYTES = 1 << 30
_CHECKSUM_BYTES = 4
_PACKAGE = Path(__file__).parents[1]
_BOOKKEEPING = vars(nn.Module()).keys() - {"training"}


def _checksum(content: bytes | memoryview) -> bytes:
    """Against accidents only. It is several times faster than SHA-256, which counts for a large network."""
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES, "little")


@functools.cache
def _source(files: frozenset[str]) -> bytes:
    """Of all the code that a graph can be traced from: this package, and those other files."""
    paths = sorted({*_PACKAGE.rglob("*.py"), *map(Path, files)})
    return b"".join(_checksum(path.read_bytes()) for path in paths if path.is_file())


def _defining_files(module: nn.Module) -> frozenset[str]:
    homes = {sys.modules.get(kind.__module__) for part in module.modules() for kind in type(part).__mro__}
    return frozenset(filter(None, (getattr(home, "__file__", None) for home in homes)))


def _describe(value: object) -> object:
    """Something whose `repr` is complete, and the same in every process."""
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if not isinstance(value, Tensor):
        return value
    return value.dtype, value.shape, _checksum(value.detach().contiguous().view(-1).view(torch.uint8).numpy().data)


def _state(part: nn.Module) -> dict[str, object]:
    """Its own options, weights and buffers, even those that no checkpoint holds."""
    options = {name: value for name, value in vars(part).items() if name not in _BOOKKEEPING}
    tensors = dict(part.named_parameters(recurse=False)) | dict(part.named_buffers(recurse=False))
    return {name: _describe(value) for name, value in (options | tensors).items()}


def entry_for(module: nn.Module, *context: object) -> Path:
    """Where `module` is kept, with these very weights and options. `context` is all else that compiling depends on."""
    parts = [(name, type(part), _state(part)) for name, part in module.named_modules()]
    digest = hashlib.sha256(_source(_defining_files(module)) + repr((parts, context, torch.__version__)).encode())
    return cache_home() / digest.hexdigest()


def read(entry: Path) -> bytes | None:
    """None if it is missing or damaged."""
    with contextlib.suppress(OSError), entry.open("rb", buffering=0) as file:
        checksum, content = file.read(_CHECKSUM_BYTES), file.readall()
        if _checksum(content) == checksum:
            with contextlib.suppress(OSError):
                entry.touch()
            return content
    return None


def write(entry: Path, content: bytes) -> None:
    """Also forgets the entries that were used longest ago. A full or read-only disk is no fault."""
    with contextlib.suppress(OSError):
        entry.parent.mkdir(0o700, parents=True, exist_ok=True)
        write_whole(entry, _checksum(content) + content, durable=False)
        total = 0
        for file in sorted(filter(Path.is_file, entry.parent.iterdir()), key=os.path.getmtime, reverse=True):
            if (total := total + file.stat().st_size) > _MOST_BYTES:
                file.unlink()
