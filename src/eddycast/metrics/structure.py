"""Numbers that describe each member's own structure, which no pointwise score or spectrum sees."""

import numpy as np

# Increments are taken over so many cells, and gradients over one.
LAG = 4
Statistics = dict[str, np.ndarray]
"""Each has one value for each member."""


def field_statistics(
    members: np.ndarray, valid: np.ndarray, areas: np.ndarray | None = None
) -> Statistics:
    """Describe the `valid` cells of `(member, *space)`. The integrals weigh them by any `areas`."""
    values, weights = members[:, valid], None if areas is None else areas[valid]
    mean = np.average(values, 1, weights)
    return {
        **{f"gradient_{key}": x for key, x in sizes(_increments(members, valid, 1)).items()},
        "increment_flatness": flatness(_increments(members, valid, LAG)),
        "peak_above_mean": values.max(1) - mean,
        "trough_below_mean": mean - values.min(1),
        "mean": mean,
        "variance": np.average(np.square(values - mean[:, None]), 1, weights),
    }


def sizes(values: np.ndarray) -> Statistics:
    """Describe the distribution of the magnitudes of `(member, value)`."""
    ordered = np.sort(np.abs(values), axis=1)
    last = ordered.shape[1] - 1
    return {
        "rms": np.sqrt(np.square(values).mean(1)),
        "median": ordered[:, last // 2],
        "99th_percentile": ordered[:, round(0.99 * last)],
        "peak": ordered[:, last],
        "flatness": flatness(values),
    }


def flatness(values: np.ndarray) -> np.ndarray:
    """Return ⟨v⁴⟩ / ⟨v²⟩² of `(member, value)`. It is 3 for Gaussian noise, and 1 for zeros."""
    squares = np.square(values)
    mean = squares.mean(1, keepdims=True)
    return np.square(np.divide(squares, mean, out=np.ones_like(squares), where=mean > 0)).mean(1)


def _increments(members: np.ndarray, valid: np.ndarray, lag: int) -> np.ndarray:
    """Return the differences between valid cells so far apart along each axis, or one zero."""
    found = []
    for axis in range(valid.ndim):
        ahead, behind = ((..., x, *[slice(None)] * axis) for x in (slice(lag, None), slice(-lag)))
        found.append((members[ahead] - members[behind])[:, valid[ahead] & valid[behind]])
    joined = np.hstack(found)
    return joined if joined.size else np.zeros((len(members), 1))
