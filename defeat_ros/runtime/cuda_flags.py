"""PyTorch's process-wide CUDA switches, changed for a while and then given back as the caller had them.

`torch.backends.cudnn.flags` would do this, but it raises once anyone has set an `fp32_precision`.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from torch.backends import cuda, cudnn


@contextlib.contextmanager
def _changed(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextlib.contextmanager
def tuned_convolutions() -> Iterator[None]:
    """cuDNN tries its algorithms on each new shape, and keeps the fastest."""
    with _changed(cudnn, "enabled", True), _changed(cudnn, "benchmark", True):
        yield


@contextlib.contextmanager
def without_tf32() -> Iterator[None]:
    """Convolutions and matrix products in true fp32."""
    with contextlib.ExitStack() as changes:
        if hasattr(cudnn, "conv"):
            for operation in (cudnn.conv, cuda.matmul):
                if operation.fp32_precision == "tf32":
                    changes.enter_context(_changed(operation, "fp32_precision", "ieee"))
        else:  # Before PyTorch 2.9.
            for library in (cudnn, cuda.matmul):
                if library.allow_tf32:
                    changes.enter_context(_changed(library, "allow_tf32", False))
        yield
