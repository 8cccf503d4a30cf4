"""Finding the map's landmarks in a new frame, to a fraction of a pixel, and the frame's pose among them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from defeat_ros.estimation.local_map import Expected, Matches, Prediction
from defeat_ros.estimation.reprojection import in_pixels, isotropic
from defeat_ros.estimation.tuning import SOLVER, WINDOW
from defeat_ros.tracking import patches
from defeat_ros.tracking.flow import follow
from defeat_ros.tracking.patches import Aligned
from defeat_ros.tracking.pyramid import Pyramid
from defeat_ros.tracking.recovery import agrees, best_placement, is_young, match_descriptors
from defeat_ros.tracking.tracks import TrackedMap, Tracks, inverse, product
from defeat_ros.tracking.tuning import PATCHES, TRACKING
from defeat_ros.tracking.view import View

_NO_MATCHES = Matches(np.zeros(0, int), np.zeros((0, 2)), np.zeros((0, 2, 2)))


@dataclass(frozen=True)
class Fix:
    """A frame's pose, and the landmarks that agree with it."""

    map_from_camera: np.ndarray
    hessian: np.ndarray
    """6x6, of a step of that pose."""
    matches: Matches
    shapes: np.ndarray
    slants: np.ndarray
    inverse_distances: np.ndarray
    """From each landmark's host, with this frame's parallax counted."""
    points: np.ndarray
    """As `Expected.points`."""
    error: float
    """The median reprojection error, in pixels."""
    width: float
    """Of the robust kernel that suits this frame's sharpness."""
    in_sight: np.ndarray
    """The rows of all landmarks that should have been in sight."""
    is_convincing: bool
    """Whether so many of the previous frame's were found again that no other pose need be tried."""

    def __len__(self) -> int:
        return len(self.matches.rows)


class Tracker:
    """`follow` and `recover` change nothing. `accept` or `miss` ends a frame."""

    def __init__(self, tracked_map: TrackedMap, tracks: Tracks, first: View) -> None:
        self.map, self._tracks, self._frames = tracked_map, tracks, 0
        self._pyramids: dict[int, Pyramid] = {first.stamp: first.pyramid}
        """By stamp, of the frames from which flow can follow a landmark: the last accepted, and a keyframe."""

    @property
    def given_up(self) -> np.ndarray:
        """Ids."""
        return self._tracks.ids[self._tracks.missed > TRACKING.patience]

    def change_map(self, tracked_map: TrackedMap, new: Tracks, keyframe: View) -> None:
        """`new` are the landmarks that start in `keyframe`."""
        tracks = self._tracks + new
        self.map, self._tracks = tracked_map, tracks[tracks.ids.searchsorted(tracked_map.local.landmarks.ids)]
        accepted = next(iter(self._pyramids))
        self._pyramids = {accepted: self._pyramids[accepted], keyframe.stamp: keyframe.pyramid}

    def follow(self, view: View, prediction: Prediction) -> Fix | None:
        """With no network: a few landmarks are followed by optical flow, and their pose tells where the others are."""
        rough = self._scout(view, prediction)
        fix = None if rough is None else self._refine(view, rough, prediction, _NO_MATCHES)
        if fix is None or not fix.is_convincing or not self._is_ambiguous(fix, prediction):
            return fix
        if np.isinf(prediction.deviation):
            return replace(fix, is_convincing=False)
        some = np.arange(0, len(fix), len(fix) // TRACKING.rival_matches + 1)
        matches = fix.matches.only(some)._replace(covariances=isotropic(len(some), TRACKING.rough_deviation))
        rival = best_placement(self.map.local, matches, replace(prediction, map_from_camera=fix.map_from_camera), None)
        return self._refine(view, rival.state.poses[-1], prediction, _NO_MATCHES)

    def recover(self, view: View, prediction: Prediction, posenet: np.ndarray | None) -> Fix | None:
        """By descriptors. `posenet` is that network's map_from_camera, if it has one."""
        local, expected = self.map.local, self.map.local.expected(prediction.map_from_camera)
        alive = self._tracks.missed <= TRACKING.patience
        rows = np.flatnonzero(alive & (self._followable() | local.camera.contains(expected.pixels)))
        places = np.where(np.isnan(expected.pixels), self._tracks.pixels, expected.pixels)[rows]
        matches = match_descriptors(view, rows, self.map.descriptors[rows], places)
        if len(matches.rows) >= TRACKING.least_inliers:
            rough = best_placement(local, matches, prediction, posenet)
            if (inliers := agrees(rough)).sum() >= TRACKING.least_inliers:
                return self._refine(view, rough.state.poses[-1], prediction, matches.only(np.flatnonzero(inliers)))
        return self._refine(view, prediction.map_from_camera if posenet is None else posenet, prediction, _NO_MATCHES)

    def accept(self, view: View, fix: Fix, elapsed: float) -> None:
        tracks, rows = self._tracks, fix.matches.rows
        tracks.missed[fix.in_sight] += elapsed
        tracks.stamps[rows], tracks.pixels[rows], tracks.missed[rows] = view.stamp, fix.matches.pixels, 0
        tracks.shapes[rows], tracks.slants[rows], tracks.proven[rows] = fix.shapes, fix.slants, True
        self._pyramids, self._frames = {view.stamp: view.pyramid}, self._frames + 1

    def miss(self, view: View, map_from_camera: np.ndarray, elapsed: float) -> None:
        """None was found of the landmarks that this guess of the pose puts in sight."""
        self._tracks.missed[view.sees(self.map.local.expected(map_from_camera).pixels, patches.RADIUS)] += elapsed

    def _scout(self, view: View, prediction: Prediction) -> np.ndarray | None:
        """A rough map_from_camera."""
        local, expected = self.map.local, self.map.local.expected(prediction.map_from_camera)
        candidates = np.flatnonzero(self._followable() & view.sees(expected.pixels, patches.RADIUS))
        scouts = candidates[:: len(candidates) // TRACKING.scouts + 1]
        levels = np.full(len(scouts), len(view.pyramid.levels))
        pixels, correlations = self._flow(view, scouts, expected.pixels[scouts], self._shapes(expected, scouts), levels)
        found = np.flatnonzero(correlations > TRACKING.scout_correlation)
        if len(found) < TRACKING.least_inliers:
            return None
        matches = Matches(scouts[found], pixels[found], isotropic(len(found), TRACKING.rough_deviation))
        miss = median(np.abs(matches.pixels - expected.pixels[matches.rows]).sum(1))
        widest = max(TRACKING.widest_kernel * miss, TRACKING.rough_tolerance)
        widths = [width for width in TRACKING.rough_widths[:-1] if width <= widest]
        if len(candidates) > WINDOW.most_loosening * WINDOW.enough_tracks:
            prediction = replace(prediction, deviation=np.inf)
        rough = local.place(matches, prediction.map_from_camera, prediction, widths)
        # Patches on edges align wherever a wrong pose sends them, so they could not tell it from the right one.
        if np.count_nonzero(agrees(rough)) < max(TRACKING.least_inliers, TRACKING.least_inlier_share * len(found)):
            return None
        return rough.state.poses[-1]

    def _followable(self) -> np.ndarray:
        stamps = list(self._pyramids)
        followable = self._tracks.stamps == stamps[0]
        for stamp in stamps[1:]:
            followable |= self._tracks.stamps == stamp
        return followable

    def _has_turn(self, rows: np.ndarray) -> np.ndarray:
        """Landmarks that have been missing for a while are seldom found, so they take turns."""
        is_recent = self._tracks.missed[rows] <= TRACKING.eagerness
        return is_recent | ((rows + self._frames) % TRACKING.turns == 0)

    def _shapes(self, expected: Expected, rows: np.ndarray) -> np.ndarray:
        return product(expected.slopes.take(rows, 0), self._tracks.slants.take(rows, 0))

    def _flow(
        self, view: View, rows: np.ndarray, guesses: np.ndarray, shapes: np.ndarray, levels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each landmark from the frame in which it was last found. One on level 0 stays at its guess."""
        origins, stamps = self._tracks.pixels.take(rows, 0), self._tracks.stamps[rows]
        changes = product(self._tracks.shapes.take(rows, 0), inverse(shapes))
        correlations = np.zeros(len(rows), np.float32)
        for stamp, pyramid in self._pyramids.items():
            guesses, reached = follow(pyramid, view.pyramid, origins, changes, guesses, levels * (stamps == stamp))
            correlations += reached
        return guesses, correlations

    def _refine(self, view: View, rough: np.ndarray, prediction: Prediction, matched: Matches) -> Fix | None:
        """Aligns the patches of all landmarks that a rough pose puts in sight, and places the frame by them."""
        local, expected = self.map.local, self.map.local.expected(rough)
        is_matched = np.zeros(len(self._tracks), bool)
        is_matched[matched.rows] = np.isfinite(expected.spreads[matched.rows])
        expected.pixels[matched.rows[is_matched[matched.rows]]] = matched.pixels[is_matched[matched.rows]]
        in_sight = np.flatnonzero(
            (self._tracks.missed <= TRACKING.patience) & view.sees(expected.pixels, patches.RADIUS)
        )
        sought = in_sight[is_matched[in_sight] | self._has_turn(in_sight)]
        aligned = self._search(view, expected, sought, is_matched[sought])

        kept = np.flatnonzero(aligned.found & view.sees(aligned.pixels, patches.RADIUS - 1))
        if len(kept) < TRACKING.least_inliers:
            return None
        matches = Matches(sought[kept], aligned.pixels.take(kept, 0), aligned.covariances.take(kept, 0))
        solution = local.place(matches, rough, prediction, TRACKING.fine_widths)
        width = min(max(TRACKING.median_widths * median(solution.errors), TRACKING.least_width), TRACKING.most_width)
        good = np.flatnonzero(solution.errors < SOLVER.outlier_widths * width)
        if len(good) < max(TRACKING.least_inliers, TRACKING.least_inlier_share * len(kept)):
            return None

        matches, shapes = matches.only(good), aligned.shapes.take(kept[good], 0)
        return Fix(
            map_from_camera=solution.state.poses[-1],
            hessian=solution.hessian,
            matches=matches,
            shapes=shapes,
            slants=product(inverse(expected.slopes.take(matches.rows, 0)), shapes),
            inverse_distances=solution.state.inverse_distances[good],
            points=expected.points.take(matches.rows, 0),
            error=median(in_pixels(solution.residuals.take(good, 0), matches.covariances)),
            width=width,
            in_sight=in_sight,
            is_convincing=self._is_convincing(matches.rows, sought),
        )

    def _search(self, view: View, expected: Expected, rows: np.ndarray, is_matched: np.ndarray) -> Aligned:
        """Flow first brings the landmarks of uncertain distance within reach. What does not align is tried again."""
        guesses, shapes = expected.pixels.take(rows, 0), self._shapes(expected, rows)
        levels = np.ceil(np.log2(np.maximum(expected.spreads[rows] / TRACKING.direct_reach, 1))).astype(int)
        levels = np.minimum(levels, TRACKING.most_level) * ~is_matched
        starts = self._flow(view, rows, guesses, shapes, levels)[0]
        aligned = patches.align(view.pyramid, self.map.patches, rows, starts, shapes)

        again = np.flatnonzero(~aligned.found & ~is_matched)
        starts = self._second_starts(view, rows[again], guesses[again], shapes[again], levels[again])
        second = patches.align(view.pyramid, self.map.patches, rows[again], starts, shapes[again])
        for column, retried in zip(aligned, second, strict=True):
            column[again] = retried

        fresh = aligned.found & (aligned.areas < TRACKING.overgrown)
        if np.count_nonzero(fresh) >= TRACKING.enough_others:
            aligned.found[:] = fresh
        if np.count_nonzero(aligned.found) < TRACKING.plenty_of_patches:
            bare = is_matched & ~aligned.found
            aligned.found[bare], aligned.pixels[bare], aligned.shapes[bare] = True, guesses[bare], shapes[bare]
            aligned.covariances[bare] = isotropic(1, PATCHES.keypoint_deviation)
        return aligned

    def _second_starts(
        self, view: View, rows: np.ndarray, guesses: np.ndarray, shapes: np.ndarray, levels: np.ndarray
    ) -> np.ndarray:
        """By flow from another level than the first time. A landmark that the previous frame did not show may have
        drifted far from its place in the map, and is sought by its surroundings.
        """
        levels = np.where(levels < TRACKING.retry_level, TRACKING.retry_level, levels - 1)
        starts = self._flow(view, rows, guesses, shapes, levels)[0]
        lost = np.flatnonzero(~self._followable()[rows])
        starts[lost] = patches.align(
            view.pyramid, self.map.surroundings, rows[lost], guesses[lost], shapes[lost]
        ).pixels
        return starts

    def _is_convincing(self, found: np.ndarray, sought: np.ndarray) -> bool:
        counted = self._followable()
        returning = ~counted & self._tracks.proven & (self._tracks.missed == 0)
        if np.count_nonzero(returning[sought]) - 2 * np.count_nonzero(returning[found]) > TRACKING.most_unfound:
            return False
        if np.count_nonzero(proven := counted & self._tracks.proven) >= TRACKING.convincing_count:
            counted = proven
        again, due = np.count_nonzero(counted[found]), np.count_nonzero(counted[sought])
        return bool(len(found) >= TRACKING.convincing_count and again >= TRACKING.convincing_share * due)

    def _is_ambiguous(self, fix: Fix, prediction: Prediction) -> bool:
        """Once the camera has moved, landmarks of unknown distance may fit another motion as well."""
        travel = math.dist(fix.map_from_camera[:3, 3], self.map.local.poses[-1, :3, 3])
        return travel > TRACKING.least_parallax * prediction.scene_depth and is_young(self.map.local, fix.matches.rows)


def median(values: np.ndarray) -> float:
    """The upper one. NumPy's own takes several times as long for a few hundred values."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])
