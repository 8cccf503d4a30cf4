"""Files from huggingface.co, each at a pinned revision and checked against its SHA-256.

Run as a module, it fetches the encoder of `base`.
"""

from __future__ import annotations

import hashlib
import sys
from concurrent.futures import Future
from pathlib import Path
from threading import Thread
from typing import NamedTuple

from defeat_ros.errors import ModelError, one_line

_PATIENCE = 30.0
"""Seconds for the hub to answer at all. The download itself may take as long as it needs."""


class Unreachable(ModelError):
    """The file is not in the cache, and the hub does not give it."""


class HubFile(NamedTuple):
    repository: str
    name: str
    revision: str
    sha256: str


DINOV2 = HubFile(
    "facebook/dinov2-small",
    "model.safetensors",
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
)
RESNET18 = HubFile(
    "timm/resnet18.a1_in1k",
    "model.safetensors",
    "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
)
DISK = {
    "disk-depth": HubFile(
        "kornia/disk", "depth-save.pth", "main", "9c2ee4ded238892dfa51569941372601e35e4a74aa6f84ea80053d2ab1c07abe"
    ),
    "disk-epipolar": HubFile(
        "kornia/disk", "epipolar-save.pth", "main", "6e0cf5df4abab1fddbf0b62325647c9a6f387453b28c4b986542b7dabda972ee"
    ),
}
HOW_TO_GET_BASE = f"run `{sys.executable} -m defeat_ros.networks.hub` once with a network"


def _cached(file: HubFile) -> str | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(file.repository, file.name, revision=file.revision)
    return found if isinstance(found, str) else None


def _unreachable(file: HubFile, error: Exception) -> Unreachable:
    return Unreachable(f"cannot download {file.name} from huggingface.co/{file.repository}: {one_line(error)}")


def check_reachable(file: HubFile, patience: float) -> None:
    """Raises unless it is cached, or the hub answers in time. A name look-up heeds no time-out, so a thread asks."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    answer = Future[object]()

    def ask() -> None:
        try:
            answer.set_result(get_hf_file_metadata(hf_hub_url(file.repository, file.name, revision=file.revision)))
        except Exception as error:  # Each release of the client has other errors for a missing network.
            answer.set_exception(error)

    if not _cached(file):
        Thread(target=ask, daemon=True).start()
        try:
            answer.result(patience)
        except Exception as error:
            raise _unreachable(file, error) from error


def fetch(file: HubFile) -> Path:
    """From the local cache, or else downloaded with a progress bar."""
    from huggingface_hub import hf_hub_download

    check_reachable(file, _PATIENCE)
    try:
        found = _cached(file) or hf_hub_download(file.repository, file.name, revision=file.revision)
    except Exception as error:
        raise _unreachable(file, error) from error
    path = Path(found)
    if hashlib.sha256(path.read_bytes()).hexdigest() != file.sha256:
        raise ModelError(f"{path.resolve()} is not the published file: its SHA-256 differs. Delete it and try again")
    return path


if __name__ == "__main__":
    try:
        print(f"The encoder of the model `base` is at {fetch(DINOV2)}")
    except Unreachable as unreachable:
        print(f"The model `lite` serves for now: {unreachable}. For `base`, {HOW_TO_GET_BASE}.")
    except ModelError as damage:
        sys.exit(str(damage))
