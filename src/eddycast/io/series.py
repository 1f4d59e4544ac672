"""Give data the one shape that the rest of the package works on, and read it a part at a time."""

import itertools
import math
from collections.abc import Iterator, Sequence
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
from eddycast.io.geography import coordinates_of
from eddycast.io.timeline import Timeline

Index = int | slice | np.ndarray
EVERY = slice(None)
BLOCK_BYTES = 2**24


@dataclass(frozen=True)
class Series:
    """A Series reads `(case, member, time, channel, *space)` in physical units, NaN if empty."""

    name: str
    """This is the path, or a word for data that came from Python."""
    dataset: xr.Dataset
    dims: Dimensions
    layout: Layout
    times: Timeline
    """The times are `(time,)`, or `(case, time)` if each case has its own."""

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
        """Those of files are decoded already, but an xarray object may carry a valid range."""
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

    @cached_property
    def coords(self) -> dict[str, xr.Variable]:
        """These place the fields on the Earth or in space, and are handed back in outputs."""
        with reading(self.name):
            return coordinates_of(self.dataset, self.layout)

    def number(self, attribute: str) -> float | None:
        value = np.asarray(self.dataset.attrs.get(attribute))
        usable = value.dtype.kind in "iuf" and value.size == 1 and np.isfinite(value)
        return value.item() if usable else None

    def read(
        self, cases: Index = EVERY, members: Index = EVERY, times: Index = EVERY
    ) -> np.ndarray:
        """Read every combination of the three indices. An integer keeps its axis."""
        wanted = zip(self.counts, (cases, members, times), strict=True)
        picks = [picked(count, index) for count, index in wanted]
        size = math.prod(map(len, picks)) * self.frame_bytes
        if size > BLOCK_BYTES:
            require_memory(size, f"reading {self.name}", "choose fewer --fields")
        values = np.empty((*map(len, picks), *self.frame_shape), self.dtype)
        choice = {dim: as_slice(x) for dim, x in zip(self.dims.leading, picks, strict=True) if dim}
        dims = [dim or f"absent {axis}" for axis, dim in enumerate(self.dims.leading)]
        with reading(self.name):
            for channel, variable in enumerate(self._fields):
                field = variable.isel(choice, missing_dims="ignore").compute()
                values[:, :, :, channel] = field.set_dims([*dims, *self.layout.dims]).values
        blank_sentinels(values, len(self.layout.dims) or 1)
        return values

    def blocks(self) -> Iterator[np.ndarray]:
        """Yield all frames in order, a few at a time, as `(frame, channel, *space)`."""
        for block in block_slices(self.counts, self.frame_bytes):
            yield self.read(*block).reshape(-1, *self.frame_shape)


def shared_coordinates(everything: Sequence[Series]) -> dict[str, xr.Variable]:
    """Return the first's `coords`, less any scalar that another Series has otherwise."""
    others = [series.dataset.variables for series in everything[1:]]
    return {
        name: x
        for name, x in everything[0].coords.items()
        if x.ndim or all(name in other and x.equals(other[name]) for other in others)
    }


def block_slices(counts: Sequence[int], frame_bytes: int) -> Iterator[tuple[slice, ...]]:
    """Cover these counts of frames in order, with blocks of at most `BLOCK_BYTES` or one frame."""
    room, spans = BLOCK_BYTES // frame_bytes, []
    for count in counts[::-1]:
        size = max(1, min(room, count))
        spans.append([slice(x, min(x + size, count)) for x in range(0, count, size)])
        room //= max(1, count)
    return itertools.product(*spans[::-1])


def is_present(frames: np.ndarray) -> np.ndarray:
    """Say for each of `(frame, channel, *space)` whether no field is wholly missing."""
    return ~np.isnan(frames).reshape(*frames.shape[:2], -1).all(axis=2).any(axis=1)
