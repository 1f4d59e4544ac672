"""Values in float32 that keep what rounding took from them.

Some devices have no float64, and float32 alone loses a small signal on a large offset, such as a
pressure wave of 0.001 Pa in the atmosphere. The sum of two float32 numbers holds 14 digits.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Compensated:
    """The number `value + remainder`. Data that came in float32 needs no remainder."""

    value: Tensor
    remainder: Tensor | None = None

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        """Split float32 or float64 values, on the host."""
        value = values.astype(np.float32, copy=False)
        if values.dtype == np.float32:
            return cls(torch.from_numpy(value))
        return cls(torch.from_numpy(value), torch.from_numpy((values - value).astype(np.float32)))

    @classmethod
    def cat(cls, parts: Sequence["Compensated"], dim: int) -> Self:
        value = torch.cat([part.value for part in parts], dim)
        if all(part.remainder is None for part in parts):
            return cls(value)
        rests = [torch.zeros_like(x.value) if x.remainder is None else x.remainder for x in parts]
        return cls(value, torch.cat(rests, dim))

    def map(self, function: Callable[[Tensor], Tensor]) -> Self:
        """Apply a function that only picks, moves or zeroes values."""
        rest = None if self.remainder is None else function(self.remainder)
        return type(self)(function(self.value), rest)

    def __add__(self, other: "Compensated") -> Self:
        """The sum has a remainder if the left side has one."""
        if self.remainder is None:
            total = self.value + other.value
            return type(self)(total if other.remainder is None else total + other.remainder)
        total, lost = _two_sum(self.value, other.value)
        lost = lost + self.remainder + (0 if other.remainder is None else other.remainder)
        return type(self)(*_two_sum(total, lost))

    def __sub__(self, other: "Compensated") -> Self:
        return self + other.map(torch.neg)

    def replaced(self, value: Tensor) -> Self:
        """Return these values, with the old remainder wherever they have not changed."""
        if self.remainder is None:
            return type(self)(value)
        return type(self)(value, self.remainder.where(value == self.value, 0.0))

    def where(self, kept: Tensor, other: "Compensated") -> Self:
        """Return these values where they are `kept`, and the `other` ones elsewhere."""
        rest = 0.0 if other.remainder is None else other.remainder
        own = None if self.remainder is None else self.remainder.where(kept, rest)
        return type(self)(self.value.where(kept, other.value), own)

    def from_corner(self) -> "Compensated":
        """Return fields `(batch, channel, *space)` less their first cell, so that none is large."""
        return self - self.map(lambda x: x[(slice(None),) * 2 + (slice(1),) * (x.ndim - 2)])

    def numpy(self) -> np.ndarray:
        """Copy the values to the host, in float64 if they have a remainder."""
        value = self.value.detach().cpu().numpy()
        if self.remainder is None:
            return value
        return value.astype(np.float64) + self.remainder.detach().cpu().numpy()


def stacked(values: Tensor) -> Tensor:
    """Store float64 values as a float32 buffer `(2, ...)`, which `Compensated(*buffer)` reads."""
    value = values.float()
    return torch.stack([value, (values - value).float()])


def _two_sum(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The rounded sum and its exact rounding error (Knuth, 1969)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)
