"""What the data shows of single cells: the ends of a field's range, and cells that never change."""

from torch import Tensor

from eddycast.core.schema import Schema
from eddycast.ops.batch import Batch
from eddycast.ops.compensated import Compensated
from eddycast.transforms.base import Stored, pick


class Bounds(Stored):
    """It clips each output at its `ends` `(2, output, ...)`, where they are `kept`."""

    ends: Tensor
    kept: Tensor
    piled: Tensor
    """In these outputs chance decides whether a value lies on an end, and many do."""

    def decode(self, x: Compensated, batch: Batch) -> Compensated:
        value = self.clipped(x.value, *self.ends)
        # At an end, what rounding left over could lead past it.
        inside = ~(self.kept & (value[:, None] == self.ends)).any(1)
        return Compensated(value, None if x.remainder is None else x.remainder * inside)

    def clipped(self, values: Tensor, low: Tensor, high: Tensor) -> Tensor:
        """The ends may be given in other units, which are those of the `values`."""
        values = values.maximum(low).where(self.kept[0], values)
        return values.minimum(high).where(self.kept[1], values)


class Accumulations(Stored):
    """These `outputs` are totals since some beginning, and never fall below their start."""

    outputs: Tensor

    def decode(self, x: Compensated, batch: Batch) -> Compensated:
        start = batch.states.map(lambda part: pick(part, self.sources))
        return x.where(~(self.outputs & ((x - start).value < 0)), start)


class StillCells(Stored):
    """These `cells` keep their start, or else the `values` that they had in training.

    Where those are `shared` by all runs, a start with another value is unlike them, and may change.
    """

    cells: Tensor
    shared: Tensor
    values: Tensor

    def __init__(self, schema: Schema, **tensors: Tensor) -> None:
        super().__init__(schema, **tensors)
        self._has_starts = schema.is_step

    def of(self, batch: Batch) -> tuple[Tensor, Compensated]:
        """Return the cells that stay as they are, and their values."""
        values = Compensated(*self.values)
        if not self._has_starts:
            return self.cells & self.shared, values
        start = batch.states.map(lambda x: pick(x, self.sources))
        is_known = ~start.value.isnan()
        kept = self.cells & (
            is_known & ~self.shared | self.shared & ((start.value == values.value) | ~is_known)
        )
        return kept, start.where(is_known, values)

    def decode(self, x: Compensated, batch: Batch) -> Compensated:
        kept, values = self.of(batch)
        return x.where(~kept | x.value.isnan(), values)
