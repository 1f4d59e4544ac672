"""Conditional rectified flow: regress the velocity of straight paths from noise to data."""

from functools import partial
from typing import Literal

import numpy as np
from pydantic import Field
from torch import Tensor

from eddycast.integrators import Sampler, Solution, integrate, power_times
from eddycast.methods.base import ODE_SAMPLERS, Draw, Method, Steps, TimePowers
from eddycast.methods.paths import straight_path
from eddycast.ops.condition import Condition, Network, per_sample
from eddycast.ops.device import upload
from eddycast.ops.noise import Randomness, normal, stratified

LEAST_LOG_UNIFORM_TAU = 1e-3


class Rectified(Method):
    name: str = "rectified"
    sampler: str = "ab2"
    sampler_steps: Steps = 8
    tau_law: Literal["power", "uniform", "log-uniform", "cos-map"] = "power"
    """Training draws tau from this distribution. The last three are the paper's."""
    tau_power: float = Field(3.0, gt=0, le=8)
    """The power law draws tau = U^tau_power. Above 1 it dwells on the noisy end, where the large
    scales must come from the condition alone."""
    time_powers: TimePowers = (1.1, 1.5)

    samplers = ODE_SAMPLERS

    def tau(self, uniform: np.ndarray) -> np.ndarray:
        """Map uniform draws to tau, by the quantile function of `tau_law`."""
        match self.tau_law:
            case "power":
                return uniform**self.tau_power
            case "uniform":
                return uniform
            case "log-uniform":
                return LEAST_LOG_UNIFORM_TAU ** (1 - uniform)
            case "cos-map":
                return 1 - 1 / (np.tan(np.pi / 2 * uniform) + 1)

    def velocity(self, net: Network, x: Tensor, tau: Tensor, condition: Condition) -> Tensor:
        """Return v = (2 tau - 1) x / q + net(x / √q) / √q, with q = tau² + (1 - tau)².

        The first term is exact for unit Gaussian data, so the network need not pass the noise
        through. Its input and its target both have unit variance.
        """
        t = per_sample(tau, x)
        scale = (t**2 + (1 - t) ** 2).rsqrt()
        unit = condition.masked(x) * scale
        return condition.masked(((2 * t - 1) * unit + net(unit, tau, condition)) * scale)

    def loss(self, net: Network, target: Tensor, condition: Condition, rng: Randomness) -> Tensor:
        """Return the mean of |v(x_tau, tau, condition) - (target - noise)|²."""
        tau = upload(self.tau(stratified(rng, len(target))), target.device, target.dtype)
        point = straight_path(normal(rng, target.shape, target.device), target, tau)
        error = self.velocity(net, point.x, tau, condition) - point.velocity
        return condition.average(error.square())

    def sample(
        self,
        net: Network,
        noise: Tensor,
        condition: Condition,
        sampler: Sampler | None,
        steps: int,
        draw: Draw | None = None,
    ) -> Solution:
        assert sampler is not None
        times = power_times(steps, *self.time_powers)
        return integrate(partial(self.velocity, net), noise, times, sampler, condition)
