"""Every metric for every field: computed per case, and then pooled over the cases."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from eddycast.core.errors import InputError
from eddycast.core.layout import Layout
from eddycast.core.moments import Moments
from eddycast.distributed.world import World
from eddycast.evaluation.matching import Match
from eddycast.evaluation.members import BLOCK_VALUES, Members
from eddycast.metrics.base import Ensemble, Metric, Ratio, value_of
from eddycast.metrics.spectra import complete_spectra, shell_count
from eddycast.metrics.tapers import Taper
from eddycast.ops.noise import Stream, keyed_rng

Scores = dict[str, float | None]
CaseScores = dict[str, list[Scores]]
"""It holds the scores of each case, by field."""


@dataclass(frozen=True)
class Scorer:
    layout: Layout
    metrics: Mapping[str, Metric]
    world: World
    seed: int = 0
    most_members: int | None = None
    """Metrics that take whole fields see only so many members."""

    def scores(self, matches: Sequence[Match], floor: bool = False) -> CaseScores:
        found = self.world.map(partial(self._case, floor), matches)
        cases = {}
        for channel, name in enumerate(self.layout.names):
            scale = float(sum((moments[channel] for _, moments in found), Moments()).std)
            cases[name] = [_with_normalized(scores[channel], scale) for scores, _ in found]
        return cases

    def floors(self, matches: Sequence[Match]) -> CaseScores:
        """Return what a perfect model would score, with as many members as the ensemble has."""
        return self.scores(matches, floor=True)

    def case(self, match: Match, floor: bool = False) -> list[Scores]:
        """Score each field of one case, on this worker alone."""
        return self._case(floor, match)[0]

    def _case(self, floor: bool, match: Match) -> tuple[list[Scores], list[Moments]]:
        """Return each field's scores, and the moments of the reference that normalize `w1`."""
        sums: list[dict[str, Ratio | None]] = [{} for _ in self.layout.fields]
        moments, device = [Moments() for _ in self.layout.fields], float64_device(self.world.device)
        for kind, channel, ours, theirs, cells in self._pieces(match, floor, device):
            if kind == "cells" and "w1" in self.metrics:
                moments[channel] += Moments.of(theirs, weights=cells)
            if floor and len(theirs) > 1:
                # The floors split the members by position, so this order is the seed's part.
                rng = keyed_rng(self.seed, Stream.NOISE_FLOOR, match.case)
                theirs = theirs[rng.permutation(len(theirs))]
            ensemble, reference = (Ensemble(as_double(x, device)) for x in (ours, theirs))
            weights, count = as_double(cells, device), len(match.ensemble)
            if kind == "fields":
                count = min(count, self.most_members or count)
            for key, metric in self.metrics.items():
                if metric.takes == kind:
                    if floor:
                        found = metric.expect(reference, count, weights)
                    else:
                        found = metric.measure(ensemble, reference, weights)
                    earlier = sums[channel].get(key)
                    sums[channel][key] = earlier + found if earlier and found else found
            del ensemble, reference  # before the next are made
        return [{key: value_of(own.get(key)) for key in self.metrics} for own in sums], moments

    @cached_property
    def _weights(self) -> np.ndarray:
        return self.layout.cell_weights

    def _pieces(
        self, match: Match, floor: bool, device: torch.device
    ) -> Iterator[tuple[str, int, np.ndarray, np.ndarray, np.ndarray]]:
        """Yield what a kind of metric takes: the kind, a channel, both sides and their weights."""
        reference = match.reference.loaded()
        # A floor needs no ensemble, so one member stands in for it.
        ensemble = Members.of(reference.read(slice(1))) if floor else match.ensemble.loaded()
        for tile in _cell_tiles(match.case, ensemble, reference, self._weights.ravel()):
            yield "cells", *tile
        kinds = {metric.takes for metric in self.metrics.values()}
        if "spectra" in kinds:
            some = reference.read(slice(reference.block_size)).swapaxes(0, 1)
            tapers = [Taper.of(field, self.layout.periodic) for field in some]
            tables = [_member_spectra(x, tapers, device) for x in (ensemble, reference)]
            for channel, (ours, theirs) in enumerate(zip(*tables, strict=True)):
                if np.isfinite(theirs).all():
                    yield "spectra", channel, ours, theirs, np.ones(ours.shape[1])
        if "fields" in kinds:
            ours, theirs = (x.read(slice(self.most_members)) for x in (ensemble, reference))
            for channel in range(reference.shape[0]):
                yield "fields", channel, ours[:, channel], theirs[:, channel], self._weights


def float64_device(device: torch.device) -> torch.device:
    """Return where to compute scores, which need float64. Of the GPUs, only CUDA's all have it."""
    return device if device.type == "cuda" else torch.device("cpu")


def as_double(values: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(values.astype(np.float64)).to(device)


def _cell_tiles(
    case: int, ensemble: Members, reference: Members, weights: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
    """Yield a channel, with both sides and the weights at some cells that the reference has."""
    width = max(1, BLOCK_VALUES // (reference.shape[0] * (len(ensemble) + len(reference))))
    seen, firsts = np.zeros(reference.shape[0], bool), range(0, len(weights), width)
    tiles = zip(firsts, ensemble.tiles(width), reference.tiles(width), strict=True)
    for first, ours, theirs in tiles:
        for channel, valid in enumerate(~np.isnan(theirs).any(axis=0)):
            if valid.any():
                seen[channel], cells = True, slice(None) if valid.all() else valid
                own, true = ours[:, channel, cells], theirs[:, channel, cells]
                if np.isnan(own).any():
                    raise InputError(f"case {case} has missing values where the reference has none")
                yield channel, own, true, weights[first : first + width][cells]
    if not seen.all():
        raise InputError(f"a member of the reference's case {case} is empty; drop that member")


def _member_spectra(members: Members, tapers: Sequence[Taper], device: torch.device) -> np.ndarray:
    """Return the energies `(channel, member, shell)`, with NaN for a member with other holes."""
    shells = shell_count(members.shape[1:])
    # Filled in place: small results between large temporaries would pin the heap open.
    table = torch.empty(members.shape[0], len(members), shells, dtype=torch.float64)
    for rows, block in zip(table.split(members.block_size, 1), members.blocks(), strict=True):
        for channel, taper in enumerate(tapers):
            rows[channel] = complete_spectra(as_double(block[:, channel], device), taper)
    return table.numpy()


def _with_normalized(scores: Scores, scale: float) -> Scores:
    result: Scores = {}
    for key, value in scores.items():
        result[key] = value
        if key == "w1":
            result["w1_normalized"] = value / scale if value is not None and scale else None
    return result


@np.errstate(all="ignore")
def pool_cases(cases: CaseScores) -> np.ma.MaskedArray:
    """Average each score over the cases that support it. Spread and error are pooled as squares.

    The result is `(1 + case, field + 1, score)`, and is masked where no case supports the score.
    Row 0 pools all cases, and each later row leaves one out. The last field is the fields' mean.
    """
    table = np.array([[list(row.values()) for row in rows] for rows in cases.values()], object).T
    keys, known = score_names(cases), np.not_equal(table, None)  # type: ignore[call-overload]
    values = np.where(known, table, 0).astype(float)
    squared = [keys.index(key) for key in ("rmse", "spread", "spread_skill") if key in keys]
    if squared:
        rmse, _, skill = squared
        values[skill] *= values[rmse]
        values[squared] **= 2
    sums, counts = (
        x.sum(axis=1, keepdims=True) - np.concatenate([np.zeros_like(x[:, :1]), x], axis=1)
        for x in (values, known.astype(int))
    )
    means, known = sums / counts, counts > 0
    if squared:
        means[squared] **= 0.5
        means[skill] /= means[rmse]
        known[skill] &= means[rmse] != 0
    overall = means.sum(axis=-1, where=known) / known.sum(axis=-1)
    mask = ~np.dstack([known, known.any(axis=-1)])
    return np.ma.masked_array(np.dstack([means, overall]), mask).transpose(1, 2, 0)


def score_names(cases: CaseScores) -> list[str]:
    return list(next(iter(cases.values()))[0])


def by_field(cases: CaseScores, rows: Sequence[Sequence[Any]]) -> dict[str, Any]:
    """Label `rows[field][score]`, whose last field is the mean, with the names in `cases`."""
    *fields, mean = (dict(zip(score_names(cases), row, strict=True)) for row in rows)
    return {"fields": dict(zip(cases, fields, strict=True)), "mean": mean}


def summarize(cases: CaseScores, floors: CaseScores | None = None) -> dict[str, Any]:
    """Return `{"fields": {name: scores}, "mean": scores}`, each with its `noise_floor` if given."""
    summary = by_field(cases, pool_cases(cases)[0].tolist())
    if floors is not None:
        floor = summarize(floors)
        summary["mean"]["noise_floor"] = floor["mean"]
        for name, scores in summary["fields"].items():
            scores["noise_floor"] = floor["fields"][name]
    return summary
