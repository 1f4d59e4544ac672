"""Every metric for every field: computed per case, then averaged over the cases."""

import math
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from eddycast.core.errors import InputError
from eddycast.core.moments import Moments
from eddycast.distributed.world import World
from eddycast.evaluation.matching import Match
from eddycast.evaluation.members import BLOCK_VALUES, Members
from eddycast.metrics.base import Metric, Ratio, value_of
from eddycast.metrics.spectra import complete_spectra
from eddycast.ops.noise import Stream, keyed_rng

Scores = dict[str, float | None]
CaseScores = dict[str, list[Scores]]
"""For each field, the scores of each case."""


@dataclass(frozen=True)
class Scorer:
    names: Sequence[str]
    metrics: Mapping[str, Metric]
    world: World
    seed: int = 0
    most_members: int | None = None
    """Metrics that take whole fields see only so many members."""

    def scores(self, matches: Sequence[Match]) -> CaseScores:
        return self._measure(matches, False)

    def floors(self, matches: Sequence[Match]) -> CaseScores:
        """What a perfect model would score, with as many members as the ensemble has."""
        return self._measure(matches, True)

    def case(self, match: Match, floor: bool = False) -> list[Scores]:
        """Score each field of one case, on this worker alone."""
        return self._case(floor, match)[0]

    def _measure(self, matches: Sequence[Match], floor: bool) -> CaseScores:
        found = self.world.map(partial(self._case, floor), matches)
        cases = {}
        for channel, name in enumerate(self.names):
            rows = [scores[channel] for scores, _ in found]
            scale = sum((moments[channel] for _, moments in found), Moments()).std
            cases[name] = [_with_normalized(row, scale) for row in rows]
        return cases

    def _case(self, floor: bool, match: Match) -> tuple[list[Scores], list[Moments]]:
        """For each field, the scores, and the moments of the reference's values."""
        sums: list[dict[str, Ratio | None]] = [{} for _ in self.names]
        moments = [Moments() for _ in self.names]
        for kind, channel, ensemble, reference in self._pieces(match, floor):
            if kind == "cells":
                variance, mean = torch.var_mean(reference, correction=0)
                moments[channel] += Moments(reference.numel(), float(mean), float(variance))
            if floor:
                # The floors split the members by position, so this order is the seed's part.
                rng = keyed_rng(self.seed, Stream.NOISE_FLOOR, match.case)
                reference = reference[rng.permutation(len(reference))]
            count = min(len(match.ensemble), self._most(kind) or len(match.ensemble))
            for key, metric in self.metrics.items():
                if metric.takes == kind:
                    found = (
                        metric.floor(reference, count)
                        if floor
                        else metric.score(ensemble, reference)
                    )
                    earlier = sums[channel].get(key)
                    sums[channel][key] = earlier + found if earlier and found else found
            del ensemble, reference  # before the next are made
        return [{key: value_of(own.get(key)) for key in self.metrics} for own in sums], moments

    def _most(self, kind: str) -> int | None:
        return self.most_members if kind == "fields" else None

    def _pieces(self, match: Match, floor: bool) -> Iterator[tuple[str, int, Tensor, Tensor]]:
        """What each kind of metric takes, for each channel. A floor needs no ensemble."""
        reference = match.reference.loaded()
        ensemble = Members.of(reference.read(slice(1))) if floor else match.ensemble.loaded()
        for channel, ours, theirs in cell_tiles(match.case, ensemble, reference, self.world.device):
            yield "cells", channel, ours, theirs
        kinds = {metric.takes for metric in self.metrics.values()}
        if "spectra" in kinds:
            tables = [member_spectra(x, self.world.device).unbind(1) for x in (ensemble, reference)]
            for channel, (ours, theirs) in enumerate(zip(*tables, strict=True)):
                if theirs.isfinite().all():
                    yield "spectra", channel, ours, theirs
        if "fields" in kinds:
            heads = [x.read(slice(self.most_members)) for x in (ensemble, reference)]
            for channel in range(len(self.names)):
                sides = (as_double(head[:, channel], self.world.device) for head in heads)
                yield "fields", channel, next(sides), next(sides)


def as_double(values: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(values.astype(np.float64)).to(device)


def cell_tiles(
    case: int, ensemble: Members, reference: Members, device: torch.device
) -> Iterator[tuple[int, Tensor, Tensor]]:
    """A channel, and both sides at some cells at which the reference has values."""
    width = max(1, BLOCK_VALUES // (reference.shape[0] * (len(ensemble) + len(reference))))
    seen = np.zeros(reference.shape[0], bool)
    for ours, theirs in zip(ensemble.tiles(width), reference.tiles(width), strict=True):
        for channel, valid in enumerate(~np.isnan(theirs).any(axis=0)):
            if valid.any():
                seen[channel], cells = True, slice(None) if valid.all() else valid
                sides = [as_double(side[:, channel, cells], device) for side in (ours, theirs)]
                if sides[0].isnan().any():
                    raise InputError(f"case {case} has missing values where the reference has none")
                yield channel, sides[0], sides[1]
    if not seen.all():
        raise InputError(f"a member of the reference's case {case} is empty; drop that member")


def member_spectra(members: Members, device: torch.device) -> Tensor:
    """`(member, channel, shell)`, with NaN for a field that has empty cells."""
    shells = max(0, min(members.shape[1:]) // 2 - 1)
    # Filled in place: small results between large temporaries would pin the heap open.
    table = torch.empty(len(members), members.shape[0], shells, dtype=torch.float64, device=device)
    for rows, block in zip(table.split(members.block_size), members.blocks(), strict=True):
        for channel in range(members.shape[0]):
            rows[:, channel] = complete_spectra(as_double(block[:, channel], device))
    return table


def by_field(names: Sequence[str], cases: Sequence[Sequence[Scores]]) -> CaseScores:
    return {name: [case[channel] for case in cases] for channel, name in enumerate(names)}


def summarize(cases: CaseScores, floors: CaseScores | None = None) -> dict[str, Any]:
    """`{"fields": {name: scores}, "mean": scores}`, each with its `noise_floor` if given."""
    fields: dict[str, Any] = {name: over_cases(scores) for name, scores in cases.items()}
    mean: dict[str, Any] = average(fields.values())
    if floors is not None:
        floor = summarize(floors)
        mean["noise_floor"] = floor["mean"]
        for name, scores in fields.items():
            scores["noise_floor"] = floor["fields"][name]
    return {"fields": fields, "mean": mean}


def over_cases(rows: Sequence[Scores]) -> Scores:
    """The mean of each score. Spread and error are pooled as squares."""
    scores = average(rows)
    if "spread_skill" in scores:
        squares = average(
            {
                "rmse": _square(row["rmse"]),
                "spread": _square(row["spread"]),
                "spread_skill": _square(row["spread_skill"], row["rmse"]),
            }
            for row in rows
        )
        roots = {key: None if x is None else math.sqrt(x) for key, x in squares.items()}
        expected, error = roots["spread_skill"], roots["rmse"]
        scores |= roots | {
            "spread_skill": expected / error if expected is not None and error else None
        }
    return scores


def average(rows: Iterable[Scores]) -> Scores:
    """The mean of each score, over the rows that support it."""
    table = list(rows)
    found = {key: [x for row in table if (x := row[key]) is not None] for key in table[0]}
    return {key: statistics.fmean(values) if values else None for key, values in found.items()}


def _square(value: float | None, factor: float | None = 1.0) -> float | None:
    return None if value is None or factor is None else (value * factor) * (value * factor)


def _with_normalized(scores: Scores, scale: float) -> Scores:
    result: Scores = {}
    for key, value in scores.items():
        result[key] = value
        if key == "w1":
            result["w1_normalized"] = value / scale if value is not None and scale else None
    return result
