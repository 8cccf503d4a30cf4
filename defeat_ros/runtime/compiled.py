"""The decorators of our Numba kernels."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from defeat_ros.runtime.files import cache_home

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
    "no_cfunc_wrapper": True,
}
"""Sums may be reordered, which lets them use vector instructions. NaN and infinity keep their meaning."""


@functools.cache
def _cache_folder() -> Path:
    """One for each state of the kernels' source. Numba itself would overlook a change in a callee's file."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    kernels = b"".join(source for source in sources if __name__.encode() in source)
    return cache_home() / "kernels" / f"{zlib.crc32(kernels + Path(__file__).read_bytes()):08x}"


def is_first_start() -> bool:
    """Whether the kernels have yet to be compiled on this machine."""
    return not any(_cache_folder().rglob("*.nbc"))


def compiled(function: Function) -> Function:
    """A kernel that Python calls. It runs without the interpreter's lock, and its machine code is kept on disk."""
    kernel = numba.njit(nogil=True, **_OPTIONS)(function)
    config: Any = numba.config
    users_folder, config.CACHE_DIR = config.CACHE_DIR, str(_cache_folder())
    try:
        kernel.enable_caching()
    except RuntimeError:  # No folder can be written to, which costs only time.
        pass
    finally:
        config.CACHE_DIR = users_folder
    return cast(Function, kernel)


def inlined(function: Function) -> Function:
    """A part of kernels, which only they can call."""
    options: dict[str, Any] = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
    return cast(Function, numba.njit(**options)(function))
