"""A linear forecast for each cell, fitted before training. The network learns what it misses.

Geoscience records are short, and their fields sit on a large fixed pattern and a slow trend. A
regression finds those from a few dozen frames, and carries them beyond the range that it saw.
"""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor

from eddycast.ops.batch import Batch
from eddycast.ops.compensated import Compensated, stacked
from eddycast.transforms.base import Transform, divided, pick
from eddycast.transforms.normalization import Normalization

# Each cell's variance gets this share of the mean one, so that quiet cells are not blown up.
VARIANCE_FLOOR = 0.1


class LinearForecast(Transform):
    """What is left of: offset + carry · (its own anomaly) + Σₖ responseₖ · ⟨patternₖ, anomalies⟩.

    The patterns are the leading principal components of the history, after `cells` has brought
    each cell to unit size. `carry` is 0 for an output that is not among the inputs.
    """

    patterns: Tensor
    responses: Tensor
    offset: Tensor
    carry: Tensor

    def __init__(self, sources: Sequence[int | None], cells: Normalization, **fit: Tensor) -> None:
        super().__init__()
        self.sources, self.cells = sources, cells
        self.register_buffer("offset", stacked(fit["offset"]))
        for name in ("patterns", "responses", "carry"):
            self.register_buffer(name, fit[name].float())

    def encode(self, x: Compensated, batch: Batch) -> Compensated:
        return x - Compensated(*self.offset) - self._departure(batch)

    def decode(self, x: Compensated, batch: Batch) -> Compensated:
        return x + self._departure(batch) + Compensated(*self.offset)

    def _departure(self, batch: Batch) -> Compensated:
        anomalies = self.cells.anomaly(batch.states)
        departure = self.carry * pick(anomalies, self.sources)
        if len(self.patterns):
            weights = divided(anomalies, self.cells.scale).flatten(1) @ self.patterns.flatten(1).T
            departure = departure + (weights @ self.responses.flatten(1)).view_as(departure)
        return Compensated(departure)

    @classmethod
    def fitted(
        cls, states: Tensor, ends: Tensor, sources: Sequence[int | None], counts: Sequence[int]
    ) -> list[Self]:
        """Fit one by least squares for each number of patterns, from float64 values on the host."""
        mean, offset = states.nanmean(0).nan_to_num(), ends.nanmean(0).nan_to_num()
        centred, targets = (states - mean).nan_to_num(0.0), (ends - offset).nan_to_num(0.0)
        std = floored_std(centred, mean)
        anomalies, own = divided(centred, std).flatten(1), pick(centred, sources)
        own[:, [source is None for source in sources]] = 0
        variances, vectors = (x.flip(-1) for x in torch.linalg.eigh(anomalies @ anomalies.T))
        usable = int((variances > 1e-9 * variances[0]).sum())
        cells, fits = (0, *range(2, ends.ndim)), []
        for count in sorted({min(count, usable) for count in counts}):
            basis = vectors[:, :count]
            own_along, targets_along = (torch.tensordot(basis.T, x, 1) for x in (own, targets))
            product = (own * targets).sum(cells) - (own_along * targets_along).sum(cells)
            total = own.square().sum(cells)
            square = total - own_along.square().sum(cells)
            carry = torch.where(square > 1e-9 * total, product / square, 0.0)
            carry = carry.view(-1, *[1] * (ends.ndim - 2))
            fit = {
                "patterns": (basis.T @ anomalies / variances[:count, None]).view(
                    count, *mean.shape
                ),
                "responses": targets_along - carry * own_along,
            }
            fits.append(cls(sources, Normalization(mean, std), offset=offset, carry=carry, **fit))
        return fits


def floored_std(anomalies: Tensor, mean: Tensor, floor: float = VARIANCE_FLOOR) -> Tensor:
    """Return each cell's standard deviation, or 0 for a field that varies only by rounding."""
    variance = anomalies.square().mean(0)
    cells = tuple(range(1, variance.ndim))
    overall = variance.mean(cells, keepdim=True)
    varies = overall.sqrt() > 1e-14 * mean.abs().amax(cells, keepdim=True)
    return varies * ((variance + floor * overall) / (1 + floor)).sqrt()
