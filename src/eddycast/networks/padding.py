"""Convolutions that wrap around periodic axes and see zeros beyond the others."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

CONVOLUTIONS: dict[int, type[nn.Conv1d | nn.Conv2d | nn.Conv3d]] = {
    1: nn.Conv1d,
    2: nn.Conv2d,
    3: nn.Conv3d,
}
POOLS = {1: functional.avg_pool1d, 2: functional.avg_pool2d, 3: functional.avg_pool3d}


def channels_last(x: Tensor) -> Tensor:
    """Return the same `(batch, channel, *space)` values, stored with the channels innermost."""
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


class _Wrap(torch.autograd.Function):
    """It is `wrap` in one pass.

    torch's own circular padding drops the channels-last format, and its gradient fills and adds a
    whole tensor for every edge. This passes over the interior once each way.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, dims: tuple[int, ...], activate: bool) -> Tensor:
        ctx.dims, ctx.activate = dims, activate
        space = [n + 2 * (dim in dims) for dim, n in enumerate(x.shape)][2:]
        padded = x.new_empty(len(x), *space, x.shape[1]).movedim(-1, 1)
        if activate:
            ctx.save_for_backward(x)
            torch.ops.aten.silu.out(x, out=_interior(padded, dims))
        else:
            _interior(padded, dims).copy_(x)
        for dim in dims:
            padded.select(dim, 0).copy_(padded.select(dim, -2))
            padded.select(dim, -1).copy_(padded.select(dim, 1))
        return padded

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        # In place: the only consumer is a convolution, whose input gradient nothing else holds.
        for dim in ctx.dims:
            gradient.select(dim, -2).add_(gradient.select(dim, 0))
            gradient.select(dim, 1).add_(gradient.select(dim, -1))
        gradient = _interior(gradient, ctx.dims)
        if ctx.activate:
            gradient = torch.ops.aten.silu_backward(gradient, *ctx.saved_tensors)
        return gradient, None, None


def _interior(padded: Tensor, dims: tuple[int, ...]) -> Tensor:
    for dim in dims:
        padded = padded.narrow(dim, 1, padded.shape[dim] - 2)
    return padded


def wrap(x: Tensor, dims: tuple[int, ...], activate: bool = False) -> Tensor:
    """Pad each side of `dims` circularly by one cell, after a SiLU if `activate`."""
    if dims and not torch.compiler.is_exporting():
        return _Wrap.apply(x, dims, activate)
    x = functional.silu(x) if activate else x
    for dim in dims:
        x = torch.cat([x.narrow(dim, x.shape[dim] - 1, 1), x, x.narrow(dim, 0, 1)], dim)
    return x


class Convolution(nn.Module):
    """This convolution is three cells wide, and keeps the grid's size."""

    def __init__(
        self, inputs: int, outputs: int, periodic: Sequence[bool], bias: bool = True
    ) -> None:
        super().__init__()
        self.wrapped = tuple(2 + axis for axis, wraps in enumerate(periodic) if wraps)
        zeros: Any = tuple(int(not wraps) for wraps in periodic)
        self.conv = CONVOLUTIONS[len(periodic)](inputs, outputs, 3, padding=zeros, bias=bias)

    def forward(self, x: Tensor, activate: bool = False) -> Tensor:
        """With `activate`, convolve SiLU(x)."""
        x = wrap(x, self.wrapped, activate)
        if x.ndim == 5 and x.shape[2] == 2:
            # When oneDNN pads a depth of two itself, its bfloat16 weight gradient holds garbage.
            x, conv = channels_last(functional.pad(x, (0, 0, 0, 0, 1, 1))), self.conv
            zeros: Any = 0, *conv.padding[1:]
            return functional.conv3d(x, conv.weight, conv.bias, padding=zeros)
        return self.conv(x)


def continued(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Continue a periodic field equally at both ends until it has this `shape`, or crop it back."""
    for dim, (own, size) in enumerate(zip(x.shape[2:], shape, strict=True), start=2):
        if size < own:
            x = x.narrow(dim, (own - size) // 2, size)
        elif size > own:
            places = torch.arange(size, device=x.device) - (size - own) // 2
            x = x.index_select(dim, places % own)
    return x


def pad_to_even(x: Tensor, periodic: Sequence[bool]) -> Tensor:
    """Extend each odd axis by a cell: the first one if it is periodic, else the last again."""
    for dim, wraps in enumerate(periodic, start=2):
        if x.shape[dim] % 2:
            x = channels_last(torch.cat([x, x.narrow(dim, 0 if wraps else -1, 1)], dim))
    return x
