"""Training on a periodic grid that is rolled at random, together with its cells' positions.

That only renumbers the cells, so it holds for any flow, even one with a fixed forcing. A strided
network then sees each structure at every offset, and cannot learn a few runs by heart.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from eddycast.core.layout import Axis
from eddycast.ops.condition import Condition, Network
from eddycast.ops.noise import Randomness, whole_batch


def periodic_positions(axes: Sequence[Axis]) -> Tensor | None:
    """Return the sine and cosine of each periodic axis as `(channel, *space)`, if there is any."""
    turns = torch.meshgrid(*(torch.arange(x.size) / x.size for x in axes), indexing="ij")
    angles = [2 * math.pi * turn for turn, x in zip(turns, axes, strict=True) if x.periodic]
    return torch.stack([f(x) for x in angles for f in (torch.sin, torch.cos)]) if angles else None


def rolled(net: Network, axes: Sequence[Axis], rng: Randomness) -> Network:
    """Return the network that rolls its inputs by one random shift, and its output back."""
    dims = [2 + place for place, axis in enumerate(axes) if axis.periodic]
    shifts = [int(whole_batch(rng).integers(axes[dim - 2].size)) for dim in dims]

    def call(x: Tensor, tau: Tensor, condition: Condition) -> Tensor:
        assert condition.fields is not None
        moved = replace(condition, fields=condition.fields.roll(shifts, dims))
        return net(x.roll(shifts, dims), tau, moved).roll([-shift for shift in shifts], dims)

    return call
