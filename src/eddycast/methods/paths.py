"""Probability paths from noise at tau = 0 to data at tau = 1."""

from dataclasses import dataclass

from torch import Tensor

from eddycast.ops.condition import per_sample


@dataclass(frozen=True)
class PathPoint:
    x: Tensor
    velocity: Tensor


def straight_path(noise: Tensor, data: Tensor, tau: Tensor) -> PathPoint:
    """Return x = (1 - tau) noise + tau data and its velocity, for a `tau` of shape `(batch,)`."""
    velocity = data - noise
    return PathPoint(noise + per_sample(tau, data) * velocity, velocity)
