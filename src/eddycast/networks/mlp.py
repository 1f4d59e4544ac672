"""A residual MLP, for points that have no space axes."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from eddycast.networks.base import Architecture, Sizes, Width
from eddycast.networks.layers import TimeEmbedding, zeroed
from eddycast.ops.condition import Condition


class MLPOptions(Architecture):
    """On a grid, it treats each cell alone."""

    name: Literal["mlp"] = "mlp"
    width: Width = 96
    blocks: int = Field(3, ge=1, le=16)

    needs_grid = False

    def build(self, sizes: Sizes) -> nn.Module:
        return MLP(self, sizes)


class MLP(nn.Module):
    def __init__(self, options: MLPOptions, sizes: Sizes) -> None:
        super().__init__()
        width = options.width
        self.embed = TimeEmbedding(width, sizes.scalars)
        self.lift = nn.Linear(sizes.channels + sizes.condition_channels, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.SiLU(), zeroed(nn.Linear(width, width)))
            for _ in range(options.blocks)
        )
        self.project = zeroed(nn.Linear(width, sizes.channels))

    def forward(self, x: Tensor, tau: Tensor, condition: Condition) -> Tensor:
        given = x if condition.fields is None else torch.cat([x, condition.fields], 1)
        h = self.lift(given.movedim(1, -1))
        embedding = self.embed(tau, condition.scalars).view(x.shape[0], *[1] * (x.ndim - 2), -1)
        for block in self.blocks:
            h = h + block(h + embedding)
        return self.project(h).movedim(-1, 1)
