"""The variables that a layout's fields go back into, with their levels and their own grids."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from eddycast.core.layout import Layout, Variable
from eddycast.io.formats.lazy import Key, lazy_variable, picked
from eddycast.io.geography import REFERRING, named_in


@dataclass(frozen=True)
class Stored:
    """A variable as its user has it."""

    sizes: dict[str, int]
    """These are its axes after those of runs and time. Any levels come first."""
    attrs: dict[str, Any]
    fields: list[Variable]
    """It is made of these, in the order of its levels."""

    @property
    def has_levels(self) -> bool:
        return (origin := self.fields[0].origin) is not None and origin.level is not None

    @property
    def cells(self) -> tuple[slice, ...]:
        """Of the common grid, these cells are its own."""
        return tuple(map(slice, list(self.sizes.values())[self.has_levels :]))


def stored_variables(layout: Layout, beside: Sequence[Any] | None = None) -> dict[str, Stored]:
    """Group the fields by variable. An attribute that names one not `beside` them is left out."""
    sizes, found = {x.name: x.size for x in (*layout.axes, *layout.own_axes)}, dict[str, Stored]()
    for field in sorted(layout.fields, key=lambda x: (x.origin and x.origin.level) or 0):
        name, dims = (
            (field.origin.name, field.origin.dims) if field.origin else (field.name, layout.dims)
        )
        attrs = {
            key: x
            for key, x in field.attrs.items()
            if key not in REFERRING or beside is None or set(named_in(str(x))) <= set(beside)
        }
        found.setdefault(name, Stored({x: sizes[x] for x in dims}, attrs, [])).fields.append(field)
    return found


@dataclass(frozen=True)
class Slot:
    """It takes one field's values `(..., *space)`, and puts them into their variable's array."""

    array: Any
    level: tuple[int, ...]
    cells: tuple[slice, ...]

    def __setitem__(self, place: Any, values: np.ndarray) -> None:
        place = place if isinstance(place, tuple) else (place,)
        cropped: Any = ..., *self.cells
        rest = self.array.ndim - len(place) - len(self.level) - len(self.cells)
        self.array[(*place, *[slice(None)] * rest, *self.level)] = values[cropped]


def slots(layout: Layout, arrays: Mapping[str, Any]) -> list[Slot]:
    """Return a slot for each field, given an array for each variable."""
    found = {
        field.name: Slot(arrays[name], (level,) * x.has_levels, x.cells)
        for name, x in stored_variables(layout).items()
        for level, field in enumerate(x.fields)
    }
    return [found[name] for name in layout.names]


def reassembled(layout: Layout, fields: Mapping[str, xr.Variable]) -> dict[str, xr.Variable]:
    """Join `fields` of `(..., *space)` into their variables, lazily."""
    return {
        name: _joined(x, [fields[field.name] for field in x.fields])
        for name, x in stored_variables(layout).items()
    }


def _joined(stored: Stored, parts: Sequence[xr.Variable]) -> xr.Variable:
    first = parts[0]
    if stored.fields[0].origin is None:
        return first
    count, parts = first.ndim - len(stored.cells), [x[(..., *stored.cells)] for x in parts]

    def read(key: Key) -> np.ndarray:
        if not stored.has_levels:
            return parts[0][key].values
        level, rest = key[count], (*key[:count], *key[count + 1 :])
        axis = sum(isinstance(x, slice) for x in key[:count])
        values = np.stack([parts[i][rest].values for i in picked(len(parts), level)], axis)
        return values if isinstance(level, slice) else values.squeeze(axis)

    dims, shape = (
        (*first.dims[:count], *stored.sizes),
        (*first.shape[:count], *stored.sizes.values()),
    )
    return lazy_variable(dims, shape, first.dtype, read, first.attrs)
