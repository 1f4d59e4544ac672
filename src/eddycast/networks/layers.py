"""The networks' building blocks, for one to three space axes."""

import math
from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from eddycast.networks.padding import CONVOLUTIONS, Convolution, pad_to_even
from eddycast.networks.shuffle import depth_to_space
from eddycast.ops.condition import per_sample

Layer = TypeVar("Layer", bound=nn.Module)

FEW_TOKENS = 128


def zeroed(module: Layer) -> Layer:
    """Start a layer at zero, so that its residual branch starts as the identity."""
    for parameter in module.parameters():
        nn.init.zeros_(parameter)
    return module


class GroupNorm(nn.GroupNorm):
    def forward(self, x: Tensor) -> Tensor:
        # On a CPU, narrow groups run three times as fast in float32 as in bfloat16.
        return super().forward(x.float()).to(x.dtype) if x.is_cpu else super().forward(x)


def self_attention(qkv: Tensor, heads: int) -> Tensor:
    """Mix tokens `(batch, token, 3 × width)`, which hold queries, keys and values side by side."""
    parts = (part.transpose(1, 2) for part in qkv.unflatten(2, (3, heads, -1)).unbind(2))
    return attend(*parts).transpose(1, 2).flatten(2)


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Apply scaled dot-product attention. A CPU's fused kernel is slow to train in bfloat16."""
    if not query.is_cpu:
        return functional.scaled_dot_product_attention(query, key, value)
    if query.shape[-2] <= FEW_TOKENS:
        return (query @ key.mT / math.sqrt(query.shape[-1])).softmax(-1) @ value
    with torch.autocast("cpu", enabled=False):
        return functional.scaled_dot_product_attention(query.float(), key.float(), value.float())


def group_norm(width: int, affine: bool = True) -> nn.GroupNorm:
    # Eight channels a group: four run at half the speed in channels-last, and 16 learn slower.
    groups = max((n for n in range(1, min(width // 8, 32) + 1) if width % n == 0), default=1)
    return GroupNorm(groups, width, affine=affine)


class TimeEmbedding(nn.Module):
    """It passes sinusoids of tau, and the scalars, through an MLP."""

    FREQUENCIES = 16

    def __init__(self, width: int, scalars: int = 0) -> None:
        super().__init__()
        self.mlp = nn.Sequential(
            nn.Linear(2 * self.FREQUENCIES + scalars, width),
            nn.SiLU(),
            nn.Linear(width, width),
            nn.SiLU(),
        )

    def forward(self, tau: Tensor, scalars: Tensor | None = None) -> Tensor:
        angles = tau[:, None] * torch.logspace(0, 1.5, self.FREQUENCIES, device=tau.device)
        given = [] if scalars is None else [scalars]
        return self.mlp(torch.cat([angles.sin(), angles.cos(), *given], dim=1))


class ConvolutionBlock(nn.Module):
    """It adds a pair of convolutions, with any time embedding as a scale and shift between.

    If `projected`, the skip has a pointwise layer of its own, and the sum is divided by √2.
    """

    def __init__(
        self, width: int, embedding: int, periodic: Sequence[bool], projected: bool, dropout: float
    ) -> None:
        super().__init__()
        self.skip = CONVOLUTIONS[len(periodic)](width, width, 1) if projected else None
        self.dropout = nn.Dropout(dropout)
        self.norm = group_norm(width)
        self.first = Convolution(width, width, periodic, bias=False)
        self.film_norm = group_norm(width, affine=not embedding)
        self.film = zeroed(nn.Linear(embedding, 2 * width)) if embedding else None
        self.second = zeroed(Convolution(width, width, periodic, bias=False))

    def forward(self, x: Tensor, embedding: Tensor | None) -> Tensor:
        h = self.film_norm(self.first(self.norm(x), activate=True))
        if self.film is not None:
            scale, shift = per_sample(self.film(embedding), h).chunk(2, dim=1)
            h = (h * (1 + scale)).add_(shift)
        h = self.second(self.dropout(h), activate=True)
        return h.add_(x) if self.skip is None else (h + self.skip(x)) / math.sqrt(2)


class AttentionBlock(nn.Module):
    """It adds self-attention between all cells, and then a pointwise MLP.

    The position embedding has a vector for each cell of `positions`, or if `axial` a sum of one
    for each row and column.
    """

    def __init__(self, width: int, heads: int, positions: Sequence[int], axial: bool) -> None:
        super().__init__()
        self.heads = heads
        self.position = (
            nn.Parameter(torch.zeros(*positions, width)) if positions and not axial else None
        )
        self.axes = nn.ParameterList(torch.zeros(n, width) for n in positions if axial)
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.out = zeroed(nn.Linear(width, width))
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 2 * width),
            nn.SiLU(),
            zeroed(nn.Linear(2 * width, width)),
        )

    def forward(self, x: Tensor) -> Tensor:
        cells = x.movedim(1, -1)
        if self.position is not None:
            cells = cells + self.position.to(x.dtype)
        for axis, places in enumerate(self.axes):
            cells = cells + places.to(x.dtype)[(slice(None), *[None] * (x.ndim - 3 - axis))]
        tokens = cells.flatten(1, -2)
        tokens = tokens + self.out(self_attention(self.qkv(self.norm(tokens)), self.heads))
        tokens = tokens + self.mlp(tokens)
        return tokens.reshape(cells.shape).movedim(-1, 1)


class Downsample(nn.Module):
    """Halve each axis, rounding up, with a strided convolution."""

    def __init__(self, inputs: int, outputs: int, periodic: Sequence[bool]) -> None:
        super().__init__()
        self.periodic = periodic
        self.conv = CONVOLUTIONS[len(periodic)](inputs, outputs, 2, stride=2)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(pad_to_even(x, self.periodic))


class Upsample(nn.Module):
    """Double each axis with a convolution and a pixel shuffle, then crop to `shape`.

    With a `kernel` of 1 this is a transposed convolution.
    """

    def __init__(self, inputs: int, outputs: int, periodic: Sequence[bool], kernel: int) -> None:
        super().__init__()
        pointwise, wide = CONVOLUTIONS[len(periodic)], outputs * 2 ** len(periodic)
        self.conv = (
            pointwise(inputs, wide, 1) if kernel == 1 else Convolution(inputs, wide, periodic)
        )

    def forward(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return depth_to_space(self.conv(x).movedim(1, -1), shape).movedim(-1, 1)
