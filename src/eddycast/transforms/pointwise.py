"""Maps of single values, for fields that are far from Gaussian."""

import math

import torch
from torch import Tensor

from eddycast.core.schema import Schema
from eddycast.ops.batch import Batch
from eddycast.ops.compensated import Compensated
from eddycast.transforms.base import FrameTransform, pick, zero_where_empty


class Root(FrameTransform):
    """It takes the cube root of some `inputs` and `outputs`, which makes rain nearly Gaussian.

    Every negative root comes back as zero. So a dry cell stands for a value under zero, and is
    encoded as the mean of those. From a knee on the map is straight, or a member that strays a
    little would be a flood. Both tensors are `(3, field, ...)`: that mean, or 1 for a field that is
    left as it is; the value up to which a cell is dry; and the root at the knee.
    """

    inputs: Tensor
    outputs: Tensor

    @property
    def taken(self) -> Tensor:
        return self.outputs[0] <= 0

    def history(self, batch: Batch) -> Compensated:
        return _root(batch.history, *self.inputs)

    def encode(self, x: Compensated, batch: Batch) -> Compensated:
        return _root(x, *self.outputs)

    def decode(self, x: Compensated, batch: Batch) -> Compensated:
        knee = self.outputs[2]
        root, beyond = x.value.clamp(min=0).minimum(knee), (x.value - knee).clamp(min=0)
        return x.replaced((root**3 + 3 * knee**2 * beyond).where(self.taken, x.value))


def _root(x: Compensated, dry: Tensor, least: Tensor, knee: Tensor) -> Compensated:
    is_wet = x.value > least  # the root has no gradient at 0
    wet = x.value.where(is_wet, knee**3)
    roots = wet.minimum(knee**3).pow(1 / 3) + (wet - knee**3).clamp(min=0) / (3 * knee**2)
    return x.replaced(roots.where(is_wet, dry + 0 * x.value).where(dry <= 0, x.value))


class Directions(FrameTransform):
    """A direction is given as its sine and cosine, and predicted as a turn from its start.

    `inputs` and `outputs` hold a full turn in each field's units, or 0. An output that is not among
    the inputs turns from its mean direction, in `centres`. Directions come back from `least` on.
    """

    inputs: Tensor
    outputs: Tensor
    centres: Tensor
    least: Tensor

    def __init__(self, schema: Schema, **tensors: Tensor) -> None:
        super().__init__(schema, **tensors)
        self._given = [i for i, field in enumerate(schema.inputs.fields) if field.turn]
        self.channels = 2 * len(self._given)

    def given_fields(self, batch: Batch) -> list[Tensor]:
        if not self._given:
            return []
        turns = pick(batch.history.value[:, 0], self._given) / pick(self.inputs[None], self._given)
        return [zero_where_empty(f(2 * math.pi * turns)) for f in (torch.sin, torch.cos)]

    def history(self, batch: Batch) -> Compensated:
        return batch.history.map(lambda x: x * (self.inputs == 0))

    def encode(self, x: Compensated, batch: Batch) -> Compensated:
        half = self.outputs / 2
        turned = self._wrapped(x.value - self._start(batch) + half) - half
        return x.replaced(turned.where(self.outputs > 0, x.value))

    def decode(self, x: Compensated, batch: Batch) -> Compensated:
        direction = self._wrapped(x.value + self._start(batch) - self.least) + self.least
        return x.replaced(direction.where(self.outputs > 0, x.value))

    def _wrapped(self, values: Tensor) -> Tensor:
        turn = self.outputs.where(self.outputs > 0, 1.0)
        return values - turn * (values / turn).floor()

    def _start(self, batch: Batch) -> Tensor:
        start, centres = batch.history.value[:, 0], self.centres[None]
        starts = [
            centres.narrow(1, i, 1).expand_as(start[:, :1]) if x is None else start.narrow(1, x, 1)
            for i, x in enumerate(self.sources)
        ]
        found = torch.cat(starts, 1)
        return found.where(~found.isnan(), centres)
