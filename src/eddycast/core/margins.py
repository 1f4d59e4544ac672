"""How far beyond the range of some data a value may lie before it counts as a blow-up."""

import numpy as np

# With this, rain may exceed its record many times over, and a wake's speed only by its range.
TAIL_WEIGHT = 20.0
OUTWARD = np.array([[-1.0], [1.0]])
"""These signs lead away from a range `(2, channel)`."""


def margins(extremes: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Return the margins below and above each field's range, in widths of that range.

    `extremes` and `usual` are `(2, channel)`: the least and greatest values of all frames, and
    those of an average frame. The further these lie apart, the heavier is the tail.
    """
    width = extremes[1] - extremes[0]
    return 1 + TAIL_WEIGHT * ((extremes - usual) / np.where(width > 0, width, 1)) ** 2
