"""Checks of the model, and of a few frames of the camera."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence

import numpy as np

from defeat_ros.data import Frame, Output
from defeat_ros.networks.hub import HOW_TO_GET_BASE
from defeat_ros.pipeline import Perception
from defeat_ros.tools.doctor.finding import Finding

_LEAST_KEYPOINTS = 100


def check_device(perception: Perception) -> Iterator[Finding]:
    yield Finding("ok", f"the model loads, and runs on {perception.runtime.description}")
    if perception.settings.model == "auto" and perception.model.card.depth_architecture != "base":
        yield Finding("note", "the model is `lite`, since the encoder of `base` is not here", HOW_TO_GET_BASE)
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
    if frame.calibration_fault:
        yield Finding("FAULT", frame.calibration_fault)
    if frame.camera:
        yield from _check_geometry(frame, perception)
    elif not frame.calibration_fault:
        remedy = "calibrate the camera, then publish CameraInfo or set camera.calibration"
        yield Finding("FAULT", "there is no calibration, so there will be no depth and no pose", remedy)


def _check_geometry(frame: Frame, perception: Perception) -> Iterator[Finding]:
    camera = frame.camera
    assert camera
    view = np.degrees(2 * np.arctan(camera.width / 2 / camera.fx))
    if not frame.calibration_fault:
        yield Finding("ok", f"the camera is calibrated, with a view of about {view:.0f} degrees")
    frames = perception.robot.frames
    own = frames.own_link
    named = own.parent if own else frame.frame_id
    if own:
        yield Finding("note", f"the images name '{named}', which is not their optical frame: '{own.child}' is added")
    if frames.root(named)[0] == named:
        yield Finding(
            "note", f"'{named}' is in no static TF tree", "publish the mount, to get the motion of the robot's base"
        )
    if (source := perception.scale_sources(frame).name) == "none":
        yield Finding("note", "there is no source of metres", "set scale.camera_height or scale.wheel_topic")
    else:
        yield Finding("ok", f"metres come from the {source}")
