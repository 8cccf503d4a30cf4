"""What can be known of the CUDA runtime without a card: its choices, and the order of its calls."""

import contextlib
import gc
import json
import os
import subprocess
import sys
import weakref
from pathlib import Path
from unittest import mock

import pytest
import torch
from torch import nn
from torch.backends import cuda, cudnn

from defeat_ros.cli import bench
from defeat_ros.cli.main import main
from defeat_ros.errors import SettingsError
from defeat_ros.runtime import devices as runtime
from defeat_ros.runtime.cuda import CudaRuntime
from defeat_ros.runtime.cuda_flags import tuned_convolutions, without_tf32

ROOT = Path(__file__).parents[1]


@pytest.fixture
def kernel(monkeypatch):
    """Two cards, of which the second is current. Gives what runs a kernel on them."""
    for name, value in {"is_available": True, "device_count": 2, "current_device": 1}.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    runtime._run_a_kernel(torch.device("cpu"))
    monkeypatch.setattr(runtime, "_run_a_kernel", mock.Mock())
    return runtime._run_a_kernel


@pytest.mark.parametrize(("name", "index"), [("auto", 1), ("cuda", 1), ("cuda:0", 0)])
def test_a_gpu_has_an_index_and_has_run_a_kernel(kernel, name, index):
    assert runtime.choose_device(name) == torch.device("cuda", index)
    kernel.assert_called_once_with(torch.device("cuda", index))


def test_a_card_that_runs_no_kernel_is_not_trusted(kernel, caplog):
    kernel.side_effect = RuntimeError("CUDA error: no kernel image is available for execution on the device")
    assert runtime.choose_device("auto") == torch.device("cpu") and "no kernel image" in caplog.text
    with pytest.raises(SettingsError, match=r"device is cuda, but .*no kernel image"):
        runtime.choose_device("cuda")


@pytest.mark.skipif(not hasattr(cudnn, "conv"), reason="needs PyTorch 2.9")
@pytest.mark.parametrize("callers", [("ieee", "tf32"), ("tf32", "none")])
def test_the_switches_work_after_a_caller_has_set_fp32_precision(callers):
    before = cudnn.conv.fp32_precision, cuda.matmul.fp32_precision
    cudnn.conv.fp32_precision, cuda.matmul.fp32_precision = callers
    try:
        with tuned_convolutions(), without_tf32():
            assert cudnn.benchmark and "tf32" not in (cudnn.conv.fp32_precision, cuda.matmul.fp32_precision)
        assert not cudnn.benchmark and (cudnn.conv.fp32_precision, cuda.matmul.fp32_precision) == callers
    finally:
        cudnn.conv.fp32_precision, cuda.matmul.fp32_precision = before


class Streams:
    """Stands in for `torch.cuda`, and knows which stream is current."""

    def __init__(self):
        self.callers = self.current = mock.Mock()
        self.Stream = lambda device, priority: mock.Mock(priority=priority)
        self.current_stream = lambda device: self.current
        self.device = lambda device: contextlib.nullcontext()
        self.get_device_name = str
        self.graph = lambda graph, stream, **_: self.stream(stream)
        self.CUDAGraph = lambda: mock.Mock(replay=lambda: self.replayed.append(self.current))
        self.replayed = []

    @contextlib.contextmanager
    def stream(self, stream):
        before, self.current = self.current, stream
        yield
        self.current = before


def test_a_graph_is_captured_apart_and_without_garbage_then_replayed_on_our_stream(monkeypatch):
    calls = []

    class Witness(nn.Module):
        def forward(self, x):
            calls.append((streams.current, garbage() is not None))
            return (x,)

    cycle = Witness()
    cycle.itself, garbage = [cycle], weakref.ref(cycle)
    gc.collect()  # It is now among the old objects, which Python seldom looks at.
    del cycle
    monkeypatch.setattr(torch, "cuda", streams := Streams())
    CudaRuntime(torch.device("cpu"), exact=True).compile(Witness())(torch.zeros(1))

    (ours,), (capturing, had_garbage) = streams.replayed, calls[-1]
    assert ours is not streams.callers and ours.priority != capturing.priority and not had_garbage
    assert [stream for stream, _ in calls[:-1]] == [ours] * 3
    ours.wait_stream.assert_called_with(streams.callers)
    streams.callers.wait_stream.assert_called_with(ours)


def test_bench_keeps_its_timings_when_a_later_part_fails(monkeypatch, tmp_path):
    monkeypatch.setattr(bench, "time_python", lambda *_: {"mean_ms": 7.0})
    monkeypatch.setattr(bench, "time_defeat", mock.Mock(side_effect=RuntimeError("CUDA out of memory")))
    parts = ["--only", "python", "--only", "networks"]
    with pytest.raises(RuntimeError, match="out of memory"):
        main(["bench", *parts, "--frames", "5", "--size", "320x128", "--out", str(tmp_path / "out")])
    assert json.loads((tmp_path / "out/metrics.json").read_text())["python"] == {"mean_ms": 7.0}


def test_make_gpu_finishes_without_pydantic_or_rosbags(tmp_path):
    """On the CPU, and with one network of the three."""
    for name in ("Makefile", "tools", "train", "defeat_ros"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "bare.py").write_text(
        "import os, sys\n"
        "sys.modules.update(dict.fromkeys(['pydantic', 'rosbags', 'rclpy', 'lz4', 'kornia', 'numba']))\n"
        "if sys.argv[1] == '-c':\n"
        "    sys.exit(exec(sys.argv[2]))\n"
        "assert os.path.isfile('build/gpu/defeat_train/job.py') and 'build/gpu' in os.environ['PYTHONPATH']\n"
        "from defeat_ros.tools.benchmark import networks\n"
        "networks.GRAPHS = {'lite_disk': networks.GRAPHS['lite_disk']}\n"
        "networks.main(sys.argv[3:])\n"
    )
    command = ["make", "gpu", f"PYTHON={sys.executable} bare.py", "DEVICE=cpu"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "make wheels" in done.stdout, done.stderr
    figures = json.loads((tmp_path / "gpu_bench/networks.json").read_text())["lite_disk"]
    assert figures["ours_ms"] > 0 and figures["relative_error"] < 0.03
