"""What a flow problem supplies."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from eddycast.core.layout import Layout


class Problem(ABC):
    """A random family of initial states, and the solver that advances them.

    An initial state is a function of a parameter array. The members of a reference ensemble are
    small perturbations of one array.
    """

    end_time: ClassVar[float]
    default_radius: ClassVar[float]

    @abstractmethod
    def layout(self, size: int) -> Layout: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """The parameters of one initial state."""

    def perturb(
        self, parameters: np.ndarray, radius: float, rng: np.random.Generator
    ) -> np.ndarray:
        return parameters + rng.uniform(-radius, radius, parameters.shape)

    @abstractmethod
    def solve(
        self, parameters: np.ndarray, size: int, solver_size: int, device: torch.device
    ) -> Tensor:
        """The start and end states, `(batch, 2, channel, *space)`, for a batch of parameters."""
