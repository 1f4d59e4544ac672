"""Explicit Runge-Kutta schemes, each given by its Butcher tableau."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor

from eddycast.integrators.base import Equation, Sampler, State, Term, scaled

Row = tuple[float, ...]


class RungeKutta(Sampler):
    stages: ClassVar[tuple[Row, ...]]
    """These are the tableau's rows after the first. A stage's time is the sum of its row."""
    weights: ClassVar[Row]

    def step(self, equation: Equation, state: State, times: Sequence[float], index: int) -> State:
        end = torch.full_like(state.tau, times[index + 1])
        first = equation.velocity(state.x, state.tau)
        slopes = self.slopes(equation.velocity, state, end - state.tau, first)
        return State(state.x + combined(end - state.tau, self.weights, slopes), end)

    def slopes(self, velocity: Term, state: State, size: Tensor, first: Tensor) -> list[Tensor]:
        slopes = [first]
        for row in self.stages:
            x = state.x + combined(size, row, slopes)
            slopes.append(velocity(x, state.tau + sum(row) * size))
        return slopes


def combined(size: Tensor, row: Row, slopes: Sequence[Tensor]) -> Tensor:
    """Return h Σ a_i k_i, for the step `size` h, the `row` a and the `slopes` k."""
    terms = [weight * slope for weight, slope in zip(row, slopes, strict=True) if weight]
    return scaled(size, sum(terms[1:], terms[0]))


class Euler(RungeKutta):
    name: str = "euler"
    order = 1
    stages = ()
    weights = (1.0,)


class Midpoint(RungeKutta):
    name: str = "midpoint"
    order = 2
    stages = ((1 / 2,),)
    weights = (0.0, 1.0)


class Heun(RungeKutta):
    name: str = "heun"
    order = 2
    stages = ((1.0,),)
    weights = (1 / 2, 1 / 2)


class RK4(RungeKutta):
    """This is Kutta's 3/8 rule, the `rk4` of torchdiffeq and so of the ReFlow paper."""

    name: str = "rk4"
    order = 4
    stages = ((1 / 3,), (-1 / 3, 1.0), (1.0, -1.0, 1.0))
    weights = (1 / 8, 3 / 8, 3 / 8, 1 / 8)
