"""The CUDA runtime: half precision, channels-last and CUDA graphs."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from defeat_ros.runtime.base import Graph, Runtime


class CudaRuntime(Runtime):
    def __init__(self, device: torch.device, exact: bool) -> None:
        self.device, self._exact = device, exact
        self.description = f"{device} ({torch.cuda.get_device_name(device)}, {'fp32' if exact else 'fp16'})"

    def upload(self, *images: np.ndarray) -> list[Tensor]:
        sizes = [image.size for image in images]
        staged = torch.empty(sum(sizes), dtype=torch.uint8, pin_memory=True)
        np.concatenate([image.ravel() for image in images], out=staged.numpy())
        parts = staged.to(self.device, non_blocking=True).split(sizes)
        return [part.view(image.shape) for part, image in zip(parts, images, strict=True)]

    def download(self, *outputs: Tensor) -> list[np.ndarray]:
        staged = [torch.empty(each.shape, dtype=each.dtype, pin_memory=True) for each in outputs]
        for target, output in zip(staged, outputs, strict=True):
            target.copy_(output, non_blocking=True)
        torch.cuda.current_stream(self.device).record_event().synchronize()
        return [each.numpy() for each in staged]

    def specialise(self, module: nn.Module, example: Sequence[Tensor], beside: bool) -> Graph:
        resident = copy.deepcopy(module).to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        graph = torch.cuda.CUDAGraph()
        with (
            torch.cuda.device(self.device),
            torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=not self._exact),
            torch.autocast("cuda", torch.float16, enabled=not self._exact, cache_enabled=False),
        ):
            # cuDNN picks its algorithms in the first calls, which a capture must not contain.
            warm_up = torch.cuda.Stream()
            warm_up.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(warm_up):
                for _ in range(3):
                    resident(*example)
            torch.cuda.current_stream().wait_stream(warm_up)
            with torch.cuda.graph(graph, stream=warm_up, capture_error_mode="thread_local"):
                outputs = resident(*example)
        return _Replay(graph, resident, example, outputs)


class _Replay:
    """A captured graph, with the weights and buffers whose addresses it holds."""

    def __init__(
        self, graph: torch.cuda.CUDAGraph, module: nn.Module, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
    ) -> None:
        self._graph, self._module, self._inputs, self._outputs = graph, module, inputs, outputs

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        with torch.cuda.device(self._inputs[0].device):
            for buffer, value in zip(self._inputs, inputs, strict=True):
                buffer.copy_(value, non_blocking=True)
            self._graph.replay()
            return [each.clone() for each in self._outputs]
