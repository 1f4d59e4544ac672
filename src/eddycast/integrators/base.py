"""The one integration loop, and what a stepping scheme supplies to it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

from torch import Tensor

Velocity = Callable[[Tensor, float], Tensor]
"""dx/dtau as a function of `(x, tau)`."""


class Scheme(ABC):
    """A new instance serves each integration, so it may remember earlier steps."""

    order: ClassVar[int]

    @abstractmethod
    def step(self, velocity: Velocity, x: Tensor, tau: float, size: float) -> Tensor:
        """The state at `tau + size`."""


@dataclass(frozen=True)
class Solution:
    x: Tensor
    calls: int


def integrate(
    velocity: Velocity, x: Tensor, times: Sequence[float], scheme: type[Scheme]
) -> Solution:
    """Solve dx/dtau = velocity(x, tau) from `times[0]` to `times[-1]`, counting the calls."""
    calls = 0

    def counted(x: Tensor, tau: float) -> Tensor:
        nonlocal calls
        calls += 1
        return velocity(x, tau)

    stepper = scheme()
    for start, end in pairwise(times):
        if end != start:  # a very fine grid can round two times to one
            x = stepper.step(counted, x, start, end - start)
    return Solution(x, calls)
