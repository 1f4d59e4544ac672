"""Noise floors of time averages, from consecutive blocks of one run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from scipy.special import fdtri

# Blocks understate the noise of slow or skewed statistics, and members may not be independent.
SAFETY = 1.5
LEAST_BLOCKS = 3


@dataclass(frozen=True)
class Lengths:
    """Both are the other side's over the reference's."""

    total: float
    """This counts the frames of all members."""
    each: float
    """This counts those of one member."""


@dataclass(frozen=True)
class Deviation:
    """It is the distance between two sides' statistics, with what chance alone would give."""

    error: float
    floor: float
    periodic_floor: float
    """It counts on errors that cancel, as those of an oscillation do."""
    freedom: float
    """The error has about so many independent parts."""
    blocks: int

    @classmethod
    def of(
        cls, gap: np.ndarray, blocks: np.ndarray, lengths: Lengths, order: Literal[1, 2] = 2
    ) -> Self:
        """Take the L1 or L2 norm of `gap`. `blocks` is the reference's own, `(block, part)`."""
        error, count = float(np.linalg.norm(gap, order)), len(blocks)
        if count < LEAST_BLOCKS or not np.ptp(blocks, axis=0).any():
            return cls(error, 0.0, 0.0, 1.0, count)
        departures = blocks - blocks.mean(axis=0)
        variances = np.square(departures).sum(axis=0) / (count - 1)
        diffusive, bounded = _growth(departures)
        fitted = diffusive * (1 + 1 / lengths.total) + bounded * (1 + lengths.each**-2) / count
        plain = variances.sum() * (1 + 1 / lengths.total)
        scale = 1 / math.sqrt(count)
        if order == 1:
            scale *= math.sqrt(2 / math.pi / variances.sum()) * np.sqrt(variances).sum()
        gram = departures @ departures.T / variances.sum()
        freedom = float(np.trace(gram) ** 2 / np.square(gram).sum())
        floors = (float(scale * math.sqrt(x)) for x in (max(fitted, plain), fitted))
        return cls(error, next(floors), next(floors), freedom, count)

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        """Return the root mean square over independent runs."""
        squares = np.square([(x.error, x.floor, x.periodic_floor) for x in parts])
        shares = squares[:, 1] / (squares[:, 1].sum() or 1)
        freedom = 1 / (np.sum(shares**2 / [x.freedom for x in parts]) or 1)
        error, floor, periodic = np.sqrt(squares.mean(axis=0)).tolist()
        return cls(error, floor, periodic, float(freedom), min(x.blocks for x in parts))

    def over(self, scale: float) -> Self | None:
        if not scale > 0:
            return None
        error, floor, periodic = (x / scale for x in (self.error, self.floor, self.periodic_floor))
        return type(self)(error, floor, periodic, self.freedom, self.blocks)

    @property
    def excess(self) -> float:
        """So much of the error is left once the noise is taken out."""
        return math.sqrt(max(0.0, self.error**2 - self.floor**2))

    def is_beyond(self, chance: float) -> bool:
        """Tell whether noise gives such an error less often than `chance`, by an F test."""
        ratio = fdtri(self.freedom, self.freedom * max(1, self.blocks - 1), 1 - chance)
        return self.error > SAFETY * math.sqrt(ratio) * self.floor


def _growth(departures: np.ndarray) -> tuple[float, float]:
    """Fit a k + b to the variance of a sum of k consecutive blocks, and return a and b.

    The sum of a chaotic signal wanders off, which is a. That of an oscillation stays bounded.
    """
    count = len(departures)
    spans = np.arange(1, max(2, count // 3) + 1)
    sums = np.cumsum(np.vstack([np.zeros_like(departures[0]), departures]), axis=0)
    variances = np.array([np.square(sums[k:] - sums[:-k]).sum(axis=1).mean() for k in spans])
    # Departures from the run's own mean add up to zero, which holds long sums back.
    slope, offset = np.polyfit(spans * (1 - spans / count), variances, 1, w=1 / spans)
    return (float(slope), max(0.0, float(offset))) if slope > 0 else (0.0, float(variances.mean()))
