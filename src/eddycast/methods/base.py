"""What a generative method supplies."""

from abc import abstractmethod

import numpy as np
from pydantic import Field, field_validator
from torch import Tensor

from eddycast.core.errors import look_up
from eddycast.core.options import Options
from eddycast.integrators import SAMPLERS, Scheme, Solution
from eddycast.ops.condition import Condition, Network

MAX_SAMPLER_STEPS = 100_000


class Method(Options):
    """A loss and a way to sample, on scaled tensors `(batch, channel, *space)`."""

    name: str
    sampler: str
    """The sampler that a model uses unless told otherwise, with `sampler_steps` steps."""
    sampler_steps: int = Field(8, ge=1, le=MAX_SAMPLER_STEPS)

    @field_validator("sampler")
    @classmethod
    def _known_sampler(cls, name: str) -> str:
        look_up(SAMPLERS, name, "sampler")
        return name

    @abstractmethod
    def loss(
        self, net: Network, target: Tensor, condition: Condition, rng: np.random.Generator
    ) -> Tensor: ...

    @abstractmethod
    def sample(
        self, net: Network, noise: Tensor, condition: Condition, scheme: type[Scheme], steps: int
    ) -> Solution: ...
