"""Scores of unconditional samples against real ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from eddycast.core.errors import InputError
from eddycast.core.layout import Layout
from eddycast.distributed.world import World
from eddycast.evaluation.features import ImageFeatures
from eddycast.evaluation.matching import Match
from eddycast.evaluation.members import Members
from eddycast.evaluation.options import SampleScoring
from eddycast.evaluation.sample_floors import coverage_floor, frechet_floor, sliced_floor
from eddycast.evaluation.scores import CaseScores, Scorer, as_double, float64_device
from eddycast.io.series import Series, is_present
from eddycast.metrics import METRICS
from eddycast.metrics.distributions import (
    NEIGHBOURS,
    coverage,
    frechet_distance,
    sliced_wasserstein,
)
from eddycast.ops.noise import Stream, keyed_rng


def some_frames(everything: Sequence[Series], most: int, seed: int) -> np.ndarray:
    """Return at most so many whole frames in random order, as `(frame, channel, *space)`."""
    total = sum(int(np.prod(series.counts)) for series in everything)
    picks = keyed_rng(seed, Stream.SUBSET).permutation(total)[:most]
    wanted, first, kept = np.isin(np.arange(total), picks), 0, []
    for block in (block for series in everything for block in series.blocks()):
        kept.append(block[wanted[first : first + len(block)]])
        first += len(block)
    frames = np.concatenate(kept)[np.argsort(np.argsort(picks))]
    return frames[is_present(frames)]


@dataclass(frozen=True)
class SampleReference:
    """Scores are against the first `reference_size` of `real`. The rest give a floor."""

    real: np.ndarray
    kind: str
    layout: Layout
    settings: SampleScoring
    device: torch.device

    @property
    def size(self) -> int:
        return min(len(self.real), self.settings.reference_size)

    def counts(self, members: int) -> dict[str, Any]:
        """Return the sizes, and any feature model, since two models' scores do not compare."""
        counts: dict[str, Any] = {"cases": 1, "members": members, "reference_members": self.size}
        if self.kind == "images":
            counts["features"] = f"{self.settings.features} at {self.settings.feature_size} pixels"
        return counts

    def scores(self, samples: np.ndarray) -> CaseScores:
        if self.kind == "fields":
            return self._scorer.scores([self._match(samples)])
        if samples.shape[1:] != self.real.shape[1:] and self.kind == "points":
            ours, theirs = samples.shape[1], self.real.shape[1]
            raise InputError(f"the samples have {ours} coordinates, and the reference {theirs}")
        return self._between(self._vectors(samples), self._real_vectors)

    def floors(self, count: int) -> CaseScores:
        """Score `count` further real samples, or estimate that if there are too few."""
        if self.kind == "fields":  # only the number of members counts
            members = np.broadcast_to(self.real[0], (count, *self.real.shape[1:]))
            return self._scorer.floors([self._match(members)])
        spare, vectors = self.real[self.size : self.size + count], self._real_vectors
        if len(spare) == count:
            return self._between(self._vectors(spare), vectors)
        name = self._distance.__name__
        if min(count, len(vectors) // 2) <= NEIGHBOURS:
            return {self.kind: [dict.fromkeys((name, "precision", "recall"))]}
        scores = {
            name: (frechet_floor if self.kind == "images" else sliced_floor)(vectors, count),
            "precision": coverage_floor(vectors, len(vectors)),
            "recall": coverage_floor(vectors, count),
        }
        return {self.kind: [scores]}

    @property
    def _distance(self) -> Callable[[Tensor, Tensor], float]:
        return frechet_distance if self.kind == "images" else sliced_wasserstein

    @property
    def _scorer(self) -> Scorer:
        return Scorer(self.layout, METRICS, World(self.device))

    def _match(self, samples: np.ndarray) -> Match:
        return Match(0, 0, "", Members.of(samples), Members.of(self.real[: self.size]), None, None)

    @cached_property
    def _features(self) -> ImageFeatures:
        own = self.settings
        return ImageFeatures(own.features, own.feature_size, self.device, own.feature_precision)

    @cached_property
    def _real_vectors(self) -> Tensor:
        return self._vectors(self.real[: self.size])

    def _vectors(self, samples: np.ndarray) -> Tensor:
        if self.kind == "images":
            samples = self._features(Members.of(samples).blocks())
        return as_double(samples, float64_device(self.device))

    def _between(self, drawn: Tensor, real: Tensor) -> CaseScores:
        enough = min(len(drawn), len(real)) > NEIGHBOURS
        scores = {
            self._distance.__name__: self._distance(drawn, real) if enough else None,
            "precision": coverage(drawn, real) if enough else None,
            "recall": coverage(real, drawn) if enough else None,
        }
        return {self.kind: [scores]}
