"""Shot noise: sparse events, each of which adds a small learned pattern to the member.

Pixel shuffles can put a peak only at fixed places in a block, which gives a lattice. An event can
fall on any cell, and is as sharp there as a vortex or the edge of a cloud.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from eddycast.ops.fourier import from_modes, padded_shape, to_modes

# A pattern reaches this many cells to each side, and has a smooth core of this squared radius.
REACH, CORE = 5, 0.8
# An event happens where the noise and the network's rate together pass the threshold. Its height
# is bounded, or a few huge events would make the extremes.
THRESHOLD, SHARPNESS, HEIGHT = 1.5, 2.0, 4.0
# A pattern's free part learns this much more slowly than its mixture of slopes.
FREE_SCALE = 0.1


class ShotNoise(nn.Module):
    """There are two kinds of event, where the noise is high and where it is low.

    A pattern starts as a mixture of the slopes of a point source's potential, as a vortex is.
    """

    CHANNELS = 4
    """The network gives each kind a size and a rate in every cell."""

    def __init__(self, fields: int, periodic: Sequence[bool]) -> None:
        super().__init__()
        self.periodic, rank = tuple(periodic), len(periodic)
        self.mixture = nn.Parameter(0.5 * torch.randn(fields, 2, rank))
        self.free = nn.Parameter(torch.zeros(fields, 2, *[2 * REACH + 1] * rank))

    def forward(self, given: Tensor, noise: Tensor) -> Tensor:
        """Return `(batch, field, *space)`, from the network's channels and one of unit noise."""
        sizes, rates = given.float().chunk(2, 1)
        events = (SHARPNESS * (torch.cat([noise, -noise], 1) + rates - THRESHOLD)).sigmoid()
        shape = padded_shape(noise.shape[2:], self.periodic, REACH)
        a, b = to_modes(HEIGHT * sizes * events, shape)[:, None].unbind(-1)
        c, d = to_modes(self._patterns(shape), shape).unbind(-1)
        modes = torch.stack([(a * c - b * d).sum(2), (a * d + b * c).sum(2)], -1)
        return from_modes(modes, shape, noise.shape[2:])

    def _patterns(self, shape: Sequence[int]) -> Tensor:
        """Return them on a periodic grid of this `shape`, centred on its first cell."""
        steps = torch.arange(-REACH, REACH + 1, device=self.free.device).float()
        offsets = torch.stack(torch.meshgrid(*[steps] * len(shape), indexing="ij"))
        square = offsets.square().sum(0)
        taper = (1 - square / (REACH + 1) ** 2).clamp(min=0) * (1 - (-square / CORE).exp())
        slopes = offsets * taper / square.clamp(min=1)
        patterns = (self.mixture[..., *[None] * len(shape)] * slopes).sum(2)
        patterns = patterns + FREE_SCALE * self.free
        for dim, size in enumerate(shape, 2):
            laps = -(-len(steps) // size)
            wide = functional.pad(patterns.movedim(dim, -1), (0, laps * size - len(steps)))
            patterns = wide.unflatten(-1, (laps, size)).sum(-2).roll(-REACH % size, -1)
            patterns = patterns.movedim(-1, dim)
        return patterns
