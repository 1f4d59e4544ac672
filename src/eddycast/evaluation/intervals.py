"""Confidence intervals from the cases: the jackknife, with Student's t for few of them.

A percentile bootstrap of four cases covers only three times in four what it claims nine in ten.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from eddycast.evaluation.scores import CaseScores

LEVEL = 0.9


@dataclass(frozen=True)
class Dependence:
    """How the cases hang together."""

    series: Sequence[Sequence[int]]
    """The cases of each run, in the order of time."""
    independent: int
    """The number of them that do not overlap in time."""

    def effective(self, influences: np.ndarray) -> np.ndarray:
        """Count the independent cases for each column, lowered by any serial correlation."""
        earlier = [case for run in self.series for case in run[:-1]]
        later = [case for run in self.series for case in run[1:]]
        count, total = len(influences), np.square(influences).sum(axis=0)
        lagged = (influences[earlier] * influences[later]).sum(axis=0)
        correlation = np.divide(lagged, total, out=np.zeros_like(total), where=total > 0)
        # A short series understates its correlation by about this much (Kendall, 1954).
        correlation += (1 + 3 * correlation) * len(later) / count**2
        correlation = correlation.clip(0, 0.95)
        return np.minimum(self.independent, count * (1 - correlation) / (1 + correlation))

    def margin(self, left_out: np.ndarray, tail: float) -> np.ndarray:
        """Return the distance that an estimate's error exceeds with the chance `tail`.

        `left_out` is `(case, ...)`: the estimate without each case. It is NaN if too few remain.
        """
        count = len(left_out)
        influences = left_out - left_out.mean(axis=0)
        effective = np.maximum(self.effective(influences), 2)
        variance = (count - 1) * np.square(influences).mean(axis=0)
        variance *= (count - 1) / (effective - 1)
        margin = -stdtrit(effective - 1, tail) * np.sqrt(variance)
        return margin if self.independent > 1 else margin * np.nan


def intervals(cases: CaseScores, dependence: Dependence) -> dict[str, Any]:
    """Return `{"fields": {name: {score: [low, high]}}, "mean": ...}`. One case supports none."""
    names, keys = list(cases), list(next(iter(cases.values()))[0])
    table = np.array([[[row[key] for key in keys] for row in cases[x]] for x in names], float)
    table = table.swapaxes(0, 1)
    rmse, spread, skill = (keys.index(key) for key in ("rmse", "spread", "spread_skill"))
    table[..., skill] *= table[..., rmse]
    table[..., [rmse, spread, skill]] **= 2

    def left_out(values: np.ndarray) -> np.ndarray:
        """The sum over all cases, and then the sums without each."""
        return values.sum(axis=0) - np.concatenate([np.zeros_like(values[:1]), values])

    with np.errstate(invalid="ignore", divide="ignore"):
        means = left_out(np.nan_to_num(table)) / left_out(np.isfinite(table).astype(float))
        means[..., [rmse, spread, skill]] **= 0.5
        means[..., skill] /= means[..., rmse]
        overall = np.nansum(means, axis=1) / np.isfinite(means).sum(axis=1)
        means = np.concatenate([means, overall[:, None]], axis=1)
        margin = dependence.margin(means[1:], (1 - LEVEL) / 2)
        # Scores are skewed to the right, so the upper end is taken on a logarithmic scale.
        low = np.maximum(means[0] - margin, np.minimum(means[0], 0))
        high = np.fmax(means[0] + margin, means[0] * np.exp((margin / means[0]).clip(max=2)))
    rows = [
        {
            key: list(ends) if np.isfinite(ends).all() else None
            for key, ends in zip(keys, zip(*row, strict=True), strict=True)
        }
        for row in zip(low.tolist(), high.tolist(), strict=True)
    ]
    return {"fields": dict(zip(names, rows[:-1], strict=True)), "mean": rows[-1]}
