"""The forward Euler scheme."""

from torch import Tensor

from eddycast.integrators.base import Scheme, Velocity


class Euler(Scheme):
    """x ← x + h v."""

    order = 1

    def step(self, velocity: Velocity, x: Tensor, tau: float, size: float) -> Tensor:
        return x + size * velocity(x, tau)
