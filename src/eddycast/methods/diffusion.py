"""GenCFD's variance-exploding diffusion: learn to take noise of size sigma off the data."""

import math
from functools import partial

import numpy as np
from pydantic import Field
from torch import Tensor

from eddycast.core.errors import InputError
from eddycast.integrators import Sampler, Solution, integrate, power_times
from eddycast.integrators.base import scaled
from eddycast.methods.base import ODE_SAMPLERS, Draw, Method, Steps, TimePowers
from eddycast.networks import Architecture
from eddycast.networks.fno import FNOOptions
from eddycast.ops.condition import Condition, Network, per_sample
from eddycast.ops.device import upload
from eddycast.ops.noise import Randomness, normal, stratified

GREATEST_SIGMA, LEAST_SAMPLED_SIGMA = 50.0, 1e-3
LEVEL_POWER = 7
# In the exponential schedule, sigma + SCHEDULE_OFFSET is an exponential of time.
SCHEDULE_OFFSET = GREATEST_SIGMA / math.expm1(2.5)


class Diffusion(Method):
    name: str = "diffusion"
    sampler: str = "euler-maruyama"
    sampler_steps: Steps = 128
    sigma_power: float = Field(2.0, gt=0, le=8)
    """Training takes ln sigma a share U^sigma_power of the way from its greatest value to its
    least. GenCFD's value is 1. Above that it dwells on the noisy end, as `tau_power` does."""
    data_std: float = Field(1.0, gt=0)
    """This is d in the denoiser. With GenCFD's 0.5, a short run leaves white noise in samples."""
    least_sigma: float = Field(0.01, ge=1e-4, lt=1)
    """This is the least sigma in training. GenCFD's value is 1e-4."""
    time_powers: TimePowers = (1.1, 1.5)

    samplers = (*ODE_SAMPLERS, "euler-maruyama")

    def noise_in(self, net: Network, x: Tensor, sigma: Tensor, condition: Condition) -> Tensor:
        """Return (x - D) / sigma, the estimate of the unit noise in `x`.

        The denoiser is D = (d² / q) x + (sigma d / √q) net(x / √q, ln(sigma) / 4), with d the
        data's assumed standard deviation and q = sigma² + d².
        """
        s = per_sample(sigma, x)
        scale = (s**2 + self.data_std**2).rsqrt()
        unit = condition.masked(x) * scale
        return (s * unit - self.data_std * net(unit, sigma.log() / 4, condition)) * scale

    def loss(self, net: Network, target: Tensor, condition: Condition, rng: Randomness) -> Tensor:
        """Return the mean of q / (sigma d)² |D - target|², in a form that keeps its digits."""
        shares = stratified(rng, len(target)) ** self.sigma_power
        levels = GREATEST_SIGMA * (self.least_sigma / GREATEST_SIGMA) ** shares
        sigma = upload(levels, target.device, target.dtype)
        s, noise = per_sample(sigma, target), normal(rng, target.shape, target.device)
        error = self.noise_in(net, target + s * noise, sigma, condition) - noise
        return condition.average(error.square() * (1 + (s / self.data_std) ** 2))

    def velocity(self, net: Network, y: Tensor, tau: Tensor, condition: Condition) -> Tensor:
        """Return the probability flow, written for y = tau x at sigma = (1 - tau) / tau.

        These are rectified flow's coordinates, so both methods take the same steps. The flow starts
        at pure noise, where a start from 50 z would lack the largest scales of the mean.
        """
        sigma = ((1 - tau) / tau).clamp(self.least_sigma, GREATEST_SIGMA)
        growth = per_sample(1 + sigma, y)
        return condition.masked(growth * (y - self.noise_in(net, growth * y, sigma, condition)))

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
        if not sampler.stochastic:
            times = power_times(steps, *self.time_powers)
            return integrate(partial(self.velocity, net), noise, times, sampler, condition)
        if draw is None:
            raise InputError(f"{sampler.name} needs `draw`, a source of further noise")
        # The reverse SDE steps between levels of sigma, and the denoiser is applied at the last.
        high, low = np.array([GREATEST_SIGMA, LEAST_SAMPLED_SIGMA]) ** (1 / LEVEL_POWER)
        levels = np.linspace(high, low, steps) ** LEVEL_POWER
        # The schedule's time, counted from sigma = 0 so that float32 resolves the last levels.
        times = (-np.log1p(levels / SCHEDULE_OFFSET)).tolist()
        predicted_mean: Tensor | None = None

        def drift(x: Tensor, time: Tensor) -> Tensor:
            nonlocal predicted_mean
            sigma = SCHEDULE_OFFSET * (-time).expm1()
            found = self.noise_in(net, x, sigma, condition)
            if predicted_mean is None:
                predicted_mean = x - GREATEST_SIGMA * found
            return -2 * per_sample(sigma + SCHEDULE_OFFSET, x) * found

        def kick(x: Tensor, time: Tensor) -> Tensor:
            sigma = SCHEDULE_OFFSET * (-time).expm1()
            return scaled((2 * sigma * (sigma + SCHEDULE_OFFSET)).sqrt(), draw())

        noisy = integrate(drift, GREATEST_SIGMA * noise, times, sampler, noise=kick)
        last = float(levels[-1])
        left = self.noise_in(net, noisy.x, noise.new_full(noise.shape[:1], last), condition)
        return Solution(noisy.x - last * left, noisy.member_calls + 1, predicted_mean)


class DiffusionOnFNO(Diffusion):
    """This diffusion model also sees the prediction of a frozen FNO."""

    name: str = "diffusion-fno"
    fno: FNOOptions = Field(default_factory=FNOOptions)

    unconditional = False

    def frozen_predictor(self) -> Architecture:
        return self.fno
