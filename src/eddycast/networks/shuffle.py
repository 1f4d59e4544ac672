"""Pixel shuffles for one to three space axes, which trade blocks of cells for channels."""

from collections.abc import Sequence

from torch import Tensor

from eddycast.networks.padding import pad_to_even


def space_to_depth(x: Tensor, periodic: Sequence[bool], fields: bool = False) -> Tensor:
    """Halve each axis of `(batch, *space, channel)`, rounding up, and stack each block's cells.

    If `fields`, the channels of `x` come before its space. They are then few, and copying whole
    rows first is several times as fast.
    """
    rank = len(periodic)
    x = pad_to_even(x if fields else x.movedim(rank + 1, 1), periodic)
    x = x.reshape(*x.shape[:2], *(size for n in x.shape[2:] for size in (n // 2, 2)))
    within, blocks = (*range(3, 2 * rank + 2, 2), 1), range(2, 2 * rank + 1, 2)
    if fields:
        rows = x.permute(0, *within, *blocks).flatten(1, rank + 1).contiguous()
        return rows.movedim(1, rank + 1).contiguous()
    return x.permute(0, *blocks, *within).flatten(rank + 1)


def depth_to_space(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Spread the channels of `(batch, *space, channel)` over twice the grid, cropped to `shape`."""
    rank = len(shape)
    interleaved = [dim for axis in range(1, rank + 1) for dim in (axis, axis + rank)]
    blocks = x.unflatten(-1, (*[2] * rank, -1)).permute(0, *interleaved, -1)
    fine = blocks.reshape(x.shape[0], *(2 * n for n in x.shape[1:-1]), -1)
    return fine[(slice(None), *map(slice, shape))]
