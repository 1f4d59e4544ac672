"""The UNet's blocks. They take `(batch, *space, channel)`, for one to three space axes."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from eddycast.networks.layers import ConvolutionBlock, self_attention, zeroed
from eddycast.networks.padding import wrap

# Clipping a block's input here bounds it as a norm would. A norm also loses the amplitude, which
# precise dynamics need, and costs a CPU more than the block's products.
BOUND = 3.0


class Depthwise(nn.Module):
    """It gives each channel its own stencil, three cells wide.

    In 3D that is a stencil in each plane and then one across them, since torch's own gradient of
    a depthwise convolution in 3D takes six times as long.
    """

    def __init__(self, width: int, periodic: Sequence[bool]) -> None:
        super().__init__()
        self.wrapped = tuple(2 + axis for axis, wraps in enumerate(periodic) if wraps)
        self.zeros = (0, *(int(not wraps) for wraps in periodic))
        self.plane = _stencils(width, 1 if len(periodic) == 1 else 3, 3)
        self.across = _stencils(width, 3, 1) if len(periodic) == 3 else None
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        shape, width = x.shape, x.shape[-1]
        x = wrap(x.movedim(x.ndim - 1, 1), self.wrapped).movedim(1, x.ndim - 1)
        h = (x[:, None] if x.ndim == 3 else x.flatten(0, x.ndim - 4)).permute(0, 3, 1, 2)
        h = functional.conv2d(h, self.plane, self.bias, padding=self.zeros[-2:], groups=width)
        if self.across is not None:
            h = h.permute(0, 2, 3, 1).reshape(shape[0], x.shape[1], -1, width).permute(0, 3, 1, 2)
            h = functional.conv2d(h, self.across, padding=(self.zeros[1], 0), groups=width)
        return h.permute(0, 2, 3, 1).reshape(shape)


def _stencils(width: int, rows: int, columns: int) -> nn.Parameter:
    values = 0.7 * torch.randn(width, 1, rows, columns) / (rows * columns) ** 0.5
    values[..., rows // 2, columns // 2] += 0.5
    return nn.Parameter(values)


def interpolating(width: int, periodic: Sequence[bool]) -> Depthwise:
    """Return stencils that start as linear interpolation to the cells of a grid twice as fine."""
    layer, rank = Depthwise(width, periodic), len(periodic)
    halves = torch.tensor([[0.25, 0.75, 0.0], [0.0, 0.75, 0.25]])
    cell = torch.arange(width) * 2**rank // width
    along = [halves[cell // 2 ** (rank - 1 - axis) % 2] for axis in range(rank)]
    rows = along[-2] if rank > 1 else torch.ones(width, 1)
    layer.plane = nn.Parameter(rows[:, None, :, None] * along[-1][:, None, None])
    if layer.across is not None:
        layer.across = nn.Parameter(along[0][:, None, :, None].clone())
    return layer


class GatedBlock(nn.Module):
    """It adds a product of two filtered mixtures of the channels, which can stand for advection.

    The time embedding, if there is one, scales and shifts the input.
    """

    def __init__(
        self, width: int, embedding: int, periodic: Sequence[bool], dropout: float
    ) -> None:
        super().__init__()
        self.film = zeroed(nn.Linear(embedding, 2 * width)) if embedding else None
        self.widen = nn.Linear(width, 2 * width)
        nn.init.normal_(self.widen.weight, std=(2 / width) ** 0.5)
        self.filter = Depthwise(2 * width, periodic)
        self.dropout = nn.Dropout(dropout)
        self.out = zeroed(nn.Linear(width, width))

    def forward(self, x: Tensor, embedding: Tensor | None) -> Tensor:
        h = functional.hardtanh(x, -BOUND, BOUND)
        if self.film is not None:
            film = self.film(embedding)[(slice(None), *[None] * (x.ndim - 2))]
            scale, shift = film.chunk(2, dim=-1)
            h = torch.addcmul(shift, h, 1 + scale)
        gate, value = self.filter(self.widen(h)).chunk(2, dim=-1)
        return x + self.out(self.dropout(gate * value))


class DenseBlock(ConvolutionBlock):
    """It adds two full convolutions, which find the small features that decide a long step."""

    def __init__(
        self, width: int, embedding: int, periodic: Sequence[bool], dropout: float
    ) -> None:
        super().__init__(width, embedding, periodic, False, dropout)

    def forward(self, x: Tensor, embedding: Tensor | None) -> Tensor:
        return super().forward(x.movedim(x.ndim - 1, 1), embedding).movedim(1, x.ndim - 1)


class Attention(nn.Module):
    """It adds self-attention between all cells."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.out = zeroed(nn.Linear(width, width))

    def forward(self, x: Tensor, embedding: Tensor | None) -> Tensor:
        tokens = functional.hardtanh(x, -BOUND, BOUND).flatten(1, -2)
        return x + self.out(self_attention(self.qkv(tokens), self.heads)).reshape(x.shape)
