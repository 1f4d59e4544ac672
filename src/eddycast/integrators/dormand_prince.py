"""The Dormand-Prince 5(4) pair, with a step size for each member."""

from collections.abc import Sequence

import torch
from pydantic import Field

from eddycast.integrators.base import Equation, State, member_rms
from eddycast.integrators.runge_kutta import RungeKutta, combined
from eddycast.ops.condition import per_sample

# The fifth-order weights less the fourth-order ones.
ERROR_WEIGHTS = (71 / 57600, 0.0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)
SAFETY, LEAST_FACTOR, GREATEST_FACTOR = 0.9, 0.2, 10.0


class Dopri5(RungeKutta):
    """It makes six calls a step, since a step's last slope is the next one's first.

    Of `times` it uses the ends, and the first interval as its first try.
    """

    name: str = "dopri5"
    rtol: float = Field(1e-3, ge=0)
    atol: float = Field(1e-3, ge=1e-10)

    order = 5
    adaptive = True
    weights = (35 / 384, 0.0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84)
    stages = (
        (1 / 5,),
        (3 / 40, 9 / 40),
        (44 / 45, -56 / 15, 32 / 9),
        (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
        (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
        weights,
    )

    def step(self, equation: Equation, state: State, times: Sequence[float], index: int) -> State:
        if index == 0:
            first, size = equation.velocity(state.x, state.tau), times[1] - state.tau
        else:
            first, size = state.memory["slope"], state.memory["size"]
        end = (state.tau + size).clamp(max=times[-1])
        size = end - state.tau
        slopes = self.slopes(equation.velocity, state, size, first)
        x = state.x + combined(size, self.weights, slopes[:-1])

        tolerance = self.atol + self.rtol * torch.maximum(state.x.abs(), x.abs())
        # A member that is no longer finite runs on to the end, where the caller sees it.
        error = member_rms(combined(size, ERROR_WEIGHTS, slopes) / tolerance).nan_to_num(0.0)
        accepted = error <= 1
        moved = per_sample(accepted.to(x.device), x)
        factor = (SAFETY * error ** (-1 / self.order)).clamp(LEAST_FACTOR, GREATEST_FACTOR)
        memory = {"slope": slopes[-1].where(moved, first), "size": size * factor}
        return State(x.where(moved, state.x), end.where(accepted, state.tau), memory)
