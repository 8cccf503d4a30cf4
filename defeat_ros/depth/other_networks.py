"""Depth networks of others, for `depth.network`: any depth model of `transformers`, or an ONNX file.

Each answers with a map that is depth or its inverse, up to a scale and a shift.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import PIL.Image
import torch
from torch import Tensor, nn

from defeat_ros.errors import ModelError, one_line
from defeat_ros.geometry.camera import Size
from defeat_ros.geometry.images import resize, size_of, size_with_area
from defeat_ros.networks.dinov2 import DEVIATION, MEAN, PATCH
from defeat_ros.runtime.base import Runtime

OtherNetwork = Callable[[np.ndarray], np.ndarray]
"""An upright (H, W, 3) uint8 RGB image to an (h, w) float32 map of the same view."""
_USUAL_PIXELS = 518 * 686
"""The area of Depth Anything's input, for a network that leaves the size open."""


def load_other_network(name: str, runtime: Runtime) -> OtherNetwork:
    """A hub name, a folder, or an ONNX file."""
    path = Path(name).expanduser()
    if path.suffix.lower() == ".onnx" or path.is_file():
        return _from_onnx(path)
    return _from_transformers(str(path) if path.exists() else name, runtime)


def _usual_input(rgb: np.ndarray, size: Size | None = None) -> np.ndarray:
    """(1, 3, H, W), normalised as for ImageNet."""
    resized = resize(rgb, size or size_with_area(size_of(rgb), _USUAL_PIXELS, PATCH))
    return np.ascontiguousarray(((resized / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None], np.float32)


def _from_onnx(path: Path) -> OtherNetwork:
    from defeat_ros.runtime.cpu import compile_onnx

    try:
        compiled = compile_onnx(path)
    except RuntimeError as error:
        raise ModelError(f"{path} is missing, or is no ONNX file that OpenVINO can run") from error
    shape = compiled.inputs[0].partial_shape
    if len(compiled.inputs) > 1 or len(shape) != 4 or (shape[1].is_static and shape[1].get_length() != 3):
        shapes = ", ".join(str(each.partial_shape) for each in compiled.inputs)
        raise ModelError(f"{path} must take one image of shape (1, 3, H, W), but takes {shapes}")
    size = (shape[3].get_length(), shape[2].get_length()) if shape[2].is_static and shape[3].is_static else None

    def run(rgb: np.ndarray) -> np.ndarray:
        answer = np.squeeze(compiled(_usual_input(rgb, size))[0])
        if answer.ndim != 2:
            raise ModelError(f"the first output of {path} must be one depth map, but has the shape {answer.shape}")
        return answer.astype(np.float32)

    return run


class _Prediction(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixel_values: Tensor) -> tuple[Tensor, ...]:
        return (self.model(pixel_values=pixel_values).predicted_depth[0].float(),)


def _from_transformers(name: str, runtime: Runtime) -> OtherNetwork:
    from transformers import AutoModelForDepthEstimation

    try:
        model = AutoModelForDepthEstimation.from_pretrained(name, trust_remote_code=False, dtype=torch.float32)
    except (OSError, ValueError) as error:
        raise ModelError(f"depth.network '{name}' is no depth model that can be loaded: {one_line(error)}") from error
    graph, prepare = runtime.compile(_Prediction(model)), _preprocessing(name)

    def run(rgb: np.ndarray) -> np.ndarray:
        return runtime.download(*graph(torch.from_numpy(prepare(rgb)).to(runtime.device)))[0]

    return run


def _preprocessing(name: str) -> Callable[[np.ndarray], np.ndarray]:
    """As the model's `preprocessor_config.json` has it, but with no padding or cropping, so that the view stays."""
    from transformers import ImageProcessingMixin

    try:
        config = ImageProcessingMixin.get_image_processor_dict(name)[0]
    except OSError:
        return _usual_input
    return functools.partial(_configured_input, config=config)


def _configured_input(rgb: np.ndarray, config: dict) -> np.ndarray:
    size = config.get("size") or {"width": rgb.shape[1], "height": rgb.shape[0]}
    width, height = (size, size) if isinstance(size, int) else (size["width"], size["height"])
    if config.get("keep_aspect_ratio") or "size_divisor" in config:
        gain = max(width / rgb.shape[1], height / rgb.shape[0])
        # ZoeDepth's processor saves a default of 1/32.
        multiple = math.ceil(config.get("size_divisor") or config.get("ensure_multiple_of", 1))
        width, height = (max(1, round(side * gain / multiple)) * multiple for side in size_of(rgb))
    resampling = config.get("resample", PIL.Image.Resampling.BICUBIC)
    image = np.asarray(PIL.Image.fromarray(rgb).resize((width, height), resampling)) / 255
    if config.get("do_normalize"):
        image = (image - config["image_mean"]) / config["image_std"]
    return np.ascontiguousarray(image.transpose(2, 0, 1)[None], np.float32)
