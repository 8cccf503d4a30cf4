"""`defeat doctor`. Our libraries are imported only once they are known to be there."""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Iterator

from defeat_ros.doctor.finding import Finding
from defeat_ros.doctor.install import check_libraries, check_ros, has_ros
from defeat_ros.errors import DefeatError, InputError, printable

_FRAMES = 20


def _check_use(arguments: argparse.Namespace) -> Iterator[Finding]:
    from defeat_ros.cli.options import settings_from
    from defeat_ros.doctor.camera import check_device, check_frames
    from defeat_ros.pipeline import Perception
    from defeat_ros.recordings.sources import open_recording

    settings = settings_from(arguments)
    yield from check_device(perception := Perception(settings))
    if arguments.input:
        recording = open_recording(arguments.input, settings)
        frames, perception.robot = list(itertools.islice(recording, _FRAMES)), recording.robot
        if recording.skipped:
            yield Finding(
                "FAULT" if recording.skipped > 2 else "note",
                f"{recording.skipped} of the first frames are skipped: {recording.fault}",
            )
    elif has_ros():
        from defeat_ros.nodes.listener import listen_for_frames

        try:
            frames = listen_for_frames(settings, perception.robot, _FRAMES)
        except InputError as error:
            remedy = "start the camera in this ROS_DOMAIN_ID, or name it with --set camera.topic=NAME"
            absent = "there is no camera topic" in str(error)
            yield Finding("note" if absent else "FAULT", str(error), remedy if "topic" in str(error) else "")
            return
    else:
        return
    yield from check_frames(frames, perception)


def _findings(arguments: argparse.Namespace) -> Iterator[Finding]:
    yield from (libraries := list(check_libraries()))
    yield from check_ros()
    try:
        if libraries[0].level == "ok":
            yield from _check_use(arguments)
    except DefeatError as error:
        yield Finding("FAULT", str(error))


def main(arguments: argparse.Namespace) -> None:
    faults = 0
    for level, text, remedy in _findings(arguments):
        print(f"{level:5} {printable(text)}" + (f"\n      -> {remedy}" if remedy else ""), flush=True)
        faults += level == "FAULT"
    if faults:
        raise DefeatError(f"the doctor found {faults} fault{'s' * (faults > 1)}")
