"""Conditional rectified flow: regress the velocity of straight paths from noise to data."""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from eddycast.integrators import Scheme, Solution, integrate, power_times
from eddycast.methods.base import Method
from eddycast.methods.paths import straight_path
from eddycast.ops.condition import Condition, Network, per_sample
from eddycast.ops.noise import normal

Power = Annotated[float, Field(ge=0.25, le=3)]


class Rectified(Method):
    name: str = "rectified"
    sampler: str = "ab2"
    tau_power: float = Field(3.0, gt=0, le=8)
    """Training draws tau = U^tau_power. Above 1 it dwells on the noisy end, where the large
    scales must come from the condition alone. The paper's value is 1."""
    time_powers: tuple[Power, Power] = (1.1, 1.5)
    """The spacing of the sampler's steps; see `power_times`."""

    def velocity(self, net: Network, x: Tensor, tau: Tensor, condition: Condition) -> Tensor:
        """v = (2 tau - 1) x / q + net(x / √q) / √q, with q = tau² + (1 - tau)².

        The first term is exact for unit Gaussian data, so the network need not pass the noise
        through. Its input and its target both have unit variance.
        """
        t = per_sample(tau, x)
        scale = (t**2 + (1 - t) ** 2).rsqrt()
        unit = condition.masked(x) * scale
        return ((2 * t - 1) * unit + net(unit, tau, condition)) * scale

    def loss(
        self, net: Network, target: Tensor, condition: Condition, rng: np.random.Generator
    ) -> Tensor:
        """The mean of |v(x_tau, tau, condition) - (target - noise)|²."""
        # One draw from each equal slice of [0, 1] steadies the gradient.
        uniform = (rng.permutation(len(target)) + rng.random(len(target))) / len(target)
        tau = torch.as_tensor(uniform**self.tau_power, dtype=target.dtype, device=target.device)
        point = straight_path(normal(rng, target.shape, target.device), target, tau)
        error = self.velocity(net, point.x, tau, condition) - point.velocity
        return condition.average(error.square())

    def sample(
        self, net: Network, noise: Tensor, condition: Condition, scheme: type[Scheme], steps: int
    ) -> Solution:
        def velocity(x: Tensor, tau: float) -> Tensor:
            return self.velocity(net, x, x.new_full((len(x),), tau), condition)

        return integrate(velocity, noise, power_times(steps, *self.time_powers), scheme)
