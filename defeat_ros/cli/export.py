"""`defeat export`."""

from __future__ import annotations

import argparse

from defeat_ros.evaluation.table import table
from defeat_ros.exports.onnx_files import export_onnx
from defeat_ros.exports.output import output_folder
from defeat_ros.geometry.images import check_size
from defeat_ros.networks.model import load_keypoint_net, load_model
from defeat_ros.settings import Settings
from defeat_ros.tools.rendering.drive import Drive


def main(arguments: argparse.Namespace, settings: Settings) -> None:
    check_size(arguments.size)
    model, keypoint_net = load_model(settings.model), load_keypoint_net(settings.keypoint_weights)
    frames = [shot.frame for shot in Drive(frames=2)]
    with output_folder(arguments.out, arguments.overwrite, [], settings) as folder:
        files = export_onnx(folder, model, keypoint_net, arguments.size, settings.keypoints.max, frames)
    print(table({"export": files}))
    print(f"Wrote {', '.join(files)} to {arguments.out}")
