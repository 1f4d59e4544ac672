"""A linear forecast for each cell, fitted before training. The network learns what it misses.

Geoscience records are short, and their fields sit on a large fixed pattern and a slow trend. A
regression finds those from a few dozen frames, and carries them beyond the range that it saw.
"""

from collections.abc import Sequence
from typing import Self

from torch import Tensor

from eddycast.ops.batch import Batch
from eddycast.ops.compensated import Compensated, stacked
from eddycast.transforms.base import Transform, divided, pick
from eddycast.transforms.normalization import Normalization

# Each cell's variance gets this share of the mean one, so that quiet cells are not blown up.
VARIANCE_FLOOR = 0.1


class LinearForecast(Transform):
    """What is left of: offset + Σ carry · (its own past anomalies) + Σₖ responseₖ · weightₖ.

    Each past frame is projected on the `patterns`, which are principal components, after `cells`
    has brought each cell to unit size. The weights are those projections times the `mixing`.
    `carry` is `(frame, output, ...)`, and is 0 for an output that is not among the inputs.
    """

    patterns: Tensor
    mixing: Tensor
    responses: Tensor
    offset: Tensor
    carry: Tensor

    def __init__(self, sources: Sequence[int | None], cells: Normalization, **fit: Tensor) -> None:
        super().__init__()
        self.sources, self.cells = sources, cells
        self.register_buffer("offset", stacked(fit["offset"]))
        for name in ("patterns", "mixing", "responses", "carry"):
            self.register_buffer(name, fit[name].float().contiguous())
        self.ridge, self.flattery = 0.0, 1.0
        """In training they are its penalty, and its squared error on new windows over its own."""

    def encode(self, x: Compensated, batch: Batch) -> Compensated:
        return x - Compensated(*self.offset) - self._departure(batch)

    def decode(self, x: Compensated, batch: Batch) -> Compensated:
        return x + self._departure(batch) + Compensated(*self.offset)

    def only(self, outputs: Tensor) -> Self:
        """Leave the other `outputs` to the transforms around it, and return it."""
        for name in ("offset", "responses", "carry"):
            self.get_buffer(name).mul_(outputs)
        return self

    def _departure(self, batch: Batch) -> Compensated:
        anomalies, frames = self.cells.anomaly(batch.states), (len(self.carry), -1)
        own = pick(anomalies.unflatten(1, frames).flatten(0, 1), self.sources)
        departure = (self.carry * own.unflatten(0, frames[::-1])).sum(1)
        if len(self.patterns):
            units = divided(anomalies, self.cells.scale).flatten(1).unflatten(1, frames)
            weights = (units @ self.patterns.flatten(1).T).flatten(1) @ self.mixing
            departure = departure + (weights @ self.responses.flatten(1)).view_as(departure)
        return Compensated(departure)


def floored_std(anomalies: Tensor, mean: Tensor, floor: float = VARIANCE_FLOOR) -> Tensor:
    """Return each cell's standard deviation, or 0 for a field that varies only by rounding."""
    variance = anomalies.square().mean(0)
    cells = tuple(range(1, variance.ndim))
    overall = variance.mean(cells, keepdim=True)
    varies = overall.sqrt() > 1e-14 * mean.abs().amax(cells, keepdim=True)
    return varies * ((variance + floor * overall) / (1 + floor)).sqrt()
