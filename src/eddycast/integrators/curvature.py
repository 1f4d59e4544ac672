"""The ReFlow paper's curvature-aware sampler: Eqs. 5 to 7 and Appendix E.3.

The paper names `calibration`, `gate`, `gamma`, `adapt`, `ortho_filter` and `damp` without defining
them. Their meanings here are ours.
"""

from collections.abc import Sequence
from typing import Annotated, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from eddycast.core.errors import InputError
from eddycast.core.options import CommaSeparated
from eddycast.integrators.base import Equation, Sampler, State, member_mean, member_rms, scaled

Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
# Quantiles look this far back, so that a step's cost does not grow with their number.
HISTORY = 64


class Curvature(Sampler):
    """Its Euler steps shorten, and lean on the velocity's trend, where a member's path bends.

    Step sizes are in units of the mean interval of `times`. Norms are root mean squares.
    """

    name: str = "curvature"
    ema: float = Field(0.35, gt=0, lt=1)
    """This is λ of Eq. 5, the weight of the past in the trend."""
    alpha: Share = 0.08
    """This is the greatest share of the trend in Eq. 6."""
    gamma: Positive = 1.0
    """The share is alpha · level^gamma."""
    gate: Share = 0.6
    """At a level below this there is no blending."""
    calibration: Annotated[tuple[Share, Share], CommaSeparated] = (0.75, 0.95)
    """At these quantiles of a member's earlier bends, the level is 0 and 1/2."""
    ortho_filter: bool = True
    """Blend only across the velocity, so that the path turns and does not slow down."""
    damp: Share = 0.0
    """At level 1, this share of the velocity across the trend is removed."""
    kappa: float = Field(4.0, ge=0)
    """This is κ₁ of Eq. 7, by which a bend shortens a step."""
    lipschitz: Positive = 1.0
    """This is L of Appendix E.3, where κ₂ = L ‖v‖."""
    adapt: Annotated[tuple[Annotated[float, Field(ge=1)], Positive], CommaSeparated] = (2.0, 0.9)
    """These are the most that a step may grow over the last, and the constant of Eq. 7."""
    limits: Annotated[tuple[Positive, Positive], CommaSeparated] = (0.25, 2.0)
    """These are the shortest and the longest step."""

    order = 1
    adaptive = True

    @model_validator(mode="after")
    def _ranges_rise(self) -> Self:
        for name in ("calibration", "limits"):
            low, high = getattr(self, name)
            if low > high:
                raise InputError(f"sampler.{name} must rise; write it as LOW,HIGH")
        return self

    def step(self, equation: Equation, state: State, times: Sequence[float], index: int) -> State:
        velocity = equation.velocity(state.x, state.tau)
        trend = velocity.lerp(state.memory.get("trend", velocity), self.ema)  # Eq. 5
        bend = member_rms(velocity - trend).nan_to_num(0.0)
        earlier = state.memory.get("bends", bend[:, None])
        size = self._size(bend, member_rms(velocity).nan_to_num(0.0), state.memory.get("size"))
        unit = (times[-1] - times[0]) / (len(times) - 1)
        end = (state.tau + unit * size).clamp(max=times[-1])
        steered = self._steered(velocity, trend, self._level(bend, earlier))
        bends = torch.cat([earlier[:, -HISTORY:], bend[:, None]], 1) if index else earlier
        memory = {"trend": trend, "size": size, "bends": bends}
        return State(state.x + scaled(end - state.tau, steered), end, memory)

    def _size(self, bend: Tensor, speed: Tensor, last: Tensor | None) -> Tensor:
        growth, constant = self.adapt
        size = constant * (self.kappa * bend + self.lipschitz * speed).rsqrt()  # Eq. 7
        return (size if last is None else size.minimum(growth * last)).clamp(*self.limits)

    def _level(self, bend: Tensor, earlier: Tensor) -> Tensor:
        """Return how far a bend stands out from the member's earlier ones, from 0 to 1."""
        low, high = earlier.quantile(earlier.new_tensor(self.calibration), dim=1)
        excess = (bend - low).clamp(min=0)
        return (excess / (excess + high - low)).nan_to_num(0.0)

    def _steered(self, velocity: Tensor, trend: Tensor, level: Tensor) -> Tensor:
        pull = _across(trend, velocity) if self.ortho_filter else trend - velocity
        share = self.alpha * level**self.gamma * (level >= self.gate)
        blended = velocity + scaled(share, pull)  # Eq. 6
        return blended - scaled(self.damp * level, _across(blended, trend))


def _across(vector: Tensor, direction: Tensor) -> Tensor:
    """Return the part of each member's `vector` that is orthogonal to its `direction`."""
    along = member_mean(vector * direction) / member_mean(direction.square())
    return vector - scaled(along.nan_to_num(0.0), direction)
