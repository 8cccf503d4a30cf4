"""The CPU runtime: OpenVINO, fed with a trace of the PyTorch module."""

from __future__ import annotations

import io
import os
import re
import sys
import threading
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from defeat_ros.runtime import cache
from defeat_ros.runtime.base import Graph, Runtime

# OpenVINO reports every import and conversion to an analytics service, unless this module is missing.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
import openvino  # noqa: E402

_CAPS = "ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA", "OV_CPU_MAX_ISA"
_TRACING = threading.Lock()


class CpuRuntime(Runtime):
    def __init__(self, exact: bool) -> None:
        self.device = torch.device("cpu")
        self._core = openvino.Core()
        # Left alone, OpenVINO takes bf16 only where the CPU has it. On Arm it would take f16,
        # whose range the sums over a whole image exceed.
        brain_float = not exact and self._core.get_property("CPU", "INFERENCE_PRECISION_HINT") == openvino.Type.bf16
        # It overlooks a cap that is set on its kernels' library, and would then fail to compile.
        self._caps = [value.upper() for name, value in sorted(os.environ.items()) if name in _CAPS]
        capped = any(not re.search("BF16|FP16|AMX|AVX10|ALL|DEFAULT|^$", each) for each in self._caps)
        precision = "bf16" if brain_float and not capped else "f32"
        self._config = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": precision,
            "ENABLE_CPU_PINNING": False,
        }
        self.has_fast_integers = precision == "bf16"  # Every CPU that computes in bf16 has VNNI too.
        self.description = f"cpu (OpenVINO, {precision})"

    def upload(self, *images: np.ndarray) -> list[Tensor]:
        return [torch.from_numpy(np.require(image, requirements=["C", "W"])) for image in images]

    def download(self, *outputs: Tensor) -> list[np.ndarray]:
        return [each.numpy() for each in outputs]

    def specialise(self, module: nn.Module, example: Sequence[Tensor], beside: bool) -> Graph:
        cores = len(os.sched_getaffinity(0))
        config = self._config | {"INFERENCE_NUM_THREADS": max(1, cores - beside)}
        shapes = [list(each.shape) for each in example]
        machine = [self._core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
        entry = cache.entry_for(module, shapes, config, machine, self._caps, openvino.__version__)
        if stored := cache.read(entry):
            compiled = self._core.import_model(io.BytesIO(stored), "CPU", config)
        else:
            with _TRACING, warnings.catch_warnings():
                warnings.simplefilter("ignore")  # The tracer warns that shapes become constants, which is the aim.
                traced = torch.jit.trace(module, tuple(example), check_trace=False)
                converted = openvino.convert_model(traced, example_input=tuple(example), input=shapes)
            compiled = self._core.compile_model(converted, "CPU", config)
            compiled.export_model(content := io.BytesIO())
            cache.write(entry, content.getvalue())
        request = compiled.create_infer_request()

        def run(*inputs: Tensor) -> list[Tensor]:
            outputs = request.infer([each.numpy() for each in inputs], share_inputs=True)
            return [torch.from_numpy(each) for each in outputs.to_tuple()]

        return run


def compile_onnx(path: Path) -> openvino.CompiledModel:
    """In fp32."""
    return openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})


def run_onnx(path: Path, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
    """An ONNX file's outputs. Inputs that it does not have are left out."""
    compiled = compile_onnx(path)
    return list(compiled({each.any_name: inputs[each.any_name] for each in compiled.inputs}).to_tuple())
