"""Model folders: `model.json`, and the weights of the keypoints, DeFeat-Net and the depth network."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, Field, ValidationError
from torch import nn

from defeat_ros.errors import ModelError, one_line
from defeat_ros.geometry.camera import Camera, Size
from defeat_ros.geometry.images import MIN_SIDE, size_with_area
from defeat_ros.networks import checkpoints, hub
from defeat_ros.networks.defeat_net import DeFeatNet
from defeat_ros.networks.depth_net import BaseDepth, DepthNet, LiteDepth
from defeat_ros.networks.disk import Disk
from defeat_ros.networks.keypoint_net import KeypointNet
from defeat_ros.networks.lite_defeat import LiteDeFeat
from defeat_ros.networks.lite_disk import LiteDisk
from defeat_ros.networks.paper_defeat import PaperDeFeat, PaperOptions
from defeat_ros.networks.weight_files import read_weights, write_weights
from defeat_ros.runtime.files import write_whole

log = logging.getLogger(__name__)
SHIPPED = Path(__file__).parent.parent / "weights"
SHIPPED_NAMES = ("auto", "base", "lite")
_PATIENCE = 1.5
"""Seconds that `auto` waits for the hub to answer."""
Architecture = Literal["lite", "paper"]
Side = Annotated[int, Field(ge=MIN_SIDE, le=2048)]
Net = TypeVar("Net", bound=nn.Module)


class Card(BaseModel, frozen=True, extra="forbid"):
    """The content of `model.json`."""

    format_version: Literal[1, 2] = 2
    architecture: Architecture = "lite"
    keypoint_architecture: Architecture = "lite"
    depth_architecture: Literal["base", "lite"] | None = None
    paper_options: PaperOptions | None = None
    input_size: tuple[Side, Side] = (480, 144)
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
    """DeFeat-Net, the depth network and their card. Keypoint weights are chosen apart."""

    card: Card
    net: DeFeatNet
    depth_net: DepthNet | None = None
    """Without one, DeFeat-Net's own DispNet gives the depth."""

    def input_size(self, image: Size) -> Size:
        width, height = self.card.input_size
        return (
            size_with_area(image, width * height, self.net.side_multiple) if self.card.keep_aspect else (width, height)
        )


def _locate(name: str | Path) -> Path:
    path = SHIPPED if name in SHIPPED_NAMES else Path(name).expanduser()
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


def _filled(net: Net, path: Path) -> Net:
    checkpoints.fill(net, read_weights(path), path)
    return net


def depth_file(folder: Path, architecture: str) -> Path:
    return folder / f"depth_{architecture}.safetensors"


def read_depth_net(folder: Path, architecture: str) -> DepthNet:
    if architecture == "lite":
        return _filled(LiteDepth(), depth_file(folder, architecture))
    net = BaseDepth(checkpoints.read_dinov2())
    _filled(net.stored(), depth_file(folder, architecture))
    return net.eval()


def load_model(name: str | Path) -> Model:
    """`auto`, `base`, `lite`, a model folder, or a checkpoint of the DeFeat-Net authors."""
    if name == "auto":
        try:
            hub.check_reachable(hub.DINOV2, _PATIENCE)
            return load_model("base")
        except hub.Unreachable as error:
            log.warning("Using the model `lite`: %s. For `base`, %s", error, hub.HOW_TO_GET_BASE)
            return load_model("lite")
    path = _locate(name)
    if path.is_file():
        net, options = checkpoints.read_defeat(path)
        return Model(Card(architecture="paper", paper_options=options, input_size=(480, 352), keep_aspect=False), net)
    card = _read_card(path)
    if name == "base":
        card = card.model_copy(update={"depth_architecture": "base"})
    depth_net = read_depth_net(path, card.depth_architecture) if card.depth_architecture else None
    return Model(card, _filled(card.new_defeat_net(), path / "defeat.safetensors"), depth_net)


def load_keypoint_net(name: str | Path) -> KeypointNet:
    """`lite`, `disk-depth`, `disk-epipolar`, a model folder, or a checkpoint of the DISK authors."""
    path = hub.fetch(hub.DISK[str(name)]) if name in hub.DISK else _locate(name)
    if path.is_file():
        return checkpoints.read_disk(path)
    return _filled(_read_card(path).new_keypoint_net(), path / "keypoints.safetensors")


def save_depth_net(folder: Path, net: DepthNet) -> None:
    write_weights(depth_file(folder, net.architecture), net.stored().state_dict(), half=True)


def save_model(folder: Path, model: Model, keypoint_net: KeypointNet) -> None:
    """The card goes last, so that a folder with a card is whole."""
    write_weights(folder / "defeat.safetensors", model.net.state_dict())
    write_weights(folder / "keypoints.safetensors", keypoint_net.state_dict())
    if model.depth_net:
        save_depth_net(folder, model.depth_net)
    described = {
        "format_version": 2,
        "keypoint_architecture": keypoint_net.architecture,
        "depth_architecture": model.depth_net and model.depth_net.architecture,
    }
    write_whole(
        folder / "model.json", f"{model.card.model_copy(update=described).model_dump_json(indent=2)}\n".encode()
    )
