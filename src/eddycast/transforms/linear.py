"""A linear forecast for each cell, fitted before training. The network learns what it misses.

Geoscience records are short, and their fields sit on a large fixed pattern and a slow trend. A
regression finds those from a few dozen frames, and carries them beyond the range that it saw.
"""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

PATTERN_COUNTS = (0, 1, 2, 4, 8, 16, 32)
PAIRS_A_PATTERN = 8
# More patterns must lower the validation error by this share.
LEAST_GAIN = 0.02
# Each cell's variance gets this share of the mean one, so that quiet cells are not blown up.
VARIANCE_FLOOR = 0.1


class LinearForecast(nn.Module):
    """end ≈ offset + carry · (its own anomaly) + Σ_k response_k · <pattern_k, anomaly / std>.

    The patterns are the leading principal components of the given states. All is in float64.
    """

    mean: Tensor
    std: Tensor
    patterns: Tensor
    responses: Tensor
    offset: Tensor
    carry: Tensor
    scale: Tensor
    """The standard deviation of what is left, in each cell."""

    def __init__(
        self, states: int, sources: Sequence[int | None], shape: Sequence[int], patterns: int
    ) -> None:
        super().__init__()
        self.sources = list(sources)
        given, learned = (states, *shape), (len(sources), *shape)
        shapes = {
            "mean": given,
            "std": given,
            "patterns": (patterns, *given),
            "responses": (patterns, *learned),
            "offset": learned,
            "carry": (len(sources), *[1] * len(shape)),
            "scale": learned,
        }
        for name, size in shapes.items():
            self.register_buffer(name, torch.zeros(size, dtype=torch.float64))

    def anomaly(self, states: Tensor) -> Tensor:
        """In each cell's own standard deviations."""
        return ((states - self.mean) / self.std).nan_to_num(0.0, 0.0, 0.0)

    def forward(self, states: Tensor) -> Tensor:
        weights = self.anomaly(states).flatten(1) @ self.patterns.flatten(1).T
        remote = (weights @ self.responses.flatten(1)).view(-1, *self.offset.shape)
        return self.offset + self.carry * self._own(states) + remote

    def _own(self, states: Tensor) -> Tensor:
        """Each output's own anomaly at the start, or zero if it is not among the inputs."""
        own = (states - self.mean).nan_to_num(0.0)[:, [source or 0 for source in self.sources]]
        own[:, [source is None for source in self.sources]] = 0
        return own

    @classmethod
    def candidates(
        cls, states: Tensor, ends: Tensor, sources: Sequence[int | None], counts: Sequence[int]
    ) -> list[Self]:
        """The least-squares fit for each number of patterns."""
        base = cls(states.shape[1], sources, states.shape[2:], 0)
        base.mean, base.offset = states.nanmean(0).nan_to_num(), ends.nanmean(0).nan_to_num()
        base.std = _floored_std((states - base.mean).nan_to_num(0.0), base.mean)
        anomalies, own = base.anomaly(states).flatten(1), base._own(states)
        targets = (ends - base.offset).nan_to_num(0.0)
        variances, vectors = (x.flip(-1) for x in torch.linalg.eigh(anomalies @ anomalies.T))
        usable = int((variances > 1e-9 * variances[0]).sum())
        cells, fits = (0, *range(2, ends.ndim)), []
        for count in sorted({min(count, usable) for count in counts}):
            fit, basis = cls(states.shape[1], sources, states.shape[2:], count), vectors[:, :count]
            fit.mean, fit.std, fit.offset = base.mean, base.std, base.offset
            fit.patterns = (basis.T @ anomalies / variances[:count, None]).view_as(fit.patterns)
            own_along, targets_along = (torch.tensordot(basis.T, x, 1) for x in (own, targets))
            product = (own * targets).sum(cells) - (own_along * targets_along).sum(cells)
            total = own.square().sum(cells)
            square = total - own_along.square().sum(cells)
            fit.carry = torch.where(square > 1e-9 * total, product / square, 0.0).view_as(fit.carry)
            fit.responses = targets_along - fit.carry * own_along
            fits.append(fit)
        return fits

    def fit_scale(self, states: Tensor, ends: Tensor) -> None:
        self.scale = _floored_std((ends - self(states)).nan_to_num(0.0), self.offset)


def _floored_std(anomalies: Tensor, mean: Tensor) -> Tensor:
    variance = anomalies.square().mean(0)
    cells = tuple(range(1, variance.ndim))
    overall = variance.mean(cells, keepdim=True)
    varies = overall.sqrt() > 1e-14 * mean.abs().amax(cells, keepdim=True)
    return varies * ((variance + VARIANCE_FLOOR * overall) / (1 + VARIANCE_FLOOR)).sqrt()
