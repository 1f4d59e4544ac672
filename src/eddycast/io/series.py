"""A data set in the one shape that the rest of the package works on, read a part at a time."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import xarray as xr

from eddycast.core.errors import reading
from eddycast.core.layout import Layout
from eddycast.core.limits import require_memory
from eddycast.io.axes import Dimensions
from eddycast.io.formats.cf import blank_sentinels, unpacked
from eddycast.io.formats.lazy import as_slice, picked
from eddycast.io.timeline import Timeline

Index = int | slice | np.ndarray
EVERY = slice(None)
BLOCK_BYTES = 2**24


@dataclass(frozen=True)
class Series:
    """Values `(case, member, time, channel, *space)` in physical units, with NaN in empty cells."""

    name: str
    """The path, or a word for data that came from Python."""
    dataset: xr.Dataset
    dims: Dimensions
    layout: Layout
    times: Timeline
    """`(time,)`, or `(case, time)` if each case has its own."""

    @property
    def kind(self) -> Literal["fields", "images", "points"]:
        if not self.layout.axes:
            return "points"
        return "images" if str(self.dataset.attrs.get("sample_kind")) == "images" else "fields"

    @property
    def has_cases(self) -> bool:
        return self.dims.case is not None

    @property
    def has_members(self) -> bool:
        return self.dims.member is not None

    @cached_property
    def counts(self) -> tuple[int, int, int]:
        cases, members, times = (self.dataset.sizes[dim] if dim else 1 for dim in self.dims.leading)
        return cases, members, times

    @cached_property
    def _fields(self) -> list[xr.Variable]:
        """Those of files are decoded already. An xarray object may still carry a valid range."""
        return [unpacked(self.dataset.variables[name]) for name in self.layout.names]

    @cached_property
    def dtype(self) -> np.dtype:
        return np.result_type(np.float32, *(field.dtype for field in self._fields))

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return len(self.layout.fields), *self.layout.shape

    @property
    def frame_bytes(self) -> int:
        return math.prod(self.frame_shape) * self.dtype.itemsize

    @property
    def coords(self) -> dict[str, xr.Variable]:
        """The coordinates that depend on space alone, to be handed back in outputs."""
        return {
            str(key): xr.Variable(
                x.dims, x.values, {k: x.attrs[k] for k in x.attrs if k != "bounds"}
            )
            for key, x in self.dataset.coords.items()
            if set(x.dims) <= set(self.layout.dims) and (x.ndim or key in self.dims.single)
        }

    def number(self, attribute: str) -> float | None:
        value = np.asarray(self.dataset.attrs.get(attribute))
        usable = value.dtype.kind in "iuf" and value.size == 1 and np.isfinite(value)
        return value.item() if usable else None

    def read(
        self, cases: Index = EVERY, members: Index = EVERY, times: Index = EVERY
    ) -> np.ndarray:
        """Every combination of the three. An integer keeps its axis."""
        wanted = zip(self.counts, (cases, members, times), strict=True)
        picks = [picked(count, index) for count, index in wanted]
        size = math.prod(map(len, picks)) * self.frame_bytes
        if size > BLOCK_BYTES:
            require_memory(size, f"reading {self.name}", "choose fewer --fields")
        values = np.empty((*map(len, picks), *self.frame_shape), self.dtype)
        choice = {dim: as_slice(x) for dim, x in zip(self.dims.leading, picks, strict=True) if dim}
        dims = [dim or f"absent {axis}" for axis, dim in enumerate(self.dims.leading)]
        with reading(self.name):
            for channel, whole in enumerate(self._fields):
                field = whole.isel(choice, missing_dims="ignore").compute()
                values[:, :, :, channel] = field.set_dims([*dims, *self.layout.dims]).values
        blank_sentinels(values, len(self.layout.dims) or 1)
        return values

    def blocks(self) -> Iterator[np.ndarray]:
        """All frames in order, as `(frame, channel, *space)` a few at a time."""
        room = max(1, BLOCK_BYTES // self.frame_bytes)
        sizes: list[int] = []
        for count in self.counts[::-1]:
            sizes.insert(0, max(1, min(room, count)))
            room //= count
        ranges = [range(0, count, size) for count, size in zip(self.counts, sizes, strict=True)]
        for firsts in itertools.product(*ranges):
            block = self.read(*(slice(x, x + n) for x, n in zip(firsts, sizes, strict=True)))
            yield block.reshape(-1, *self.frame_shape)


def is_present(frames: np.ndarray) -> np.ndarray:
    """For `(frame, channel, *space)`: whether no field is wholly missing."""
    return ~np.isnan(frames).reshape(*frames.shape[:2], -1).all(axis=2).any(axis=1)
