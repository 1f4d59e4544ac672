"""What a metric is, and the one place where per-cell statistics are reduced over space."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor

from eddycast.metrics.splits import split_floor

GROUP_VALUES = 2**17


@dataclass(frozen=True)
class Ensemble:
    """It holds values `(member, *cells)`, and the per-cell moments that several metrics share."""

    values: Tensor

    def __len__(self) -> int:
        return self.values.shape[0]

    @cached_property
    def mean(self) -> Tensor:
        return self.values.mean(0)

    @cached_property
    def variance(self) -> Tensor:
        """The variance is unbiased. Along the first axis, torch's own is slow."""
        shifted = self.values - self.values[0]  # exactly zero where all agree
        return shifted.sub_(shifted.mean(0)).square_().sum(0) / (len(self) - 1)


@dataclass(frozen=True)
class Ratio:
    """The score (top / bottom)^(1 / power). Both are sums over cells, so parts of a grid add up."""

    top: float
    bottom: float = 1.0
    power: int = 1

    def __add__(self, other: Self) -> Self:
        return replace(self, top=self.top + other.top, bottom=self.bottom + other.bottom)

    @property
    def value(self) -> float | None:
        return (self.top / self.bottom) ** (1 / self.power) if self.bottom > 0 else None


@dataclass(frozen=True)
class Metric:
    """A metric is a score with its noise floor. Either is None if the members are too few."""

    measure: Callable[[Ensemble, Ensemble, Tensor], Ratio | None]
    """It scores `(ensemble, reference, the cells' weights)`."""
    expect: Callable[[Ensemble, int, Tensor], Ratio | None]
    """It gives a perfect model's score from `(reference, the model's members, the weights)`."""
    takes: Literal["cells", "spectra", "fields"] = "cells"
    """It takes any of the cells that hold a value, the members' spectra, or fields with NaN."""

    def __call__(self, ensemble: Tensor, reference: Tensor) -> float | None:
        """Score two tensors `(member, *space)`, with equal weights."""
        weights = torch.ones_like(reference[0])
        return value_of(self.measure(Ensemble(ensemble), Ensemble(reference), weights))

    def floor(self, reference: Tensor, members: int) -> Ratio | None:
        """Return the expected score of so many perfect members, with equal weights."""
        return self.expect(Ensemble(reference), members, torch.ones_like(reference[0]))


def pointwise(
    statistic: Callable[[Ensemble, Ensemble], Tensor],
    perfect: Callable[[Ensemble, int], Tensor] | None = None,
    relative_to: Callable[[Ensemble, Ensemble], Tensor] | None = None,
    power: int = 1,
    least: tuple[int, int] = (1, 1),
) -> Metric:
    """Make the metric (Σ w statistic / Σ w relative_to)^(1 / power) from per-cell statistics.

    `perfect(reference, members)` is the statistic's expectation for a perfect model. Without it,
    the floor comes from splitting the reference. `least` holds the fewest members of the ensemble
    and of the reference that the statistic needs.
    """

    def ratio(top: float, ensemble: Ensemble, reference: Ensemble, weights: Tensor) -> Ratio:
        if relative_to is None:
            return Ratio(top, float(weights.sum()), power)
        return Ratio(top, over_cells(relative_to(ensemble, reference), weights), power)

    def measure(ensemble: Ensemble, reference: Ensemble, weights: Tensor) -> Ratio | None:
        if len(ensemble) < least[0] or len(reference) < least[1]:
            return None
        top = over_cells(statistic(ensemble, reference), weights)
        return ratio(top, ensemble, reference, weights)

    def expect(reference: Ensemble, members: int, weights: Tensor) -> Ratio | None:
        def distance(a: Tensor, b: Tensor) -> float:
            return over_cells(statistic(Ensemble(a), Ensemble(b)), weights) ** (1 / power)

        if members < least[0] or len(reference) < 2:
            return None
        if perfect is not None:
            top = over_cells(perfect(reference, members), weights)
            return ratio(top, reference, reference, weights)
        found = split_floor(distance, reference.values, members, lost=least[0] - 1)
        return None if found is None else ratio(found**power, reference, reference, weights)

    return Metric(measure, expect)


def over_cells(statistic: Tensor, weights: Tensor) -> float:
    """Return the weighted sum of a per-cell statistic."""
    return float((statistic * weights).sum())


def value_of(found: Ratio | None) -> float | None:
    return None if found is None else found.value


def a_few_at_a_time(members: Tensor) -> tuple[Tensor, ...]:
    """Split the members into groups, so that what is computed from one takes little memory."""
    return members.split(max(1, GROUP_VALUES // members[0].numel()))


def in_order(members: Tensor) -> Tensor:
    """Sort along the first axis. On a CPU, NumPy does that many times faster than torch."""
    if members.is_cpu and not members.requires_grad and members.dtype != torch.bfloat16:
        return torch.from_numpy(np.sort(members.numpy(), axis=0))
    return members.sort(0).values
