"""The CUDA runtime: half precision, channels-last and CUDA graphs."""

from __future__ import annotations

import contextlib
import copy
import gc
import threading
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from defeat_ros.runtime.base import Graph, Runtime
from defeat_ros.runtime.cuda_flags import tuned_convolutions, without_tf32

_CAPTURING = threading.Lock()
"""A process may capture only one graph at a time."""
_WARM_UP_CALLS = 3
"""cuDNN picks its algorithms in the first calls, which a capture must not contain."""


class CudaRuntime(Runtime):
    """All its work goes in order through one stream of its own, whichever thread or stream it is called from."""

    def __init__(self, device: torch.device, exact: bool) -> None:
        self.device, self._exact = device, exact
        # PyTorch deals streams out of a small pool for each priority. With two priorities these are never the same
        # stream, so a capture cannot swallow another thread's work.
        self._stream = torch.cuda.Stream(device, priority=-1)
        self._capture_stream = torch.cuda.Stream(device, priority=0)
        self.description = f"{device} ({torch.cuda.get_device_name(device)}, {'fp32' if exact else 'fp16'})"

    @contextlib.contextmanager
    def _on_own_stream(self) -> Iterator[None]:
        """After what the caller has queued, and before what it queues next. The host does not wait."""
        callers = torch.cuda.current_stream(self.device)
        self._stream.wait_stream(callers)
        with torch.cuda.device(self.device), torch.cuda.stream(self._stream):
            yield
        callers.wait_stream(self._stream)

    def upload(self, *images: np.ndarray) -> list[Tensor]:
        sizes = [image.size for image in images]
        with self._on_own_stream():
            staged = torch.empty(sum(sizes), dtype=torch.uint8, pin_memory=True)
            np.concatenate([image.ravel() for image in images], out=staged.numpy())
            parts = staged.to(self.device, non_blocking=True).split(sizes)
        return [part.view(image.shape) for part, image in zip(parts, images, strict=True)]

    def download(self, *outputs: Tensor) -> list[np.ndarray]:
        with self._on_own_stream():
            staged = [torch.empty(each.shape, dtype=each.dtype, pin_memory=True) for each in outputs]
            for target, output in zip(staged, outputs, strict=True):
                target.copy_(output, non_blocking=True)
            arrived = self._stream.record_event()
        arrived.synchronize()
        return [each.numpy() for each in staged]

    def specialise(self, module: nn.Module, example: Sequence[Tensor], beside: bool) -> Graph:
        resident = copy.deepcopy(module).to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        captured = self._capture(resident, example)

        def run(*inputs: Tensor) -> list[Tensor]:
            with self._on_own_stream():
                return captured.replay(inputs)

        return run

    def _capture(self, module: nn.Module, inputs: Sequence[Tensor]) -> _Captured:
        precision = without_tf32() if self._exact else torch.autocast("cuda", torch.float16, cache_enabled=False)
        with _CAPTURING, self._on_own_stream(), tuned_convolutions(), precision:
            for _ in range(_WARM_UP_CALLS):
                module(*inputs)
            # An earlier graph that is collected in the middle of a capture spoils it.
            gc.collect()
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=self._capture_stream, capture_error_mode="thread_local"):
                outputs = module(*inputs)
        return _Captured(graph, module, inputs, outputs)


class _Captured:
    """A graph, with the weights and buffers whose addresses it holds."""

    def __init__(
        self, graph: torch.cuda.CUDAGraph, module: nn.Module, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
    ) -> None:
        self._graph, self._module, self._inputs, self._outputs = graph, module, inputs, outputs

    def replay(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        for buffer, value in zip(self._inputs, inputs, strict=True):
            buffer.copy_(value, non_blocking=True)
        self._graph.replay()
        return [each.clone() for each in self._outputs]
