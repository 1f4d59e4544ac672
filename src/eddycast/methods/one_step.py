"""A generator that draws a member in one network call, trained on scores and a critic."""

from dataclasses import replace

import torch
from pydantic import Field
from torch import Tensor

from eddycast.methods.base import Method
from eddycast.metrics.fair_crps import fair_crps
from eddycast.ops.condition import Condition, Network
from eddycast.ops.fourier import band_energies
from eddycast.ops.noise import Randomness, normal

# Below this energy, in scaled units, a shell counts as empty.
LEAST_ENERGY = 1e-9
# Modes bring the spectrum with them, so that only noise above this need be kept out. The logarithms
# of a smooth field's empty shells would drown all else.
LEAST_BESIDE_MODES = 1e-3
# At this error of the mean, in scaled units, its square has the gradient of its root.
USUAL_ERROR = 0.25
# A critic would rather see too little energy, so beside one the spectrum counts this much more.
AGAINST_CRITIC = 1.7
# The logarithm of the factor on the modes is at most this.
LARGEST_GAIN = 2.0


class OneStep(Method):
    """The network maps noise to a mean and a departure from it, whose sum is the member.

    Training draws two members for each pair, and scores them against its one true outcome.
    """

    name: str = "one-step"
    spectral_weight: float = Field(0.06, ge=0)
    """It weighs the CRPS of the log spectrum. A pointwise score leaves the small scales wrong."""
    mean_weight: float = Field(1.0, ge=0)
    """It weighs the mean's own error, whose gradient is far less noisy than a score's."""
    centring_weight: float = Field(1.0, ge=0)
    """It weighs the square of the departures' mean, which keeps the members around the mean."""
    adversarial_weight: float = Field(0.07, ge=0)
    """It weighs a critic's verdict on small patches. Noise alone can meet the other terms."""

    outputs = 2
    draws_members = True
    batch_size = 8
    muon_rate = 0.014

    def generate(self, net: Network, noise: Tensor, condition: Condition) -> tuple[Tensor, Tensor]:
        member, mean, _ = self._parts(net, noise, condition)
        return condition.masked(member), condition.masked(mean)

    def _parts(
        self, net: Network, noise: Tensor, condition: Condition
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the member, its mean and its departure. The member also holds any sum of modes."""
        modes = condition.modes
        blanks = [torch.zeros_like(noise)] * (1 if modes is None else 2)
        given = torch.cat([condition.masked(noise), *blanks], 1), noise.new_zeros(noise.shape[0])
        mean, departure, *gain = net(*given, condition).chunk(1 + len(blanks), dim=1)
        if modes is None:
            return mean + departure, mean, departure
        field = (noise.flatten(1)[:, : len(modes)] @ modes.flatten(1)).view_as(mean)
        field = field if condition.persistent is None else field + condition.persistent
        modal = gain[0].clamp(max=LARGEST_GAIN).exp() * field
        return mean + departure + modal, mean, departure

    def loss(self, net: Network, target: Tensor, condition: Condition, rng: Randomness) -> Tensor:
        rows = torch.arange(len(target), device=target.device)
        both = replace(condition.map(lambda x: torch.cat([x, x])), copies=(rows, rows.repeat(2)))
        noise = torch.cat([normal(rng, target.shape, target.device) for _ in range(2)])
        members, means, departures = self._parts(net, noise, both)
        if condition.known is not None:
            condition, both = (replace(x, mask=x.known) for x in (condition, both))
        truth = condition.masked(target)
        squares = (means - torch.cat([truth, truth])).square()
        if condition.bounds:
            members = condition.bounds(members.unflatten(0, (2, -1))).flatten(0, 1)
        if condition.piled is not None:
            squares = squares * ~condition.piled
        members = both.masked(members)
        pair = (both.constraint(members) if both.constraint else members).unflatten(0, (2, -1))
        # A sample's own root mean square is least at the median, and makes rare outcomes rarer.
        loss = self.mean_weight * both.average(squares) / (2 * USUAL_ERROR)
        # The product of two independent departures estimates the square of their mean.
        loss = loss + self.centring_weight * condition.average(torch.mul(*departures.chunk(2)))
        if target.ndim == 2:  # on points, the energy score sees how coordinates go together
            within = (pair[0] - pair[1]).norm(dim=1).mean()
            return loss + (pair - truth).norm(dim=2).mean() - within / 2
        loss = loss + condition.average(fair_crps(pair, truth[None]))
        if condition.critic:
            loss = loss + condition.critic(condition.masked(pair - truth), self.adversarial_weight)
        if self.spectral_weight:
            # By shell alone, the generator would put its energy into streaks of one direction.
            fields = torch.cat([pair, truth[None]])
            spectra: tuple[Tensor, ...] = band_energies(fields.flatten(0, 1))
            if condition.carried is not None:
                # A change with the right spectrum can still drain a rollout's smallest scales.
                spectra = spectra[0], *band_energies((fields + condition.carried).flatten(0, 1))
            weight = self.spectral_weight * (AGAINST_CRITIC if condition.critic else 1)
            least = LEAST_ENERGY if condition.modes is None else LEAST_BESIDE_MODES
            for energies in spectra:
                logs = (energies + least).log().unflatten(0, (3, -1))
                loss = loss + weight * fair_crps(logs[:2], logs[2:]).mean()
        return loss
