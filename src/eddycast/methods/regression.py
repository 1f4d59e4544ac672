"""Deterministic baselines: one call, trained on the mean squared error."""

import torch
from torch import Tensor

from eddycast.methods.base import Method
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

    def generate(self, net: Network, noise: Tensor, condition: Condition) -> tuple[Tensor, Tensor]:
        mean = predict(net, noise, condition)
        return mean, mean


class FNORegression(Regression):
    name: str = "fno"
    network = "fno"


class UViTRegression(Regression):
    name: str = "uvit"
    network = "uvit"
