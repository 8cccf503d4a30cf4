"""`defeat demo`."""

from __future__ import annotations

import argparse

import numpy as np

from defeat_ros.errors import DefeatError
from defeat_ros.exports.output import SETTINGS_FILE, output_folder
from defeat_ros.messages.outputs import NAMESPACE
from defeat_ros.recordings.bag import Bag
from defeat_ros.recordings.results import recorded_results
from defeat_ros.recordings.sources import open_recording
from defeat_ros.settings import Settings
from defeat_ros.tools.live.demo import run_live
from defeat_ros.tools.rendering.drive import Drive
from defeat_ros.tools.rendering.worlds import DRIVING_HEIGHT
from defeat_ros.views.pictures import pack
from defeat_ros.views.previews import draw_all


def main(arguments: argparse.Namespace, settings: Settings) -> None:
    settings, drive = (
        settings.changed({"scale.camera_height": DRIVING_HEIGHT}),
        Drive(frames=70, seed=1, night=arguments.night),
    )
    with output_folder(arguments.out, arguments.overwrite, [], settings) as folder:
        drive.record(folder / "drive")
        counts = run_live(folder / "drive", folder / SETTINGS_FILE, folder / "received")
        recording = open_recording(folder / "drive", settings)
        results = list(recorded_results(Bag(folder / "received"), NAMESPACE, recording, recording.robot.frames))
        whole = [each for each in results if each.keypoints is not None and each.depth and each.features is not None]
        if not whole:
            raise DefeatError("no frame came back with all of its outputs")
        path = np.array([each.motion.start_from_camera[:3, 3] for each in results if each.motion])
        pack(draw_all(whole[len(whole) // 3], path), ".png").tofile(folder / "demo.png")
    print(f"Sent {drive.frames} frames over DDS. A subscriber received:")
    for topic, count in sorted(counts.items()):
        print(f"  {count:4} on {topic}")
    print(f"See {arguments.out / 'demo.png'}")
