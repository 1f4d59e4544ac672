"""Which long-time statistics are clearly off: beyond both a tolerance and chance."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from eddycast.evaluation.long_time.comparison import Comparison, Deviations
from eddycast.metrics.blocks import Deviation

TOLERANCES = {
    "mean": 0.25,
    "variance": 0.3,
    "covariance": 0.3,
    "distribution": 0.15,
    "spectrum": math.log(1.5),
    "frequency_spectrum": 0.25,
    "peak_frequency": 0.05,
}
"""Each error may be so large without harm. The first three are relative to the fluctuations."""
FALSE_ALARMS = 0.01
# A mean or a variance that is so many tolerances off forbids any use.
GROSS = 3.0
# Fluctuations count as at least this share of the mean's variation, lest a steady flow magnify all.
LEAST_FLUCTUATION = 0.04
# The variance is too small or too large overall from this factor, and else in the wrong places.
LEVEL = 1.15
# Fields of Gaussian noise get about this margin beyond their range.
GAUSSIAN_MARGIN = 2.0


@dataclass(frozen=True)
class Check:
    statistic: str
    fields: tuple[str, ...]
    deviation: Deviation
    ratio: float = 1.0
    """It gives the direction: the ensemble's variance, fine scales or peak over the reference's."""
    case: int | None = None
    """This is the run's first case, or None for all runs together."""

    @property
    def severity(self) -> float:
        return self.deviation.excess / TOLERANCES[self.statistic]

    @property
    def is_gross(self) -> bool:
        return self.statistic in ("mean", "variance") and self.severity > GROSS

    @property
    def defect(self) -> str:
        if self.statistic == "mean":
            return "biased"
        if self.statistic == "variance" and not 1 / LEVEL < self.ratio < LEVEL:
            return "narrow" if self.ratio < 1 else "wide"
        if self.statistic == "spectrum" and abs(math.log(self.ratio)) > TOLERANCES["spectrum"]:
            return "blurred" if self.ratio < 1 else "rough"
        return "unrealistic"

    @property
    def evidence(self) -> str:
        name, error = " and ".join(self.fields), self.deviation.error
        variance = f"the variance of {name} in time is off by {error:.0%}"
        return {
            "mean": f"the time mean of {name} is off by {error:.2f} times its fluctuations",
            "variance": f"{variance}, and is {self.ratio:.2g} times the reference's overall",
            "covariance": f"the covariance of {name} is off by {error:.0%} of their variance",
            "distribution": f"the distribution of {name} is off by {error:.2f} standard deviations",
            "spectrum": f"the spatial spectrum of {name} is off by a factor of {np.exp(error):.2g}",
            "frequency_spectrum": f"the frequencies of {name} are off by a factor of "
            f"{np.exp(error):.2g}",
            "peak_frequency": f"the peak frequency of {name} is {error:.0%} too "
            f"{'low' if self.ratio < 1 else 'high'}",
        }[self.statistic]


def checks_of(found: Comparison, errors: dict[int, Deviations], case: int) -> Iterator[Check]:
    """Yield the checks of one run, for the channels that have `errors`."""
    # The rare events that decide a heavy tail's statistics are missing from most runs' blocks.
    tails = np.sqrt(found.survey.margins.max(axis=0) / GAUSSIAN_MARGIN).clip(min=1)
    doubts = dict(zip(found.survey.layout.names, tails.tolist(), strict=True))
    for check in _plain_checks(found, errors, case):
        floor = check.deviation.floor * max(doubts[name] for name in check.fields)
        yield replace(check, deviation=replace(check.deviation, floor=floor))


def _plain_checks(found: Comparison, errors: dict[int, Deviations], case: int) -> Iterator[Check]:
    survey, names = found.survey, found.survey.layout.names
    least = LEAST_FLUCTUATION * survey.pattern
    sizes = np.maximum(survey.fluctuation, least)
    for pair, (a, b) in enumerate(survey.pairs):
        if a not in errors or b not in errors:
            continue
        natural = np.sqrt(survey.variance[a] * survey.variance[b])
        scale = max(found.norm(natural, a), least[a] * least[b]) * bool(sizes[a] and sizes[b])
        if deviation := found.covariance(pair, scale):
            if a == b:
                ours, theirs = found.covariances[:, a] @ survey.weights[a]
                ratio = max(ours, 0) / max(theirs, 1e-6 * scale)
                yield Check("variance", (names[a],), deviation, ratio, case)
            else:
                yield Check("covariance", (names[a], names[b]), deviation, case=case)
    for channel, own in errors.items():
        # Of a flow that barely moves, the timing is not judged.
        moves = survey.fluctuation[channel] > TOLERANCES["mean"] * least[channel]
        ours, theirs = found.peaks(channel)
        logs = found.log_ratios(channel)[1]
        coarse, fine = np.array_split(logs, 2)
        tilt = math.exp(fine.mean() - coarse.mean()) if len(fine) else 1.0
        is_tone = moves and found.is_periodic(channel)
        candidates = {
            "mean": (found.mean(channel).over(float(sizes[channel])), 1.0),
            "distribution": (own["distribution_error"], 1.0),
            "spectrum": (own["spectrum_error"], tilt),
            "frequency_spectrum": (own["frequency_spectrum_error"] if moves else None, 1.0),
            "peak_frequency": (
                own["peak_frequency_error"] if is_tone else None,
                ours / theirs if ours and theirs else 1.0,
            ),
        }
        for statistic, (deviation, ratio) in candidates.items():
            if deviation:
                yield Check(statistic, (names[channel],), deviation, ratio, case)


def failures(checks: Sequence[Check]) -> list[Check]:
    """Return those that fail, with the likeliest cause first.

    An error that all runs share may show only in all of them together.
    """
    alike = defaultdict(list)
    for check in checks:
        alike[check.statistic, check.fields].append(check)
    pooled = [
        replace(
            runs[0],
            deviation=Deviation.pooled([x.deviation for x in runs]),
            ratio=float(np.median([x.ratio for x in runs])),
            case=None,
        )
        for runs in alike.values()
        if len(runs) > 1
    ]
    every = [*checks, *pooled]
    failed = [
        x for x in every if x.severity > 1 and x.deviation.is_beyond(FALSE_ALARMS / len(every))
    ]
    # A wrong mean, variance or sharpness shows in the other statistics too.
    return sorted(failed, key=lambda x: (not x.is_gross, x.defect == "unrealistic", -x.severity))
