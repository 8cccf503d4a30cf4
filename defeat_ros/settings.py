"""The one tree of settings, from which ROS parameters, the YAML file, `--set` and the reference page derive."""

from __future__ import annotations

import difflib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, Field, ValidationError
from pydantic.fields import FieldInfo

from defeat_ros.errors import SettingsError, one_line


class _Group(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True):
    pass


class CameraSettings(_Group, frozen=True):
    topic: str = Field(default="", description="The image or video topic. Empty: the only camera there is.")
    info_topic: str = Field(
        default="", description="The CameraInfo topic. Empty: the one beside the image topic, or of the images' frame."
    )
    calibration: str = Field(default="", description="A calibration file, used instead of CameraInfo.")
    trust_calibration: bool = Field(
        default=False, description="Use a calibration that looks wrong, and take images of another size as resized."
    )
    axes: Literal["auto", "optical", "body"] = Field(
        default="auto", description="The axes of the frame that the images name. `auto`: as its name and TF show."
    )
    mask: str = Field(default="", description="A picture of the camera's view, black where the robot's own body shows.")
    rate: float = Field(
        default=10.0,
        ge=0.5,
        le=1000,
        description="Frames a second of an image folder or bare video stream that states no times.",
    )


class KeypointSettings(_Group, frozen=True):
    weights: str = Field(
        default="auto",
        description="`auto` (the model's own), `lite`, `disk-depth`, `disk-epipolar`, a model folder or a checkpoint.",
    )
    max: int = Field(default=2048, ge=1, le=16384, description="The most keypoints in a frame.")
    max_pixels: int = Field(
        default=500_000,
        ge=10_000,
        le=9_000_000,
        description="Larger frames are shrunk to this area for keypoints and odometry.",
    )


class DepthSettings(_Group, frozen=True):
    network: str = Field(
        default="", description="Empty: the model's own. Else a hub name, folder or ONNX file of another depth network."
    )
    max_range: float = Field(default=80.0, gt=0, le=10_000, description="Metric depth beyond this many metres is +Inf.")
    cloud_stride: int = Field(
        default=2, ge=1, le=32, description="The clouds take every n-th row and column of the depth."
    )
    scan_height: float = Field(
        default=1.5, gt=0, le=100, description="The scan holds obstacles up to this many metres above the ground."
    )


class OdometrySettings(_Group, frozen=True):
    method: Literal["refined", "posenet"] = Field(
        default="refined", description="`refined`: tracks and bundle adjustment. `posenet`: the network alone."
    )
    odom_frame: str = Field(default="defeat_odom", min_length=1, description="Our fixed frame.")
    base_frame: str = Field(
        default="", description="The frame whose motion is published. Empty: the root of the camera's fixed links."
    )
    publish_tf: bool = Field(default=True, description="Whether the pose also goes out on /tf.")


class ScaleSettings(_Group, frozen=True):
    camera_height: float = Field(
        default=0.0, ge=0, le=100, description="Metres from the ground to the camera. 0: unknown, or from TF."
    )
    footprint_frame: str = Field(
        default="base_footprint", description="A frame on the ground; TF then gives the camera's height."
    )
    wheel_topic: str = Field(default="", description="A nav_msgs/Odometry topic whose distances give metres.")


class Settings(_Group, frozen=True):
    model: str = Field(
        default="auto",
        min_length=1,
        description="`auto` (`base` if it can be had, else `lite`), `base`, `lite`, a model folder, or a checkpoint.",
    )
    device: str = Field(
        default="auto", pattern=r"^(auto|cpu|cuda|cuda:(0|[1-9]\d?))$", description="`auto`, `cpu`, `cuda` or `cuda:N`."
    )
    precision: Literal["auto", "fp32"] = Field(
        default="auto", description="`auto`: half precision where the hardware has it."
    )
    autostart: bool = Field(default=True, description="Whether a node configures and activates itself.")
    camera: CameraSettings = CameraSettings()
    keypoints: KeypointSettings = KeypointSettings()
    depth: DepthSettings = DepthSettings()
    odometry: OdometrySettings = OdometrySettings()
    scale: ScaleSettings = ScaleSettings()

    @property
    def keypoint_weights(self) -> str:
        if self.keypoints.weights != "auto":
            return self.keypoints.weights
        return "lite" if Path(self.model).expanduser().is_file() else self.model

    @property
    def level_frames(self) -> tuple[str, str]:
        """The frames that are named as having z up, the surest first."""
        return self.scale.footprint_frame, self.odometry.base_frame

    def changed(self, values: Mapping[str, Any]) -> Settings:
        """A copy with these values, by dotted name."""
        tree = self.model_dump()
        for name, value in values.items():
            if name not in FIELDS:
                # A name typed without its group is nearer to the last part than to any whole name.
                names = {known.rpartition(".")[2]: known for known in FIELDS} | {known: known for known in FIELDS}
                nearest = names[difflib.get_close_matches(name, names, n=1, cutoff=0)[0]]
                raise SettingsError(f"unknown setting '{name}': did you mean '{nearest}'?")
            if isinstance(value, bool) and FIELDS[name].annotation is not bool:
                raise SettingsError(f"{name} cannot be {value}: it takes {allowed(FIELDS[name])}")
            group, _, leaf = name.rpartition(".")
            (tree[group] if group else tree)[leaf] = FIELDS[name].default if value is None else value
        try:
            return Settings.model_validate(tree)
        except ValidationError as error:
            first = error.errors()[0]
            name = ".".join(map(str, first["loc"]))
            raise SettingsError(f"{name} cannot be {first['input']!r}: it takes {allowed(FIELDS[name])}") from error


def _fields(group: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in group.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from _fields(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name, field


FIELDS = dict(_fields(Settings))
"""Every setting, by dotted name."""
LIVE = ("keypoints.max", "depth.max_range", "depth.cloud_stride", "odometry.publish_tf", "scale.camera_height")
"""Those that may change between two frames."""


def limits(field: FieldInfo) -> dict[str, Any]:
    keys = "ge", "gt", "le", "pattern"
    return {key: getattr(rule, key) for rule in field.metadata for key in keys if hasattr(rule, key)}


def allowed(field: FieldInfo) -> str:
    """The values that a setting takes, in words."""
    rules = limits(field)
    if "le" in rules:
        kind = "a whole number" if field.annotation is int else "a number"
        lower = f"from {rules['ge']}" if "ge" in rules else f"above {rules['gt']}, up"
        return f"{kind} {lower} to {rules['le']}"
    if "pattern" in rules:
        return str(field.description).replace("`", "").rstrip(".")
    return " or ".join(getattr(field.annotation, "__args__", ())) or (
        "true or false" if field.annotation is bool else "text"
    )


def _flatten(tree: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        elif value is not None or f"{prefix}{key}" not in Settings.model_fields:
            yield f"{prefix}{key}", value


def read_values(path: Path) -> dict[str, Any]:
    """The settings in a YAML file, plain or in the layout of a ROS parameter file, by dotted name."""
    try:
        tree = yaml.safe_load(path.expanduser().read_bytes()) or {}
    except (OSError, yaml.YAMLError) as error:
        raise SettingsError(f"cannot read settings from {path}: {one_line(error)}") from error
    if not isinstance(tree, Mapping):
        raise SettingsError(f"{path} must hold 'name: value' lines")
    values: dict[str, Any] = {}
    for key, value in _flatten(tree):
        name = key.rpartition("ros__parameters.")[2]
        if values.setdefault(name, value) != value:
            raise SettingsError(f"{path} gives {name} two values: {values[name]!r} and {value!r}")
    return {name: value for name, value in values.items() if not is_ros_parameter(name)}


def is_ros_parameter(name: str) -> bool:
    """Whether every ROS node has this parameter, so that it is none of ours."""
    return name in ("use_sim_time", "start_type_description_service") or name.startswith("qos_overrides.")


def reference_table() -> str:
    """The Markdown table in docs/settings.md."""
    rows = [
        f"| `{name}` | `{json.dumps(field.default)}` | {allowed(field)} | {'yes' * (name in LIVE)} "
        f"| {field.description} |"
        for name, field in FIELDS.items()
    ]
    return "\n".join(["| Name | Default | Takes | Live | Meaning |", "| --- | --- | --- | --- | --- |", *rows])
