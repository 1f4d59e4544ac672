"""Whether a run's statistics stay the same over time, without which its averages mean little."""

import math

import numpy as np

from eddycast.metrics.blocks import Deviation, Lengths

# A run is too short if the means of its quarters differ by this share of its variance.
SLOW_SHARE = 0.25
# A trend counts from this share of the variance, if noise gives it with less than this chance.
LEAST_TREND, TREND_CHANCE = 0.01, 0.05
# A change is steady if a straight line explains this share of it.
STEADY_SHARE = 0.5
# Fluctuations grow or decay if they change steadily by this factor, or at all by the second.
STEADY_CHANGE, ANY_CHANGE = 1.5, 10.0


def is_stationary(means: np.ndarray, squares: np.ndarray, weights: np.ndarray) -> bool:
    """`means` and `squares` are `(block, cell)`: averages of the departures from the time mean."""
    energy = squares @ weights
    quarters = np.array([x.mean(axis=0) for x in np.array_split(means, 4)])
    if np.mean(quarters**2 @ weights) > SLOW_SHARE * energy.mean():
        return False
    # A trend that all cells share shows far sooner in their mean.
    for blocks in (means * np.sqrt(weights), (means @ weights)[:, None]):
        trend = _trend(blocks)
        if trend.error**2 > LEAST_TREND * energy.mean() and trend.is_beyond(TREND_CHANCE):
            return False
    logs = np.log(energy + 1e-9 * energy.mean())
    early, late = (x.mean() for x in np.array_split(energy, 2))
    # A straight line spans √12 of its standard deviations.
    line = _trend(logs[:, None]).error
    if line**2 > STEADY_SHARE * logs.var() and math.sqrt(12) * line > math.log(STEADY_CHANGE):
        return False
    return bool(max(early, late) < ANY_CHANGE * min(early, late))


def _trend(blocks: np.ndarray) -> Deviation:
    """Return the standard deviation of the best straight line in time, beside what is left."""
    time = np.linspace(-1, 1, len(blocks))
    time /= time.std()
    slopes = time @ blocks / len(time)
    return Deviation.of(slopes, blocks - np.outer(time, slopes), Lengths(math.inf, math.inf))
