"""Confidence intervals from the cases: the jackknife, with Student's t for few of them.

A percentile bootstrap of four cases covers only three times in four what it claims nine in ten.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import stdtrit

from eddycast.evaluation.matching import Match, Matching
from eddycast.evaluation.scores import CaseScores, by_field, pool_cases
from eddycast.io.runs import Run

LEVEL = 0.9


@dataclass(frozen=True)
class Dependence:
    """It says which cases follow each other in time, and so may share their errors."""

    series: Sequence[Sequence[int]]
    """These are the cases of each run, in the order of time."""
    independent: int
    """So many cases do not overlap in time."""

    @classmethod
    def of(cls, matching: Matching, matches: Sequence[Match]) -> Self:
        ends = [matching.frames[match.case, match.step] for match in matches]
        series, independent = defaultdict(list), 0
        covered: dict[Run, int] = {}
        for place in np.argsort(ends, stable=True).tolist():
            match, end = matches[place], ends[place]
            run, start = matching.runs[match.case], matching.start_frames[match.case]
            series[run].append(place)
            start = start if start >= 0 else end - 1 - match.step
            if run not in covered or start >= covered[run]:
                independent, covered[run] = independent + 1, end
        return cls(list(series.values()), independent)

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
    means = pool_cases(cases).filled(np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        margin = dependence.margin(means[1:], (1 - LEVEL) / 2)
        # Scores are skewed to the right, so the upper end is taken on a logarithmic scale.
        low = np.maximum(means[0] - margin, np.minimum(means[0], 0))
        high = np.fmax(means[0] + margin, means[0] * np.exp((margin / means[0]).clip(max=2)))
    ends = np.dstack([low, high])
    return by_field(cases, [[x.tolist() if all(np.isfinite(x)) else None for x in y] for y in ends])
