"""Training a depth network's decoder on banks of examples."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from defeat_ros.data import Label
from defeat_ros.networks.depth_decoder import CELL, Prediction
from defeat_ros.networks.depth_net import DepthNet
from defeat_ros.views.previews import draw_depth

from . import bank
from . import depth_loss as loss
from .bank import DepthBatch
from .examples import one_of
from .task import Task, collate, to_device

_VALIDATION_EXAMPLES = 24
"""Of each held-out bank."""
_MOVERS_EXTRA = 1.5
"""Further weight on the depth of people and vehicles, which are small in the picture and matter most."""


class _Score(NamedTuple):
    """Of one example, where its depth is measured."""

    error: float
    offset: float
    within: float
    picture: np.ndarray


class DepthTask(Task):
    """`shares` says how often each bank is drawn from. `held_out` banks only validate."""

    name, time_share = "depth", 1.6
    dropout = 0.25
    """The share of the encoder's channels that each example goes without, against learning it by heart."""

    def __init__(
        self, net: DepthNet, shares: dict[Path, float], held_out: list[Path], batch: int, rate: float, metric: bool
    ) -> None:
        super().__init__()
        # Checkpoints hold `net`, so it leaves out an encoder that comes from the hub.
        self.net, self._decode, self._one_pixel = net.stored(), net.decode, net.decoder.one_pixel
        self.new, self.learning_rate, self.metric, self._batch = False, rate, metric, batch
        self._shelves, odds = [], []
        for folder, share in shares.items():
            shelves = bank.shelves(folder)
            self._shelves += list(shelves.items())
            odds += [share * len(files) / sum(map(len, shelves.values())) for files in shelves.values()]
        self._odds = np.array(odds) / sum(odds)
        self._held_out = held_out

    def draw(self, rng: np.random.Generator) -> DepthBatch:
        size = self._shelves[rng.choice(len(self._odds), p=self._odds)][0]
        odds = self._odds * [each == size for each, _ in self._shelves]
        shelves = [self._shelves[number][1] for number in rng.choice(len(odds), self._batch, p=odds / odds.sum())]
        batch = collate(DepthBatch, (bank.read(files[rng.integers(len(files))], rng) for files in shelves))
        kept = torch.from_numpy(rng.random(batch.encoding_step.shape) >= self.dropout)
        return batch._replace(encoding_step=batch.encoding_step * kept / (1 - self.dropout))

    def _predict(self, batch: DepthBatch) -> Prediction:
        kind = batch.rgb.device.type
        half = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
        return self._one_pixel(self._decode(*bank.network_inputs(batch, half)), batch.place)

    def forward(self, batch: DepthBatch, progress: float) -> dict[str, Tensor]:
        prediction, weight = self._predict(batch), batch.weight
        log_depth = prediction.log_depth[:, 0]
        error, offset = loss.aligned_error(log_depth, batch.log_depth, weight)
        can_move = batch.allowed == one_of(Label.CAN_MOVE)
        return {
            "depth": loss.cautious(error, weight * (1 + _MOVERS_EXTRA * can_move)),
            "gradients": 1.5 * loss.gradient_matching(error, weight),
            "scale": (0.5 if self.metric else 0.03) * loss.scale(offset, batch.metric),
            "deviation": 0.02 * loss.likelihood(error, prediction.deviation[:, 0], weight),
            "labels": 0.3 * loss.cross_entropy(prediction.logits, batch.allowed, one_of(Label.CAN_MOVE)),
            "bounds": 0.1 * loss.bounded(log_depth, weight, batch.allowed == one_of(Label.SKY)),
            "standing": 0.6 * loss.standing(log_depth, weight, batch.foot, batch.behind, batch.share),
        }

    def _scored(self, folder: Path, device: torch.device) -> Iterator[_Score]:
        files, rng = [file for each in bank.shelves(folder).values() for file in each], np.random.default_rng(0)
        for file in files[:: len(files) // (_VALIDATION_EXAMPLES + 1) + 1]:
            batch = to_device(collate(DepthBatch, [bank.read(file, rng)]), device)
            prediction, measured = self._predict(batch), batch.weight > 0.5
            error, offset = loss.aligned_error(prediction.log_depth[:, 0], batch.log_depth, measured.float())
            within = (error.abs() < 2 * prediction.deviation[:, 0])[measured].float().mean()
            drawn = draw_depth(prediction.log_depth[0, 0].exp().cpu().numpy()).repeat(CELL, 0).repeat(CELL, 1)
            if measured.any():
                picture = np.vstack([batch.rgb[0].cpu().numpy(), drawn])
                yield _Score(float(error[measured].abs().mean()), float(offset), float(within), picture)

    def mean_offset(self, folder: Path) -> float:
        """By which the network's log depth exceeds that of a bank. The task must still be on the CPU."""
        with torch.no_grad():
            return statistics.fmean(score.offset for score in self._scored(folder, torch.device("cpu")))

    def validate(self, device: torch.device) -> tuple[dict[str, float], np.ndarray]:
        scores = [score for folder in self._held_out for score in self._scored(folder, device)]
        shape, scale, within = np.mean([(each.error, abs(each.offset), each.within) for each in scores], 0).tolist()
        figures = {"depth_log_error": shape, "within_two_deviations": within}
        if self.metric:
            figures["scale_log_error"] = scale
        return figures | {"error": shape + self.metric * scale}, scores[-1].picture
