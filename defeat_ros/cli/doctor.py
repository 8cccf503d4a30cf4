"""`defeat doctor`. Our libraries are imported only once they are known to be there."""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from defeat_ros.errors import DefeatError, InputError, printable
from defeat_ros.tools.doctor.finding import Finding
from defeat_ros.tools.doctor.install import check_libraries, check_ros, has_ros

if TYPE_CHECKING:
    from defeat_ros.settings import Settings

_FRAMES = 20
_MOST_SKIPPED = 2


def _check_recording(arguments: argparse.Namespace) -> Iterator[Finding]:
    from defeat_ros.cli.options import settings_from
    from defeat_ros.pipeline import Perception
    from defeat_ros.recordings.sources import open_recording
    from defeat_ros.tools.doctor.camera import check_device, check_frames

    settings = settings_from(arguments)
    yield from check_device(perception := Perception(settings))
    recording = open_recording(arguments.input, settings)
    frames, perception.robot = list(itertools.islice(recording, _FRAMES)), recording.robot
    if recording.skipped:
        text = f"{recording.skipped} of the first frames are skipped: {recording.fault}"
        yield Finding("FAULT" if recording.skipped > _MOST_SKIPPED else "note", text)
    if recording.invented_rate:
        text = f"the input states no times, so frames are stamped at {recording.invented_rate:g} Hz"
        yield Finding("note", text, "give the real rate as camera.rate")
    yield from check_frames(frames, perception)


def _check_camera(settings: Settings, expected: bool) -> Iterator[Finding]:
    """A camera is `expected` if a node is waiting for it."""
    from defeat_ros.pipeline import Perception
    from defeat_ros.sensors.robot import Robot
    from defeat_ros.tools.doctor.camera import check_device, check_frames

    yield from check_device(perception := Perception(settings, Robot(settings.odometry.odom_frame)))
    if not has_ros():
        return
    from defeat_ros.tools.live.listener import listen_for_frames

    try:
        frames = listen_for_frames(settings, perception.robot, _FRAMES)
    except InputError as error:
        remedy = "start the camera in this ROS_DOMAIN_ID, or name it with --set camera.topic=NAME"
        harmless = "there is no camera topic" in str(error) and not expected
        yield Finding("note" if harmless else "FAULT", str(error), remedy if "topic" in str(error) else "")
    else:
        yield from check_frames(frames, perception)


def _check_live(arguments: argparse.Namespace) -> Iterator[Finding]:
    """With the settings of each running node, under those on the command line. Nodes that agree are checked once."""
    from defeat_ros.cli.options import settings_from

    groups: dict[Settings, list[str]] = {}
    own = settings_from(arguments)
    if has_ros():
        from defeat_ros.tools.live.survey import running_nodes

        for name, values in running_nodes().items():
            groups.setdefault(settings_from(arguments, values), []).append(name)
    if not groups:
        yield from _check_camera(own, expected=False)
    for settings, names in groups.items():
        yield Finding("ok", f"checking with the settings of the running {', '.join(names)}")
        yield from _check_camera(settings, expected=True)


def _findings(arguments: argparse.Namespace) -> Iterator[Finding]:
    yield from (libraries := list(check_libraries()))
    yield from check_ros()
    try:
        if libraries[0].level == "ok":
            yield from _check_recording(arguments) if arguments.input else _check_live(arguments)
    except DefeatError as error:
        yield Finding("FAULT", str(error))


def main(arguments: argparse.Namespace) -> None:
    faults = 0
    for level, text, remedy in _findings(arguments):
        print(f"{level:5} {printable(text)}" + (f"\n      -> {remedy}" if remedy else ""), flush=True)
        faults += level == "FAULT"
    if faults:
        raise DefeatError(f"the doctor found {faults} fault{'s' * (faults > 1)}")
