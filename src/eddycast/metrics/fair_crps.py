"""The fair continuous ranked probability score, whose mean does not depend on the member count."""

import torch
from torch import Tensor

from eddycast.metrics.base import Ensemble, in_order, pointwise

# Up to so many members on one side, taking every difference is quicker than sorting.
FEW = 4

# An ensemble beats a baseline below this ratio of their CRPS, and loses to it above the second.
BEATS, LOSES = 0.98, 1.1


def fair_crps(members: Tensor, outcomes: Tensor) -> Tensor:
    """Return E|X - Y| - E|X - X'| / 2 at each cell, for two distinct members and an outcome Y.

    `members` is `(member, ...)` and `outcomes` is `(outcome, ...)`, with as many axes, and the
    result lacks the first axis. It is differentiable, and never waits for the device. For one
    member it is the absolute error.
    """
    m, n = len(members), len(outcomes)
    within = _pair_sum(members)
    if min(m, n) <= FEW:
        few, many = sorted((members, outcomes), key=len)
        across = sum((many - one).abs().sum(0) for one in few)
    else:
        cells = torch.broadcast_shapes(members.shape[1:], outcomes.shape[1:])
        both = torch.cat([members.expand(m, *cells), outcomes.expand(n, *cells)])
        across = _pair_sum(both) - within - _pair_sum(outcomes)
    return across / (m * n) - within / max(1, m * (m - 1))


def crps(ensemble: Tensor, reference: Tensor) -> float:
    """Return the fair CRPS, averaged over the grid and over the reference's members."""
    return float(fair_crps(ensemble, reference).mean())


def _perfect(reference: Ensemble, members: int) -> Tensor:
    """Return E|Y - Y'| / 2, or twice that for a lone member."""
    n = len(reference)
    return _pair_sum(reference.values) * ((2 if members == 1 else 1) / (n * (n - 1)))


def _pair_sum(members: Tensor) -> Tensor:
    """Return Σ_{i<j} |x_i - x_j| at each cell. The k-th sorted gap lies in k (n - k) pairs."""
    count = len(members)
    if count <= 2:
        return (members[0] - members[-1]).abs()
    below = torch.arange(1, count, device=members.device).reshape(-1, *[1] * (members.ndim - 1))
    return (in_order(members).diff(dim=0) * (below * (count - below))).sum(0)


CRPS = pointwise(lambda a, b: fair_crps(a.values, b.values), _perfect)
