"""What the date alone says of each cell: its mean, its daily and yearly cycles, and its trend."""

import math

import torch
from torch import Tensor

from eddycast.core.schema import Schema
from eddycast.ops.batch import Batch
from eddycast.ops.compensated import Compensated
from eddycast.transforms.base import FrameTransform, divided, pick, zero_where_empty

DAY_HARMONICS, YEAR_HARMONICS, MODULATED_HARMONICS, SEGMENTS = 4, 6, 2, 4


def waves(phases: Tensor, harmonics: int) -> Tensor:
    """Return the sine and cosine of each harmonic, along a new last axis."""
    angles = 2 * math.pi * phases[..., None] * torch.arange(1, harmonics + 1, device=phases.device)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(-2)


def basis(dates: Tensor, period: Tensor) -> Tensor:
    """Return the functions of the date, along the last axis.

    They are the day's waves, the year's, the first of both multiplied, and the pieces of a trend
    over the `period` of the record. A trend goes on for as long again, and then stays level.
    """
    day, year = waves(dates[..., 0], DAY_HARMONICS), waves(dates[..., 1], YEAR_HARMONICS)
    modulated = (day[..., : 2 * MODULATED_HARMONICS, None] * year[..., None, :2]).flatten(-2)
    share = ((dates[..., 2:] - period[0]) / (period[1] - period[0])).clamp(-1, 2)
    bends = share - torch.arange(1, SEGMENTS, device=dates.device) / SEGMENTS
    return torch.cat([day, year, modulated, share, bends.clamp(min=0)], -1)


class Climatology(FrameTransform):
    """It is `mean + Σ coefficients · basis`, over the `terms` of the basis that are in use.

    The channels are the outputs, and then the inputs unless those are the same. The network is
    given the climatology at the predicted time and its change in the step, over their `scales`.
    """

    mean: Tensor
    coefficients: Tensor
    terms: Tensor
    period: Tensor
    scales: Tensor

    def __init__(self, schema: Schema, **tensors: Tensor) -> None:
        super().__init__(schema, **tensors)
        self._outputs, self._inputs = len(schema.outputs.fields), len(schema.inputs.fields)
        self.channels = 2 * self._outputs
        self.choice: Tensor | None = None
        """While a model trains, it says which terms each channel uses."""
        self.staleness: Tensor | None = None
        """It holds each output's squared bias ahead of a part of the record, over its noise."""

    def given_fields(self, batch: Batch) -> list[Tensor]:
        dates, own = batch.step_dates, slice(self._outputs)
        start, end = (self._varying(dates[:, i], own) for i in (0, -1))
        level = (self.mean[0, own] - self.scales[0]) + end
        return [divided(level, self.scales[1]), divided(end - start, self.scales[2])]

    def history(self, batch: Batch) -> Compensated:
        own = slice(-self._inputs, None)
        usual = self._varying(batch.step_dates[:, :-1], own)
        return batch.history - Compensated(*self.mean[:, own]) - Compensated(usual)

    def encode(self, x: Compensated, batch: Batch) -> Compensated:
        mean, usual = self._at_target(batch)
        return x - mean - usual

    def decode(self, x: Compensated, batch: Batch) -> Compensated:
        mean, usual = self._at_target(batch)
        return x + usual + mean

    def _at_target(self, batch: Batch) -> tuple[Compensated, Compensated]:
        own = slice(self._outputs)
        usual = self._varying(batch.step_dates[:, -1], own)
        return Compensated(*self.mean[:, own]), Compensated(usual)

    def _varying(self, dates: Tensor, channels: slice) -> Tensor:
        terms, own = (
            basis(dates, self.period).index_select(-1, self.terms),
            self.coefficients[:, channels],
        )
        return (terms @ own.flatten(1)).unflatten(-1, own.shape[1:])


class RecentMean(FrameTransform):
    """It takes the history's mean from some `inputs`, and from the outputs of their names.

    A trend that bends soon goes stale beyond its record. This sets it on the recent past instead.
    """

    inputs: Tensor

    def history(self, batch: Batch) -> Compensated:
        return batch.history - Compensated(self._mean(batch)[:, None])

    def encode(self, x: Compensated, batch: Batch) -> Compensated:
        return x - Compensated(pick(self._mean(batch), self.sources))

    def decode(self, x: Compensated, batch: Batch) -> Compensated:
        return x + Compensated(pick(self._mean(batch), self.sources))

    def _mean(self, batch: Batch) -> Tensor:
        return zero_where_empty(batch.history.value).mean(1) * self.inputs
