"""Whether members look like flows: their gradients, vorticity, extremes and integrals.

Each statistic is one number for a member. Relabelling members and outcomes at random within each
case gives its noise floor, and one threshold for all statistics bounds the false alarms.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from eddycast.core.layout import Layout
from eddycast.core.rounding import rounding_of
from eddycast.evaluation.matching import Match
from eddycast.evaluation.members import Members
from eddycast.evaluation.summaries import plane_of, velocity_of
from eddycast.metrics.classifier import classifier_test
from eddycast.metrics.structure import field_statistics, sizes
from eddycast.ops.noise import Stream, keyed_rng

MOST_CASES, RELABELLINGS, FALSE_ALARMS = 128, 1000, 0.005
TOLERANCES = {
    "gradient_flatness": 1.5,
    "increment_flatness": 1.5,
    "flatness": 1.5,
    "peak": 1.3,
    "peak_above_mean": 1.3,
    "trough_below_mean": 1.3,
}
"""The mean of each of these statistics may be off by this factor."""
INTEGRALS, WIDE_INTEGRAL = ("variance", "energy"), 3.0
# An integral's deviation does no harm under this share of its mean.
SLIGHT = 0.005

Key = tuple[str, str]
"""It names a field, `vorticity` or `velocity`, and a statistic."""


@dataclass(frozen=True)
class Structure:
    keys: list[Key]
    values: np.ndarray
    """`(case, member or outcome, statistic)`, with the members first."""
    members: int
    step: int
    overlap: float
    """So many cases make one independent one."""
    seed: int

    @classmethod
    def of(
        cls,
        matches: Sequence[Match],
        counts: tuple[int, int],
        layout: Layout,
        independent: int,
        seed: int,
    ) -> Self:
        """Describe the first `counts` members and outcomes of the cases."""
        cases = matches[:: math.ceil(len(matches) / MOST_CASES)]
        tables = [dict(_statistics(match, counts, layout)) for match in cases]
        keys = list(tables[0])
        values = np.array([[table[key] for key in keys] for table in tables]).swapaxes(1, 2)
        step, overlap = max(x.step for x in cases), max(1.0, len(cases) / independent)
        return cls(keys, np.nan_to_num(values, posinf=0, neginf=0), counts[0], step, overlap, seed)

    @cached_property
    def scores(self) -> dict[str, Any]:
        means, deviations = self._relabelled
        floors = (means[1:, 0] - means[1:, 1]).std(0) * math.sqrt(self.overlap)
        has_deviation = self.members > 1, self.values.shape[1] - self.members > 1
        rows = [
            {"of": name, "statistic": statistic, "noise_floor": float(floors[place])}
            | {
                side: {
                    "mean": float(means[0, i, place]),
                    "deviation": float(deviations[0, i, place]) if has_deviation[i] else None,
                }
                for i, side in enumerate(("ensemble", "reference"))
            }
            | {"is_off": place in self._off}
            for place, (name, statistic) in enumerate(self.keys)
        ]
        return {"statistics": rows, "classifier": self._classifier()}

    def evidence(self) -> list[str]:
        """Say which statistics are off, the worst first."""
        means, deviations = (x[0] for x in self._relabelled)
        found = []
        for place in self._off:
            name, statistic = self.keys[place]
            what = f"the {statistic.replace('_', ' ')} of {name}"
            if statistic in INTEGRALS:
                ours, theirs = deviations[:, place]
                found.append(f"{what} varies by {ours:.2g}, against {theirs:.2g} in the reference")
            else:
                ours, theirs = means[:, place]
                found.append(f"{what} is {ours:.3g}, against {theirs:.3g} in the reference")
        return found

    @cached_property
    def _relabelled(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the means and the deviations within a case, as `(relabelling, side, statistic)`.

        Relabelling 0 is the true one.
        """
        rng, size = keyed_rng(self.seed, Stream.NOISE_FLOOR), self.values.shape[1]
        true, counts = np.arange(size) < self.members, np.array([self.members, size - self.members])
        means, variances = np.zeros((2, 1 + RELABELLINGS, 2, len(self.keys)))
        for case in self.values:
            labels = np.vstack([true, rng.permuted(np.tile(true, (RELABELLINGS, 1)), axis=1)])
            shares, centre = np.stack([labels, ~labels], 1) / counts[:, None], case.mean(0)
            own = shares @ (case - centre)
            means += centre + own
            variances += shares @ np.square(case - centre) - np.square(own)
        variances *= (counts / np.maximum(counts - 1, 1))[:, None]
        return means / len(self.values), np.sqrt(variances.clip(min=0) / len(self.values))

    @cached_property
    @np.errstate(all="ignore")
    def _off(self) -> list[int]:
        """These statistics are beyond both their tolerance and chance, the worst first."""
        means, deviations = self._relabelled
        names = [statistic for _, statistic in self.keys]
        is_integral = np.isin(names, INTEGRALS)
        limits = np.where(is_integral, WIDE_INTEGRAL, [TOLERANCES.get(x, np.inf) for x in names])
        if min(self.members, self.values.shape[1] - self.members) < 2:
            limits[is_integral] = np.inf
        sides = np.where(is_integral, np.maximum(deviations, SLIGHT / WIDE_INTEGRAL * means), means)
        effects = np.nan_to_num(np.log(sides[:, 0] / sides[:, 1]), posinf=0, neginf=0)
        centre = effects[1:].mean(0)
        effects[1:] = centre + (effects[1:] - centre) * math.sqrt(self.overlap)
        severity = np.abs(effects) / np.log(limits)
        scores = np.abs(effects - centre) / np.maximum(effects[1:].std(0), 1e-9) * (severity > 1)
        chance = (scores.max(1)[:, None] >= scores[0] * (1 - 1e-9)).mean(0)
        return [int(x) for x in np.argsort(-severity[0]) if chance[x] <= FALSE_ALARMS]

    def _classifier(self) -> dict[str, float] | None:
        cases, size, _ = self.values.shape
        case, place = np.indices((cases, size))
        is_outcome = place >= self.members
        # Member j and outcome j share a start, so they must share a fold.
        folds = (place - self.members * is_outcome) % 2 == 1
        folds = folds if size - self.members > 1 else case >= cases // 2
        features = self.values - self.values.mean(1, keepdims=True)
        found = classifier_test(
            features.reshape(cases * size, -1), is_outcome.ravel(), folds.ravel()
        )
        if found:
            found["standard_error"] *= math.sqrt(self.overlap)
        return found


def _statistics(
    match: Match, counts: tuple[int, int], layout: Layout
) -> Iterator[tuple[Key, np.ndarray]]:
    sides = match.ensemble.read(slice(counts[0])), match.reference.read(slice(counts[1]))
    values, rounding = (
        np.concatenate(sides, dtype=np.float64),
        rounding_of(*(x.dtype for x in sides)),
    )
    values[:, :, layout.cell_weights == 0] = np.nan
    valid, squares = ~np.isnan(values.sum(0)), {}
    for channel, name in enumerate(layout.names):
        field = values[:, channel]
        inside = field[:, valid[channel]]
        if np.ptp(inside, axis=1).max() <= rounding * np.abs(inside).max():
            field[:] = inside[0, 0]
        found = field_statistics(
            field, valid[channel], layout.cell_weights if layout.areas else None
        )
        squares[name] = found["variance"] + found["mean"] ** 2
        yield from (((name, key), x) for key, x in found.items())
    if velocity := velocity_of(layout):
        yield ("velocity", "energy"), np.sum([squares[x] for x in layout.velocity], axis=0) / 2
    if velocity and "vorticity" not in layout.names:
        vorticity = plane_of(Members.of(values), "vorticity", layout).read(slice(None))
        known = vorticity[:, ~np.isnan(vorticity).any(0)]
        found = sizes(known if known.size else np.zeros((len(values), 1)))
        yield from ((("vorticity", key), x) for key, x in found.items())
