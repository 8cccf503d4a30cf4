"""One camera's messages as frames, the same way live and from a bag."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from defeat_ros.data import Frame
from defeat_ros.errors import InputError
from defeat_ros.geometry.images import size_of
from defeat_ros.messages.calibration import decode_camera, info_topic_beside, is_rectified, read_calibration
from defeat_ros.messages.images import ImageDecoder
from defeat_ros.messages.store import COMPRESSED_IMAGE, IMAGE, Message, frame_name, stamp_of
from defeat_ros.settings import CameraSettings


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


def _is_derived(name: str, images: list[str]) -> bool:
    ours = "/preview/" in name or name.endswith("/features/image")
    # A depth camera's colour stream often has "depth" in its namespace, so the last parts decide.
    parts = name.removesuffix("/compressed").lower().split("/")
    depth = "depth" in parts[-1] or (len(parts) > 1 and "depth" in parts[-2] and not parts[-2].startswith("depth_cam"))
    return ours or depth or name.rpartition("/")[0] in images


class CameraStream:
    """Give it each CameraInfo through `info`: the latest one holds, whatever its stamp."""

    def __init__(self, settings: CameraSettings, image_topic: str = "") -> None:
        self.image_topic = image_topic
        self.info_topic = settings.info_topic or info_topic_beside(image_topic)
        self.info: Message | None = None
        self.decoder = ImageDecoder()
        self._from_file = read_calibration(Path(settings.calibration), image_topic) if settings.calibration else None

    def decode(self, message: Message, received: int) -> Frame:
        """`received` stands in for a stamp that the driver left at zero."""
        return self.frame(self.decoder(message), stamp_of(message) or received, frame_name(message.header.frame_id))

    def frame(self, rgb: np.ndarray, stamp: int, frame_id: str = "") -> Frame:
        info = self._from_file or self.info
        camera = info and decode_camera(info, size_of(rgb), is_rectified(self.image_topic))
        return Frame(rgb, stamp, camera, frame_id or Frame.frame_id)
