"""Euler steps for equations with noise."""

import math
from collections.abc import Sequence

import torch

from eddycast.core.errors import InputError
from eddycast.integrators.base import Equation, Sampler, State


class EulerMaruyama(Sampler):
    """A step is x ← x + h v + √h noise."""

    name: str = "euler-maruyama"
    order = 1
    stochastic = True

    def step(self, equation: Equation, state: State, times: Sequence[float], index: int) -> State:
        if equation.noise is None:
            raise InputError("euler-maruyama needs an equation with noise; use euler")
        size = times[index + 1] - times[index]
        drift = size * equation.velocity(state.x, state.tau)
        kick = math.sqrt(size) * equation.noise(state.x, state.tau)
        return State(state.x + drift + kick, torch.full_like(state.tau, times[index + 1]))


class Posterior(Sampler):
    """It draws the velocity from its posterior, as in momentum flow's Section 3.3.

    Here the equation's noise is the velocity's scatter about its mean.
    """

    name: str = "posterior"
    order = 1
    stochastic = True

    def step(self, equation: Equation, state: State, times: Sequence[float], index: int) -> State:
        velocity = equation.velocity(state.x, state.tau)
        if equation.noise is not None:
            velocity = velocity + equation.noise(state.x, state.tau)
        end = times[index + 1]
        return State(state.x + (end - times[index]) * velocity, torch.full_like(state.tau, end))
