"""Momentum flow's forward chain, in closed form.

As in its paper, anchors count from the data z₀ to the noise z_N:

    v₀ = β (ε₀ - z₀)      v_t = √γ_t v_{t-1} + √(1 - γ_t) β ε_t      z_{t+1} = z_t + v_t

Every z and v is linear in (z₀, ε₀, ..., ε_{N-1}), and is held as that row of coefficients.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from eddycast.ops.device import upload


class PathLaw(NamedTuple):
    """It holds the path's coefficients at some times, for independent unit noises ξ and η:

    x = data · z₀ + noise · ξ          dx/dtau = data_rate · z₀ + noise_rate · ξ + scatter · η
    """

    data: Tensor
    noise: Tensor
    data_rate: Tensor
    noise_rate: Tensor
    scatter: Tensor


class Chain:
    def __init__(self, gammas: Sequence[float]) -> None:
        """`gammas` are γ_1 to γ_{N-1}."""
        self.count = count = len(gammas) + 1
        basis = np.eye(count + 1)
        rows = [basis[1] - basis[0]]
        for index, gamma in enumerate(gammas):
            rows.append(np.sqrt(gamma) * rows[-1] + np.sqrt(1 - gamma) * basis[index + 2])
        self.beta = -1 / sum(row[0] for row in rows)
        """This value leaves no data in z_N."""
        self.velocities = self.beta * np.array(rows)
        self.anchors = np.cumsum([basis[0], *self.velocities], axis=0)

    def marginal(self, anchor: int) -> tuple[float, float]:
        """Return `(a, s)`. Given the data, z_anchor is normal with mean a z₀ and deviation s."""
        return self.anchors[anchor, 0], float(np.linalg.norm(self.anchors[anchor, 1:]))

    def law(self, tau: Tensor, index: int | None = None) -> PathLaw:
        """Return the straight lines between anchors of Eq. 12, with noise at tau = 0.

        The segment's `index` is by default the t for which tau lies between z_{t+1} and z_t.
        """
        depth = (1 - tau) * self.count if index is None else torch.full_like(tau, index)
        segment = depth.floor().clamp(0, self.count - 1).long()
        anchor, velocity = (
            upload(rows, tau.device, tau.dtype)[segment] for rows in (self.anchors, self.velocities)
        )
        place = anchor + ((1 - tau) * self.count - segment).clamp(0, 1)[:, None] * velocity
        rate, noise = -self.count * velocity, place[:, 1:].norm(dim=1)
        # At the data, the noise points the way that it is about to grow.
        direction = torch.where(noise[:, None] > 0, place[:, 1:], -rate[:, 1:])
        direction = direction / direction.norm(dim=1, keepdim=True)
        noise_rate = (rate[:, 1:] * direction).sum(1)
        scatter = (rate[:, 1:] - noise_rate[:, None] * direction).norm(dim=1)
        return PathLaw(place[:, 0], noise, rate[:, 0], noise_rate, scatter)
