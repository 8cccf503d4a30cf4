"""Train at night with and without the feature loss, and score the network's depth against the truth.

    python benchmarks/night.py [BAG]

The night is simulated: our renderer's, and BAG darkened in the same way. BAG needs true depth.
"""

import dataclasses
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

from defeat_ros import Output, Perception, Settings
from defeat_ros.evaluation.depth import score_depth
from defeat_ros.evaluation.truth import TrueDepths
from defeat_ros.networks.model import load_keypoint_net, load_model
from defeat_ros.recordings.sources import open_recording
from defeat_ros.runtime.process import tune_process
from defeat_ros.tools.rendering.drive import Drive
from defeat_ros.tools.rendering.sensor import by_night
from defeat_train.defeat_task import DeFeatTask
from defeat_train.job import has_bfloat16
from defeat_train.labelling import write_clip
from defeat_train.trainer import Run

AMBIENT = 0.008
SEEDS = range(3)
STEPS = 200
RECIPES = {"paper": (3, 10.0), "odometry": (4, 1.0)}
"""The batch, and the factor on the learning rate. At its published rate, `paper` hardly moves in so few steps."""


def darkened(frame, depth, rng):
    return dataclasses.replace(frame, rgb=by_night(frame.rgb, depth, frame.camera, rng, AMBIENT))


def rendered(rng):
    return [
        (darkened(frame, depth, rng), None if number % 5 else depth)
        for number, (frame, depth, *_) in enumerate(Drive(100, 5))
    ]


def real(path, rng):
    recording = open_recording(path, Settings())
    truth = TrueDepths(recording.bag, "", ())
    return [(darkened(frame, None, rng), truth.at(frame.stamp)) for frame in recording]


def dispnet_alone():
    return dataclasses.replace(load_model("lite"), depth_net=None)


def abs_rel(model, footage):
    perception = Perception(networks=(model, load_keypoint_net("lite")))
    scored = [
        score_depth(perception(frame, Output.DEPTH).depth, truth, frame.camera)
        for frame, truth in footage
        if truth is not None
    ]
    return np.mean([each["median_scaled"]["abs_rel"] for each in scored])


def trained(clip, recipe, feature_loss, seed):
    """For a fixed number of steps, so that both sides see the same samples."""
    torch.manual_seed(seed)
    model, (batch, rate), device = dispnet_alone(), RECIPES[recipe], torch.device("cpu")
    task = DeFeatTask(model, [clip], recipe, batch, False, feature_loss)
    task.learning_rate *= rate
    run = Run(task, device)
    run.start(seed, has_bfloat16(device))
    for step in range(STEPS):
        run.step(step / STEPS)
    return model


def compare(name, footage):
    print(f"{name}: {abs_rel(dispnet_alone(), footage):.3f} before training", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        clip = write_clip(Path(folder), name, (frame for frame, _ in footage), Perception())
        for recipe in RECIPES:
            errors = np.array(
                [[abs_rel(trained(clip, recipe, on, seed), footage) for seed in SEEDS] for on in (False, True)]
            )
            without, with_it = errors.mean(1)
            print(
                f"  {recipe}: {without:.3f} without, {with_it:.3f} with, {with_it / without - 1:+.1%}",
                errors.round(3).tolist(),
                flush=True,
            )


if __name__ == "__main__":
    tune_process(training=True)
    compare("rendered", rendered(np.random.default_rng(0)))
    for bag in sys.argv[1:]:
        compare(bag, real(Path(bag), np.random.default_rng(0)))
