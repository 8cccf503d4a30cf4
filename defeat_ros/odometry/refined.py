"""Odometry from tracks and a sliding window of keyframes, with PoseNet where tracks fail."""

from __future__ import annotations

import functools
import statistics
from collections import deque
from dataclasses import replace

import numpy as np

from defeat_ros.data import State
from defeat_ros.geometry import rigid
from defeat_ros.odometry import patches
from defeat_ros.odometry.adjustment import PIXEL_NOISE
from defeat_ros.odometry.placement import LEAST_INLIERS
from defeat_ros.odometry.posenet import LEAST_PARALLAX, bridge, first_step
from defeat_ros.odometry.reversal import turned_right
from defeat_ros.odometry.tracking import Tracks, fresh_keypoints, new_landmarks, track
from defeat_ros.odometry.types import Baseline, PoseNet, Sightings, Step, View
from defeat_ros.odometry.window import Coasting, Window

LONGEST_COAST = 0.6
"""Seconds for which the last measured velocity stands in when nothing is recognised."""
_AGILITY = 0.25
"""In a second, velocity changes by about this share of the speed, and of 0.7 scene depths a second."""
_HOLD_THE_UNIT, _SLIP = 60, 0.15
"""With fewer measured landmarks than this, a keyframe may change the map's unit by up to about this share."""
_FALSE_PARALLAX = 0.04
"""What blur and a rolling shutter feign in a turn of 1 rad/s. Keyframes made for it would bend the map."""
_NO_ROWS = np.zeros(0, int)


class RefinedOdometry:
    """Call it with each view in turn. All must come from one camera."""

    _window: Window
    _keyframe: View
    _measured: int
    """When the velocity was last measured."""
    _at_keyframe: int
    """How many landmarks the last keyframe saw."""

    def __init__(self, first_id: int = 0) -> None:
        self._next_id = first_id
        self._last: tuple[View, Step] | None = None
        self._velocity = np.zeros(6)
        self._periods: deque[float] = deque(maxlen=10)

    def __call__(self, view: View, posenet: PoseNet) -> Step:
        image = patches.smooth(view.grey)
        if self._last is None:
            step = self._start(view, image)
        else:
            step = self._continue(view, image, functools.cache(posenet), *self._last)
        self._last = view, step
        return step

    def _start(self, view: View, image: np.ndarray) -> Step:
        self._window = Window(new_landmarks(view, image, _NO_ROWS, 0, 1.0, 0)[0], np.eye(4)[None])
        self._measured = view.stamp
        return self._populate(first_step(view), view, image)

    def _continue(self, view: View, image: np.ndarray, posenet: PoseNet, previous: View, last: Step) -> Step:
        # Drivers that stamp on arrival deliver frames in bursts, which must not be taken for speed.
        self._periods.append((view.stamp - previous.stamp) / 1e9)
        elapsed = max(self._periods[-1], 0.5 * statistics.fmean(self._periods))

        def guess() -> np.ndarray | None:
            motion = posenet()
            return None if motion is None else last.map_from_camera @ rigid.scaled(motion, last.map_from_learnt)

        speed, since = float(np.linalg.norm(self._velocity[:3])), (view.stamp - self._measured) / 1e9
        change = _AGILITY * (speed + 0.7 * last.scene_depth) * since**0.5
        deviation = np.inf if last.state is State.STARTING else elapsed * change
        coasting = Coasting(
            last.map_from_camera @ rigid.from_step(self._velocity * min(elapsed, LONGEST_COAST)), deviation
        )
        tracks = track(self._window, view, image, previous, coasting, guess)
        if tracks is None:
            step = _blind(view, posenet, last, coasting)
            if len(view.xy) >= 2 * LEAST_INLIERS:
                # New landmarks start at the guessed pose, so tracking resumes from them or from the old ones.
                self._window.add_keyframe(step.map_from_camera, _NO_ROWS, np.zeros((0, 2)), np.zeros(0))
                step = self._populate(step, view, image)
        elif last.state in (State.LOST, State.POSENET_ONLY):
            # The map may have been found again somewhere else. That is a correction, not a motion.
            blind, step = _blind(view, posenet, last, coasting), self._advance(view, image, tracks, previous, last)
            step = replace(
                step, previous_from_current=blind.previous_from_current, covariance=blind.covariance, drifts=True
            )
        else:
            step = self._advance(view, image, tracks, previous, last)
            self._velocity, self._measured = rigid.to_step(step.previous_from_current) / elapsed, view.stamp
        if view.stamp - self._measured > LONGEST_COAST * 1e9:
            self._velocity = np.zeros(6)
        return step

    def _advance(self, view: View, image: np.ndarray, tracks: Tracks, previous: View, last: Step) -> Step:
        window, pose, baseline, mended = self._window, tracks.map_from_camera, None, None
        motion = rigid.inverse(last.map_from_camera) @ pose
        covariance = tracks.covariance * max(tracks.error / PIXEL_NOISE, 0.3) ** 2
        # A few poor tracks can all fall to infinity, and every tolerance on the motion would grow with them.
        nearness = max(float(np.median(tracks.nearness)), 0.7 / last.scene_depth)
        parallax = np.linalg.norm(pose[:3, 3] - window.poses[-1, :3, 3]) * nearness
        parallax -= _FALSE_PARALLAX * min(1.0, float(np.linalg.norm(self._velocity[3:])))
        is_keyframe = bool(
            parallax > LEAST_PARALLAX or len(tracks.rows) < max(0.6 * self._at_keyframe, 3 * LEAST_INLIERS)
        )
        if is_keyframe:
            window.landmarks.nearness[tracks.rows] = tracks.nearness
            window.add_keyframe(pose, tracks.rows, tracks.rays, tracks.noise)
            window.adjust(view.camera.focal, tracks.width, 1 / nearness)
            pose = window.poses[-1]
            baseline = Baseline(self._keyframe, view, rigid.inverse(window.poses[-2]) @ pose)
            if previous is self._keyframe:
                motion = baseline.earlier_from_later
            learnt = view.learnt_nearness(tracks.rays)
            if mended := turned_right(window, tracks, learnt, view.camera.focal):
                motion, doubt = _corrected(motion, pose, mended)
                self._window, tracks = mended, replace(tracks, rows=np.arange(len(tracks.rows)))
                pose, baseline, covariance = mended.poses[-1], None, covariance + doubt

        sightings = self._sightings(tracks, pose)
        map_from_learnt, disagreement = _compare_with_learnt(view, sightings, last)
        # The unit passes from keyframe to keyframe through the landmarks whose depth is known.
        unheld = max(0.0, 1 - sightings.measured.sum() / _HOLD_THE_UNIT) * (parallax > LEAST_PARALLAX)
        step = Step(
            state=State.TRACKING,
            map_from_camera=pose,
            previous_from_current=motion,
            covariance=covariance,
            scene_depth=1 / nearness,
            map_from_learnt=map_from_learnt,
            disagreement=disagreement,
            drifts=is_keyframe,
            slip=_SLIP * (2 if mended else unheld),
            mended=bool(mended),
            sightings=sightings,
            baseline=baseline,
            inliers=len(tracks.rows),
            reprojection_error=tracks.error / view.camera.focal,
        )
        return self._populate(step, view, image) if is_keyframe else step

    def _sightings(self, tracks: Tracks, map_from_camera: np.ndarray) -> Sightings:
        marks, z = self._window.landmarks, self._window.depth_ratios(map_from_camera)[tracks.rows]
        with np.errstate(divide="ignore"):
            deviation = marks.information[tracks.rows] ** -0.5 / z**2
        return Sightings(
            marks.id[tracks.rows], tracks.keypoints, tracks.rays, marks.nearness[tracks.rows] / z, deviation
        )

    def _populate(self, step: Step, view: View, image: np.ndarray) -> Step:
        """Start landmarks in the empty parts of the newest keyframe."""
        window, old = self._window, step.sightings
        window.prune()
        taken = window.landmarks.pixel[window.landmarks.current]
        candidates = np.setdiff1d(fresh_keypoints(view, image, taken), old.keypoints)
        new, keypoints = new_landmarks(
            view, image, candidates, len(window.poses) - 1, step.map_from_learnt, self._next_id
        )
        window.landmarks += new
        self._keyframe, self._at_keyframe, self._next_id = view, len(old.ids) + len(new), self._next_id + len(new)
        added = (new.id, keypoints, new.ray, new.nearness, np.full(len(new), np.inf))
        columns = (old.ids, old.keypoints, old.rays, old.nearness, old.deviation)
        return replace(step, sightings=Sightings(*map(np.concatenate, zip(columns, added, strict=True))))


def _blind(view: View, posenet: PoseNet, last: Step, coasting: Coasting) -> Step:
    """A step without tracks: by PoseNet, or failing that at constant velocity."""
    step = bridge(last.map_from_camera, posenet(), view, last.map_from_learnt)
    coasted = rigid.inverse(last.map_from_camera) @ coasting.map_from_camera
    if step.state is State.LOST:
        return replace(step, map_from_camera=coasting.map_from_camera, previous_from_current=coasted)
    # A view that defeats tracking may mislead PoseNet too, so its difference from coasting counts as error.
    doubt = rigid.to_step(rigid.inverse(coasted) @ step.previous_from_current)
    return replace(step, covariance=step.covariance + np.diag(doubt**2))


def _corrected(motion: np.ndarray, map_from_camera: np.ndarray, mended: Window) -> tuple[np.ndarray, np.ndarray]:
    """The latest motion with its share of what the mended window corrects, and the covariance to add for that."""
    earlier, latest = mended.poses
    correction, span = rigid.inverse(map_from_camera) @ latest, np.linalg.norm((map_from_camera - earlier)[:3, 3])
    share = min(1.0, float(np.linalg.norm(motion[:3, 3]) / (span + 1e-9)))
    return motion @ rigid.interpolate(np.eye(4), correction, share), np.diag((rigid.to_step(correction) / 2) ** 2)


def _compare_with_learnt(view: View, sightings: Sightings, last: Step) -> tuple[float, float]:
    """`Step.map_from_learnt` and `Step.disagreement`. Without parallax, the landmarks still carry the old scale."""
    measured = sightings.measured
    enough = measured.sum() >= LEAST_INLIERS
    chosen = measured if enough else sightings.nearness > 0
    if not chosen.any():
        return last.map_from_learnt, np.inf
    ratios = np.log(view.learnt_nearness(sightings.rays[chosen]) / sightings.nearness[chosen])
    centre, depths = np.median(ratios), np.log(sightings.nearness[chosen])
    disagreement = np.median(np.abs(ratios - centre)) / (np.median(np.abs(depths - np.median(depths))) + 1e-9)
    change = float(np.clip(np.exp(centre) / last.map_from_learnt, 0.8, 1.25))
    return last.map_from_learnt * change, float(disagreement) if enough else np.inf
