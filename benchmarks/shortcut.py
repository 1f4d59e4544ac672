"""A shortcut model: the other way to one call, which `one-step` is tried against.

It is a rectified flow that also learns its average velocity over steps of 1/4, 1/2 and 1, each from
two of its own steps of half the size. Importing this file adds it to the methods.
"""

import torch

from eddycast.integrators import Solution
from eddycast.methods import METHODS
from eddycast.methods.paths import straight_path
from eddycast.methods.rectified import Rectified
from eddycast.ops.condition import per_sample
from eddycast.ops.noise import normal, stratified

LEVELS = 3


class Shortcut(Rectified):
    name: str = "shortcut"
    sampler: str | None = None
    sampler_steps: int = 1

    samplers = ()

    def average(self, net, x, tau, level, condition):
        """Return the mean velocity over a step of 2^(level - 3). Level 0 is the velocity itself."""
        return self.velocity(
            lambda x, tau, given: net(x, tau + 2 * level, given), x, tau, condition
        )

    def loss(self, net, target, condition, rng):
        tau, pick, place = (stratified(rng, len(target)) for _ in range(3))
        tau, pick, place = (torch.from_numpy(x).to(target) for x in (self.tau(tau), pick, place))
        # A quarter of the rows learn an average, at each level alike.
        level = (LEVELS - (4 * LEVELS * pick).floor()).clamp(min=0)
        size, long = 2 ** (level - LEVELS), level > 0
        tau = torch.where(long, (place / size).floor() * size, tau)
        point = straight_path(normal(rng, target.shape, target.device), target, tau)
        wanted = point.velocity.clone()
        if long.any():
            with torch.no_grad():
                x, start, below, half = point.x[long], tau[long], level[long] - 1, size[long] / 2
                given = condition[long.nonzero()[:, 0]]
                first = self.average(net, x, start, below, given)
                x = x + per_sample(half, x) * first
                wanted[long] = (first + self.average(net, x, start + half, below, given)) / 2
        found = self.average(net, point.x, tau, level, condition)
        return condition.average((found - wanted).square())

    def sample(self, net, noise, condition, sampler, steps, draw=None):
        tau = noise.new_zeros(len(noise))
        end = noise + self.average(net, noise, tau, tau + LEVELS, condition)
        return Solution(end, torch.ones(len(noise), dtype=torch.long))


METHODS["shortcut"] = Shortcut
