"""Scores of the pointwise mean and standard deviation. Inputs are `(member, *space)`."""

import math

from torch import Tensor

from eddycast.metrics.base import ratio
from eddycast.metrics.splits import split_floor


def mean_error(ensemble: Tensor, reference: Tensor) -> float | None:
    """‖mean - reference mean‖₂ / ‖reference mean‖₂."""
    return ratio(_mean_distance(ensemble, reference), reference.mean(0).norm())


def std_error(ensemble: Tensor, reference: Tensor) -> float | None:
    """‖std - reference std‖₂ / ‖reference std‖₂."""
    if min(len(ensemble), len(reference)) < 2:
        return None
    return ratio(_std_distance(ensemble, reference), reference.std(0).norm())


def spread_ratio(ensemble: Tensor, reference: Tensor) -> float | None:
    """The grid mean of the standard deviation, over the reference's."""
    if min(len(ensemble), len(reference)) < 2:
        return None
    return ratio(ensemble.std(0).mean(), reference.std(0).mean())


def mean_error_floor(reference: Tensor, members: int) -> float | None:
    distance = split_floor(_mean_distance, reference, members)
    return None if distance is None else ratio(distance, reference.mean(0).norm())


def std_error_floor(reference: Tensor, members: int) -> float | None:
    distance = split_floor(_std_distance, reference, members, lost=1)
    return None if distance is None else ratio(distance, reference.std(0).norm())


def spread_ratio_floor(reference: Tensor, members: int) -> float | None:
    """One, but for the bias of a standard deviation from few members, taken as Gaussian."""
    if members < 2 or spread_ratio(reference, reference) is None:
        return None
    return _std_bias(members) / _std_bias(len(reference))


def _std_bias(count: int) -> float:
    gammas = math.exp(math.lgamma(count / 2) - math.lgamma((count - 1) / 2))
    return gammas * math.sqrt(2 / (count - 1))


def _mean_distance(a: Tensor, b: Tensor) -> float:
    return float((a.mean(0) - b.mean(0)).norm())


def _std_distance(a: Tensor, b: Tensor) -> float:
    return float((a.std(0) - b.std(0)).norm())
