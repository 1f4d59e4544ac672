"""The members of one case at one time, read a few members or a few cells at a time."""

import math
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from eddycast.io.runs import Run

BLOCK_VALUES = 2**19


@dataclass(frozen=True)
class Members:
    read: Callable[[slice], np.ndarray]
    """It returns some of them, as `(member, channel, *space)`."""
    count: int
    shape: tuple[int, ...]
    """One member has this shape."""

    def __len__(self) -> int:
        return self.count

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        return cls(values.__getitem__, len(values), values.shape[1:])

    @classmethod
    def at(cls, run: Run, frame: int) -> Self:
        def read(members: slice) -> np.ndarray:
            return run.read(members, frame)[:, 0]

        return cls(read, run.members, run.series.frame_shape)

    @property
    def block_size(self) -> int:
        return max(1, BLOCK_VALUES // math.prod(self.shape))

    def loaded(self) -> Self:
        """Read once and for all, if that takes little memory."""
        return self.of(self.read(slice(None))) if self.count <= 2 * self.block_size else self

    def blocks(self) -> Iterator[np.ndarray]:
        for first in range(0, self.count, self.block_size):
            yield self.read(slice(first, first + self.block_size))

    def tiles(self, cells: int) -> Iterator[np.ndarray]:
        """Yield all members at so many cells at a time, as `(member, channel, cell)`."""
        edges = range(0, math.prod(self.shape[1:]), cells)
        if self.count <= 2 * self.block_size:
            flat = self.read(slice(None)).reshape(self.count, self.shape[0], -1)
            yield from (flat[..., edge : edge + cells] for edge in edges)
            return
        # Files hold whole members together, so one pass sorts them into tiles in a scratch file.
        with tempfile.TemporaryFile() as file:
            first, widths = 0, [min(cells, edges.stop - edge) for edge in edges]
            for block in self.blocks():
                flat, row = block.reshape(*block.shape[:2], -1), self.shape[0] * block.itemsize
                for edge, width in zip(edges, widths, strict=True):
                    file.seek(row * (edge * self.count + first * width))
                    file.write(flat[..., edge : edge + width].tobytes())
                first += len(block)
            file.seek(0)
            for width in widths:
                tile = np.frombuffer(file.read(row * self.count * width), block.dtype)
                yield tile.reshape(self.count, self.shape[0], width)
