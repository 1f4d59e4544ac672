"""Overlapping tiles, through which a network takes a frame that is too large for it at once."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from eddycast.core.errors import InputError
from eddycast.core.layout import Axis
from eddycast.ops.condition import Condition, Network

# This share of a tile at each side is only context. Its neighbour predicts those cells.
MARGIN = 1 / 8

Tile = tuple[range, ...]
"""A tile's cells along each axis. On a periodic axis they may run past either end."""


@dataclass(frozen=True)
class Tiling:
    axes: Sequence[Axis]
    shape: tuple[int, ...]
    """This is the shape of one tile."""

    @staticmethod
    def tile_shape(grid: Sequence[int], tile: Sequence[int]) -> tuple[int, ...]:
        """Return the shape that `tile` means: the grid's if empty. One size serves all axes."""
        if len(tile) not in (0, 1, len(grid)):
            raise InputError(f"network.tile needs one size, or one for each of {len(grid)} axes")
        return tuple(map(min, grid, itertools.cycle(tile or grid)))

    @property
    def periodic(self) -> tuple[bool, ...]:
        """A tile wraps only along a periodic axis that it spans."""
        return tuple(x.periodic and n == x.size for x, n in zip(self.axes, self.shape, strict=True))

    @property
    def channels(self) -> int:
        """So many given fields are added, to say where the tile lies."""
        return 2 * len(self.axes)

    @property
    def tiles(self) -> list[Tile]:
        spans = ([cells for cells, _ in self._along(axis)] for axis in range(len(self.axes)))
        return list(itertools.product(*spans))

    def crop(self, x: Tensor, tile: Tile) -> Tensor:
        """Return the `tile` of a tensor whose last axes are the grid's."""
        for dim, cells in enumerate(tile, x.ndim - len(tile)):
            places = torch.arange(cells.start, cells.stop, device=x.device) % x.shape[dim]
            x = x.index_select(dim, places)
        return x

    def cropped(self, condition: Condition, tile: Tile, like: Tensor) -> Condition:
        """Return the `tile` of a condition, without its constraint, which needs the whole frame."""
        angles = [
            torch.arange(x.start, x.stop, device=like.device) * (1 + a.periodic) * math.pi / a.size
            for x, a in zip(tile, self.axes, strict=True)
        ]
        grids = torch.meshgrid(*angles, indexing="ij")
        places = torch.stack([f(x) for x in grids for f in (torch.sin, torch.cos)])
        given = [] if condition.fields is None else [self.crop(condition.fields, tile)]
        fields = torch.cat([*given, places.expand(like.shape[0], *places.shape)], 1)
        whole = {name: getattr(condition, name) for name in ("mask", "known", "areas", "modes")}
        parts: dict[str, Any] = {k: self.crop(x, tile) for k, x in whole.items() if x is not None}
        return replace(condition, fields=fields, constraint=None, **parts)

    def over_frame(self, net: Network) -> Network:
        """Return a network of whole frames, which joins what `net` gives for each tile."""

        def call(x: Tensor, tau: Tensor, condition: Condition, tile: Tile = ()) -> Tensor:
            if len(tile) == len(self.axes):
                return net(self.crop(x, tile), tau, self.cropped(condition, tile, x))
            dim = 2 + len(tile)
            parts = [
                call(x, tau, condition, (*tile, cells)).narrow(dim, own.start, len(own))
                for cells, own in self._along(len(tile))
            ]
            return torch.cat(parts, dim)

        return call

    def _along(self, place: int) -> list[tuple[range, range]]:
        """Return each tile's cells along an axis, and those among them that it predicts."""
        axis, length = self.axes[place], self.shape[place]
        margin = 0 if length == axis.size else int(MARGIN * length)
        count = math.ceil(axis.size / (length - 2 * margin))
        found = []
        for low, high in itertools.pairwise(axis.size * i // count for i in range(count + 1)):
            first = (low + high - length) // 2
            first = first if axis.periodic else min(max(first, 0), axis.size - length)
            found.append((range(first, first + length), range(low - first, high - first)))
        return found
