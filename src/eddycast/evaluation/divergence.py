"""Whether members have blown up: how far they lie outside the range that the flow keeps to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from eddycast.evaluation.matching import Match
from eddycast.evaluation.members import Members
from eddycast.io.series import Series

# In widths of the usual range: how far beyond it the median member may lie, and any one member.
MEDIAN_EXCESS, LARGEST_EXCESS = 1.0, 5.0
# The first lead time has no earlier members to widen that range, and tails may be heavy.
FIRST_EXCESS = 100.0

Extremes = tuple[np.ndarray, np.ndarray]
"""The ensemble and the reference have least and greatest values `(member, field, 2)`."""


def extremes_of(match: Match) -> Extremes:
    """Find one case's extremes. NaN marks a lost member, and the start counts as reference."""
    valid = ~np.isnan(match.reference.read(slice(1))[0])

    def ends(*sides: Members | None) -> np.ndarray:
        space, found = tuple(range(2, 1 + valid.ndim)), []
        for block in (block for members in sides if members for block in members.blocks()):
            low = block.min(space, where=valid, initial=np.inf)
            found.append(np.stack([low, block.max(space, where=valid, initial=-np.inf)], -1))
        return np.concatenate(found, dtype=np.float64)

    return ends(match.ensemble), ends(match.reference, match.start)


@dataclass(frozen=True)
class Range:
    """Each array `(field, 2)` holds a least and a greatest value over the cases of a lead time."""

    step: int
    median: np.ndarray
    largest: np.ndarray
    reference: np.ndarray

    @classmethod
    def of(cls, step: int, cases: Sequence[Extremes]) -> Self:
        ours, theirs = map(np.concatenate, zip(*cases, strict=True))
        largest = np.stack([ours[..., 0].min(axis=0), ours[..., 1].max(axis=0)], -1)
        return cls(step, np.median(ours, axis=0), largest, _envelope(theirs))


@dataclass(frozen=True)
class Divergence:
    step: int
    field: str
    value: float
    """A member gets this far at some lead time. It is NaN if a member has no value."""
    usual: tuple[float, float]
    source: str = "the reference"
    """This data keeps to the `usual` range."""


def reported_divergence(ensemble: Series) -> Divergence | None:
    """Return what `sample` noted of its members, unless those steps have been cut off since."""
    step, attrs = ensemble.number("diverged_step"), ensemble.dataset.attrs
    if step is None or not 1 <= step <= ensemble.counts[2]:
        return None
    keys, name = (
        ("diverged_value", "training_least", "training_greatest"),
        str(attrs.get("diverged_field")),
    )
    value, low, high = np.array([ensemble.number(key) for key in keys], float).tolist()
    return Divergence(int(step) - 1, name, value, (low, high), "the training data")


def find_divergence(
    ranges: Sequence[Range], names: Sequence[str], rounding: float
) -> Divergence | None:
    """Return the first lead time at which members are far outside the reference's range."""
    reference = _envelope(np.array([x.reference for x in ranges]))
    excess = partial(_excess, rounding=rounding)
    # A shift or a wide spread that is there from the first lead time on is no blow-up.
    usual = _envelope(np.array([reference, ranges[0].largest]))
    for index, found in enumerate(ranges):
        if index:
            beyond = excess(found.median, usual) > MEDIAN_EXCESS
            beyond |= excess(found.largest, usual) > LARGEST_EXCESS
        else:
            beyond = excess(found.median, reference) > FIRST_EXCESS
            wide = _envelope(np.array([reference, found.median]))
            beyond |= excess(found.largest, wide) > FIRST_EXCESS
        for channel in np.flatnonzero(beyond | np.isnan(found.largest).any(axis=1)).tolist():
            values = np.concatenate([x.largest[channel] for x in ranges[index:]])
            value = values[np.abs(values - reference[channel].mean()).argmax()]
            return Divergence(found.step, names[channel], float(value), tuple(reference[channel]))
    return None


def _envelope(ends: np.ndarray) -> np.ndarray:
    return np.stack([np.fmin.reduce(ends[..., 0]), np.fmax.reduce(ends[..., 1])], -1)


def _excess(ends: np.ndarray, usual: np.ndarray, rounding: float) -> np.ndarray:
    """Return each field's distance beyond the `usual` range over its width, or 0 without one."""
    distance = np.maximum(usual[:, 0] - ends[:, 0], ends[:, 1] - usual[:, 1])
    width = usual[:, 1] - usual[:, 0]
    width = np.where(width > rounding * np.abs(usual).max(axis=1), width, np.inf)
    return distance / width
