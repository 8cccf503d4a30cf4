"""One camera's messages as frames, the same way live and from a bag."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from defeat_ros.data import Frame
from defeat_ros.errors import InputError
from defeat_ros.geometry.camera import Camera
from defeat_ros.messages.calibration import (
    decode_camera,
    encode_camera,
    info_topic_beside,
    is_rectified,
    read_calibration,
)
from defeat_ros.messages.images import ImageDecoder, encode_image, encode_jpeg
from defeat_ros.messages.store import CAMERA_INFO, COMPRESSED_IMAGE, IMAGE, Message, frame_name, header, stamp_of
from defeat_ros.pictures import reduction_for
from defeat_ros.settings import Settings

_LEAST_DECODED = 300_000
"""Pixels: DeFeat-Net's input must not be enlarged from a reduced JPEG."""


def choose_image_topic(topics: dict[str, str], wanted: str) -> str:
    """The camera among topics, given as name and type. The transports of one stream count once."""
    images = sorted(name for name, kind in topics.items() if kind in (IMAGE, COMPRESSED_IMAGE))
    if wanted:
        for name in (wanted, f"/{wanted}", f"{wanted}/compressed", f"/{wanted}/compressed"):
            if name in images:
                return name
        raise InputError(f"there are no images on {wanted}; image topics: {', '.join(images) or 'none'}")
    cameras = [name for name in images if not _is_derived(name, images)]
    if not cameras:
        raise InputError(f"there is no camera topic among: {', '.join(sorted(topics)) or 'no topics'}")
    if len(cameras) > 1:
        raise InputError(f"there are several camera topics, choose one with camera.topic: {', '.join(cameras)}")
    return cameras[0]


def info_topics(topics: dict[str, str]) -> list[str]:
    """Those that may hold a camera's calibration. A depth image's, such as ours, is not one."""
    return [name for name, kind in topics.items() if kind == CAMERA_INFO and "depth/" not in name]


def choose_info_topic(topics: dict[str, str], image_topic: str) -> str:
    """The one beside the image topic; failing that, the only one there is, if it is in a namespace above."""
    beside, infos = info_topic_beside(image_topic), info_topics(topics)
    is_ours = len(infos) == 1 and image_topic.startswith(infos[0].removesuffix("camera_info"))
    return infos[0] if is_ours and beside not in topics else beside


def _is_derived(name: str, images: list[str]) -> bool:
    ours = "/preview/" in name or name.endswith("/features/image")
    # A depth camera's colour stream often has "depth" in its namespace, so the last parts decide.
    parts = name.removesuffix("/compressed").lower().split("/")
    depth = "depth" in parts[-1] or (len(parts) > 1 and "depth" in parts[-2] and not parts[-2].startswith("depth_cam"))
    return ours or depth or name.rpartition("/")[0] in images


class CameraStream:
    """Give it each CameraInfo through `info`: the latest one holds, whatever its stamp."""

    def __init__(self, settings: Settings, image_topic: str = "") -> None:
        camera = settings.camera
        self.image_topic = image_topic
        self.info_topic = camera.info_topic or info_topic_beside(image_topic)
        self.info: Message | None = None
        self.enough_pixels = max(settings.keypoints.max_pixels, _LEAST_DECODED)
        """A JPEG is decoded at a reduced size if that still has this many."""
        self._decoder = ImageDecoder()
        self._from_file = read_calibration(Path(camera.calibration), image_topic) if camera.calibration else None
        self._camera: Camera | None = None

    def decode(self, message: Message, received: int) -> Frame:
        """`received` stands in for a stamp that the driver left at zero."""
        stamp, frame_id = stamp_of(message) or received, frame_name(message.header.frame_id)
        if message.__msgtype__ == COMPRESSED_IMAGE:
            return self.decode_file(message.data, stamp, frame_id, message.format)
        return self.frame(self._decoder(message), stamp, frame_id)

    def decode_file(self, content: np.ndarray, stamp: int, frame_id: str = "", description: str = "") -> Frame:
        reduction = 1 if description.startswith("bayer") else reduction_for(content, self.enough_pixels)
        return self.frame(self._decoder.from_file(content, description, reduction), stamp, frame_id, reduction)

    def frame(self, rgb: np.ndarray, stamp: int, frame_id: str = "", reduction: int = 1) -> Frame:
        frame, info = Frame(rgb, stamp, None, frame_id or Frame.frame_id, reduction), self._from_file or self.info
        camera = info and decode_camera(info, frame.size, is_rectified(self.image_topic))
        # Cameras with autofocus state a slightly different lens in each frame, which must not start a new map.
        if not (camera and self._camera and camera.size == self._camera.size and camera.has_view_of(self._camera)):
            self._camera = camera
        return replace(frame, camera=self._camera)


def camera_messages(frame: Frame, compressed: bool = True) -> list[tuple[str, Message]]:
    """What a camera driver would publish for this frame, by topic."""
    head = header(frame.stamp, frame.frame_id)
    info = [("/camera/camera_info", encode_camera(head, frame.camera))] if frame.camera else []
    if compressed:
        return [*info, ("/camera/image_raw/compressed", encode_jpeg(head, frame.rgb))]
    return [*info, ("/camera/image_raw", encode_image(head, frame.rgb))]
