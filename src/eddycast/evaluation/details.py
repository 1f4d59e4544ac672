"""Calibration, spectra and structure functions of one field, pooled over cases."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from eddycast.core.layout import Layout
from eddycast.evaluation.intervals import Dependence
from eddycast.evaluation.matching import Match
from eddycast.evaluation.scores import as_double
from eddycast.metrics.base import GROUP_VALUES, Ensemble, in_order
from eddycast.metrics.fields import structure_function
from eddycast.metrics.moments import expected_squared_error
from eddycast.metrics.spectra import complete_spectra
from eddycast.metrics.tapers import Taper
from eddycast.ops.noise import Stream, keyed_rng

RANKED_MEMBERS, OUTCOMES, SPREAD_BINS = 16, 32, 8
LEVELS = (0.5, 0.8, 0.9, 0.95)
Sums = dict[str, Tensor]


def most_members(layout: Layout) -> int:
    """Return how many members of each side the details and the whole-field scores look at."""
    return min(256, max(16, 2**21 // (len(layout.fields) * math.prod(layout.shape))))


def details_of(
    matches: Sequence[Match], layout: Layout, seed: int, dependence: Dependence
) -> dict[str, Any]:
    """Return each field's details, with the standard errors of the independent cases."""
    lags = sorted({round(x) for x in np.geomspace(1, max(layout.shape) // 2, 10)})
    periodic, head = layout.periodic, slice(most_members(layout))
    totals: dict[str, Sums] = {name: {} for name in layout.names}
    for match in matches:
        sides = match.ensemble.read(head), match.reference.read(head)
        rng = keyed_rng(seed, Stream.RANKS, match.case)
        for channel, total in enumerate(totals.values()):
            ours, theirs = (as_double(x[:, channel], torch.device("cpu")) for x in sides)
            empty = theirs.isnan().any(0)
            ours, theirs = (x.masked_fill_(empty, torch.nan) for x in (ours, theirs))
            found = _calibration(_at(ours, ~empty), _at(theirs, ~empty), rng)
            for key, values in (found | _structure(ours, theirs, lags, periodic)).items():
                total[key] = total.get(key, 0) + values / len(matches)
    return {name: _pooled(x, lags, dependence.independent, len(ours)) for name, x in totals.items()}


def _structure(ours: Tensor, theirs: Tensor, lags: list[int], periodic: Sequence[bool]) -> Sums:
    """Return the spectra and structure functions of two sides, whose values it overwrites."""
    taper = Taper.of(theirs.numpy(), periodic)
    spectra = [complete_spectra(x, taper) for x in (ours, theirs)]
    scatter = [Ensemble(x).variance if len(x) > 1 else None for x in spectra]
    # With one true outcome, its departure from the ensemble's mean stands in for its scatter.
    centre = theirs.mean(0) if len(theirs) > 1 else ours.mean(0)
    structure = torch.stack([structure_function(x, lags, periodic) for x in (ours, theirs)])
    departures = ours.sub_(ours.mean(0)), theirs.sub_(centre)
    for x in departures:
        x.sub_(x.mean(0).nanmean())
    sampling_variance = torch.zeros_like(spectra[0][0])
    for own, table in zip(scatter, spectra, strict=True):
        known = next((x for x in (own, *scatter) if x is not None), table[0] ** 2)
        sampling_variance += known / len(table)
    return {
        "spectra": torch.stack([x.mean(0) for x in spectra]),
        "spectrum_variance": sampling_variance,
        "structure": structure,
        "increments": torch.cat([structure_function(x, [1], periodic) for x in departures]),
        "departures": torch.stack([x.square_().mean(0).nanmean() for x in departures]),
    }


def _pooled(sums: Sums, lags: list[int], cases: int, members: int) -> dict[str, Any]:
    def by_side(rows: Tensor) -> dict[str, Any]:
        return {"ensemble": rows[0].tolist(), "reference": rows[1].tolist()}

    spectra, roughness = sums["spectra"], sums["increments"] / sums["departures"]
    # The members' own scatter is too small if they are wrong, so that of the cases counts too.
    between = (sums["bias_square"] - sums["bias"] ** 2) / max(1, cases - 1)
    details: dict[str, Any] = {
        "bias": float(sums["bias"]),
        "bias_standard_error": float(between.maximum(sums["bias_variance"] / cases).sqrt()),
        "roughness_ratio": float(roughness[0] / roughness[1]),
        "spectrum": None,
        "structure_function": {"lags": lags} | by_side(sums["structure"]),
    } | dict.fromkeys(("rank_histogram", "coverage", "spread_error"))
    if spectra.numel() and (spectra > 0).all():
        error = (sums["spectrum_variance"] / cases).sqrt() / spectra[1]
        details["spectrum"] = by_side(spectra) | {"relative_standard_error": error.tolist()}
    if members > 1 and (ranked := sums["ranks"].sum()) > 0:
        spreads, errors = (sums["bins"][:2] / sums["bins"][2]).nan_to_num(0.0).sqrt().tolist()
        nominal = [1 - 2 * k / (members + 1) for k in _trimmed(members)]
        details["rank_histogram"] = (sums["ranks"] / ranked).tolist()
        details["coverage"] = {"nominal": nominal, "observed": (sums["covered"] / ranked).tolist()}
        details["spread_error"] = {"spread": spreads, "error": errors}
    return details


def _at(members: Tensor, cells: Tensor) -> Tensor:
    """Return `(member, cell)`, with no copy if all `cells` are taken."""
    return members.flatten(1) if cells.all() else members[:, cells]


def _trimmed(members: int) -> list[int]:
    """Return each k for which the k-th least and greatest members span about one of `LEVELS`."""
    ranks = {max(1, round((1 - level) * (members + 1) / 2)) for level in LEVELS}
    return sorted((k for k in ranks if 2 * k <= members), reverse=True)


def _calibration(ours: Tensor, theirs: Tensor, rng: np.random.Generator) -> Sums:
    """Return the bias, ranks, coverage and binned spread of two sides `(member, cell)`."""
    means = [x.mean(1) for x in (ours, theirs)]
    # The members' scatter stands in for that of one outcome.
    scatter = means[0].var() if len(ours) > 1 else ours.new_zeros(())
    variance = scatter / len(ours) + (means[1].var() if len(theirs) > 1 else scatter) / len(theirs)
    bias = means[0].mean() - means[1].mean()
    sums = {"bias": bias, "bias_variance": variance, "bias_square": bias**2}
    if len(ours) < 2:
        return sums
    # Where every value is the same, there is nothing to rank.
    varied = (ours != ours[0]).any(0) | (theirs != ours[0]).any(0)
    ours, outcomes = _at(ours, varied), theirs[:OUTCOMES, varied]
    ranked = ours[:RANKED_MEMBERS]
    ranks = torch.zeros(len(ranked) + 1, dtype=torch.float64)
    for outcome in outcomes:
        ties = (ranked == outcome).sum(0).numpy()
        places = (ranked < outcome).sum(0) + torch.from_numpy(rng.integers(ties + 1))
        ranks += torch.bincount(places, minlength=len(ranks))
    tiles, trimmed = ours.split(GROUP_VALUES // len(ours), dim=1), torch.tensor(_trimmed(len(ours)))
    bounds = torch.cat([in_order(x)[torch.stack([trimmed - 1, -trimmed])] for x in tiles], -1)
    inside = [
        ((low <= outcomes) & (outcomes <= high)).sum() for low, high in zip(*bounds, strict=True)
    ]
    expected = torch.cat([expected_squared_error(Ensemble(x), len(x)) for x in tiles])
    errors = (outcomes - ours.mean(0)).square().mean(0)
    table = torch.stack([expected, errors, torch.ones_like(errors)])[:, expected.argsort()]
    bins = torch.stack([part.sum(1) for part in table.tensor_split(SPREAD_BINS, dim=1)], 1)
    return sums | {"ranks": ranks, "covered": torch.stack(inside).double(), "bins": bins}
