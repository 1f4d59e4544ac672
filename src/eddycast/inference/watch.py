"""Whether members leave the range of the training data by far, seen as they are drawn."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from eddycast.core.margins import OUTWARD, margins
from eddycast.core.schema import Schema
from eddycast.inference.sampling import Part
from eddycast.model.statistics import TrainingStatistics

# A model file that says nothing of its data's tails gets this margin, in widths of the range.
UNKNOWN_MARGIN = 6.0
# A trend may go on at up to this many times its rate in training.
TREND_FACTOR = 2.0


@dataclass
class Watch:
    """Each array is `(2, output)`, for the low and the high end. NaN sets no limit."""

    names: tuple[str, ...]
    extremes: np.ndarray
    limits: np.ndarray
    growth: np.ndarray
    """The limits move by this much with each step."""
    _reached: np.ndarray
    """Members that escaped went this far."""
    _first: tuple[int, int] | None = None
    """This is the step and the channel of the earliest escape."""
    _escaped: set[int] = field(default_factory=set)
    _holes: dict[int, np.ndarray] = field(default_factory=dict)
    """For each batch, it counts the cells that are empty from the first step on."""

    @classmethod
    def of(
        cls, schema: Schema, seen: TrainingStatistics, starts: np.ndarray, rounding: float
    ) -> Self:
        """`starts` holds the least and greatest values `(2, input)` that members start from."""

        def of_outputs(values: np.ndarray | None) -> np.ndarray:
            blank = np.full(2, np.nan)
            columns = (
                blank if i is None or values is None else values[:, i] for i in schema.sources
            )
            return np.column_stack(list(columns))

        extremes = (
            of_outputs(seen.extremes) if seen.output_extremes is None else seen.output_extremes
        )
        usual, begun = seen.usual_extremes, of_outputs(starts)
        margin = UNKNOWN_MARGIN if usual is None else margins(extremes, usual)
        ends = np.array([np.fmin(extremes[0], begun[0]), np.fmax(extremes[1], begun[1])])
        # Starts that stretch the range of one input may stretch that of every output.
        stretch = 1.0
        if seen.extremes is not None:
            spans = np.ptp(np.vstack([seen.extremes, starts]), axis=0) / _widths(
                seen.extremes, rounding
            )
            stretch = np.fmax.reduce(spans, initial=1.0)
        limits = ends + OUTWARD * margin * stretch * _widths(extremes, rounding)
        growth = np.zeros_like(ends) if seen.trends is None else TREND_FACTOR * seen.trends
        return cls(schema.outputs.names, extremes, limits, growth, np.nan_to_num(extremes))

    def over(self, parts: Iterator[Part], steps: int) -> Iterator[Part]:
        """Pass on the `parts` of a rollout of so many `steps`."""
        for part in parts:
            self._look_at(part)
            if part.step == steps - 1:
                del self._holes[part.first]
            yield part

    def warning(self, members: int) -> str | None:
        """Say what happened among so many `members`, if anything did."""
        if self._first is None:
            return None
        (step, channel), value = self._first, self._value()
        low, high = self.extremes[:, channel]
        evidence = (
            f"reaches {value:.3g}, far outside the training range of {low:.3g} to {high:.3g}"
            if np.isfinite(value)
            else "is no longer finite"
        )
        return (
            f"{len(self._escaped)} of {members} members diverged, the first at step {step + 1}: "
            f"{self.names[channel]} {evidence}; use only earlier steps, or train longer"
        )

    def attrs(self) -> dict[str, Any]:
        if self._first is None:
            return {}
        step, channel = self._first
        numbers = {"diverged_value": self._value()}
        numbers["training_least"], numbers["training_greatest"] = self.extremes[:, channel].tolist()
        return {
            "diverged_step": step + 1,
            "diverged_field": self.names[channel],
            "diverged_members": len(self._escaped),
        } | {key: x for key, x in numbers.items() if np.isfinite(x)}

    def _value(self) -> float:
        """Return the furthest value of the field that escaped first, or NaN if any was lost."""
        assert self._first is not None
        ends, usual = (x[:, self._first[1]] for x in (self._reached, self.extremes))
        return float(ends[np.argmax(OUTWARD[:, 0] * (ends - usual))])

    def _look_at(self, part: Part) -> None:
        flat = part.values.reshape(*part.values.shape[:2], -1)
        holes = np.count_nonzero(~np.isfinite(flat), axis=2)
        lost = holes > self._holes.setdefault(part.first, holes)
        ends = np.stack([np.fmin.reduce(flat, axis=2), np.fmax.reduce(flat, axis=2)], axis=1)
        limits = self.limits + self.growth * (part.step + 1)
        members, channels = np.nonzero(lost | (OUTWARD * (ends - limits) > 0).any(axis=1))
        if not len(members):
            return
        self._escaped.update((part.first + members).tolist())
        first = part.step, int(channels.min())
        self._first = min(first, self._first or first)
        reached = np.concatenate([np.where(lost[:, None], np.nan, ends), [self._reached]])
        self._reached = OUTWARD * (OUTWARD * reached).max(axis=0)


def _widths(extremes: np.ndarray, rounding: float) -> np.ndarray:
    """A field that is constant, to rounding, has no width to measure by."""
    width = extremes[1] - extremes[0]
    return np.where(width > rounding * np.abs(extremes).max(axis=0), width, np.nan)
