"""Bring variables on levels or on staggered grids onto one grid, with a field for each level.

A level becomes a field such as `q_500`. A staggered variable keeps its values, and gets empty cells
after its last point wherever another variable has one point more.
"""

import math
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from eddycast.core.errors import InputError
from eddycast.core.layout import Layout, Origin
from eddycast.io.axes import (
    RUN_NAMES,
    default_fields,
    is_time,
    numeric_variables,
    space_rank,
    standard_name,
)
from eddycast.io.formats.cf import unpacked
from eddycast.io.formats.lazy import Key, lazy_variable, picked
from eddycast.io.geography import is_latitude, references_of
from eddycast.io.metadata import metadata_of, with_metadata

LEVEL_NAMES = {
    *("lev", "ilev", "level", "levels", "plev", "pressure_level", "isobaricinhpa", "model_level"),
    *("bottom_top", "bottom_top_stag", "soil_layers_stag", "hybrid", "s_rho", "s_w"),
    *("deptht", "depthu", "depthv", "depthw"),
}
PRESSURE_UNITS = {"Pa", "hPa", "mb", "mbar", "millibar", "millibars", "dbar"}
MOST_LEVELS = 1024


def on_one_grid(
    dataset: xr.Dataset,
    wanted: Sequence[str] | None,
    levels: Sequence[str] | None,
    like: Layout | None,
) -> xr.Dataset:
    """Split the `levels`, by default those that are recognised, and line up staggered variables.

    With `like`, its axes are never levels, and its own levels and staggered axes are followed.
    """
    if levels is None:
        levels = _levels(dataset, wanted or ())
    if like:
        levels = [*(x for x in levels if x not in like.dims), *like.levels]
    for dim in dict.fromkeys(levels):
        dataset = _by_level(dataset, dim) if dataset.sizes.get(dim, 1) > 1 else dataset
    return _unstaggered(dataset, like.staggered if like else _staggered(dataset, wanted), like)


def expanded(dataset: xr.Dataset, names: Sequence[str]) -> list[str]:
    """Put the fields of a variable's levels in place of its name."""
    origins = origins_in(dataset).items()
    return [x for name in names for x in [k for k, y in origins if y.name == name] or [name]]


def require_levels(dataset: xr.Dataset, like: Layout) -> None:
    for field in (x for x in like.fields if x.name not in dataset.variables):
        if field.origin and field.origin.level is not None:
            name, dim = field.origin.name, field.origin.dims[0]
            if name in dataset.variables or expanded(dataset, [name]) != [name]:
                level = field.name.rpartition("_")[2]
                raise InputError(f"its {name} lacks {dim} {level}; give data on the same levels")


def origins_in(dataset: xr.Dataset) -> dict[str, Origin]:
    return metadata_of(dataset, "origins") or {}


def space_dims(dataset: xr.Dataset, variable: xr.Variable) -> list[str]:
    dims = (str(dim) for dim, size in variable.sizes.items() if size > 1)
    return [x for x in dims if not (x.lower() in RUN_NAMES or is_time(dataset, x))]


def _levels(dataset: xr.Dataset, wanted: Sequence[str]) -> list[str]:
    """The z of a box stays an axis in space, unless some `wanted` fields lie on a surface."""
    numeric = numeric_variables(dataset)
    is_on_earth = any(is_latitude(*x) for x in dataset.variables.items())
    spaces = [space_dims(dataset, numeric[name]) for name in wanted if name in numeric]
    found = str(dataset.attrs.get("read_levels", "")).split(",")
    for dim in map(str, dataset.dims):
        labels = dataset.variables.get(dim, xr.Variable((), 0))
        is_vertical = space_rank(dataset, dim) == 0 or "positive" in labels.attrs
        has_surface = any(dim in x for x in spaces) and any(
            len(x) > 1 and dim not in x for x in spaces
        )
        if (
            dim.lower() in LEVEL_NAMES
            or str(labels.attrs.get("units")) in PRESSURE_UNITS
            or standard_name(labels).startswith(("atmosphere_", "ocean_", "model_level"))
            or (is_vertical and (is_on_earth or has_surface))
        ):
            found.append(dim)
    return found


def _by_level(dataset: xr.Dataset, dim: str) -> xr.Dataset:
    """A profile, with no other axis in space, stays as it is."""
    count, origins, numeric = (
        dataset.sizes[dim],
        dict(origins_in(dataset)),
        numeric_variables(dataset),
    )
    spaces = {name: space_dims(dataset, x) for name, x in numeric.items() if name not in origins}
    split = [name for name, space in spaces.items() if dim in space and len(space) > 1]
    if split and count > MOST_LEVELS:
        raise InputError(f"{dim!r} has over {MOST_LEVELS:,} levels; pass --levels ''")
    labels = [f"{x:g}" for x in dataset[dim].values] if dataset[dim].dtype.kind in "iuf" else []
    labels = labels if len(set(labels)) == count else list(map(str, range(count)))
    parts = {}
    for name, variable in dataset.data_vars.variables.items():
        if name not in split:
            parts[name] = variable
            continue
        for level, label in enumerate(labels):
            field = f"{name}_{label}"
            field = f"{name}_{dim}_{label}" if field in dataset.variables else field
            parts[field] = variable.isel({dim: level})
            origins[field] = Origin(
                name=name, dims=(dim, *(x for x in spaces[name] if x != dim)), level=level
            )
            if flags := str(variable.attrs.get("ancillary_variables", "")).split():
                own = [f"{x}_{label}" if x in split else x for x in flags]
                parts[field].attrs = variable.attrs | {"ancillary_variables": " ".join(own)}
    if not split:
        return dataset
    result = _recorded(xr.Dataset(parts, dataset.coords, dataset.attrs), dataset, origins=origins)
    chosen = {key: metadata_of(dataset, key) for key in ("fields", "inputs", "static", "forcing")}
    return with_metadata(result, **{k: expanded(result, x) for k, x in chosen.items() if x})


def _staggered(dataset: xr.Dataset, wanted: Sequence[str] | None) -> dict[str, str]:
    """Map each axis of the fields to the longest that is shifted against it, if all of them fit."""
    numeric = numeric_variables(dataset)
    names = expanded(dataset, wanted) if wanted else default_fields(dataset) if numeric else []
    spaces = [space_dims(dataset, numeric[name]) for name in names if name in numeric]
    first = max(spaces, key=len, default=[])
    families = {dim: [dim] for dim in first}
    for space in (x for x in spaces if len(x) == len(first)):
        theirs = [dim for dim in space if dim not in first]
        for ours, dim in zip((x for x in first if x not in space), theirs, strict=True):
            if not _is_shifted(dataset, ours, dim):
                return {}
            families[ours].append(dim)
    longest = ((x, max(x, key=lambda dim: dataset.sizes[dim])) for x in families.values())
    return {dim: common for family, common in longest for dim in family if dim != common}


def _is_shifted(dataset: xr.Dataset, ours: str, theirs: str) -> bool:
    ranks = {space_rank(dataset, dim) for dim in (ours, theirs)} - {None}
    if abs(dataset.sizes[ours] - dataset.sizes[theirs]) > 1 or len(ranks) > 1:
        return False
    if not all(x in dataset.coords and dataset[x].dtype.kind in "iuf" for x in (ours, theirs)):
        return True
    a, b = (dataset[dim].values.astype(float) for dim in (ours, theirs))
    return bool(np.abs(a[[0, -1]] - b[[0, -1]]).max() <= 1.01 * np.abs(np.diff(a)).max())


def _unstaggered(dataset: xr.Dataset, common: dict[str, str], like: Layout | None) -> xr.Dataset:
    sizes = {x.name: x.size for x in like.axes} if like else {}
    sizes |= {str(dim): size for dim, size in dataset.sizes.items()}
    origins, moved = dict(origins_in(dataset)), {}
    for name, variable in numeric_variables(dataset).items():
        dims = [common.get(str(dim), str(dim)) for dim in variable.dims]
        shape = [sizes[dim] for dim in dims]
        fits = len(set(dims)) == len(dims) and np.less_equal(variable.shape, shape).all()
        if (
            fits
            and tuple(dims) != variable.dims
            and len(space := space_dims(dataset, variable)) > 0
        ):
            own = unpacked(variable)
            dtype = np.result_type(own.dtype, np.float32)
            attrs = own.attrs | references_of(variable)
            moved[name] = lazy_variable(dims, shape, dtype, partial(_padded, own, shape), attrs)
            origins.setdefault(name, Origin(name=name, dims=tuple(space)))
    if not moved:
        return dataset
    return _recorded(dataset.assign(moved), dataset, origins=origins, staggered=common)


def _recorded(dataset: xr.Dataset, before: xr.Dataset, **metadata: Any) -> xr.Dataset:
    """An axis with no coordinate leaves a dataset with its last variable, so its size is noted."""
    sizes = (metadata_of(before, "sizes") or {}) | dict(before.sizes)
    return with_metadata(dataset, sizes=sizes, **metadata)


def _padded(variable: xr.Variable, shape: Sequence[int], key: Key) -> np.ndarray:
    wanted = [picked(size, index) for size, index in zip(shape, key, strict=True)]
    inside = [x[x < size] for x, size in zip(wanted, variable.shape, strict=True)]
    values = np.full([len(x) for x in wanted], math.nan)
    if all(map(len, inside)):
        spans = tuple(slice(x[0], x[-1] + 1, x[1] - x[0] if len(x) > 1 else 1) for x in inside)
        values[tuple(slice(len(x)) for x in inside)] = variable[spans].values
    return values[tuple(slice(None) if isinstance(index, slice) else 0 for index in key)]


def whole_variables(origins: dict[str, Origin], fields: Collection[str]) -> dict[str, Origin]:
    """Return the `fields`' origins. A level stands alone unless all of its variable's are there."""
    partial_names = {x.name for name, x in origins.items() if name not in fields}
    return {
        name: Origin(name=name, dims=x.dims[1:]) if x.name in partial_names else x
        for name, x in origins.items()
        if name in fields
    }
