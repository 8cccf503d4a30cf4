"""The authors' PyTorch checkpoints, read without running any code that they might hold."""

from __future__ import annotations

import re
import tarfile
import warnings
import zipfile
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from safetensors.torch import load_file
from torch import Tensor, nn

from defeat_ros.errors import ModelError, one_line
from defeat_ros.networks import dinov2, hub
from defeat_ros.networks.disk import Disk
from defeat_ros.networks.paper_defeat import PaperDeFeat, PaperOptions

_DISK_NAMES = [
    (r"^unet\.path_down\.0\.1\.3", "stem"),
    (r"^unet\.path_down\.(\d)\.1", lambda found: f"down.{int(found[1]) - 1}"),
    (r"^unet\.path_up\.3\.conv", "head"),
    (r"^unet\.path_up\.(\d)\.conv", r"up.\1"),
    (r"^(head|\w+\.\d)\.1\.", r"\1.gate."),
    (r"^(head|\w+\.\d)\.3\.", r"\1.conv."),
]
_DEFEAT_NAMES = [
    (r"^(depth_net\.decoder\.\d+)(\.conv)+", r"\1"),
    (r"\.layers\.", "."),
    (r"(\.block\d+)\.block(\d)", lambda found: f"{found[1]}.body.{int(found[2]) - 1}"),
    (r"\.block(\d+)", lambda found: f".{int(found[1]) - 1}"),
    (r"\.spp_module\.(\d)\.block", r".pyramid.\1"),
    (r"\.last_conv\.block", ".merge.0"),
    (r"\.last_conv\.conv", ".merge.1"),
]


def fill(net: nn.Module, weights: dict[str, Tensor], source: Path) -> None:
    """Give `net` every one of its weights, or refuse."""
    try:
        net.load_state_dict(weights)
    except RuntimeError as error:
        raise ModelError(f"{source} does not fit its architecture: {one_line(error)}") from error
    if not all(weight.isfinite().all() for weight in weights.values()):
        raise ModelError(f"{source} is damaged: it holds weights that are not finite")
    net.eval()


def load_without_code(path: Path) -> Any:
    """Before 2.6, PyTorch would run the code in a tar or TorchScript file even when asked for weights only."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            can_hold_code = any(name.endswith("constants.pkl") for name in archive.namelist())
    else:
        can_hold_code = tarfile.is_tarfile(path)
    if can_hold_code:
        raise ValueError("it is of a kind that can hold code")
    return torch.load(path, map_location="cpu", weights_only=True)


def _section(path: Path, keys: tuple[str, ...], kind: str) -> dict[str, Any]:
    try:
        with torch.serialization.safe_globals([range]), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            content = load_without_code(path)
    except Exception as error:  # The unpickler raises whatever the damaged bytes lead it to.
        raise ModelError(f"{path} is damaged, or holds more than weights and plain values") from error
    for key in keys:
        if isinstance(content, dict) and isinstance(content.get(key), dict):
            return content[key]
    raise ModelError(f"{path} is not a {kind} checkpoint: it has no '{keys[0]}' entry")


def _renamed(section: dict[str, Any], rules: list[Any]) -> dict[str, Tensor]:
    weights = {}
    for name, value in section.items():
        if isinstance(value, Tensor) and ".encoder.fc." not in name:
            for pattern, replacement in rules:
                name = re.sub(pattern, replacement, name)
            weights[name] = value
    return weights


def read_disk(path: Path) -> Disk:
    net = Disk()
    fill(net, _renamed(_section(path, ("extractor", "disk"), "DISK"), _DISK_NAMES), path)
    return net


def read_defeat(path: Path) -> tuple[PaperDeFeat, PaperOptions]:
    section = _section(path, ("model",), "DeFeat-Net")
    try:
        options = PaperOptions(
            **{key: section[key] for key in PaperOptions.model_fields if section.get(key) is not None}
        )
    except ValidationError as error:
        raise ModelError(f"{path} has settings that DeFeat-Net does not: {one_line(error)}") from error
    net = PaperDeFeat(options)
    fill(net, _renamed(section, _DEFEAT_NAMES), path)
    return net, options


def imagenet_resnet18() -> dict[str, Tensor]:
    return {name: value for name, value in load_file(hub.fetch(hub.RESNET18)).items() if not name.startswith("fc.")}


def start_from_imagenet(net: PaperDeFeat) -> None:
    """Both ResNet-18 encoders, as the paper starts them. PoseNet's first layer is shared out between its two frames."""
    weights = imagenet_resnet18()
    net.depth_net.encoder.load_state_dict(weights)
    net.pose_net.encoder.load_state_dict(weights | {"conv1.weight": weights["conv1.weight"].repeat(1, 2, 1, 1) / 2})


def read_dinov2() -> dinov2.Dinov2:
    weights = dinov2.from_published(load_file(hub.fetch(hub.DINOV2)))
    with torch.device("meta"):
        net = dinov2.Dinov2()
    net.load_state_dict(weights, assign=True)
    return net.eval()
