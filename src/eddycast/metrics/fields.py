"""Scores of members as whole fields. Inputs are `(member, *space)`, with NaN where empty."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from eddycast.metrics.base import GROUP_VALUES, Ensemble, Metric, Ratio, a_few_at_a_time, over_cells
from eddycast.metrics.moments import expected_squared_error, squared_error

VARIOGRAM_LAGS = (1, 2, 4, 8)
VARIOGRAM_ORDER = 0.5


def _pairs(members: Tensor, axis: int, lag: int, periodic: bool = False) -> tuple[Tensor, Tensor]:
    """Return the values at both ends of each pair of cells `lag` apart along a space `axis`."""
    if periodic:
        return members.roll(-lag, axis + 1), members
    length = members.shape[axis + 1] - lag
    return members.narrow(axis + 1, lag, length), members.narrow(axis + 1, 0, length)


def structure_function(members: Tensor, lags: Sequence[int], periodic: Sequence[bool]) -> Tensor:
    """Return the mean square increment at each lag, over the axes that are long enough."""
    found = []
    for lag in lags:
        axes = [axis for axis, size in enumerate(members.shape[1:]) if size >= 2 * lag]
        squares = [_mean_square_increment(members, x, lag, periodic[x]) for x in axes]
        found.append(torch.stack(squares).nanmean())
    return torch.stack(found)


def _mean_square_increment(members: Tensor, axis: int, lag: int, periodic: bool) -> Tensor:
    sums = members.new_zeros(2)
    for group in a_few_at_a_time(members):
        squares = torch.sub(*_pairs(group, axis, lag, periodic)).square_()
        sums += torch.stack([squares.nansum(), (~squares.isnan()).sum()])
    return sums[0] / sums[1]


def _distances(a: Tensor, b: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted root mean square differences between each of `a` and each of `b`."""
    squares, weights = a.new_zeros(len(a), len(b)), weights.flatten()
    for cells in weights.nonzero()[:, 0].split(max(1, GROUP_VALUES // max(len(a), len(b)))):
        ours, theirs, roots = a.flatten(1)[:, cells], b.flatten(1)[:, cells], weights[cells].sqrt()
        ours, theirs = (ours - theirs[0]).mul_(roots), (theirs - theirs[0]).mul_(roots)
        squares += torch.cdist(ours, theirs).square_()
    return (squares / weights.sum()).sqrt()


def _within(members: Tensor, weights: Tensor) -> float:
    count, distances = len(members), _distances(members, members, weights)
    return float(distances.fill_diagonal_(0).sum()) / max(1, count * (count - 1))


def _energy(ensemble: Ensemble, reference: Ensemble, weights: Tensor) -> Ratio:
    weights = weights * reference.mean.isfinite()
    across = float(_distances(ensemble.values, reference.values, weights).mean())
    return Ratio(across - _within(ensemble.values, weights) / 2)


def _energy_floor(reference: Ensemble, members: int, weights: Tensor) -> Ratio | None:
    within = _within(reference.values, weights * reference.mean.isfinite())
    return Ratio(within / min(members, 2)) if len(reference) > 1 else None


def _over_pairs(statistic: Callable[..., Tensor], weights: Tensor, *sides: Ensemble) -> Ratio:
    """Average a pointwise statistic of the sides' |xᵢ - xⱼ|^½ over the pairs of cells.

    A pair weighs the geometric mean of its cells' weights.
    """
    total = Ratio(0.0, 0.0)
    rows = max(1, GROUP_VALUES // (max(map(len, sides)) * weights[0].numel()))
    for axis, size in enumerate(weights.shape):
        for lag in (lag for lag in VARIOGRAM_LAGS if lag < size):
            ends = [_pairs(side.values, axis, lag) for side in sides]
            tiles = []
            for first in range(0, ends[0][0].shape[1], rows):
                gaps = (a[:, first : first + rows] - b[:, first : first + rows] for a, b in ends)
                tiles.append(statistic(*(Ensemble(x.abs_().pow_(VARIOGRAM_ORDER)) for x in gaps)))
            values = torch.cat(tiles)
            known = torch.mul(*_pairs(weights[None], axis, lag))[0].sqrt_() * values.isfinite()
            total += Ratio(over_cells(values.nan_to_num_(), known), float(known.sum()))
    return total


def _variogram_floor(reference: Ensemble, members: int, weights: Tensor) -> Ratio | None:
    if len(reference) < 2:
        return None
    return _over_pairs(lambda roots: expected_squared_error(roots, members), weights, reference)


energy_score = Metric(_energy, _energy_floor, "fields")
"""The score is the fair E‖X - Y‖ - E‖X - X'‖ / 2, with the root mean square as the norm."""

variogram_score = Metric(
    lambda a, b, weights: _over_pairs(squared_error, weights, a, b), _variogram_floor, "fields"
)
"""The score is the mean of (|Yᵢ - Yⱼ|^½ - E|Xᵢ - Xⱼ|^½)², for cells 1, 2, 4 and 8 apart."""
