"""A first pass over a run, which settles how both sides are measured."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from eddycast.core.errors import InputError
from eddycast.core.layout import Layout
from eddycast.core.margins import margins
from eddycast.core.moments import Moments
from eddycast.core.rounding import rounding_of
from eddycast.evaluation.long_time.periods import LEAST_FRAMES, Period, pieces
from eddycast.evaluation.long_time.probes import Probe, default_probes
from eddycast.evaluation.permutation import field_pairs
from eddycast.io.series import is_present
from eddycast.metrics.tapers import Taper
from eddycast.ops.noise import Stream, keyed_rng

MOST_CELLS = 2048


@dataclass(frozen=True)
class Survey:
    layout: Layout
    stretches: list[np.ndarray]
    """Each holds frames that follow each other without a gap."""
    valid: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    """These three are `(channel, cell)`. The last two are zero in empty cells."""
    extremes: np.ndarray
    usual_extremes: np.ndarray
    """Both are `(2, channel)`: the least and greatest values, and those of an average frame."""
    tapers: list[Taper]
    named_probes: Sequence[Probe]
    rounding: float

    @classmethod
    def of(
        cls, period: Period, layout: Layout, members: int, probes: Sequence[Probe]
    ) -> Self | None:
        """Return None if too few frames are whole."""
        moments, holes, missing, tapers = Moments(), np.zeros((1, 1), bool), [], []
        (low, high), usual = np.full((2, len(layout.fields)), np.nan), Moments()
        for member in range(members):
            for frames, values in pieces(period.run, member, period.frames):
                present = is_present(values)
                missing += frames[~present].tolist()
                if len(values := values[present]):
                    moments, holes = (
                        moments + Moments.of(values, 0),
                        holes | np.isnan(values).any(0),
                    )
                    ends = np.array([np.nanmin(values, axis=2), np.nanmax(values, axis=2)])
                    low, high = np.fmin(low, ends[0].min(0)), np.fmax(high, ends[1].max(0))
                    usual, last = usual + Moments.of(ends, 1), values
        frames, valid = np.setdiff1d(period.frames, missing), ~holes
        stretches = period.stretches(frames)
        if len(frames) < LEAST_FRAMES or 2 * max(map(len, stretches)) < LEAST_FRAMES:
            return None
        if not valid.any(axis=1).all():
            return None
        for probe in (x for x in probes if not valid[:, x.cell].any()):
            raise InputError(
                f"the probe {probe.name!r:.80} lies where the data has no value; move it"
            )
        for field in np.where(valid, last, np.nan).swapaxes(0, 1):
            tapers.append(Taper.of(field.reshape(-1, *layout.shape), layout.periodic))
        mean, variance, extremes = (
            moments.mean * valid,
            moments.variance * valid,
            np.array([low, high]),
        )
        rest = extremes, usual.mean, tapers, probes, rounding_of(period.run.series.dtype)
        return cls(layout, stretches, valid, mean, variance, *rest)

    @cached_property
    def weights(self) -> np.ndarray:
        """`(channel, cell)`. Each channel's add up to one."""
        weights = self.valid * self.layout.cell_weights.ravel()
        return weights / weights.sum(axis=1, keepdims=True)

    @cached_property
    def widths(self) -> np.ndarray:
        """Each field's range is so wide. A constant field's counts as wide as its value, or 1."""
        width, level = np.ptp(self.extremes, axis=0), np.abs(self.extremes).max(axis=0)
        return np.where(width > 0, width, np.where(level > 0, level, 1.0))

    @cached_property
    def margins(self) -> np.ndarray:
        """`(2, channel)`. They grow with the weight of each field's tails."""
        return margins(self.extremes, self.usual_extremes)

    @cached_property
    def fluctuation(self) -> np.ndarray:
        """It is each field's root mean variance in time, or 0 if that may be rounding."""
        size = np.sqrt((self.variance * self.weights).sum(axis=1))
        return np.where(size > self.rounding * np.abs(self.extremes).max(axis=0), size, 0.0)

    @cached_property
    def pattern(self) -> np.ndarray:
        """It is the standard deviation over the grid of each field's time mean."""
        return Moments.of(self.mean, 1, self.weights).std

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """Each field comes with itself, and then with others."""
        count = len(self.mean)
        return [*((i, i) for i in range(count)), *field_pairs(count)]

    @cached_property
    def probes(self) -> Sequence[Probe]:
        return self.named_probes or default_probes(self.variance, self.layout)

    @cached_property
    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        """These cells stand for the grid in floors and series, each for so many of its cells.

        Cells that vary more are likelier to be picked, so that a small wake is not missed.
        """
        cells = np.flatnonzero(self.valid.any(axis=0))
        if len(cells) <= MOST_CELLS:
            return cells, np.ones(len(cells))
        totals = self.variance.sum(axis=1, keepdims=True)
        shares = (self.variance / np.where(totals > 0, totals, 1) + self.weights).sum(axis=0)
        shares /= shares.sum()
        drawn = keyed_rng(0, Stream.SUBSET).choice(len(shares), MOST_CELLS, p=shares)
        cells, counts = np.unique(drawn, return_counts=True)
        return cells, counts / (MOST_CELLS * shares[cells])
