"""Momentum flow matching: a path of straight segments, whose velocity is partly redrawn."""

import itertools
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Annotated, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor

from eddycast.core.errors import InputError
from eddycast.core.options import CommaSeparated
from eddycast.integrators import Sampler, Solution, integrate
from eddycast.integrators.times import power_share, power_time
from eddycast.methods.base import ODE_SAMPLERS, Draw
from eddycast.methods.chain import Chain
from eddycast.methods.rectified import Rectified
from eddycast.ops.condition import Condition, Network, per_sample
from eddycast.ops.device import upload
from eddycast.ops.noise import Randomness, normal, stratified

Gamma = Annotated[float, Field(gt=0, le=1)]


class Momentum(Rectified):
    name: str = "momentum"
    anchors: int = Field(2, ge=1, le=1000)
    """This is N, the number of segments."""
    gamma: Annotated[tuple[Gamma, ...], CommaSeparated] = (0.98,)
    """This share of the velocity's variance is kept. Give one, or one for each inner anchor."""

    samplers = (*ODE_SAMPLERS, "posterior")

    @model_validator(mode="after")
    def _a_gamma_an_anchor(self) -> Self:
        if len(self.gamma) not in (1, self.anchors - 1):
            raise InputError(
                f"{self.anchors} anchors need one gamma, or {self.anchors - 1} from the data's end"
            )
        return self

    @cached_property
    def chain(self) -> Chain:
        return Chain(np.broadcast_to(self.gamma, self.anchors - 1).tolist())

    def velocity(
        self, net: Network, x: Tensor, tau: Tensor, condition: Condition, segment: int | None = None
    ) -> Tensor:
        """Return what is exact for unit Gaussian data plus the network's part, as `Rectified` does.

        The velocity jumps at an anchor, so there the `segment` must be named.
        """
        a, s, da, ds, _ = self._law(tau, x, segment)
        scale = (a**2 + s**2).rsqrt()
        unit = condition.masked(x) * scale
        learned = (da * s - ds * a) * net(unit, tau, condition)
        return condition.masked(((a * da + s * ds) * unit + learned) * scale)

    def loss(self, net: Network, target: Tensor, condition: Condition, rng: Randomness) -> Tensor:
        """Return Eq. 13 times N, with both ends of a segment from one chain."""
        tau = upload(self.tau(stratified(rng, len(target))), target.device, target.dtype)
        noise, other = (normal(rng, target.shape, target.device) for _ in range(2))
        a, s, da, ds, scatter = self._law(tau, target)
        found = self.velocity(net, a * target + s * noise, tau, condition)
        return condition.average((found - (da * target + ds * noise + scatter * other)).square())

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
        if sampler.stochastic and draw is None:
            raise InputError(f"{sampler.name} needs `draw`, a source of further noise")

        def kick(segment: int, x: Tensor, tau: Tensor) -> Tensor:
            assert draw is not None
            return condition.masked(self._law(tau, x, segment)[-1] * draw())

        start = self.chain.marginal(self.anchors)[1] * noise
        x, calls, mean = start, torch.zeros(noise.shape[0], dtype=torch.long), None
        for segment, times in self.segment_times(steps):
            velocity = partial(self.velocity, net, segment=segment)
            part = integrate(velocity, x, times, sampler, condition, noise=partial(kick, segment))
            if mean is None and part.predicted_mean is not None:
                _, _, da, ds, _ = self._law(noise.new_zeros(noise.shape[0]), noise, segment)
                mean = ((part.predicted_mean - start) * self.anchors - ds * noise) / da
            x, calls = part.x, calls + part.member_calls
        return Solution(x, calls, mean)

    def segment_times(self, steps: int) -> Iterator[tuple[int, list[float]]]:
        """Yield each segment from the noise on, with the times of its one or more steps."""
        anchors = np.linspace(0, 1, self.anchors + 1).tolist()
        total, done = max(steps, self.anchors), 0
        for index, (begin, end) in enumerate(itertools.pairwise(anchors)):
            left = self.anchors - 1 - index
            low, high = (power_share(tau, *self.time_powers) for tau in (begin, end))
            count = min(max(round(high * total) - done, 1), total - done - left)
            inner = np.linspace(low, high, count + 1)[1:-1].tolist()
            yield left, [begin, *(power_time(x, *self.time_powers) for x in inner), end]
            done += count

    def _law(self, tau: Tensor, like: Tensor, segment: int | None = None) -> list[Tensor]:
        tau = upload(tau, like.device, like.dtype)
        return [per_sample(part, like) for part in self.chain.law(tau, segment)]
