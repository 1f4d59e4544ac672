"""The one integration loop, and what a sampler supplies to it."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor

from eddycast.core.errors import ComputationError
from eddycast.core.options import Options
from eddycast.ops.condition import per_sample
from eddycast.ops.device import upload

MAX_SAMPLER_STEPS = 100_000

Term = Callable[[Tensor, Tensor], Tensor]
"""A term maps `(x, tau)` to the shape of `x`. `tau` is `(member,)`."""


@dataclass(frozen=True)
class Equation:
    """It is dx = velocity dtau + noise √dtau, where each call of `noise` is a new draw."""

    velocity: Term
    noise: Term | None


@dataclass(frozen=True)
class State:
    """It holds the members that are under way. Every tensor's first axis runs over them."""

    x: Tensor
    tau: Tensor
    """It is on the host and in float64, so that fixed steps never wait for a device."""
    memory: Mapping[str, Tensor] = field(default_factory=dict)
    """The sampler keeps these from earlier steps."""

    def __getitem__(self, members: Tensor) -> "State":
        memory = {name: values[members] for name, values in self.memory.items()}
        return State(self.x[members], self.tau[members], memory)


class Sampler(Options):
    """A sampler is a stepping scheme with its settings."""

    name: str
    order: ClassVar[int]
    stochastic: ClassVar[bool] = False
    adaptive: ClassVar[bool] = False
    """If true, each member chooses its own steps, for which the host must read values."""

    @abstractmethod
    def step(self, equation: Equation, state: State, times: Sequence[float], index: int) -> State:
        """Take a step. A fixed one goes from `times[index]` to the next time."""


@dataclass(frozen=True)
class Solution:
    x: Tensor
    member_calls: Tensor
    """It counts each member's calls of the velocity, as `(member,)` on the host."""
    predicted_mean: Tensor | None = None
    """The first velocity leads here. From pure noise, that is the predicted mean."""

    @property
    def calls(self) -> float:
        """Return the mean number of calls for a member, as an int if it is whole."""
        mean = int(self.member_calls.sum()) / len(self.member_calls)
        return int(mean) if mean.is_integer() else mean


def integrate(
    velocity: Callable[..., Tensor],
    x: Tensor,
    times: Sequence[float],
    sampler: Sampler,
    *args: Any,
    noise: Term | None = None,
) -> Solution:
    """Solve dx/dtau = velocity(x, tau, *args) over rising `times`, counting the calls.

    The first axis of `x` and of each of `args` runs over members. A member that has arrived is
    left out of later calls, so no member depends on the others.
    """
    times = list(dict.fromkeys(times))  # a very fine grid can round two times to one
    state = State(x, torch.full(x.shape[:1], times[0], dtype=torch.float64))
    predicted_mean: Tensor | None = None
    count = 0

    def counted(x: Tensor, tau: Tensor) -> Tensor:
        nonlocal predicted_mean, count
        count += 1
        slope = velocity(x, upload(tau, x.device, x.dtype), *args)
        if predicted_mean is None:
            predicted_mean = x + (times[-1] - times[0]) * slope
        return slope

    equation, calls = Equation(counted, noise), torch.zeros(x.shape[0], dtype=torch.long)
    if not sampler.adaptive:
        for index in range(len(times) - 1):
            state = sampler.step(equation, state, times, index)
        return Solution(state.x, calls + count, predicted_mean)
    members, ends = torch.arange(len(x)), x.clone()
    for index in range(MAX_SAMPLER_STEPS + 1):
        going = state.tau < times[-1]
        if not going.all():
            ends[members], calls[members] = state.x, count
            if not going.any():
                return Solution(ends, calls, predicted_mean)
            state, members, args = state[going], members[going], tuple(a[going] for a in args)
        state = sampler.step(equation, state, times, index)
    raise ComputationError(f"{sampler.name} did not arrive in {MAX_SAMPLER_STEPS:,} steps")


def scaled(factors: Tensor, values: Tensor) -> Tensor:
    """Multiply each member of `values` by its own factor."""
    return per_sample(upload(factors, values.device, values.dtype), values) * values


def member_mean(values: Tensor) -> Tensor:
    """Return each member's mean, as `(member,)`."""
    return values.reshape(len(values), -1).mean(1)


def member_rms(values: Tensor) -> Tensor:
    """Return each member's root mean square, on the host like `State.tau`."""
    return member_mean(values.square()).sqrt().cpu().double()
