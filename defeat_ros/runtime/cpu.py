"""The CPU runtime: OpenVINO, fed with a trace of the PyTorch module."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from defeat_ros.runtime.base import Graph, Runtime

# OpenVINO reports every import and conversion to an analytics service, unless this module is missing.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
import openvino  # noqa: E402


class CpuRuntime(Runtime):
    def __init__(self, exact: bool) -> None:
        self.device = torch.device("cpu")
        self._core = openvino.Core()
        # Left alone, OpenVINO takes bf16 only where the CPU has it. On Arm it would take f16,
        # whose range the sums over a whole image exceed.
        brain_float = not exact and self._core.get_property("CPU", "INFERENCE_PRECISION_HINT") == openvino.Type.bf16
        precision = "bf16" if brain_float else "f32"
        self._config = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": precision,
            "ENABLE_CPU_PINNING": False,
        }
        self.description = f"cpu (OpenVINO, {precision})"

    def upload(self, *images: np.ndarray) -> list[Tensor]:
        return [torch.from_numpy(np.require(image, requirements=["C", "W"])) for image in images]

    def specialise(self, module: nn.Module, example: Sequence[Tensor]) -> Graph:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The tracer warns that shapes become constants, which is the aim.
            traced = torch.jit.trace(module, tuple(example), check_trace=False)
            shapes = [list(each.shape) for each in example]
            converted = openvino.convert_model(traced, example_input=tuple(example), input=shapes)
        request = self._core.compile_model(converted, "CPU", self._config).create_infer_request()

        def run(*inputs: Tensor) -> list[Tensor]:
            outputs = request.infer([each.numpy() for each in inputs], share_inputs=True)
            return [torch.from_numpy(each) for each in outputs.to_tuple()]

        return run
