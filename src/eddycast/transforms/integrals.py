"""Each member's means and variances over space, held as close to a regression as the data's are.

A network gets every cell about right, but the sum of its small errors is far wider than the narrow
distribution of a quantity that the flow nearly conserves, such as its energy.
"""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor

from eddycast.core.schema import Schema
from eddycast.ops.batch import Batch
from eddycast.ops.compensated import Compensated
from eddycast.ops.constraints import grid_mean
from eddycast.transforms.base import Transform, divided, pick
from eddycast.transforms.normalization import Normalization

# A variance counts as none under this share of the training data's.
LEAST_VARIANCE = 1e-6
# A member's variance changes by at most this logarithm.
FARTHEST = 2.5
PARTS = "shares", "groups", "prognostic", "predictor_range", "slopes", "pulls"


class Integrals(Transform):
    """It moves each integral toward its forecast from the start, by the share in `pulls`.

    The integrals are each output's mean, and then the log variance of its group, in the units of
    `outputs`. A velocity's components are one group. Each cell takes its `shares` of a change.
    """

    shares: Tensor
    groups: Tensor
    prognostic: Tensor
    predictor_range: Tensor
    slopes: Tensor
    pulls: Tensor

    def __init__(
        self, schema: Schema, inputs: Normalization, outputs: Normalization, **fit: Tensor
    ) -> None:
        super().__init__()
        self.sources, self.inputs, self.outputs = schema.sources, inputs, outputs
        for name in PARTS:
            self.register_buffer(name, fit[name].float().contiguous())

    @classmethod
    def blank(cls, schema: Schema, stored: Mapping[str, Tensor], prefix: str) -> Self:
        def zeros(name: str) -> Tensor:
            return torch.zeros(stored[prefix + name].shape)

        inputs, outputs = (
            Normalization(zeros(x), zeros(x)) for x in ("inputs.scale", "outputs.scale")
        )
        return cls(schema, inputs, outputs, **{name: zeros(name) for name in PARTS})

    def predictors(self, batch: Batch) -> Tensor:
        """Return the integrals of the outputs' own starts, then of every input, and the scalars."""
        states = batch.states
        means, variances = _moments(self.inputs, states)
        own = self.of(states.map(lambda x: pick(x, self.sources))) * self.prognostic
        others = means, (variances + LEAST_VARIANCE).log(), batch.scalars.value[:, 0]
        return torch.cat([own, *others], 1)

    def of(self, states: Compensated) -> Tensor:
        """Return the integrals `(batch, 2 × output)`."""
        means, variances = _moments(self.outputs, states)
        return torch.cat([means, (variances @ self.groups + LEAST_VARIANCE).log()], 1)

    def forecast(self, predictors: Tensor) -> Tensor:
        centred = predictors - self.predictor_range.mean(0)
        return centred @ self.slopes[:-1] + self.slopes[-1]

    def decode(self, x: Compensated, batch: Batch) -> Compensated:
        predictors, found = self.predictors(batch), self.of(x)
        # The regression is trusted as far again beyond the training range, and then fades out.
        low, high = self.predictor_range
        beyond = divided(torch.maximum(low - predictors, predictors - high), high - low)
        trust = (2 - beyond.amax(1, keepdim=True)).clamp(0, 1)
        shift, growth = (trust * self.pulls * (self.forecast(predictors) - found)).chunk(2, 1)

        values, valid = self.outputs.encode(x, batch).value, ~x.value.isnan()
        shares = divided(self.shares, grid_mean(self.shares.expand_as(values), valid)) * valid
        cells = (..., *[None] * (values.ndim - 2))
        moved = values + shift[cells] * shares
        anomaly = moved - grid_mean(moved, valid)
        # Along this direction the mean stays, and the variance is a quadratic.
        direction = shares * (moved - grid_mean(shares * moved, valid))
        a, b, c = (
            grid_mean(u * v, valid).flatten(1) @ self.groups
            for u, v in ((direction, direction), (direction, anomaly), (anomaly, anomaly))
        )
        wanted = found.chunk(2, 1)[1] + growth.clamp(-FARTHEST, FARTHEST)
        lack = (wanted.exp() - LEAST_VARIANCE - c) * (self.pulls.chunk(2)[1] > 0)
        amount = divided(lack, b + (b.square() + a * lack).clamp(min=1e-24).sqrt())
        change = shift[cells] * shares + amount.clamp(-0.9, 3.0)[cells] * direction
        return x + Compensated(change * self.outputs.scale)


def _moments(units: Normalization, states: Compensated) -> tuple[Tensor, Tensor]:
    values, valid = divided(units.anomaly(states), units.scale), ~states.value.isnan()
    means = grid_mean(values, valid).nan_to_num()
    return means.flatten(1), grid_mean((values - means).square(), valid).nan_to_num().flatten(1)
