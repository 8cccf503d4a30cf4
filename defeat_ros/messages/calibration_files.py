"""The calibration files that other tools write, each as the fields of CameraInfo."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

FORMS = (
    "camera_calibration (YAML or ost.txt), an echoed CameraInfo, OpenCV (YAML, XML or JSON), Kalibr, EuRoC, "
    "ORB-SLAM, stella_vslam, VINS and KITTI"
)
_NO_SIZE = (0, 0)
_Tree = Mapping[str, Any]
"""Its values are text, and its keys are lower case, without underscores."""


@dataclass(frozen=True)
class Stated:
    """What a file says of one camera, named as in CameraInfo. Zeros stand for what it does not say."""

    size: tuple[int, ...]
    model: str
    d: tuple[float, ...]
    k: tuple[float, ...]
    p: tuple[float, ...] = (0.0,) * 12
    r: tuple[float, ...] = (0.0,) * 9
    binning: tuple[int, ...] = (0, 0)
    roi: tuple[int, ...] = (0, 0, 0, 0)
    """x_offset, y_offset, width and height."""


def parse_calibration(content: bytes, image_topic: str) -> Stated:
    """Raises KeyError for a missing entry, and ValueError or a parser's error for the rest."""
    text = io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content), errors="replace").read()
    if re.search(r"^\s*camera matrix\s*$", text, re.MULTILINE):
        return _from_ost(text, image_topic)
    if rows := re.findall(r"(?m)^P(?:_rect_0)?\d: +(\d.*)$", text):
        return _from_kitti(text, rows)
    tree = _load_tree(text)
    if "cameramatrix" in tree or "k" in tree:
        return _from_matrices(tree)
    if "modeltype" in tree and "projectionparameters" in tree:
        return _from_vins(tree)
    if "camera.fx" in tree or "camera1.fx" in tree or "camera.model" in tree:
        return _from_orb_slam(tree, image_topic)
    if isinstance(tree.get("camera"), dict) and {"fx", "model"} & tree["camera"].keys():
        return _from_orb_slam({f"camera.{key}": value for key, value in tree["camera"].items()}, image_topic)
    if "intrinsics" in tree:
        return _from_kalibr(tree)
    if chain := {name: each for name, each in tree.items() if isinstance(each, dict) and "intrinsics" in each}:
        named = [((name, each.get("rostopic", "")), each) for name, each in chain.items()]
        return _from_kalibr(_choose(named, image_topic))
    raise ValueError("it is in no known form")


def _load_tree(text: str) -> _Tree:
    if "<opencv_storage>" in text:
        tree = _from_xml(ElementTree.fromstring(text.strip()))
    else:
        # Every value stays text, so that OpenCV's tags and numbers such as 1e-05 need no special case.
        documents = yaml.load_all(re.sub(r"(?m)^\s*%YAML.*", "", text), yaml.BaseLoader)
        tree = next(filter(None, documents), None)
    return _with_plain_keys(tree) if isinstance(tree, dict) else {}


def _from_xml(element: ElementTree.Element) -> Any:
    return {child.tag: _from_xml(child) for child in element} if len(element) else (element.text or "").strip(' \n"')


def _with_plain_keys(tree: Any) -> Any:
    """Programs differ in writing `camera_matrix`, `Camera_Matrix` or `cameraMatrix`."""
    if not isinstance(tree, dict):
        return tree
    return {key.lower().replace("_", ""): _with_plain_keys(value) for key, value in tree.items()}


def _numbers(value: Any, count: int | None = None) -> tuple[float, ...]:
    """Of a list, nested lists, a text, or a matrix with its `data`."""
    value = value["data"] if isinstance(value, dict) else value
    numbers = tuple(np.array(value.split() if isinstance(value, str) else value, float).ravel().tolist())
    if count is not None and len(numbers) != count:
        raise ValueError(f"expected {count} numbers, got {len(numbers)}: {list(numbers)}")
    return numbers


def _whole(*values: Any) -> tuple[int, ...]:
    return tuple(round(float(each)) for each in values)


def _matrix(fx: Any, fy: Any, cx: Any, cy: Any) -> tuple[float, ...]:
    return _numbers([fx, 0, cx, 0, fy, cy, 0, 0, 1])


def _first(tree: _Tree, *keys: str, default: Any) -> Any:
    return next((tree[key] for key in keys if key in tree), default)


def _choose(cameras: Sequence[tuple[tuple[str, ...], Any]], image_topic: str) -> Any:
    """Of cameras, each with its names, the one that the topic names: as a whole if possible, or else by a word."""
    if len(cameras) == 1:
        return cameras[0][1]
    topic = image_topic.strip("/")
    for wanted in ({topic}, set(topic.split("/")), set(re.split(r"[/_]", topic))):
        found = [camera for names, camera in cameras if wanted & {name.strip("/") for name in names if name}]
        if len(found) == 1:
            return found[0]
    choices = ", ".join(names[-1] or names[0] for names, _ in cameras)
    raise ValueError(f"it holds several cameras, so camera.topic must name one of: {choices}")


def _unnamed_model(d: tuple[float, ...]) -> str:
    """OpenCV's usual model has five coefficients or more, and its fisheye four, but four may be either."""
    if len(d) == 4 and any(d):
        raise ValueError(
            "its four distortion coefficients may be a fisheye's or not: "
            "state distortion_model as equidistant or plumb_bob, in camera_calibration's YAML form"
        )
    return ""


def _from_matrices(tree: _Tree) -> Stated:
    """camera_calibration's YAML, OpenCV's samples, and CameraInfo as `topic echo` prints it."""
    lenses = [key for key in tree if key == "d" or (key.startswith("dist") and "model" not in key)]
    d = _numbers(tree[lenses[0]]) if lenses else ()
    is_fisheye = tree.get("fisheyemodel", "").lower() in ("1", "true")
    model = "equidistant" if is_fisheye else tree.get("distortionmodel", "plumb_bob" * ("fisheyemodel" in tree))
    size = _first(tree, "imagewidth", "width", default=0), _first(tree, "imageheight", "height", default=0)
    roi = tree.get("roi", {})
    return Stated(
        _whole(*_numbers(_first(tree, "cameraresolution", "imagesize", "resolution", default=size), 2)),
        model or _unnamed_model(d),
        d,
        _numbers(_first(tree, "cameramatrix", "k", default=()), 9),
        _numbers(_first(tree, "projectionmatrix", "p", default=Stated.p), 12),
        _numbers(_first(tree, "rectificationmatrix", "r", default=Stated.r), 9),
        _whole(tree.get("binningx", 0), tree.get("binningy", 0)),
        _whole(*(roi.get(key, 0) for key in ("xoffset", "yoffset", "width", "height"))),
    )


def _from_ost(text: str, image_topic: str) -> Stated:
    """Each entry is a line of words with lines of numbers below. A stereo pair's file has two of everything."""
    cameras = []
    for part in re.sub(r"#.*", "", text).split("[image]")[1:]:
        entries = dict(re.findall(r"(?m)^\s*([a-z][a-z ]*[a-z])\s*\n([-+.\deE\s]+?)\s*(?=^\s*[a-z\[]|\Z)", part))
        name = re.search(r"\[(?:.*/)?(.*)\]", part)
        cameras.append(((name[1] if name else "",), entries))
    entries = _choose(cameras, image_topic) if cameras else {}
    d = _numbers(entries["distortion"])
    return Stated(
        _whole(entries["width"], entries["height"]),
        _unnamed_model(d),
        d,
        _numbers(entries["camera matrix"], 9),
        _numbers(entries.get("projection", Stated.p), 12),
        _numbers(entries.get("rectification", Stated.r), 9),
    )


def _from_kitti(text: str, rows: list[str]) -> Stated:
    """KITTI's rectified cameras share their intrinsics, and differ only in where they are."""
    matrices = {tuple(np.reshape(_numbers(row, 12), (3, 4))[:, :3].ravel().tolist()) for row in rows}
    if len(matrices) > 1:
        raise ValueError("its cameras differ: keep only the line of the one that took the images")
    stated, size = Stated(_NO_SIZE, "", (), matrices.pop()), re.search(r"S_rect_0\d:(.*)", text)
    return replace(stated, size=_whole(*_numbers(size[1], 2))) if size else stated


def _from_kalibr(camera: _Tree) -> Stated:
    """EuRoC's sensor.yaml is of this form too."""
    if camera.get("cameramodel", "pinhole").lower() != "pinhole":
        raise ValueError(f"the camera model '{camera['cameramodel']}' is not supported, only pinhole")
    return Stated(
        _whole(*_numbers(camera["resolution"], 2)),
        camera["distortionmodel"],
        _numbers(camera["distortioncoeffs" if "distortioncoeffs" in camera else "distortioncoefficients"]),
        _matrix(*_numbers(camera["intrinsics"], 4)),
    )


def _from_orb_slam(tree: _Tree, image_topic: str) -> Stated:
    """stella_vslam's differs only in some names."""
    model = _first(tree, "camera.type", "camera.model", default="pinhole")
    is_fisheye = model.lower() in ("kannalabrandt8", "fisheye")
    if not is_fisheye and model.lower() not in ("pinhole", "perspective", "rectified"):
        raise ValueError(f"the camera model '{model}' is not supported, only pinhole and fisheye ones")
    prefix = "camera1" if "camera1.fx" in tree else "camera"
    if "camera2.fx" in tree:
        prefix = _choose([(("cam0", "left"), prefix), (("cam1", "right"), "camera2")], image_topic)
    names = ("k1", "k2", "k3", "k4") if is_fisheye else ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
    return Stated(
        _whole(
            _first(tree, "camera.width", "camera.cols", default=0),
            _first(tree, "camera.height", "camera.rows", default=0),
        ),
        "equidistant" if is_fisheye else "rational_polynomial",
        () if model.lower() == "rectified" else _numbers([tree.get(f"{prefix}.{name}", 0) for name in names]),
        _matrix(*(tree[f"{prefix}.{name}"] for name in ("fx", "fy", "cx", "cy"))),
    )


def _from_vins(tree: _Tree) -> Stated:
    values = {**tree.get("distortionparameters", {}), **tree["projectionparameters"]}
    size, model = _whole(tree["imagewidth"], tree["imageheight"]), tree["modeltype"].upper()
    if model == "KANNALA_BRANDT":
        d = _numbers([values[name] for name in ("k2", "k3", "k4", "k5")])
        return Stated(size, "equidistant", d, _matrix(*(values[name] for name in ("mu", "mv", "u0", "v0"))))
    if model not in ("PINHOLE", "PINHOLE_FULL"):
        raise ValueError(f"the camera model '{model}' is not supported, only PINHOLE and KANNALA_BRANDT")
    d = _numbers([values.get(name, 0) for name in ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")])
    return Stated(size, "rational_polynomial", d, _matrix(*(values[name] for name in ("fx", "fy", "cx", "cy"))))
