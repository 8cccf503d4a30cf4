"""The authors' PyTorch checkpoints, read without running any code that they might hold."""

from __future__ import annotations

import hashlib
import re
import warnings
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from safetensors.torch import load_file
from torch import Tensor, nn

from defeat_ros.errors import ModelError, one_line
from defeat_ros.networks.disk import Disk
from defeat_ros.networks.paper_defeat import PaperDeFeat, PaperOptions

DISK_ON_HUB = {"disk-depth": "depth-save.pth", "disk-epipolar": "epipolar-save.pth"}
_SHA256 = {
    "depth-save.pth": "9c2ee4ded238892dfa51569941372601e35e4a74aa6f84ea80053d2ab1c07abe",
    "epipolar-save.pth": "6e0cf5df4abab1fddbf0b62325647c9a6f387453b28c4b986542b7dabda972ee",
    "model.safetensors": "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
}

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


def _section(path: Path, keys: tuple[str, ...], kind: str) -> dict[str, Any]:
    try:
        with torch.serialization.safe_globals([range]), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            content = torch.load(path, map_location="cpu", weights_only=True)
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


def _download(repository: str, file: str) -> Path:
    """From huggingface.co, or from the local cache after the first time."""
    from huggingface_hub import hf_hub_download

    try:
        path = Path(hf_hub_download(repository, file))
    except OSError as error:
        raise ModelError(f"cannot download {file} from huggingface.co/{repository}: {one_line(error)}") from error
    if hashlib.sha256(path.read_bytes()).hexdigest() != _SHA256[file]:
        raise ModelError(f"{path} is not the published file: its SHA-256 differs. Delete it and try again")
    return path


def download_disk(name: str) -> Path:
    return _download("kornia/disk", DISK_ON_HUB[name])


def start_from_imagenet(net: PaperDeFeat) -> None:
    """Both ResNet-18 encoders, as the paper starts them. PoseNet's first layer is shared out between its two frames."""
    path = _download("timm/resnet18.a1_in1k", "model.safetensors")
    weights = {name: value for name, value in load_file(path).items() if not name.startswith("fc.")}
    fill(net.depth_net.encoder, weights, path)
    fill(net.pose_net.encoder, weights | {"conv1.weight": weights["conv1.weight"].repeat(1, 2, 1, 1) / 2}, path)
