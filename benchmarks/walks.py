"""Score the odometry on its hardest case: hurried walks between bare walls, with quick turns and blur.

python benchmarks/walks.py
"""

import numpy as np

from defeat_ros import Output, Perception
from defeat_ros.evaluation.trajectory import score_trajectory
from defeat_ros.geometry import rigid
from defeat_ros.geometry.camera import Camera
from defeat_ros.runtime.process import tune_process
from defeat_ros.tools.rendering.drive import Drive

CAMERA = Camera(512, 512, 300.0, 300.0, 255.5, 255.5)
SEEDS = range(21, 41)


def score(perception, seed):
    """ATE in percent of the path, the final rotation error in degrees, and the percentage of frames whose rotation is
    wrong by more than a degree and by more than three stated deviations.
    """
    shots = list(Drive(150, seed, indoors=True, camera=CAMERA, hurried=True))
    perception.reset()
    motions = [result.motion for result in perception.stream((shot.frame for shot in shots), Output.MOTION)]
    ours = np.array([motion.start_from_camera for motion in motions])
    truth = rigid.inverse(shots[0].world_from_camera) @ [shot.world_from_camera for shot in shots]
    figures = score_trajectory(ours, truth, metric=False)[0]
    deviations = np.sqrt([np.trace(motion.pose_covariance[3:, 3:]) for motion in motions])
    unforeseen = rigid.angle(rigid.inverse(truth) @ ours) > np.maximum(3 * deviations, np.radians(1))
    return (
        100 * figures["ate_m"] / figures["true_length_m"],
        figures["final_rotation_error_deg"],
        100 * unforeseen.mean(),
    )


if __name__ == "__main__":
    tune_process()
    perception, rows = Perception(), []
    for seed in SEEDS:
        rows.append(score(perception, seed))
        print(seed, np.round(rows[-1], 2), flush=True)
    for name, values in zip(
        ("ATE, %", "final rotation error, degrees", "unforeseen, %"), np.transpose(rows), strict=True
    ):
        print(f"{name}: median {np.median(values):.2f}, mean {values.mean():.2f}, worst {values.max():.2f}")
