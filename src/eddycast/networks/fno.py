"""The Fourier neural operator of the ReFlow paper's Appendix L."""

import math
from collections.abc import Sequence
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from eddycast.networks.base import Architecture, Sizes, Width
from eddycast.networks.layers import TimeEmbedding, zeroed
from eddycast.networks.spectral import SpectralConvolution
from eddycast.ops.condition import Condition

# An axis that is not periodic is padded by this share, so that its ends do not meet.
PADDING = 1 / 8


class FNOOptions(Architecture):
    name: Literal["fno"] = "fno"
    width: Width = 16
    modes: int = Field(20, ge=1, le=4096)
    """This many modes are kept along each axis, counting negative wavenumbers."""
    blocks: int = Field(4, ge=1, le=16)
    lifting: Width = 40
    """This is the hidden width of the pointwise MLPs at both ends."""
    embedding: Width = 32

    learning_rate = 0.012

    def build(self, sizes: Sizes) -> nn.Module:
        return FNO(self, sizes)


class FourierLayer(nn.Module):
    """It adds a spectral convolution for the large scales to a pointwise map for the rest."""

    def __init__(self, options: FNOOptions, periods: Sequence[int]) -> None:
        super().__init__()
        self.spectral = SpectralConvolution(options.width, options.modes, periods)
        self.pointwise = nn.Linear(options.width, options.width)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.silu(x)
        return self.pointwise(x) + self.spectral(x)


class FourierBlock(nn.Module):
    """It adds two Fourier layers through a learned gate, after a layer norm conditioned on tau."""

    def __init__(self, options: FNOOptions, periods: Sequence[int]) -> None:
        super().__init__()
        self.film = zeroed(nn.Linear(options.embedding, 2 * options.width))
        self.layers = nn.Sequential(FourierLayer(options, periods), FourierLayer(options, periods))
        self.gate = nn.Parameter(torch.full((options.width,), 0.5))

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        film = self.film(embedding).view(x.shape[0], *[1] * (x.ndim - 2), -1)
        scale, shift = film.chunk(2, dim=-1)
        h = torch.addcmul(shift, functional.layer_norm(x, x.shape[1:]), 1 + scale)
        return torch.addcmul(x, self.layers(h), self.gate)


class FNO(nn.Module):
    def __init__(self, options: FNOOptions, sizes: Sizes) -> None:
        super().__init__()
        axes = zip(sizes.shape, sizes.periodic, strict=True)
        self.periods = periods = [n if wraps else n + math.ceil(PADDING * n) for n, wraps in axes]
        channels, hidden = sizes.channels, options.lifting
        inputs = channels + sizes.condition_channels + 2 * len(periods)
        self.embed = TimeEmbedding(options.embedding, sizes.scalars)
        self.lift = nn.Sequential(
            nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, options.width)
        )
        self.blocks = nn.ModuleList(FourierBlock(options, periods) for _ in range(options.blocks))
        self.project = nn.Sequential(
            nn.Linear(options.width, hidden), nn.SiLU(), zeroed(nn.Linear(hidden, channels))
        )

    def forward(self, x: Tensor, tau: Tensor, condition: Condition) -> Tensor:
        given = [x] if condition.fields is None else [x, condition.fields]
        h = self.lift(torch.cat([part.movedim(1, -1) for part in [*given, self._places(x)]], -1))
        embedding = self.embed(tau, condition.scalars)
        for block in self.blocks:
            h = block(h, embedding)
        return self.project(h).movedim(-1, 1)

    def _places(self, x: Tensor) -> Tensor:
        """Return each cell's position, as a sine and a cosine for each axis."""
        axes = [
            torch.arange(size, device=x.device) * (2 * math.pi / period)
            for size, period in zip(x.shape[2:], self.periods, strict=True)
        ]
        angles = torch.stack(torch.meshgrid(axes, indexing="ij"))
        return torch.cat([angles.sin(), angles.cos()]).expand(x.shape[0], -1, *x.shape[2:])
