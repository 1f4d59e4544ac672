"""Calibration, spectra and structure functions of one field, pooled over cases."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from eddycast.core.layout import Layout
from eddycast.evaluation.matching import Match
from eddycast.evaluation.scores import as_double
from eddycast.metrics.base import GROUP_VALUES, Ensemble, in_order
from eddycast.metrics.fields import structure_function
from eddycast.metrics.moments import expected_squared_error
from eddycast.metrics.spectra import complete_spectra
from eddycast.ops.noise import Stream, keyed_rng

RANKED_MEMBERS, OUTCOMES, SPREAD_BINS = 16, 32, 8
LEVELS = (0.5, 0.8, 0.9, 0.95)
Sums = dict[str, Tensor]


def most_members(layout: Layout) -> int:
    """Return how many members of each side the details and the whole-field scores look at."""
    return min(256, max(16, 2**21 // (len(layout.fields) * math.prod(layout.shape))))


@dataclass(frozen=True)
class Details:
    layout: Layout
    seed: int

    @property
    def lags(self) -> list[int]:
        longest = max(self.layout.shape) // 2
        return sorted({round(x) for x in np.geomspace(1, longest, 10)})

    def of(self, matches: Sequence[Match], independent: int) -> dict[str, Any]:
        """Return each field's details, with the standard errors of so many `independent` cases."""
        totals: list[Sums] = [{} for _ in self.layout.fields]
        head = slice(most_members(self.layout))
        for match in matches:
            ensemble, reference = match.ensemble.read(head), match.reference.read(head)
            rng = keyed_rng(self.seed, Stream.RANKS, match.case)
            for channel, total in enumerate(totals):
                for key, values in self._field(
                    ensemble[:, channel], reference[:, channel], rng
                ).items():
                    total[key] = total.get(key, 0) + values / len(matches)
        return {
            name: self._finish(x, independent, len(ensemble))
            for name, x in zip(self.layout.names, totals, strict=True)
        }

    def _field(self, ensemble: np.ndarray, reference: np.ndarray, rng: np.random.Generator) -> Sums:
        ours, theirs = (as_double(x, torch.device("cpu")) for x in (ensemble, reference))
        empty = theirs.isnan().any(0)
        ours, theirs = (x.masked_fill_(empty, torch.nan) for x in (ours, theirs))
        found = _calibration(_at(ours, ~empty), _at(theirs, ~empty), rng)
        return found | self._structure(ours, theirs)

    def _structure(self, ours: Tensor, theirs: Tensor) -> Sums:
        """Return the spectra and structure functions of two sides, whose values it overwrites."""
        periodic = [axis.periodic for axis in self.layout.axes]
        spectra = [complete_spectra(x) for x in (ours, theirs)]
        scatter = [Ensemble(x).variance if len(x) > 1 else None for x in spectra]
        # With one true outcome, its departure from the ensemble's mean stands in for its scatter.
        centre = theirs.mean(0) if len(theirs) > 1 else ours.mean(0)
        structure = torch.stack(
            [structure_function(x, self.lags, periodic) for x in (ours, theirs)]
        )
        departures = [
            x.sub_(x.mean(0).nanmean()) for x in (ours.sub_(ours.mean(0)), theirs.sub_(centre))
        ]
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

    def _finish(self, sums: Sums, cases: int, members: int) -> dict[str, Any]:
        spectra, roughness = sums["spectra"], sums["increments"] / sums["departures"]
        has_spectrum = spectra.numel() and bool((spectra > 0).all())
        standard_error = (sums["spectrum_variance"] / cases).sqrt() / spectra[1]
        # The members' own scatter is too small if they are wrong, so that of the cases counts too.
        between = (sums["bias_square"] - sums["bias"] ** 2) / max(1, cases - 1)
        details: dict[str, Any] = {
            "bias": float(sums["bias"]),
            "bias_standard_error": float(between.maximum(sums["bias_variance"] / cases).sqrt()),
            "roughness_ratio": _number(roughness[0] / roughness[1]),
            "spectrum": {
                "ensemble": spectra[0].tolist(),
                "reference": spectra[1].tolist(),
                "relative_standard_error": standard_error.tolist(),
            }
            if has_spectrum
            else None,
            "structure_function": {
                "lags": self.lags,
                "ensemble": list(map(_number, sums["structure"][0])),
                "reference": list(map(_number, sums["structure"][1])),
            },
            "rank_histogram": None,
            "coverage": None,
            "spread_error": None,
        }
        if members > 1 and sums["ranks"].sum() > 0:
            spreads, errors = (sums["bins"][:2] / sums["bins"][2]).nan_to_num(0.0).sqrt().tolist()
            details |= {
                "rank_histogram": (sums["ranks"] / sums["ranks"].sum()).tolist(),
                "coverage": {
                    "nominal": [1 - 2 * k / (members + 1) for k in _trimmed(members)],
                    "observed": (sums["covered"] / sums["ranks"].sum()).tolist(),
                },
                "spread_error": {"spread": spreads, "error": errors},
            }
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
    scatter = [float(x.var()) if len(x) > 1 else None for x in means]
    variances = [
        (own if own is not None else scatter[0] or 0.0) / len(x)
        for own, x in zip(scatter, means, strict=True)
    ]
    sums = {
        "bias": means[0].mean() - means[1].mean(),
        "bias_variance": torch.tensor(sum(variances)),
    }
    sums["bias_square"] = sums["bias"] ** 2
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


def _number(value: Tensor) -> float | None:
    return float(value) if value.isfinite() else None
