"""The work on one keyframe: adjust the window, measure the scale, and start new landmarks."""

from __future__ import annotations

import logging
import math

import numpy as np

from defeat_ros.data import State
from defeat_ros.errors import NetworkError
from defeat_ros.estimation.reversal import undo_reversal
from defeat_ros.estimation.scale import Readings
from defeat_ros.estimation.tables import Keyframes, Landmarks
from defeat_ros.estimation.tuning import REVERSAL, SCALE, WINDOW
from defeat_ros.estimation.window import Window
from defeat_ros.geometry import rigid
from defeat_ros.geometry.lens import bearings_of
from defeat_ros.mapping.keyframe import Keyframe, MapUpdate
from defeat_ros.mapping.metres import ScaleReader
from defeat_ros.mapping.tuning import MAPPING
from defeat_ros.networks.keypoint_net import DESCRIPTOR_SIZE
from defeat_ros.runtime.process import ONE_BLAS_THREAD
from defeat_ros.tracking import patches
from defeat_ros.tracking.seeding import choose_seeds, keypoints_on
from defeat_ros.tracking.tracks import TrackedMap, Tracks
from defeat_ros.tracking.tuning import TRACKING

log = logging.getLogger(__name__)
_EXACT = 1e-3
"""The deviation of a unit that is given by definition."""


class Mapper:
    """Call it with each keyframe of one map in turn, from any one thread at a time."""

    def __init__(self, first: Keyframe, first_landmark: int, has_landmarks: bool) -> None:
        """Without `has_landmarks`, it only follows the scale."""
        view, source = first.view, first.sources.name
        self._window = Window(view.camera, Keyframes.one(0, view.stamp, first.map_from_camera, 0.0, 0.0), source)
        if source in ("none", "model"):
            self._window.add_reading(Readings.of_unit(0, 1.0, SCALE.model_start if source == "model" else _EXACT))
        self._next_landmark, self._has_landmarks = first_landmark, has_landmarks
        self._read_scale, self._map_from_learnt = ScaleReader(), 1.0
        none = patches.cut_surroundings(view.pyramid, np.zeros((0, 2)))
        self._map = TrackedMap(self._window.local_map(), none, none, np.zeros((0, DESCRIPTOR_SIZE), np.float32))
        self._replenished: int | None = 0
        """How many tracks the latest new landmarks made up, as the next keyframe found. None until it has come."""
        self._replenished_at = 0

    def __call__(self, keyframe: Keyframe) -> MapUpdate:
        with ONE_BLAS_THREAD:
            window = self._window
            is_replenished = self._needs_networks(keyframe) and _networks_work(keyframe, self._has_landmarks)
            if keyframe.state is not State.STARTING:
                self._adjust(keyframe)
            was_reversed, disagreement = False, math.inf if self._has_landmarks else 0.0
            if is_replenished and len(keyframe.seen):
                was_reversed, disagreement = self._compare_with_learnt(keyframe)
            for reading in self._read_scale(keyframe, window.keyframes, self._map_from_learnt, disagreement):
                window.add_reading(reading)
            window.update_scale()
            window.forget(keyframe.given_up)
            retired = window.retire(keyframe.scene_depth)
            new_tracks = self._renew_map(keyframe, is_replenished and self._has_landmarks)
        return MapUpdate(self._map, new_tracks, window.scale, self._map_from_learnt, was_reversed, retired)

    def _needs_networks(self, keyframe: Keyframe) -> bool:
        """They take most of the time, so a keyframe that still has plenty of tracks goes without."""
        tracks = len(keyframe.seen)
        self._replenished = tracks if self._replenished is None else self._replenished
        is_suspect = len(self._window.keyframes) < WINDOW.young or keyframe.width >= REVERSAL.suspect_width
        is_long_ago = keyframe.frames - self._replenished_at >= MAPPING.replenish_frames
        share = MAPPING.nearly_all if is_long_ago else MAPPING.replenish_share
        return is_suspect or tracks < max(MAPPING.replenish_count, share * self._replenished)

    def _adjust(self, keyframe: Keyframe) -> None:
        window, seen = self._window, keyframe.seen
        window.add_keyframe(keyframe.view.stamp, keyframe.map_from_camera, seen, keyframe.inverse_distances)
        window.add_drift(self._drift(keyframe))
        if not len(seen):
            return
        window.adjust(keyframe.width, keyframe.scene_depth)
        if keyframe.has_parallax and window.scale.source != "none":
            # The unit passes from keyframe to keyframe through the landmarks whose distance is known.
            measured = window.landmarks.measured[window.landmarks.ids.searchsorted(seen.ids)].sum()
            window.add_drift(SCALE.unheld_drift * max(0.0, 1 - measured / SCALE.holding_landmarks))

    def _drift(self, keyframe: Keyframe) -> float:
        """Of the scale, since the keyframe before."""
        if keyframe.state is State.TRACKING and self._window.scale.source == "none":
            return SCALE.unnamed_drift
        turn = float(rigid.angle(rigid.inverse(self._window.keyframes.poses[-2]) @ keyframe.map_from_camera))
        usual = {State.TRACKING: SCALE.tracked_drift, State.POSENET_ONLY: SCALE.posenet_drift}
        return math.hypot(usual.get(keyframe.state, SCALE.blind_drift), SCALE.turn_drift * turn)

    def _compare_with_learnt(self, keyframe: Keyframe) -> tuple[bool, float]:
        """Follows the learnt depth's unit. Gives whether the map was inside out, and the share of the landmarks' spread
        in log distance that the learnt depth, once scaled, does not explain.
        """
        window, seen = self._window, keyframe.seen
        learnt = keyframe.view.learnt_inverse_distances(window.camera.bearings(seen.pixels))
        if was_reversed := undo_reversal(window, seen, learnt, keyframe.width):
            window.add_drift(2 * SCALE.unheld_drift)
        rows, marks = window.landmarks.ids.searchsorted(seen.ids), window.landmarks
        points = window.local_map().expected(window.keyframes.poses[-1]).points[rows]
        own, measured = marks.inverse_distances[rows] / np.linalg.norm(points, axis=1), marks.measured[rows]
        measured &= own * keyframe.scene_depth * MAPPING.farthest_learnt > 1
        is_enough = measured.sum() >= TRACKING.least_inliers
        chosen = measured if is_enough else own > 0  # Without parallax, the landmarks still carry the old unit.
        if not chosen.any():
            return was_reversed, math.inf
        ratios, logarithms = np.log(learnt[chosen] / own[chosen]), np.log(own[chosen])
        change = math.exp(np.median(ratios)) / self._map_from_learnt
        self._map_from_learnt *= min(max(change, 1 / MAPPING.most_learnt_change), MAPPING.most_learnt_change)
        return was_reversed, _spread(ratios) / (_spread(logarithms) + 1e-9) if is_enough else math.inf

    def _renew_map(self, keyframe: Keyframe, is_replenished: bool) -> Tracks:
        """Makes the tracker's map follow the window, and gives the tracks that start in this keyframe."""
        window, view, seen, old = self._window, keyframe.view, keyframe.seen, self._map
        kept = old.local.landmarks.ids.searchsorted(window.landmarks.ids)
        if not is_replenished:
            self._map = TrackedMap(window.local_map(), old.patches[kept], old.surroundings[kept], old.descriptors[kept])
            return Tracks.starting(np.zeros(0, int), view.stamp, np.zeros((0, 2)))

        (keypoints, fresh_descriptors), descriptors = view.keypoints(), old.descriptors[kept]
        tracked, nearest = keypoints_on(seen.pixels, keypoints, TRACKING.keypoint_reach)
        descriptors[window.landmarks.ids.searchsorted(seen.ids[tracked])] = fresh_descriptors[nearest]
        seeds = choose_seeds(view, keypoints, seen.pixels)
        pixels = keypoints[seeds]
        ids = self._start_landmarks(keyframe, pixels)
        self._map = TrackedMap(
            local=window.local_map(),
            patches=old.patches[kept] + patches.cut(view.pyramid, view.grey, pixels),
            surroundings=old.surroundings[kept] + patches.cut_surroundings(view.pyramid, pixels),
            descriptors=np.concatenate([descriptors, fresh_descriptors[seeds]]),
        )
        return Tracks.starting(ids, view.stamp, pixels)

    def _start_landmarks(self, keyframe: Keyframe, pixels: np.ndarray) -> np.ndarray:
        """Gives their ids."""
        window, ids = self._window, self._next_landmark + np.arange(len(pixels))
        bearings, tangents = bearings_of(window.camera.lens, pixels)
        inverse_distances = keyframe.view.learnt_inverse_distances(bearings) / self._map_from_learnt
        window.add_landmarks(Landmarks.at_learnt(ids, window.keyframes.ids[-1], bearings, tangents, inverse_distances))
        self._next_landmark, self._replenished, self._replenished_at = (
            self._next_landmark + len(ids),
            None,
            keyframe.frames,
        )
        return ids


def _networks_work(keyframe: Keyframe, needs_keypoints: bool) -> bool:
    """If they fail, the keyframe goes without. The tracks then dwindle, until a frame needs the networks itself."""
    try:
        keyframe.view.networks.nearness()
        if needs_keypoints:
            keyframe.view.networks.keypoints()
    except NetworkError as error:
        log.debug("A keyframe gets no new landmarks: %s", error)
        return False
    return True


def _spread(values: np.ndarray) -> float:
    return float(np.median(np.abs(values - np.median(values))))
