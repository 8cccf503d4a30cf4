"""The two recipes for DeFeat-Net.

`paper` is the published one: PoseNet gives the motion, and only the warps teach depth. `odometry` takes the
motion from our odometry instead, and adds its landmarks and poses as direct targets.
"""

from __future__ import annotations

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from defeat_ros.geometry import warping
from defeat_ros.networks.defeat_net import DeFeatNet
from defeat_ros.networks.lite_defeat import LiteDeFeat
from defeat_ros.networks.model import Model
from defeat_ros.views.previews import draw_depth

from . import defeat_loss as loss
from .clips import Clip, draw_frame
from .task import Task, collate, to_device
from .triplets import Triplets, triplet

_MATCHED_SHARE = 4
"""In the `odometry` recipe one sample in this many has neighbours. The cheaper others have only depth labels."""
_VALIDATION_FRAMES = 24
_SCALE_RATE = 0.03
"""How far one sample moves its clip's unit towards its own."""


def _floats(images: Tensor) -> Tensor:
    return images.movedim(-1, -3).float() / 255


class DeFeatTask(Task):
    name, time_share = "defeat", 0.8
    net: DeFeatNet
    log_scales: Tensor
    """Of the network's unit in each clip's; it stays 0 for the clips of a metric model."""
    _in_metres: Tensor
    """For each clip, bool."""

    def __init__(self, model: Model, clips: list[Clip], recipe: str, batch: int, new: bool, feature_loss: bool) -> None:
        super().__init__()
        self.net, self.new, self._clips, self._batch = model.net, new, clips, batch
        self._guided, self._feature_loss = recipe == "odometry", feature_loss
        self._matched = max(1, batch // _MATCHED_SHARE) if self._guided else batch
        self.learning_rate = (4e-3 if new else 1.5e-3) if self._guided and isinstance(self.net, LiteDeFeat) else 1e-4
        self.metric = self._guided and all(clip.metric for clip in clips if not clip.rendered)
        self._sizes = [model.input_size(clip.camera.size) for clip in clips]
        in_metres = torch.tensor([self.metric and not clip.rendered for clip in clips])
        self.register_buffer("_in_metres", in_metres, persistent=False)
        self.register_buffer("log_scales", torch.where(in_metres, 0.0, torch.nan))

    def draw(self, rng: np.random.Generator) -> Triplets:
        chosen = [draw_frame(self._clips, False, rng)]
        size = self._sizes[chosen[0][0]]
        while len(chosen) < self._batch:
            if self._sizes[(another := draw_frame(self._clips, False, rng))[0]] == size:
                chosen.append(another)
        samples = (
            triplet(self._clips[number], number, frame, size, rng, index < self._matched)
            for index, (number, frame) in enumerate(chosen)
        )
        return collate(Triplets, samples)

    def forward(self, batch: Triplets, progress: float) -> dict[str, Tensor]:
        count, matched = len(batch.inputs), self._matched
        inputs = _floats(torch.cat([batch.inputs[:, 0], batch.inputs[:matched, 1:].flatten(0, 1)]))
        encoding = self.net.encode(inputs)
        inverse_depths = self.net.inverse_depths([each[:count] for each in encoding], batch.intrinsics)
        rows = torch.arange(len(inputs), device=inputs.device)
        order = torch.cat([rows[:matched, None], rows[count:].view(-1, 2)], 1).flatten()
        encoding = [each.index_select(0, order).contiguous(memory_format=torch.channels_last) for each in encoding]
        features, codes = (
            self.net.features(encoding).unflatten(0, (-1, 3)),
            self.net.motion_code(encoding).unflatten(0, (-1, 3)),
        )
        comparison = (
            () if self._guided and isinstance(self.net, LiteDeFeat) else self._compare(codes, batch.is_later[:matched])
        )
        with torch.autocast(inputs.device.type, enabled=False):
            scales = [F.interpolate(each.float(), inputs.shape[2:], mode="bilinear") for each in inverse_depths]
            return self._terms(batch, scales, features.float(), codes.float(), comparison)

    def _compare(self, codes: Tensor, is_later: Tensor) -> tuple[Tensor, ...]:
        return self.net.compare(codes[:, 0].repeat_interleave(2, 0), codes[:, 1:].flatten(0, 1), is_later.flatten())

    def _terms(
        self, batch: Triplets, scales: list[Tensor], features: Tensor, codes: Tensor, comparison: tuple[Tensor, ...]
    ) -> dict[str, Tensor]:
        matched, images, terms = self._matched, _floats(batch.images[: self._matched]), {}
        intrinsics, is_later = batch.intrinsics[:matched].repeat_interleave(2, 0), batch.is_later[:matched].flatten()

        def landing(inverse_depth: Tensor, motions: Tensor) -> Tensor:
            return warping.correspondences(inverse_depth.repeat_interleave(2, 0), motions, intrinsics).unflatten(
                0, (-1, 2)
            )

        def posenet(inverse_depth: Tensor) -> Tensor:
            return self.net.motion(comparison, inverse_depth.repeat_interleave(2, 0), intrinsics, is_later)[0]

        if self._guided:
            terms["landmarks"], log_scale = loss.landmark_error(scales[0], batch.landmarks)
            terms["scale"] = (1.0 if self.metric else 0.2) * self._scale_error(log_scale, batch.clip)
            unit, motions, images = (
                log_scale[:matched, None, None, None].exp(),
                batch.motions[:matched].flatten(0, 1),
                images.mean(2, keepdim=True),
            )
        else:
            unit, motions = scales[0].new_ones(()), posenet(scales[0])
        all_lands = [landing(each[:matched] / unit, motions) for each in scales]
        warps = [loss.reprojection(images.contiguous(), batch.usable[:matched], lands) for lands in all_lands]
        weight = 4.0 if self._guided else 1.0
        terms["photometric"] = weight * torch.stack([warp.loss for warp in warps]).mean()
        terms["smoothness"] = (0.1 if self._guided else 0.001) * torch.stack(
            [loss.smoothness(each[:matched], images[:, 0]) / 2**level for level, each in enumerate(scales)]
        ).mean()

        lands, chosen = all_lands[0], warps[0].chosen
        terms["contrastive"] = self._contrastive(batch, features, lands, chosen)
        if self._feature_loss:
            warp = loss.feature_warp(features, batch.usable[:matched], lands)
            terms["feature_warp"] = (1.0 if self._guided else 3.0) * warp
        if isinstance(self.net, LiteDeFeat):
            seen = chosen.any(1).repeat_interleave(2, 0)
            terms["posenet"] = 0.1 * loss.code_matching(
                codes[:, 0].repeat_interleave(2, 0), codes[:, 1:].flatten(0, 1), lands.flatten(0, 1), seen
            )
        elif self._guided:
            own = scales[0][:matched].detach()
            terms["posenet"] = 0.05 * (landing(own, posenet(own)) - lands.detach()).abs().clamp(max=50).mean()
        return terms

    def _contrastive(self, batch: Triplets, features: Tensor, lands: Tensor, chosen: Tensor) -> Tensor:
        size = chosen.shape[3], chosen.shape[2]
        if not self._guided:
            return loss.contrastive(features, loss.dense_matches(lands, chosen, 600), size, (0.5, 0.5))
        marks, intrinsics = (
            each[: self._matched].repeat_interleave(2, 0) for each in (batch.landmarks, batch.intrinsics)
        )
        parts = (
            loss.dense_matches(lands, chosen, 250),
            loss.measured_matches(marks, batch.motions[: self._matched].flatten(0, 1), intrinsics, size, 350),
        )
        matches = loss.Matches(*(torch.cat(pair, 1) for pair in zip(*parts, strict=True)))
        return 3 * loss.contrastive(features, matches, size, (1.25, 0.77))

    def _scale_error(self, log_scale: Tensor, clips: Tensor) -> Tensor:
        """Without metres the network may choose its unit for each clip, but must keep to it within the clip."""
        known, zeros = self.log_scales, torch.zeros_like(self.log_scales)
        samples = zeros.index_add(0, clips, torch.ones_like(log_scale))
        mean = zeros.index_add(0, clips, log_scale.detach()) / samples
        moved = torch.where(known.isnan(), mean, known.lerp(mean, 1 - (1 - _SCALE_RATE) ** samples))
        known.copy_(torch.where(self._in_metres | (samples == 0), known, moved))
        return (log_scale - self.log_scales[clips]).abs().mean()

    def validate(self, device: torch.device) -> tuple[dict[str, float], np.ndarray]:
        rows, picture = [], np.zeros((1, 1, 3), np.uint8)
        for number, clip in enumerate(self._clips):
            frames = clip.frames(held_out=True)
            for frame in frames[:: len(frames) // _VALIDATION_FRAMES + 1]:
                sample = triplet(clip, number, frame, self._sizes[number], None, True)
                batch = to_device(collate(Triplets, [sample]), device)
                images = _floats(batch.images)
                nearness = self.net.inverse_depths(self.net.encode(images[:, 0]), batch.intrinsics)[0]
                error, log_scale = loss.landmark_error(nearness, batch.landmarks)
                lands = warping.correspondences(
                    (nearness / log_scale.exp()).expand(2, -1, -1, -1), batch.motions[0], batch.intrinsics.expand(2, -1)
                )
                rows.append(
                    [
                        float(error),
                        float(log_scale.abs()),
                        float(loss.reprojection(images, batch.usable, lands[None]).loss),
                    ]
                )
                picture = np.vstack([sample[0][0], draw_depth(1 / nearness[0, 0].cpu().numpy())])
        shape, scale, photometric = np.mean(rows, 0).tolist()
        figures = {"depth_log_error": shape, "photometric_error": photometric} | (
            {"scale_log_error": scale} if self.metric else {}
        )
        return figures | {"error": shape + photometric + self.metric * scale}, picture
