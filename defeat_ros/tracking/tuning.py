"""The tracker's tuned numbers. Pixels are those of the working size, and kernel widths are standard deviations."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple


class PatchTuning(NamedTuple):
    """A tuple, since a kernel takes it."""

    blur: float = 0.9
    """Pixels. It keeps the patches' sparse samples from aliasing."""
    least_correlation: float = 0.8
    most_shift: float = 3.0
    """Pixels that an alignment may move from its start. Farther, it has found something else."""
    least_area: float = 0.25
    most_area: float = 6.0
    """Of a warped patch, over that of its first view."""
    least_deviation: float = 0.25
    """Pixels, of a patch that fits perfectly."""
    mismatch_gain: float = 4.5
    """A patch's mismatch is no white noise, and moves it this many times as far as that would."""
    roundness: float = 0.25
    """The share of the variance along an edge that counts across it too."""
    keypoint_deviation: float = 3.0
    """Pixels, of a keypoint whose patch does not align."""
    coarse_level: int = 2
    """Of the pyramid, for the patches of a landmark's surroundings."""
    most_noise: float = 0.4
    """The image's noise over a small patch's contrast, beyond which a large patch is taken."""
    least_sharpness: float = 0.4
    """Grey levels a pixel, in a patch's weakest direction. Keypoints on bare walls have less, and give no tracks."""


@dataclass(frozen=True)
class TrackingTuning:
    least_inliers: int = 15
    least_inlier_share: float = 0.3
    scouts: int = 80
    """Landmarks that are followed by optical flow to find a first pose."""
    scout_correlation: float = 0.7
    rough_deviation: float = 1.0
    """Pixels, of a match by flow or descriptor."""
    rough_tolerance: float = 3.0
    """Pixels within which such a match agrees with a pose."""
    rough_widths: tuple[float, ...] = (24.0, 8.0, 3.0, 1.5, 1.5)
    widest_kernel: float = 3.0
    """The scouts skip those that are wider than so many times their median miss."""
    fine_widths: tuple[float, ...] = (6.0, 2.4, 1.2)
    least_width: float = 0.8
    most_width: float = 2.0
    median_widths: float = 2.5
    """The kernel that suits a frame's sharpness is this many median errors wide, within those bounds."""
    direct_reach: float = 2.5
    """A landmark whose uncertain distance moves it by more pixels than this is first followed by flow."""
    most_level: int = 3
    """Of the pyramid, from which that flow starts."""
    retry_level: int = 2
    """Of the pyramid, from which flow seeks a landmark that did not align where it was expected."""
    patience: float = 1.0
    """Seconds for which a landmark may be in view and not be found."""
    eagerness: float = 0.11
    """Seconds for which it is sought in every frame."""
    turns: int = 4
    """After that, in one frame of so many."""
    convincing_share: float = 0.5
    """Of the previous frame's proven landmarks that should still show. With fewer, descriptors are matched too."""
    convincing_count: int = 120
    most_unfound: int = 30
    """Landmarks that come back into sight. If so many more of them are missed than found, the map has drifted."""
    young_share: float = 0.25
    """A map is young while fewer than this share of the tracked landmarks have a known distance."""
    known: float = 0.2
    """The relative deviation below which it counts as known."""
    least_parallax: float = 0.01
    """Travel over the scene's depth, from which a young map could be misread."""
    rival_matches: int = 160
    """So many tracks then judge between the motions."""
    plenty_of_patches: int = 150
    """A keypoint alone is good to a pixel, which is worth having only with fewer aligned patches than this."""
    overgrown: float = 2.5
    """A patch whose area has grown by this factor slides off its point."""
    enough_others: int = 250
    """So it is dropped if so many others are found."""
    keypoint_reach: float = 2.0
    """Pixels within which a keypoint gives a landmark its new descriptor."""


@dataclass(frozen=True)
class RecoveryTuning:
    least_cosine: float = 0.6
    """Between the descriptors of a match."""
    reach: float = 0.05
    """Of the first search for a landmark, as a share of the image's width."""
    plenty: int = 200
    nearby_share: float = 0.6
    """The matches that this search must give near the expected place. Repeated texture could feign fewer."""
    doubtful_share: float = 0.5
    """If the predicted pose explains fewer of the matches than this, others compete with it."""
    clearly_better: float = 0.7
    """The ratio of costs at which another pose wins."""
    clearly_more: float = 1.1
    """The ratio of inliers at which it does."""
    ransac_draws: int = 200
    preference: float = 0.9
    """A pose from descriptors is taken before that from flow, unless it has under this share of its inliers."""


@dataclass(frozen=True)
class SeedTuning:
    cells: tuple[int, ...] = (1100, 2200, 4400)
    """The image is cut into this many, and a landmark starts only in an empty one. Scarce texture takes the later."""
    enough: int = 550
    """Landmarks in a keyframe."""
    least_keypoints: int = 30
    """A frame with fewer has nothing to start a map on."""


PATCHES, TRACKING, RECOVERY, SEEDS = PatchTuning(), TrackingTuning(), RecoveryTuning(), SeedTuning()
