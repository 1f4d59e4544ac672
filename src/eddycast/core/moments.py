"""A streaming mean and variance, put together from those of the parts (Chan et al., 1979)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class Moments:
    """The count, mean and population variance of some values, as numbers or as arrays.

    Adding two gives those of all their values. Where the count is zero, so are the others.
    """

    count: Any = 0
    mean: Any = 0.0
    variance: Any = 0.0

    @classmethod
    def of(
        cls,
        values: np.ndarray,
        axis: int | tuple[int, ...] | None = None,
        weights: np.ndarray | None = None,
    ) -> Self:
        """Reduce `values` along `axis`, or along all axes, in float64 and ignoring NaN.

        With `weights`, which broadcast against the values, the count is their sum.
        """
        missing, buffer = np.isnan(values), np.empty(values.shape)

        def total(terms: np.ndarray) -> np.ndarray:
            return (terms if weights is None else terms * weights).sum(axis, keepdims=True)

        def gaps(centre: Any) -> np.ndarray:
            np.subtract(values, centre, out=buffer)
            buffer[missing] = 0
            return buffer

        count = total(~missing)
        divisor = count + (count == 0)
        mean = total(gaps(0)) / divisor
        mean += total(gaps(mean)) / divisor  # undoes rounding, so equal values have no variance
        variance = total(np.square(gaps(mean), out=buffer)) / divisor
        return cls(*(x.squeeze(axis)[()] for x in (count, mean, variance)))

    def __add__(self, other: "Moments") -> "Moments":
        count = self.count + other.count
        share, gap = other.count / (count + (count == 0)), other.mean - self.mean
        within = self.variance + share * (other.variance - self.variance)
        between = share * (1 - share) * gap * gap
        return Moments(count, self.mean + share * gap, within + between)

    @property
    def std(self) -> Any:
        return np.sqrt(self.variance)
