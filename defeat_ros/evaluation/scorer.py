"""Collects the figures of a run, frame by frame, keeping no images but a few for the report."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from defeat_ros.data import Motion, Result, State
from defeat_ros.errors import InputError
from defeat_ros.evaluation.axes import OPTICAL, Mounts, choose_mount
from defeat_ros.evaluation.correspondence import score_features, score_keypoints
from defeat_ros.evaluation.depth import against_landmarks, crop_name, score_depth
from defeat_ros.evaluation.trajectory import score_trajectory, twist_coverage
from defeat_ros.geometry import rigid
from defeat_ros.recordings.ground_truth import DepthSource, TruePoses

log = logging.getLogger(__name__)
_PAIR_EVERY = 10
"""Frames between the pairs on which keypoints are scored, where no true depth sets the pace."""
_LEAST_POSES = 3
_FREE_OF_AXES = "alignment", "alignment_scale", "poses", "true_length_m", "ate_m", "length_error_percent"
"""The figures that rest on positions alone."""


@dataclass
class Scores:
    """`metrics` is what `metrics.json` holds. The rest is for the report's pictures."""

    metrics: dict[str, Any]
    paths: dict[str, np.ndarray] = field(default_factory=dict)
    """(N, 3) positions by name, in the first true or estimated optical frame."""
    curves: dict[str, np.ndarray] = field(default_factory=dict)
    """(N, 2) seconds and values, by title."""
    results: list[tuple[Result, np.ndarray]] = field(default_factory=list)
    """A few, each with the (N, 3) positions before it."""


class Scorer:
    def __init__(
        self, length: int, poses: TruePoses | None, depths: DepthSource | None, mounts: Mounts | None = None
    ) -> None:
        """With `mounts`, the motion decides which of those frames the poses are of."""
        self._true_poses, self._true_depths, self._mounts = poses, depths, mounts or {OPTICAL: np.eye(4)}
        self._truth_frame: str | None = OPTICAL
        self._pair_values = {name: defaultdict[tuple[str, ...], list[float]](list) for name in self._mounts}
        """Which frame the truth is of is known only at the end, so pairs are scored for each."""
        self._shown_at = set(np.linspace(0, length, 5)[1:-1].astype(int).tolist())
        self._scores = Scores({})
        self._values: dict[tuple[str, ...], list[float]] = defaultdict(list)
        self._motions: list[tuple[float, Motion, np.ndarray | None]] = []
        self._pending: tuple[Result, np.ndarray, np.ndarray | None] | None = None
        self._depth_errors: list[tuple[float, float]] = []
        self._count, self._start, self._crop = 0, 0, "none"

    def add(self, result: Result) -> None:
        frame, number = result.frame, result.frame.number
        self._start, self._count = self._start if self._count else frame.stamp, self._count + 1
        seconds = (frame.stamp - self._start) / 1e9
        pose = self._true_poses.at(frame.stamp, number) if self._true_poses else None
        depth = self._true_depths.at(frame.stamp) if self._true_depths else None
        if any(each <= number for each in self._shown_at):
            self._shown_at = {each for each in self._shown_at if each > number}
            positions = np.array([motion.start_from_camera[:3, 3] for _, motion, _ in self._motions])
            self._scores.results.append((result, positions))
        if result.seconds and self._count > 1:
            self._note(("latency",), result.seconds | {"total": sum(result.seconds.values())})
        if result.motion:
            self._motions.append((seconds, result.motion, pose))
        if result.depth and result.keypoints is not None:
            self._note(("depth", "against_landmarks"), against_landmarks(result.depth, result.keypoints))
        if (
            result.depth
            and depth is not None
            and frame.camera
            and (figures := score_depth(result.depth, depth, frame.camera))
        ):
            self._crop = crop_name(frame.camera)
            self._depth_errors.append((seconds, figures["median_scaled"]["abs_rel"]))
            for scaling, values in figures.items():
                self._note(("depth", scaling), values)
        if self._pending and pose is not None and self._pending[0].frame.stamp < frame.stamp:
            self._score_pair(*self._pending, result, pose)
        self._pending = (
            (result, pose, depth) if pose is not None and (depth is not None or number % _PAIR_EVERY == 0) else None
        )

    def _note(self, group: tuple[str, ...], figures: dict[str, float]) -> None:
        for name, value in figures.items():
            self._values[(*group, name)].append(value)

    def _score_pair(
        self, first: Result, first_pose: np.ndarray, depth: np.ndarray | None, second: Result, second_pose: np.ndarray
    ) -> None:
        camera = first.frame.camera
        if camera is None or camera != second.frame.camera:
            return
        for frame, mount in self._mounts.items():
            motion, groups = rigid.inverse(second_pose @ mount) @ first_pose @ mount, {}
            if first.keypoints is not None and second.keypoints is not None:
                groups["keypoints"] = score_keypoints(first.keypoints, second.keypoints, depth, camera, motion)
            if first.features is not None and second.features is not None and depth is not None:
                groups["features"] = score_features(first.features, second.features, depth, camera, motion)
            for group, figures in groups.items():
                for name, value in figures.items():
                    self._pair_values[frame][group, name].append(value)

    def finish(self) -> Scores:
        if not self._count:
            raise InputError("no recorded output has the stamp of one of the camera's frames")
        metrics = self._scores.metrics
        metrics["frames"] = self._count
        if self._motions:
            self._score_motion()
        if self._depth_errors:
            assert self._true_depths
            metrics["depth"] = {
                "truth": self._true_depths.source,
                "frames": len(self._depth_errors),
                "crop": self._crop,
            }
            self._scores.curves["Depth error, median-scaled AbsRel"] = np.array(self._depth_errors)
        pair_values = self._pair_values[self._truth_frame] if self._truth_frame else {}
        for (*groups, name), values in (*self._values.items(), *pair_values.items()):
            if groups == ["latency"]:
                median, worst = np.percentile(values, [50, 99]) * 1000
                metrics.setdefault("latency_ms", {})[name] = {"median": median, "p99": worst}
            else:
                group = metrics
                for each in groups:
                    group = group.setdefault(each, {})
                group[name] = float(np.mean(values))
        return self._scores

    def _score_motion(self) -> None:
        scores, motions = self._scores, [motion for _, motion, _ in self._motions]
        poses, states = (
            np.array([motion.start_from_camera for motion in motions]),
            Counter(motion.state for motion in motions),
        )
        metric = 2 * sum(motion.metric for motion in motions) > len(motions)
        tracking: dict[str, Any] = {
            "scale_source": motions[-1].scale_source,
            "metric": metric,
            "largest_rotation_deg": float(np.degrees(rigid.angle(poses).max())),
            "largest_distance": float(np.linalg.norm(poses[:, :3, 3], axis=1).max()),
        }
        if motions[-1].scale_source != "recorded":
            tracking["states"] = {state.value: states[state] for state in State}
        if tracked := [
            (seconds, motion.inliers, motion.reprojection_error)
            for seconds, motion, _ in self._motions
            if motion.inliers
        ]:
            _, tracking["median_inliers"], tracking["median_reprojection_error_px"] = np.median(tracked, 0).tolist()
            scores.curves["Inliers"] = np.array(tracked)[:, :2]
        scores.metrics["tracking"], scores.paths = tracking, {"estimate": poses[:, :3, 3]}
        if self._true_poses:
            self._score_trajectory(self._true_poses, metric)

    def _why_unpaired(self, poses: TruePoses, count: int) -> str:
        text = f"the true poses in {poses.source} cover only {count} of the frames' stamps"
        if poses.stamps is None:
            return text
        start, (first, last) = self._start / 1e9, poses.stamps[[0, -1]] / 1e9
        frames = f"the frames run from {start:.3f} to {start + self._motions[-1][0]:.3f} s"
        return f"{text}: {frames}, and the {len(poses.stamps)} poses from {first:.3f} to {last:.3f} s"

    def _in_optical_frame(self, source: str, truth: np.ndarray, estimate: np.ndarray) -> np.ndarray:
        """Relative to the first pose."""
        if len(self._mounts) > 1:
            self._truth_frame = choose_mount(estimate, truth, self._mounts)
        if self._truth_frame is None:
            log.warning(
                "%s is in the axes of a body whose mount is not known, or else the odometry is turned throughout. "
                "Only positions are scored, and they include the body's offset from the camera. "
                "For all figures, give poses of the optical frame",
                source,
            )
        elif self._truth_frame != OPTICAL:
            log.warning(
                "%s has a body's axes, not optical ones: it is taken as the pose of %s", source, self._truth_frame
            )
            truth = truth @ self._mounts[self._truth_frame]
        return rigid.inverse(truth[0]) @ truth

    def _score_trajectory(self, poses: TruePoses, metric: bool) -> None:
        scores, trajectories = self._scores, defaultdict[int, list[tuple[float, Motion, np.ndarray]]](list)
        for time, motion, pose in self._motions:
            if pose is not None:
                frames = trajectories[motion.trajectory]
                while frames and frames[-1][0] >= time:  # That frame's stamp was ahead of its time.
                    frames.pop()
                frames.append((time, motion, pose))
        paired = max(trajectories.values(), key=len, default=[])
        part = {"longest_of_trajectories": len(trajectories)} if len(trajectories) > 1 else {}
        if len(paired) < _LEAST_POSES:
            raise InputError(self._why_unpaired(poses, len(paired)))
        seconds, truth = np.array([each[0] for each in paired]), np.array([each[2] for each in paired])
        motions = [motion for _, motion, _ in paired]
        estimate = np.array([motion.start_from_camera for motion in motions])
        truth = self._in_optical_frame(poses.source, truth, estimate)
        figures, aligned = score_trajectory(estimate, truth, metric)
        if self._truth_frame is None:
            figures = {name: value for name, value in figures.items() if name in _FREE_OF_AXES}
        frame = {} if self._truth_frame == OPTICAL else {"truth_frame": self._truth_frame or "unknown"}
        scores.metrics["trajectory"] = {"truth": poses.source, **frame, **part, **figures}
        scores.paths = {"truth": truth[:, :3, 3], "estimate": aligned[:, :3, 3]}
        scores.curves["Position error after alignment, m"] = np.stack(
            [seconds, np.linalg.norm(aligned[:, :3, 3] - truth[:, :3, 3], axis=1)], 1
        )
        if metric and self._truth_frame:
            deviations = np.sqrt([np.diag(motion.twist_covariance) for motion in motions])
            within = 100 * twist_coverage(
                np.array([motion.twist for motion in motions]), deviations, truth, seconds
            ).mean(0)
            axes = dict(zip(("vx", "vy", "vz", "wx", "wy", "wz"), within.tolist(), strict=True))
            scores.metrics["twist_within_two_deviations_percent"] = {"all": float(within.mean()), **axes}
