"""What makes a compiled network stale."""

import os
import shutil
import subprocess
import sys

import pytest
import torch
from torch import nn

from defeat_ros.runtime import cache


@pytest.fixture
def new_start():
    """Forgets the source that this process has read."""
    yield cache._source.cache_clear
    cache._source.cache_clear()


def test_a_change_to_any_file_of_the_package_is_a_new_entry(tmp_path, monkeypatch, new_start):
    monkeypatch.setattr(cache, "_PACKAGE", tmp_path)
    (tmp_path / "new").mkdir()
    entries = []
    for source in ("GAIN = 1", "GAIN = 2", "GAIN = 1"):
        (tmp_path / "new/helper.py").write_text(source)
        new_start()
        entries.append(cache.entry_for(nn.ReLU()))
    assert entries[0] == entries[2] != entries[1]


def test_a_change_to_a_network_from_elsewhere_is_a_new_entry(tmp_path, monkeypatch, new_start):
    (file := tmp_path / "their_network.py").write_text("import torch\nclass Net(torch.nn.Module): ...\n")
    monkeypatch.syspath_prepend(tmp_path)
    from their_network import Net

    before = cache.entry_for(nn.Sequential(Net()))
    file.write_text(file.read_text() + "GAIN = 2\n")
    new_start()
    assert cache.entry_for(nn.Sequential(Net())) != before


def test_state_that_no_checkpoint_holds_counts_too():
    def entry(gain=1, buffer=0, tensor=0):
        net = nn.Module()
        net._gain, net.table = gain, torch.zeros(5000).index_fill(0, torch.tensor(2500), tensor)
        net.register_buffer("offset", torch.tensor(buffer, dtype=torch.bfloat16), persistent=False)
        return cache.entry_for(net)

    assert len({entry(), entry(), entry(gain=2), entry(buffer=1), entry(tensor=1)}) == 4


def test_a_kernel_is_compiled_anew_when_one_that_it_calls_changes(tmp_path):
    shutil.copytree(cache._PACKAGE, tmp_path / "defeat_ros", ignore=shutil.ignore_patterns("weights", "__pycache__"))
    program = "import numpy, defeat_ros; print(defeat_ros.Camera(9, 9, 1, 1, 0, 0).bearings(numpy.zeros((1, 2)))[0, 2])"

    def forward():
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        return float(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment))

    assert forward() == pytest.approx(1)
    callee = tmp_path / "defeat_ros/geometry/vectors.py"
    callee.write_text(callee.read_text().replace("1 / math.sqrt", "2 / math.sqrt"))
    assert forward() == pytest.approx(2)
