"""Deterministic baselines: one call, trained on the mean squared error."""

import torch
from torch import Tensor

from eddycast.integrators import Sampler, Solution
from eddycast.methods.base import Draw, Method
from eddycast.ops.condition import Condition, Network
from eddycast.ops.noise import Randomness


def predict(net: Network, like: Tensor, condition: Condition) -> Tensor:
    """Return the network's output for the condition alone, with zeros as its state and tau."""
    return condition.masked(net(torch.zeros_like(like), like.new_zeros(like.shape[0]), condition))


class Regression(Method):
    """Members differ only as far as their inputs do."""

    unconditional = False

    def loss(self, net: Network, target: Tensor, condition: Condition, rng: Randomness) -> Tensor:
        return condition.average((predict(net, target, condition) - target).square())

    def sample(
        self,
        net: Network,
        noise: Tensor,
        condition: Condition,
        sampler: Sampler | None,
        steps: int,
        draw: Draw | None = None,
    ) -> Solution:
        return Solution(
            predict(net, noise, condition), torch.ones(noise.shape[0], dtype=torch.long)
        )


class FNORegression(Regression):
    name: str = "fno"
    network = "fno"


class UViTRegression(Regression):
    name: str = "uvit"
    network = "uvit"
