"""The standard message types, and their serialised form. Bags and DDS carry the same bytes."""

from __future__ import annotations

import functools
from typing import Any

Message = Any
"""An instance of one of the classes that `rosbags` generates."""

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
CLOUD = "sensor_msgs/msg/PointCloud2"
SCAN = "sensor_msgs/msg/LaserScan"
ODOMETRY = "nav_msgs/msg/Odometry"
PATH = "nav_msgs/msg/Path"
POSE = "geometry_msgs/msg/PoseStamped"
TF = "tf2_msgs/msg/TFMessage"
DIAGNOSTICS = "diagnostic_msgs/msg/DiagnosticArray"
FFMPEG_PACKET = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
COMPRESSED_VIDEO = "foxglove_msgs/msg/CompressedVideo"
CAMERA_TYPES = (IMAGE, COMPRESSED_IMAGE, FFMPEG_PACKET, COMPRESSED_VIDEO)

_VIDEO_FIELDS = {
    FFMPEG_PACKET: "std_msgs/Header header, int32 width, int32 height, string encoding, uint64 pts, uint8 flags, "
    "bool is_bigendian, uint8[] data",
    COMPRESSED_VIDEO: "builtin_interfaces/Time timestamp, string frame_id, uint8[] data, string format",
}


@functools.cache
def types() -> Any:
    """Imported on first use, so that videos and image folders need no `rosbags`."""
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    known = get_typestore(Stores.ROS2_JAZZY)
    for kind, fields in _VIDEO_FIELDS.items():
        known.register(get_types_from_msg(fields.replace(", ", "\n"), kind))
    return known


def make(kind: str, /, *values: Any, **fields: Any) -> Message:
    return types().types[kind](*values, **fields)


def header(stamp: int, frame_id: str) -> Message:
    return make("std_msgs/msg/Header", make("builtin_interfaces/msg/Time", *divmod(stamp, 10**9)), frame_id)


def header_of(message: Message) -> Message:
    """Foxglove's messages have the header's two fields, but no header."""
    if hasattr(message, "header"):
        return message.header
    return make("std_msgs/msg/Header", message.timestamp, message.frame_id)


def stamp_of(message: Message) -> int:
    stamp = header_of(message).stamp
    return stamp.sec * 10**9 + stamp.nanosec


def frame_name(name: str) -> str:
    """ROS 1 frames often begin with a slash, which tf2 refuses."""
    return name.lstrip("/")


def serialised_view(message: Message) -> memoryview:
    return types().serialize_cdr(message, message.__msgtype__)


def serialise(message: Message) -> bytes:
    return bytes(serialised_view(message))


def deserialise(data: bytes, kind: str) -> Message:
    return types().deserialize_cdr(data, kind)
