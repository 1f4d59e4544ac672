"""The map between physical units and the unit-sized values that networks work on."""

import torch
from torch import Tensor, nn

from eddycast.core.schema import Schema
from eddycast.transforms.linear import LinearForecast


class Scaling(nn.Module):
    """Per channel: input = (given - mean) / scale, target = (end - carry · start - mean) / scale.

    `carry` is 1 where the change is learned and 0 where the end state is. A constant channel has
    scale 0: the network sees zeros, and the constant comes back exactly. With a number of
    `patterns`, the target is what a `LinearForecast` leaves.
    """

    input_mean: Tensor
    input_scale: Tensor
    target_mean: Tensor
    target_scale: Tensor
    carry: Tensor
    scalar_mean: Tensor
    scalar_scale: Tensor
    scalar_log: Tensor
    """1 for the scalars whose logarithm is taken."""

    def __init__(self, schema: Schema, patterns: int | None = None) -> None:
        super().__init__()
        self.sources, self.states = schema.sources, schema.state_count
        shape = schema.outputs.shape
        cell = [1] * len(shape)
        sizes = {
            "input_mean input_scale": (len(schema.given), *cell),
            "target_mean target_scale carry": (len(self.sources), *cell),
            "scalar_mean scalar_scale scalar_log": (len(schema.scalars),),
        }
        for names, size in sizes.items():
            for name in names.split():
                self.register_buffer(name, torch.zeros(size, dtype=torch.float64))
        self.linear = (
            None if patterns is None else LinearForecast(self.states, self.sources, shape, patterns)
        )

    @property
    def input_channels(self) -> int:
        return len(self.input_mean) + (self.states if self.linear else 0)

    def encode_input(self, given: Tensor) -> Tensor:
        plain = _standardize(given - self.input_mean, self.input_scale)
        if self.linear is None:
            return plain
        return torch.cat([plain, self.linear.anomaly(given[:, : self.states]).float()], 1)

    def encode_scalars(self, scalars: Tensor) -> Tensor:
        values = torch.where(self.scalar_log > 0, scalars.log(), scalars)
        return _standardize(values - self.scalar_mean, self.scalar_scale)

    def encode_target(self, given: Tensor, end: Tensor) -> Tensor:
        return _standardize(end - self.forecast(given), self.unit)

    def decode(self, given: Tensor, target: Tensor) -> Tensor:
        return target * self.unit + self.forecast(given)

    @property
    def unit(self) -> Tensor:
        """What a target of 1 is in physical units."""
        if self.linear is None:
            return self.target_scale
        return self.linear.scale * (self.target_scale > 0)

    def forecast(self, given: Tensor) -> Tensor:
        """The end state that a target of 0 stands for."""
        plain = self.target_mean
        if self.carry.any():
            picks = [source or 0 for source in self.sources]
            start = given[:, picks]
            plain = plain + self.carry * torch.where(start.isnan(), self.input_mean[picks], start)
        if self.linear is None:
            return plain
        return torch.where(self.target_scale > 0, self.linear(given[:, : self.states]), plain)


def _standardize(anomalies: Tensor, scale: Tensor) -> Tensor:
    """In float64 first, so that a small signal on a large offset survives. Empty cells give 0."""
    return (anomalies * torch.where(scale > 0, 1 / scale, 0.0)).nan_to_num(0.0).float()
