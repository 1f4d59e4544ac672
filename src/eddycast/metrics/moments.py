"""Scores of the pointwise mean and standard deviation."""

import math
from dataclasses import replace

from torch import Tensor

from eddycast.metrics.base import Ensemble, Ratio, pointwise


def squared_error(ensemble: Ensemble, reference: Ensemble) -> Tensor:
    """Return the mean square error of the ensemble's mean as a forecast of each outcome."""
    return (reference.values - ensemble.mean).square_().mean(0)


def expected_squared_error(truth: Ensemble, members: int) -> Tensor:
    """Return what `squared_error` averages if members and outcomes are all drawn like `truth`."""
    return truth.variance * (1 + 1 / members)


def _std_bias(count: int) -> float:
    """Return the expected standard deviation of so many standard normal values."""
    gammas = math.exp(math.lgamma(count / 2) - math.lgamma((count - 1) / 2))
    return gammas * math.sqrt(2 / (count - 1))


mean_error = pointwise(
    lambda a, b: (a.mean - b.mean).square(), relative_to=lambda _, b: b.mean.square(), power=2
)
"""The score is ‖mean - reference mean‖₂ / ‖reference mean‖₂."""

std_error = pointwise(
    lambda a, b: (a.variance.sqrt() - b.variance.sqrt()).square(),
    relative_to=lambda _, b: b.variance,
    power=2,
    least=(2, 2),
)
"""The score is ‖std - reference std‖₂ / ‖reference std‖₂."""

spread_ratio = pointwise(
    lambda a, _: a.variance.sqrt(),
    lambda b, m: b.variance.sqrt() * (_std_bias(m) / _std_bias(len(b))),
    relative_to=lambda _, b: b.variance.sqrt(),
    least=(2, 2),
)
"""The score is the grid mean of the standard deviation, over the reference's."""

spread = pointwise(lambda a, _: a.variance, lambda b, _: b.variance, power=2, least=(2, 1))
"""The score is the root of the mean variance."""

rmse = pointwise(squared_error, expected_squared_error, power=2)
"""The score is the root mean square error of the ensemble's mean."""

spread_skill = replace(
    pointwise(
        lambda a, _: expected_squared_error(a, len(a)),
        relative_to=squared_error,
        power=2,
        least=(2, 1),
    ),
    expect=lambda b, m, _: Ratio(1.0) if min(len(b), m) > 1 else None,
)
"""The score is √(1 + 1/m) `spread` / `rmse`, which is 1 if the truth is like one of m members."""
