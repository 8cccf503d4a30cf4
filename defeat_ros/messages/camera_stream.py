"""One camera's messages as frames, the same way live and from a bag."""

from __future__ import annotations

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from defeat_ros.data import Frame
from defeat_ros.geometry.camera import Camera, Size
from defeat_ros.messages.calibration import decode_camera, encode_camera, is_rectified, read_calibration
from defeat_ros.messages.calibration_checks import Verdict, check_calibration
from defeat_ros.messages.images import ImageDecoder, encode_image, encode_jpeg
from defeat_ros.messages.optical_frame import OpticalFrame
from defeat_ros.messages.store import COMPRESSED_IMAGE, Message, frame_name, header, stamp_of
from defeat_ros.messages.topics import info_topic_beside, without_transport
from defeat_ros.sensors.frame_tree import FrameTree
from defeat_ros.settings import Settings
from defeat_ros.views.pictures import reduction_for

log = logging.getLogger(__name__)
_LEAST_DECODED = 300_000
"""Pixels: DeFeat-Net's input must not be enlarged from a reduced JPEG."""


class CameraStream:
    """Give it each CameraInfo through `info`: the latest one holds, whatever its stamp."""

    def __init__(self, settings: Settings, image_topic: str = "", frames: FrameTree | None = None) -> None:
        camera = settings.camera
        self.image_topic = image_topic
        self.info_topic = camera.info_topic or info_topic_beside(image_topic)
        self.info: Message | None = None
        self.enough_pixels = max(settings.keypoints.max_pixels, _LEAST_DECODED)
        """A JPEG is decoded at a reduced size if that still has this many."""
        self._decoder, self._optical_frame = ImageDecoder(), OpticalFrame(frames or FrameTree(), settings)
        name = without_transport(image_topic or camera.topic)
        self._from_file = read_calibration(Path(camera.calibration), name) if camera.calibration else None
        self._rectified, self._trusting = is_rectified(name), camera.trust_calibration
        self._camera: Camera | None = None
        self._told, self._has_invented_stamps = "", False

    def decode(self, message: Message, received: int) -> Frame:
        """An Image or a CompressedImage. `received` stands in for a stamp that the driver left at zero."""
        stamp, frame_id = stamp_of(message) or received, frame_name(message.header.frame_id)
        if not (stamp_of(message) or self._has_invented_stamps):
            log.warning("The images have no stamps, so they get their time of arrival: velocities will be less exact")
            self._has_invented_stamps = True
        if message.__msgtype__ == COMPRESSED_IMAGE:
            return self.decode_file(message.data, stamp, frame_id, message.format)
        return self.frame(self._decoder(message), stamp, frame_id)

    def decode_file(self, content: np.ndarray, stamp: int, frame_id: str = "", description: str = "") -> Frame:
        reduction = 1 if description.startswith("bayer") else reduction_for(content, self.enough_pixels)
        return self.frame(self._decoder.from_file(content, description, reduction), stamp, frame_id, reduction)

    def frame(self, rgb: np.ndarray, stamp: int, frame_id: str = "", reduction: int = 1) -> Frame:
        frame, info = Frame(rgb, stamp, reduction=reduction), self._from_file or self.info
        camera = info and decode_camera(info, frame.size, self._rectified)
        verdict = self._judge(info, frame.size)
        self._follow(camera if verdict.usable else None)
        return replace(
            frame,
            camera=self._camera,
            frame_id=self._optical_frame(frame_id, info, self._rectified) if frame_id else frame.frame_id,
            calibration_fault=verdict.fault,
            focal_deviation=verdict.focal_deviation,
        )

    def _judge(self, info: Message | None, size: Size) -> Verdict:
        verdict = Verdict() if info is None or self._trusting else check_calibration(info, size, self._rectified)
        if verdict.fault and verdict.fault != self._told:
            log.warning(verdict.fault[0].upper() + verdict.fault[1:])
            self._told = verdict.fault
        return verdict

    def _follow(self, camera: Camera | None) -> None:
        """Cameras with autofocus state a slightly different lens in each frame, which must not start a new map."""
        if not (camera and self._camera and camera.size == self._camera.size and camera.has_view_of(self._camera)):
            self._camera = camera


def camera_messages(frame: Frame, compressed: bool = True) -> list[tuple[str, Message]]:
    """What a camera driver would publish for this frame, by topic."""
    head = header(frame.stamp, frame.frame_id)
    info = [("/camera/camera_info", encode_camera(head, frame.camera))] if frame.camera else []
    if compressed:
        return [*info, ("/camera/image_raw/compressed", encode_jpeg(head, frame.rgb))]
    return [*info, ("/camera/image_raw", encode_image(head, frame.rgb))]
