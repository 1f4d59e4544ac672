"""What a method supplies."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, ClassVar, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from eddycast.core.errors import InputError, look_up
from eddycast.core.options import CommaSeparated, Options
from eddycast.integrators import SAMPLERS, Sampler, Solution
from eddycast.integrators.base import MAX_SAMPLER_STEPS
from eddycast.networks import Architecture
from eddycast.ops.condition import Condition, Network
from eddycast.ops.noise import Randomness

Draw = Callable[[], Tensor]
"""Each call gives new standard normal noise for the whole batch."""

Steps = Annotated[int, Field(ge=1, le=MAX_SAMPLER_STEPS)]
Power = Annotated[float, Field(ge=0.25, le=3)]
TimePowers = Annotated[tuple[Power, Power], CommaSeparated]
"""They set the spacing of an ODE sampler's steps; see `power_times`."""

ODE_SAMPLERS = tuple(name for name, sampler in SAMPLERS.items() if not sampler.stochastic)


class Method(Options):
    """A method is a loss and a way to sample, on scaled tensors `(batch, channel, *space)`."""

    name: str
    sampler: str | None = None
    """A model uses this sampler unless told otherwise, with `sampler_steps` steps."""
    sampler_steps: Steps = 1

    samplers: ClassVar[tuple[str, ...]] = ()
    """These are the names of the samplers that fit the method."""
    unconditional: ClassVar[bool] = True
    """If true, the method can learn with nothing given."""
    outputs: ClassVar[int] = 1
    """Its network takes and gives this many copies of the state's channels."""
    draws_members: ClassVar[bool] = False
    """If true, its loss scores whole members, which it constrains as sampling will."""
    batch_size: ClassVar[int] = 16
    muon_rate: ClassVar[float] = 0.018
    """These two are the defaults of the training options."""
    network: ClassVar[str | None] = None
    """This names the method's network, if it has no choice of one."""

    @model_validator(mode="after")
    def _fitting_defaults(self) -> Self:
        self.check_sampler(self.sampler, self.sampler_steps)
        return self

    def check_sampler(self, name: str | None, steps: int) -> None:
        if name is not None:
            look_up(SAMPLERS, name, "sampler")
        if not self.samplers and (name is not None or steps != 1):
            raise InputError(
                f"no sampler fits the method {self.name}, which predicts in one call; "
                "leave out the sampler and its steps"
            )
        if self.samplers and name not in self.samplers:
            raise InputError(
                f"the sampler {name} does not fit the method {self.name}; "
                f"choose from: {', '.join(self.samplers)}"
            )

    def frozen_predictor(self) -> Architecture | None:
        """Return any network that is trained first and frozen, to predict a further condition."""
        return None

    @abstractmethod
    def loss(self, net: Network, target: Tensor, condition: Condition, rng: Randomness) -> Tensor:
        """Return a plain mean over the samples, so that the parts of a batch add up."""

    def generate(self, net: Network, noise: Tensor, condition: Condition) -> tuple[Tensor, Tensor]:
        """Return a member and the predicted mean from one network call."""
        raise NotImplementedError("a method supplies either `generate` or `sample`")

    def sample(
        self,
        net: Network,
        noise: Tensor,
        condition: Condition,
        sampler: Sampler | None,
        steps: int,
        draw: Draw | None = None,
    ) -> Solution:
        """Turn `noise` into members, by default in one call. A stochastic sampler needs `draw`."""
        member, mean = self.generate(net, noise, condition)
        return Solution(member, torch.ones(noise.shape[0], dtype=torch.long), mean)
