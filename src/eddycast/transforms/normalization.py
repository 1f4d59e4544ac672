"""The transforms that bring fields and scalars to unit size."""

from collections.abc import Sequence

import torch
from torch import Tensor

from eddycast.ops.batch import Batch
from eddycast.ops.compensated import Compensated, stacked
from eddycast.transforms.base import Transform, divided, pick, zero_where_empty


class Normalization(Transform):
    """(x - mean) / scale, for each channel or for each cell.

    A constant has the scale 0: the network sees zeros, and the constant comes back exactly.
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, mean: Tensor, scale: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", stacked(mean))
        self.register_buffer("scale", scale.float())

    def anomaly(self, x: Compensated) -> Tensor:
        return zero_where_empty((x - Compensated(*self.mean)).value)

    def encode(self, x: Compensated, batch: Batch) -> Compensated:
        return Compensated(divided(self.anomaly(x), self.scale))

    def decode(self, x: Compensated, batch: Batch) -> Compensated:
        return x.map(lambda part: part * self.scale) + Compensated(*self.mean)


class Logarithm(Transform):
    """The logarithm of the scalars that are `taken`, which span a wide range. It only encodes."""

    taken: Tensor

    def __init__(self, taken: Tensor) -> None:
        super().__init__()
        self.register_buffer("taken", taken.bool())

    def encode(self, x: Compensated, batch: Batch) -> Compensated:
        return x.replaced(x.value.where(self.taken, 1.0).log().where(self.taken, x.value))


class Residual(Transform):
    """The change since the start, in the outputs whose `carry` is 1.

    `sources` are the outputs' channels among the inputs, and `filling` stands for an empty start.
    """

    carry: Tensor
    filling: Tensor

    def __init__(self, sources: Sequence[int | None], carry: Tensor, filling: Tensor) -> None:
        super().__init__()
        self.sources = sources
        self.register_buffer("carry", carry.float())
        self.register_buffer("filling", filling.float())

    def encode(self, x: Compensated, batch: Batch) -> Compensated:
        return x - self._start(batch)

    def decode(self, x: Compensated, batch: Batch) -> Compensated:
        return x + self._start(batch)

    def _start(self, batch: Batch) -> Compensated:
        start = batch.states.map(lambda x: pick(x, self.sources))
        start = start.replaced(torch.where(start.value.isnan(), self.filling, start.value))
        return start.map(lambda x: x * self.carry)
