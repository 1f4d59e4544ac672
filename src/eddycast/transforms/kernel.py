"""A kernel regression from the whole start to the whole outcome. The network learns what it misses.

From a few hundred runs, a convolutional network cannot find how a cell depends on a distant part of
the start. A regression between the principal components of both sides can.
"""

import itertools
from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor

from eddycast.ops.batch import Batch
from eddycast.ops.compensated import Compensated
from eddycast.transforms.base import Transform
from eddycast.transforms.normalization import Normalization

SHARPNESSES = 0.03, 0.3, 1.0, 3.0
# The scalars together count for this share of the start in the distance between two runs.
SCALAR_SHARES = 0.1, 1.0
RIDGES = 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 1e3
# A start is a training start within this squared distance, in units of the kernel's width.
SAME = 1e-4
PARTS = "patterns", "scalar_units", "anchors", "weights", "own_shares", "responses"


class KernelForecast(Transform):
    """It takes Σₙ exp(-‖z - anchorₙ‖²) weightₙ · responses from the targets.

    z holds the start's products with the `patterns`, after `cells` has centred it, and then the
    scalars, after `scalars` has scaled them. A training start gets the forecast of the fit without
    it, so that the network sees errors of the size to come.
    """

    patterns: Tensor
    scalar_units: Tensor
    anchors: Tensor
    weights: Tensor
    own_shares: Tensor
    responses: Tensor

    def __init__(self, cells: Normalization, scalars: Transform, **fit: Tensor) -> None:
        super().__init__()
        self.cells, self.scalars = cells, scalars
        for name in PARTS:
            self.register_buffer(name, fit[name].float().contiguous())

    @classmethod
    def blank(
        cls, stored: Mapping[str, Tensor], prefix: str, cells: Normalization, scalars: Transform
    ) -> Self:
        return cls(
            cells, scalars, **{name: torch.zeros(stored[prefix + name].shape) for name in PARTS}
        )

    def encode(self, x: Compensated, batch: Batch) -> Compensated:
        return x - Compensated(self.forecast(batch))

    def decode(self, x: Compensated, batch: Batch) -> Compensated:
        return x + Compensated(self.forecast(batch))

    def forecast(self, batch: Batch) -> Tensor:
        """Return the targets' departures from their mean over the training windows."""
        start, numbers = _given(self.cells, self.scalars, batch)
        places = torch.cat([start @ self.patterns.T, numbers * self.scalar_units], 1)
        squares = places.square().sum(1, keepdim=True) + self.anchors.square().sum(1)
        squares = squares - 2 * places @ self.anchors.T
        is_own = (squares < SAME).to(squares.dtype)
        is_own = is_own / is_own.sum(1, keepdim=True).clamp(min=1)
        amounts = (-squares).exp() @ self.weights - is_own @ self.own_shares
        return (amounts @ self.responses.flatten(1)).unflatten(1, self.responses.shape[1:])

    @classmethod
    def fitted(
        cls, cells: Normalization, scalars: Transform, batch: Batch, targets: Tensor, modes: int
    ) -> Self:
        """Fit the `batch` to its centred `targets`, with so many principal components of each.

        The kernel's widths, and a ridge for each of the targets' components, are those with the
        least leave-one-out error.
        """
        starts, numbers = _given(cells, scalars, batch)
        (patterns, places), (responses, amounts) = (_principal(x, modes) for x in (starts, targets))
        # With these units, the mean squared distance between two runs is 1 in each part.
        units = [(2 * (x - x.mean(0)).square().sum() / (len(x) - 1)) for x in (places, numbers)]
        unit, scalar_unit = (float(x) ** -0.5 if x else 0.0 for x in units)

        def fit(sharpness: float, share: float) -> tuple[float, Self]:
            factors = unit * sharpness**0.5, scalar_unit * (sharpness * share) ** 0.5
            anchors = torch.cat([factors[0] * places, factors[1] * numbers], 1)
            kernel = (-torch.cdist(anchors, anchors).square()).exp()
            error, weights, own_shares = ridge_fit(kernel, amounts)
            return error, cls(
                cells,
                scalars,
                patterns=factors[0] * patterns,
                scalar_units=torch.full(numbers.shape[1:], factors[1]),
                anchors=anchors,
                weights=weights,
                own_shares=own_shares,
                responses=responses.unflatten(1, targets.shape[1:]),
            )

        widths = itertools.product(SHARPNESSES, SCALAR_SHARES if scalar_unit else [0.0])
        return min(itertools.starmap(fit, widths), key=lambda x: x[0])[1]


def _given(cells: Normalization, scalars: Transform, batch: Batch) -> tuple[Tensor, Tensor]:
    numbers = scalars.encode(batch.scalars.map(lambda x: x[:, 0]), batch)
    return cells.encode(batch.states, batch).value.flatten(1), numbers.value


def _principal(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the leading orthonormal patterns `(count, value)`, and each row's amounts of them."""
    flat = values.flatten(1)
    variances, vectors = (x[..., -count:] for x in torch.linalg.eigh((flat @ flat.T).double()))
    usable = variances > 1e-6 * variances[-1]
    patterns = (vectors[:, usable] / variances[usable].sqrt()).T.to(flat) @ flat
    return patterns, (flat @ patterns.T).double()


def ridge_fit(kernel: Tensor, amounts: Tensor) -> tuple[float, Tensor, Tensor]:
    """Return the leave-one-out error, the weights, and what each row adds to its own forecast."""
    values, vectors = torch.linalg.eigh(kernel)
    ridges = torch.tensor(RIDGES, dtype=kernel.dtype)[:, None, None]
    inverses = 1 / (values[:, None] + ridges)
    weights = vectors @ (inverses * (vectors.T @ amounts))
    misses = weights / (vectors.square() @ inverses)
    errors, best = misses.square().sum(1, keepdim=True).min(0, keepdim=True)
    chosen = (x.take_along_dim(best, 0)[0] for x in (weights, misses - ridges * weights))
    return float(errors.sum()), next(chosen), next(chosen)
