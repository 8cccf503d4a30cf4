"""Model folders: `model.json`, `keypoints.safetensors` and `defeat.safetensors`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np
import safetensors.torch
from pydantic import BaseModel, Field, ValidationError
from torch import nn

from defeat_ros.errors import ModelError, one_line
from defeat_ros.files import write_whole
from defeat_ros.geometry.camera import Camera, Size
from defeat_ros.geometry.images import size_with_area
from defeat_ros.networks import checkpoints
from defeat_ros.networks.defeat_net import DeFeatNet
from defeat_ros.networks.disk import Disk
from defeat_ros.networks.keypoint_net import KeypointNet
from defeat_ros.networks.lite_defeat import LiteDeFeat
from defeat_ros.networks.lite_disk import LiteDisk
from defeat_ros.networks.paper_defeat import PaperDeFeat, PaperOptions

SHIPPED = Path(__file__).parent.parent / "weights"
Architecture = Literal["lite", "paper"]
Net = TypeVar("Net", bound=nn.Module)


class Card(BaseModel, frozen=True, extra="forbid"):
    """The content of `model.json`."""

    format_version: Literal[1] = 1
    architecture: Architecture = "lite"
    keypoint_architecture: Architecture = "lite"
    paper_options: PaperOptions | None = None
    input_size: tuple[int, int] = (480, 144)
    keep_aspect: bool = Field(default=True, description="Take only the area of `input_size`, and the camera's shape.")
    cameras: tuple[Camera, ...] = ()
    metric: bool = False

    def new_keypoint_net(self) -> KeypointNet:
        return LiteDisk() if self.keypoint_architecture == "lite" else Disk()

    def new_defeat_net(self) -> DeFeatNet:
        return LiteDeFeat() if self.architecture == "lite" else PaperDeFeat(self.paper_options or PaperOptions())

    def is_metric_for(self, camera: Camera) -> bool:
        """Learnt metres hold only for a lens that the model was trained with."""
        return self.metric and any(
            np.allclose(camera.resized(own.size).intrinsics, own.intrinsics, atol=0.02 * own.focal, rtol=0)
            for own in self.cameras
        )


@dataclass
class Model:
    """DeFeat-Net and its card. Keypoint weights are chosen apart."""

    card: Card
    net: DeFeatNet

    def input_size(self, image: Size) -> Size:
        width, height = self.card.input_size
        return (
            size_with_area(image, width * height, self.net.side_multiple) if self.card.keep_aspect else (width, height)
        )


def _locate(name: str | Path) -> Path:
    path = SHIPPED if name == "lite" else Path(name).expanduser()
    if not path.exists():
        raise ModelError(f"no model or weights at {path}")
    return path


def _read_card(folder: Path) -> Card:
    path = folder / "model.json"
    try:
        return Card.model_validate_json(path.read_bytes())
    except OSError as error:
        raise ModelError(f"{folder} is not a model folder: cannot read its model.json") from error
    except ValidationError as error:
        raise ModelError(f"{path} is damaged, or from a newer release: {one_line(error)}") from error


def _read_weights(net: Net, path: Path) -> Net:
    try:
        weights = safetensors.torch.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise ModelError(f"{path} is missing or damaged: {one_line(error)}") from error
    checkpoints.fill(net, weights, path)
    return net


def load_model(name: str | Path) -> Model:
    """`lite`, a model folder, or a checkpoint of the DeFeat-Net authors."""
    path = _locate(name)
    if path.is_file():
        net, options = checkpoints.read_defeat(path)
        return Model(Card(architecture="paper", paper_options=options, input_size=(480, 352), keep_aspect=False), net)
    card = _read_card(path)
    return Model(card, _read_weights(card.new_defeat_net(), path / "defeat.safetensors"))


def load_keypoint_net(name: str | Path) -> KeypointNet:
    """`lite`, `disk-depth`, `disk-epipolar`, a model folder, or a checkpoint of the DISK authors."""
    path = checkpoints.download_disk(str(name)) if name in checkpoints.DISK_ON_HUB else _locate(name)
    if path.is_file():
        return checkpoints.read_disk(path)
    return _read_weights(_read_card(path).new_keypoint_net(), path / "keypoints.safetensors")


def save_model(folder: Path, model: Model, keypoint_net: KeypointNet) -> None:
    """The card goes last, so that a folder with a card is whole."""
    for name, net in (("defeat", model.net), ("keypoints", keypoint_net)):
        weights = {key: value.detach().cpu().contiguous() for key, value in net.state_dict().items()}
        write_whole(folder / f"{name}.safetensors", safetensors.torch.save(weights))
    card = model.card.model_copy(update={"keypoint_architecture": keypoint_net.architecture})
    write_whole(folder / "model.json", f"{card.model_dump_json(indent=2)}\n".encode())
