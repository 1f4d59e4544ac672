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
    def of(cls, values: np.ndarray, axis: int | tuple[int, ...] | None = None) -> Self:
        """Reduce `values` along `axis`, or along all axes, in float64 and ignoring NaN."""
        missing = np.isnan(values)
        gaps = values.astype(np.float64)
        holes = missing.any()
        if holes:
            gaps[missing] = 0
        rough = gaps.sum(axis, keepdims=True)
        size = gaps.size // max(1, rough.size)
        count = size - missing.sum(axis, keepdims=True) if holes else np.full(rough.shape, size)
        divisor = np.maximum(count, 1)
        rough /= divisor
        gaps -= rough
        if holes:
            gaps[missing] = 0
        # The second pass takes out the first's rounding, so equal values have no variance at all.
        shift = gaps.sum(axis, keepdims=True) / divisor
        variance = np.square(gaps, out=gaps).sum(axis, keepdims=True) / divisor - shift**2
        return cls(*(x.squeeze(axis)[()] for x in (count, rough + shift, variance.clip(min=0))))

    def __add__(self, other: "Moments") -> "Moments":
        count = self.count + other.count
        share, gap = other.count / np.maximum(count, 1), other.mean - self.mean
        within = self.variance + share * (other.variance - self.variance)
        between = share * (1 - share) * gap * gap
        return Moments(count, self.mean + share * gap, within + between)

    @property
    def std(self) -> Any:
        return np.sqrt(self.variance)
