"""The two-step Adams-Bashforth scheme: second order at one call a step."""

from collections.abc import Sequence

import torch

from eddycast.integrators.base import Equation, Sampler, State


class AdamsBashforth2(Sampler):
    """A step is x ← x + h (v + h (v - v_last) / (2 h_last)), but the first is Euler's."""

    name: str = "ab2"
    order = 2

    def step(self, equation: Equation, state: State, times: Sequence[float], index: int) -> State:
        size = times[index + 1] - times[index]
        slope = now = equation.velocity(state.x, state.tau)
        if index > 0:
            last_size = times[index] - times[index - 1]
            slope = now + (now - state.memory["slope"]) * (size / (2 * last_size))
        end = torch.full_like(state.tau, times[index + 1])
        return State(state.x + size * slope, end, {"slope": now})
