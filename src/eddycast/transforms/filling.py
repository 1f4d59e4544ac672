"""Values for the cells and the past frames that a start lacks."""

import torch
from torch import Tensor

from eddycast.core.schema import Schema
from eddycast.networks.padding import POOLS
from eddycast.ops.batch import Batch
from eddycast.ops.compensated import Compensated, stacked
from eddycast.transforms.base import FrameTransform, zero_where_empty


class Filling(FrameTransform):
    """A hole gets its cell's `mean`, plus the nearest anomaly in space or else in time.

    Only the `valid` cells are filled. If it `marks` the holes, the network is told where they were.
    """

    mean: Tensor
    valid: Tensor
    marks: Tensor

    def __init__(self, schema: Schema, **tensors: Tensor) -> None:
        super().__init__(schema, **tensors)
        self._in_space, self.channels = not schema.own_masks, len(self.marks)

    @classmethod
    def around(cls, schema: Schema, mean: Tensor, valid: Tensor, marks: bool) -> "Filling":
        count = len(mean) * marks
        return cls(
            schema, mean=stacked(mean), valid=valid, marks=torch.ones(count, dtype=torch.bool)
        )

    def given_fields(self, batch: Batch) -> list[Tensor]:
        return [(batch.history.value[:, 0].isnan() & self.valid).float()] if self.channels else []

    def history(self, batch: Batch) -> Compensated:
        x, mean = batch.history, Compensated(*self.mean)
        latest, *past = (x - mean).value.unbind(1)
        valid = self.valid if self._in_space else ~latest.isnan()
        for other in (_neighbours(latest), *past):
            latest = latest.where(~latest.isnan(), other)
        frames = [zero_where_empty(latest)]
        for frame in past:
            frames.append(frame.where(~frame.isnan(), frames[-1]))
        guess = torch.stack(frames, 1) + mean.value
        is_hole = x.value.isnan() & (valid if self._in_space else valid[:, None])
        return x.replaced(guess.where(is_hole, x.value))


def _neighbours(fields: Tensor) -> Tensor:
    """Return the mean of the values around each cell, or NaN if there are none."""
    pool, known = POOLS[fields.ndim - 2], ~fields.isnan()
    edges = [1, 1] * (fields.ndim - 2)
    total, count = (
        pool(torch.nn.functional.pad(x, edges), 3, 1)
        for x in (zero_where_empty(fields), known.float())
    )
    return (total / count.clamp(min=1e-3)).where(count > 0, torch.nan)
