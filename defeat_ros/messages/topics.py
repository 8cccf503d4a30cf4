"""Finding the camera, its calibration and its robot's TF among topics, which are given as name and type."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Mapping

from defeat_ros.errors import InputError
from defeat_ros.messages.outputs import NAMESPACE, TOPICS
from defeat_ros.messages.store import CAMERA_INFO, CAMERA_TYPES, IMAGE, TF, Message, frame_name

Topics = Mapping[str, str]
_TRANSPORTS = ("compressed", "compressedDepth", "zstd", "ffmpeg", "foxglove")
"""image_transport puts each under the raw topic's name."""
_MEASUREMENTS = re.compile(r"^\s*(32[FS]|64F|16S)C|compressedDepth", re.IGNORECASE)
_ONE_WIDE_CHANNEL = re.compile(r"^\s*(16UC1|mono16)", re.IGNORECASE)


def without_transport(topic: str) -> str:
    base, _, last = topic.rpartition("/")
    return base if last in _TRANSPORTS else topic


def encoding_of(image: Message) -> str:
    return image.encoding if hasattr(image, "encoding") else image.format


def without_our_outputs(topics: Topics) -> dict[str, str]:
    """For a bag, which does not say who published what: ours are known by their names and types together."""
    ours: dict[str, set[str]] = {}
    for topic, kind in topics.items():
        for name, output in TOPICS.items():
            if topic.endswith(f"/{name}") and kind == output.kind:
                ours.setdefault(topic.removesuffix(f"/{name}"), set()).add(name)
    # Other programs use names such as depth/image and odom too.
    telling = {name for name in TOPICS if name.startswith(("preview/", "relative_depth/", "features/", "depth/color"))}
    return {
        topic: kind
        for topic, kind in topics.items()
        if not any(
            (space == NAMESPACE or names & telling) and topic.removeprefix(f"{space}/") in names
            for space, names in ours.items()
        )
    }


def image_streams(topics: Topics) -> list[str]:
    """One topic for each stream of images: its raw one, or else the first of its transports."""
    images = sorted((kind != IMAGE, name) for name, kind in topics.items() if kind in CAMERA_TYPES)
    streams: dict[str, str] = {}
    for is_packed, name in images:
        parent = posixpath.dirname(name)
        streams.setdefault(parent if is_packed and parent in streams else without_transport(name), name)
    return sorted(streams.values())


def named_image_topic(topics: Topics, wanted: str) -> str:
    images = sorted(name for name, kind in topics.items() if kind in CAMERA_TYPES)
    for suffix in ("", *(f"/{each}" for each in _TRANSPORTS)):
        for name in (wanted + suffix, f"/{wanted}{suffix}"):
            if name in images:
                return name
    raise InputError(f"there are no images on {wanted}; image topics: {', '.join(images) or 'none'}")


def only_camera(topics: Topics, encodings: Mapping[str, str]) -> str:
    """The one stream that is not depth. `encodings` has those of the streams that have been heard."""
    cameras = [name for name in image_streams(topics) if not _is_depth(name, encodings.get(name))]
    # 16UC1 is depth by REP 118, but some cameras send it too.
    cameras = [name for name in cameras if not encodings.get(name, "").upper().startswith("16UC1")] or cameras
    if not cameras:
        raise InputError(f"there is no camera topic among: {', '.join(sorted(topics)) or 'no topics'}")
    if len(cameras) > 1:
        raise InputError(f"there are several camera topics, choose one with camera.topic: {', '.join(cameras)}")
    return cameras[0]


def _is_depth(topic: str, encoding: str | None) -> bool:
    """The name decides only where the encoding cannot: 16 bits in one channel, or a topic that is silent."""
    if encoding is not None and not _ONE_WIDE_CHANNEL.search(encoding):
        return bool(_MEASUREMENTS.search(encoding))
    return "depth" in re.sub(r"depth_?cam|depthai", "", topic.lower())


def info_topic_beside(image_topic: str) -> str:
    raw = without_transport(image_topic)
    if raw.endswith("/image/data"):  # As in the bags of RealSense's own tools.
        return raw.removesuffix("image/data") + "info/camera_info"
    return posixpath.join(posixpath.dirname(raw), "camera_info")


def info_topics(topics: Topics) -> list[str]:
    return sorted(name for name, kind in topics.items() if kind == CAMERA_INFO)


def choose_info_topic(topics: Topics, infos: Mapping[str, Message], image_topic: str, image_frame: str) -> str:
    """The one beside the images, or one of their frame, or the only one if it is in a namespace above them.

    `infos` has a message of each CameraInfo topic that has been heard.
    """
    beside, frame = info_topic_beside(image_topic), frame_name(image_frame)
    of_frame = [name for name, info in infos.items() if frame and frame_name(info.header.frame_id) == frame]
    if beside in topics and (beside in of_frame or beside not in infos or not of_frame):
        return beside
    if beside in topics:
        # Two cameras may share a namespace. Farther off, a CameraInfo of the frame is rather that of a derived image.
        of_frame = [name for name in of_frame if posixpath.dirname(name) == posixpath.dirname(beside)]
    if of_frame:
        return _nearest(of_frame, infos, image_topic)
    taken = {info_topic_beside(name) for name in image_streams(topics)}
    free = [name for name in info_topics(topics) if name not in taken or _is_above(name, image_topic)]
    return free[0] if beside not in topics and len(free) == 1 and _is_above(free[0], image_topic) else beside


def _is_above(topic: str, image_topic: str) -> bool:
    return image_topic.startswith(posixpath.join(posixpath.dirname(topic), ""))


def _nearest(names: list[str], infos: Mapping[str, Message], image_topic: str) -> str:
    """The one whose name shares the most words with the images', as `left_info` does with `left_image`."""
    words = set(re.split(r"[/_]", image_topic))
    shared = {name: len(words & set(re.split(r"[/_]", name))) for name in names}
    nearest = sorted(name for name in names if shared[name] == max(shared.values()))
    if len({(*infos[name].k, *infos[name].d, *infos[name].p) for name in nearest}) > 1:
        raise InputError(
            f"several calibrations are of the camera's frame, choose one with camera.info_topic: {', '.join(nearest)}"
        )
    return nearest[0]


def tf_topics(topics: Topics, name: str, image_topic: str) -> list[str]:
    """The global `tf` or `tf_static`, as `name` says, and then the one in the namespace of the camera's robot."""
    every: Collection[str] = [each for each, kind in topics.items() if kind == TF and posixpath.basename(each) == name]
    namespaced = [each for each in every if each.lstrip("/") != name]
    above = [each for each in namespaced if _is_above(each, image_topic)]
    chosen = [max(above, key=len)] if above else namespaced if len(every) == 1 else []
    return [each for each in every if each not in namespaced] + chosen
