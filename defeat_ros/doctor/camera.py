"""Checks of the model, and of a few frames of the camera."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence

import numpy as np

from defeat_ros.data import Frame, Output
from defeat_ros.doctor.finding import Finding
from defeat_ros.pipeline import Perception

_LEAST_KEYPOINTS = 100


def check_device(perception: Perception) -> Iterator[Finding]:
    yield Finding("ok", f"the model loads, and runs on {perception.runtime.description}")
    if perception.settings.device == "auto" and perception.runtime.device.type == "cpu" and shutil.which("nvidia-smi"):
        yield Finding(
            "note", "there is an NVIDIA driver, but PyTorch sees no GPU", "install a PyTorch built for that driver"
        )


def check_frames(frames: Sequence[Frame], perception: Perception) -> Iterator[Finding]:
    frame, steps = frames[-1], np.diff([each.stamp for each in frames]) / 1e9
    yield Finding("ok", "{} frames of {}x{} decode".format(len(frames), *frame.size))
    if len(steps) and np.mean(steps <= 0) > 0.2:
        yield Finding("FAULT", "stamps repeat or run backwards", "make the driver stamp each image as it is taken")
    elif len(steps) and (rate := 1 / np.median(steps)) < 5:
        yield Finding(
            "note", f"frames come at {rate:.1f} Hz", "tracking wants 10 Hz; for a best-effort camera see docs/nodes.md"
        )
    found = perception(frame, Output.KEYPOINTS).keypoints
    assert found is not None
    if len(found) < min(_LEAST_KEYPOINTS, perception.settings.keypoints.max):
        yield Finding(
            "FAULT", f"the image has only {len(found)} keypoints", "check the lens cap, the exposure and the mask"
        )
    if frame.camera is None:
        remedy = "calibrate the camera, then publish CameraInfo or set camera.calibration"
        yield Finding("FAULT", "there is no calibration, so there will be no depth and no pose", remedy)
    else:
        yield from _check_geometry(frame, perception)


def _check_geometry(frame: Frame, perception: Perception) -> Iterator[Finding]:
    camera = frame.camera
    assert camera
    view = np.degrees(2 * np.arctan(camera.width / 2 / camera.fx))
    if not 10 < view < 160 or not camera.contains(np.array([camera.cx, camera.cy]), 0.1 * min(camera.size)):
        text = f"the calibration is unlikely: a view of {view:.0f} degrees, centred at {camera.cx:.0f}, {camera.cy:.0f}"
        yield Finding("FAULT", text, "calibrate in the mode that the camera runs in")
    else:
        yield Finding("ok", f"the camera is calibrated, with a view of about {view:.0f} degrees")
    root, root_from_camera = perception.robot.frames.root(frame.frame_id)
    if root == frame.frame_id:
        yield Finding(
            "note", f"'{root}' is in no static TF tree", "publish the mount, to get the motion of the robot's base"
        )
    elif root_from_camera[2, 2] > 0.95 and "optical" not in frame.frame_id:
        text = f"the z axis of '{frame.frame_id}' points up, so unless the camera does, it is not an optical frame"
        yield Finding("FAULT", text, "give the images a frame with z forward and y down")
    if (source := perception.scale_sources(frame).name) == "none":
        yield Finding("note", "there is no source of metres", "set scale.camera_height or scale.wheel_topic")
    else:
        yield Finding("ok", f"metres come from the {source}")
