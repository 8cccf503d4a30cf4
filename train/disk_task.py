"""DISK's training: the policy gradient on random homographies, and on real pairs judged by our depth and poses."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from defeat_ros.data import Frame, Keypoints
from defeat_ros.geometry.images import resize, size_of, size_within, to_grey
from defeat_ros.networks.keypoint_net import KeypointNet, strongest_peaks
from defeat_ros.tools.rendering.textures import collage
from defeat_ros.views.pictures import read_picture
from defeat_ros.views.previews import draw_keypoints

from .clips import Clip, draw_frame
from .disk_loss import ExactPairs, Pairs, Proposals, disk_loss, judge
from .task import Task, collate, to_device
from .view_pairs import homography_pair, scene_pair

_SCENE_SHARE = 0.15
_EPIPOLAR_SHARE = 0.3
"""Of the real pairs: these are judged without depth, which favours thin things that depth gets wrong."""
_VALIDATION_PAIRS, _VALIDATION_KEYPOINTS = 64, 150


class DiskTask(Task):
    name, time_share = "keypoints", 0.2
    net: KeypointNet

    def __init__(self, net: KeypointNet, clips: list[Clip], pictures: list[Path], batch: int, new: bool) -> None:
        super().__init__()
        self.net, self.new, self._clips, self._batch = net, new, clips, batch
        # The authors' weights keep their own objective, so that their scores keep their meaning.
        self._guided = new or net.architecture == "lite"
        self.learning_rate = (2e-3 if new else 2e-4) if net.architecture == "lite" else (5e-4 if new else 2e-5)
        rng = np.random.default_rng(0)
        self._pictures = pictures
        self._collages = [to_grey(collage(rng, 512)) for _ in range(100 if new else 20)]

    def _picture(self, rng: np.random.Generator) -> np.ndarray:
        kind = rng.random()
        if kind < 0.15:
            return self._collages[rng.integers(len(self._collages))]
        if kind < 0.35 and self._pictures:
            grey = to_grey(read_picture(self._pictures[rng.integers(len(self._pictures))]))
            return resize(grey, size_within(size_of(grey), 1_000_000))
        return self._frame(False, rng)

    def _frame(self, held_out: bool, rng: np.random.Generator) -> np.ndarray:
        number, frame = draw_frame(self._clips, held_out, rng)
        clip = self._clips[number]
        return clip.image(frame, cv2.IMREAD_GRAYSCALE) * clip.usable

    def draw(self, rng: np.random.Generator) -> Pairs:
        if self.new or rng.random() > _SCENE_SHARE:
            return collate(ExactPairs, (homography_pair(self._picture(rng), rng) for _ in range(self._batch)))
        chosen = [draw_frame(self._clips, False, rng) for _ in range(self._batch)]
        return collate(
            Pairs,
            (scene_pair(self._clips[number], frame, rng, rng.random() > _EPIPOLAR_SHARE) for number, frame in chosen),
        )

    def forward(self, batch: Pairs, progress: float) -> dict[str, Tensor]:
        exact = isinstance(batch, ExactPairs)
        return disk_loss(self.net, batch, min(1, 2 * progress) if self.new else 1, self._guided and exact)

    def validate(self, device: torch.device) -> tuple[dict[str, float], np.ndarray]:
        rng = np.random.default_rng(0)
        pairs = to_device(
            collate(ExactPairs, (homography_pair(self._frame(True, rng), rng) for _ in range(_VALIDATION_PAIRS))),
            device,
        )
        found, descriptors = [], []
        for side in range(2):
            heat, maps = self.net(pairs.images[:, side, None].expand(-1, 3, -1, -1) / 255)
            x, y, scores = strongest_peaks(heat, _VALIDATION_KEYPOINTS)
            found.append(Proposals(x, y, scores, scores > 0, scores))
            descriptors.append(F.normalize(self.net.describe(maps, x, y), dim=-1) * (scores > 0)[..., None])
        cosines = descriptors[0] @ descriptors[1].transpose(1, 2)
        mutual = (cosines == cosines.amax(1, True)) & (cosines == cosines.amax(2, True)) & (cosines > 0)
        right = float((mutual & judge(pairs, *found)[0]).sum())
        accuracy, share = right / max(float(mutual.sum()), 1), right / _VALIDATION_PAIRS / _VALIDATION_KEYPOINTS

        xy = torch.stack([x, y], -1)[0, scores[0] > 0].cpu().numpy()
        shown = cv2.cvtColor(pairs.images[0, 1].cpu().numpy(), cv2.COLOR_GRAY2RGB)
        figures = {"matching_accuracy": accuracy, "matched_share": share, "error": 1 - (accuracy + share) / 2}
        return figures, draw_keypoints(Frame(shown, 0), Keypoints.untracked(xy, xy[:, 0], xy))
