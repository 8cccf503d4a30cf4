"""The arguments of `defeat`, and the one place where an error becomes a line and an exit code."""

from __future__ import annotations

import argparse
import importlib
import logging
import math
import os
import re
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any, NoReturn

from defeat_ros.errors import EXTRAS, DefeatError, one_line, printable


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _positive(text: str) -> float:
    if not 0 < (value := float(text)) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return value


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text} is not a whole number from 0 up")
    return int(text)


def _size(text: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"(\d+)[xX](\d+)", text)):
        raise argparse.ArgumentTypeError(f"{text} is not a width and height such as 640x480")
    return int(sides[1]), int(sides[2])


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="defeat", description="Keypoints, depth, dense features and ego-motion from one camera.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, out: str | None = None) -> argparse.ArgumentParser:
        each = commands.add_parser(name, help=summary, description=summary)
        if name != "doctor":
            folder = "the folder to write (default: %(default)s)"
            each.add_argument("--out", type=_path, default=out or f"defeat_{name}", metavar="DIR", help=folder)
            each.add_argument("--overwrite", action="store_true", help="replace an earlier output in that folder")
        each.add_argument("--model", metavar="DIR", help="base, lite, a model folder, or a DeFeat-Net checkpoint")
        each.add_argument(
            "--config", type=_path, metavar="FILE", help="settings in YAML, plain or as a ROS parameter file"
        )
        each.add_argument(
            "--set", action="append", default=[], metavar="NAME=VALUE", help="one setting; may be repeated"
        )
        return each

    demo = command("demo", "Send a rendered drive through the real ROS node.", "demo_output")
    demo.add_argument("--night", action="store_true", help="drive by night")

    only: dict[str, Any] = {
        "action": "append",
        "default": [],
        "metavar": "TOPIC",
        "help": "compute and record only this topic, such as odom; may be repeated (default: all)",
    }
    run = command("run", "Process every frame of a bag, video, data set or image folder. Needs no ROS.")
    run.add_argument("input", type=_path)
    run.add_argument("--only", **only)
    run.add_argument("--video", action="store_true", help="also write video.mp4, of the four outputs")
    run.add_argument("--ply", action="store_true", help="also write cloud.ply, the depth of all frames fused")
    run.add_argument("--sfm", action="store_true", help="also write sfm/, for hloc and COLMAP")

    score = command("eval", "Run, and score against the truth; or score keypoints on an HPatches folder.")
    score.add_argument("input", type=_path)
    score.add_argument("--only", **only)
    score.add_argument(
        "--truth", default="", metavar="FILE|TOPIC", help="true poses: a TUM, KITTI or EuRoC file, or a topic"
    )
    score.add_argument("--truth-depth", default="", metavar="TOPIC", help="true depth (default: found)")
    score.add_argument(
        "--recorded", type=_path, metavar="BAG", help="score the outputs that this bag recorded from the live node"
    )
    score.add_argument("--namespace", default="/defeat", help="of the recorded node (default: %(default)s)")

    compare = commands.add_parser("compare", help="Show the figures of evaluated runs side by side.")
    compare.add_argument("runs", type=_path, nargs="+", metavar="DIR")

    train = command("train", "Learn a camera from its recordings, without labels.", "defeat_model")
    train.add_argument("inputs", type=_path, nargs="+", metavar="BAG")
    train.add_argument("--minutes", type=_positive, default=10.0, help="the time for the whole call (default: 10)")
    train.add_argument(
        "--recipe", choices=["odometry", "paper"], default="odometry", help="for DeFeat-Net (default: %(default)s)"
    )
    train.add_argument(
        "--networks", choices=["all", "defeat", "keypoints"], default="all", help="which to train (default: all)"
    )
    train.add_argument("--new", choices=["lite", "paper"], help="start those networks anew, in this size")
    train.add_argument(
        "--rendered", type=_count, default=0, metavar="N", help="add N short sequences from our renderer"
    )
    train.add_argument("--depth", default="", metavar="TOPIC", help="also learn from depth in the camera's view")
    train.add_argument("--pictures", type=_path, metavar="DIR", help="more pictures for the keypoints' homographies")
    train.add_argument(
        "--no-feature-loss", action="store_true", help="leave out the feature warp, to see what it gives"
    )
    train.add_argument("--batch", type=_count, default=0, help="samples a step (default: 12 on a CPU, 32 on a GPU)")
    train.add_argument("--rate", type=_positive, default=1.0, metavar="X", help="multiplies the learning rates")
    train.add_argument("--seed", type=_count, default=0)

    bench = command("bench", "Time each stage and the whole, through each interface, beside the baselines.")
    bench.add_argument(
        "input", type=_path, nargs="?", help="a recording to take frames from (default: a rendered drive)"
    )
    bench.add_argument(
        "--size", type=_size, action="append", metavar="WxH", help="may be repeated (default: five sizes up to 4K)"
    )
    bench.add_argument(
        "--only",
        choices=["pose", "python", "run", "live", "networks", "training"],
        action="append",
        help="may be repeated (default: all)",
    )
    bench.add_argument("--frames", type=_count, default=100, help="how many to time (default: %(default)s)")

    export = command("export", "Write the networks as ONNX files, checked against PyTorch.")
    export.add_argument(
        "--size", type=_size, default="640x480", metavar="WxH", help="of the camera's image (default: %(default)s)"
    )

    doctor = command("doctor", "Say what is wrong with this installation or the camera, and what to do.")
    doctor.add_argument("input", type=_path, nargs="?", help="a recording to check (default: the live camera)")
    return parser


def _keep_interrupts(unraisable: sys.UnraisableHookArgs) -> None:
    """Python drops a Ctrl-C that arrives while it finalises an object, so that one is sent again."""
    if unraisable.exc_type is KeyboardInterrupt:
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    else:
        sys.__unraisablehook__(unraisable)


def main(argv: list[str] | None = None) -> int:
    arguments = _parser().parse_args(argv, argparse.Namespace(started=time.monotonic()))
    sys.unraisablehook = _keep_interrupts
    logging.basicConfig(format="%(message)s")
    for package in ("defeat_ros", "defeat_train"):
        logging.getLogger(package).setLevel(logging.INFO)
    # Decoders would print lines of their own beside ours.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    try:
        # Imported here, so that a missing library gets one line too.
        command = importlib.import_module(f"defeat_ros.cli.{arguments.command}")
        if arguments.command in ("compare", "doctor"):
            command.main(arguments)
        else:
            from defeat_ros.cli.options import settings_from

            command.main(arguments, settings_from(arguments))
    except (DefeatError, OSError) as error:
        message = " ".join(str(error).splitlines())
    except ImportError as error:
        extra = EXTRAS.get(str(error.name)) if isinstance(error, ModuleNotFoundError) else None
        message = f"{one_line(error)}: " + (
            f"install this package with its [{extra}] extra" if extra else "run `defeat doctor`"
        )
    except KeyboardInterrupt:
        print("defeat: interrupted", file=sys.stderr)
        return 130
    else:
        return 0
    print(f"defeat: {printable(message)}", file=sys.stderr)
    return 1
