"""The part of the start that is not carried into the next state.

A model that adds its output to the whole start keeps every error for ever, since nothing in its
training data shows how to remove one. So the start is carried only as far as the data shows it:
as strongly as one frame resembles the next, and through a Wiener filter.
"""

from collections.abc import Sequence

from torch import Tensor

from eddycast.ops.batch import Batch
from eddycast.ops.compensated import Compensated
from eddycast.transforms.base import Transform, divided, pick
from eddycast.transforms.normalization import Normalization


class Damping(Transform):
    """It follows a `Residual`, and takes `a - correlation · filter(a)` from the start's anomaly a.

    The filter multiplies the coefficients in orthonormal `bases` by the `gains`. There is one basis
    for each axis, or one for whole states. `cells` has the scale 0 in outputs that are not damped.
    """

    correlation: Tensor
    gains: Tensor

    def __init__(
        self,
        sources: Sequence[int | None],
        cells: Normalization,
        correlation: Tensor,
        gains: Tensor,
        bases: Sequence[Tensor],
    ) -> None:
        super().__init__()
        self.sources, self.cells = sources, cells
        self.register_buffer("correlation", correlation.float())
        self.register_buffer("gains", gains.float())
        self._basis_names = [f"basis{axis}" for axis in range(len(bases))]
        for name, basis in zip(self._basis_names, bases, strict=True):
            self.register_buffer(name, basis.float().contiguous())

    def encode(self, x: Compensated, batch: Batch) -> Compensated:
        return x + self._removed(batch)

    def decode(self, x: Compensated, batch: Batch) -> Compensated:
        return x - self._removed(batch)

    def _removed(self, batch: Batch) -> Compensated:
        start, scale = batch.states.map(lambda x: pick(x, self.sources)), self.cells.scale
        anomaly = divided(self.cells.anomaly(start), scale)
        bases = [self.get_buffer(name) for name in self._basis_names]
        kept = self.correlation * filtered(anomaly, self.gains, bases)
        return Compensated((anomaly - kept) * scale)


def filtered(values: Tensor, gains: Tensor, bases: Sequence[Tensor]) -> Tensor:
    """Multiply the `coefficients` of the `values` by the `gains`, and transform them back."""
    kept = coefficients(gains * coefficients(values, bases), [x.T for x in bases])
    return kept.reshape(values.shape)


def coefficients(values: Tensor, bases: Sequence[Tensor]) -> Tensor:
    """Project `(batch, ...)` onto the columns of the `bases`, which span its last axes in turn."""
    values = values.reshape(values.shape[0], -1, *(basis.shape[0] for basis in bases))
    for basis in bases:
        values = values.movedim(2, values.ndim - 1) @ basis
    return values
