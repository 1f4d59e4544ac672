"""Scores for the forecast of an event, from whether it happens in each member and cell."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import uniform_filter

BINS = 10


def brier(members: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Return each cell's fair Brier score, averaged over the outcomes. Both are `(member, ...)`.

    The fair score is what endless members would get (Ferro, 2014). One member is its own forecast.
    """
    chance, frequency = members.mean(0), outcomes.mean(0)
    score = chance**2 - 2 * chance * frequency + frequency
    return score - chance * (1 - chance) / (len(members) - 1) if len(members) > 1 else score


def reliability(members: np.ndarray, outcomes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `(3, bin)`: each bin's weight, and its weighted sums of chances and of outcomes."""
    chance = members.mean(0).ravel()
    bins = np.minimum(members.sum(0).ravel() * BINS // len(members), BINS - 1)
    terms = 1, chance, outcomes.mean(0).ravel()
    return np.array([np.bincount(bins, x * weights.ravel(), BINS) for x in terms])


def window_sizes(shape: Sequence[int]) -> list[int]:
    """Return the widths 1, 3, 5, 9, 17 and so on, as far as the longest axis allows."""
    return [1, *(x for x in (2**power + 1 for power in range(1, 9)) if x <= max(shape))]


def fractions(
    members: np.ndarray,
    outcomes: np.ndarray,
    weights: np.ndarray,
    width: int,
    periodic: Sequence[bool],
) -> tuple[float, float]:
    """Return the two sums of the fractions skill score, which is 1 less their ratio.

    Every member is set against every outcome (Roberts and Lean, 2008). Windows lie within the grid
    unless it wraps, and cells without weight are in none.
    """
    sizes = [min(width, n - (n + 1) % 2) for n in weights.shape]
    inner = [
        slice(None) if wraps else slice(k // 2, n - k // 2)
        for k, n, wraps in zip(sizes, weights.shape, periodic, strict=True)
    ]

    def in_windows(values: np.ndarray) -> np.ndarray:
        return uniform_filter(values * weights, [1, *sizes], mode="wrap")[:, *inner]

    (area,) = in_windows(np.ones((1, *weights.shape)))
    area = np.where(area > 1e-9 * weights.max(), area, 0)
    ours, theirs = (in_windows(x) / np.where(area > 0, area, np.inf) for x in (members, outcomes))
    size = np.square(ours).mean(0) + np.square(theirs).mean(0)
    return float((area * (size - 2 * ours.mean(0) * theirs.mean(0))).sum()), float(
        (area * size).sum()
    )
