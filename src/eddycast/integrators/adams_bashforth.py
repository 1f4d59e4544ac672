"""The two-step Adams-Bashforth scheme: second order at one call a step."""

from torch import Tensor

from eddycast.integrators.base import Scheme, Velocity


class AdamsBashforth2(Scheme):
    """x ← x + h (v + h (v - v_last) / (2 h_last)). The first step is Euler's."""

    order = 2

    def __init__(self) -> None:
        self._last: tuple[Tensor, float] | None = None

    def step(self, velocity: Velocity, x: Tensor, tau: float, size: float) -> Tensor:
        slope = now = velocity(x, tau)
        if self._last is not None:
            before, last_size = self._last
            slope = now + (now - before) * (size / (2 * last_size))
        self._last = now, size
        return x + size * slope
