"""Which variables of a dataset are fields, and what each of their dimensions means."""

from collections.abc import Sequence
from dataclasses import dataclass

import xarray as xr

from eddycast.core.errors import InputError, unknown

TIME_NAMES = {"time", "t", "times", "timestep", "time_counter", "valid_time"}
CASE_NAMES = {"case", "sample", "run", "simulation", "trajectory", "batch"}
MEMBER_NAMES = {"member", "realization", "ensemble", "number", "ens"}
# In the order that fields are stored: z, y, x.
SPACE_NAMES = (
    {"z", "lev", "level", "plev", "depth", "height", "altitude"},
    {"y", "lat", "latitude", "rlat"},
    {"x", "lon", "longitude", "rlon"},
)
BOUNDS_NAMES = {"bnds", "bounds", "nv", "nbnd", "nbnds"}


@dataclass(frozen=True)
class Dimensions:
    case: str | None
    member: str | None
    time: str | None
    space: tuple[str, ...]
    single: tuple[str, ...]
    """Other dimensions of length one, such as a lone level."""


def choose_fields(dataset: xr.Dataset, wanted: Sequence[str] | None) -> list[str]:
    """The `wanted` variables, or else the numeric ones with the most dimensions."""
    bounds = {str(v.attrs.get("bounds")) for v in dataset.variables.values()}
    numeric = {
        str(name): variable
        for name, variable in dataset.data_vars.items()
        if variable.dtype.kind in "iuf"
        and variable.ndim
        and name not in bounds
        and not BOUNDS_NAMES.intersection(variable.dims)
    }
    if not numeric:
        raise InputError("it has no numeric variable on a grid")
    for name in wanted or ():
        if name not in numeric:
            raise unknown("field", name, numeric)
    if wanted:
        names = list(dict.fromkeys(wanted))
    else:
        timed = {n: v for n, v in numeric.items() if any(_is_time(dataset, d) for d in v.dims)}
        candidates = timed or numeric
        rank = max(variable.ndim for variable in candidates.values())
        names = [name for name, variable in candidates.items() if variable.ndim == rank]
    for name in names:
        if set(numeric[name].dims) != set(numeric[names[0]].dims):
            raise InputError(
                f"{names[0]} and {name} lie on different grids; choose fields with --fields"
            )
    return names


def identify(dataset: xr.Dataset, field: str) -> Dimensions:
    dims = [str(dim) for dim in dataset[field].dims]
    case = _only([dim for dim in dims if dim.lower() in CASE_NAMES], "runs")
    member = _only([dim for dim in dims if dim.lower() in MEMBER_NAMES], "members")
    time = _only([dim for dim in dims if _is_time(dataset, dim)], "time")
    others = [dim for dim in dims if dim not in (case, member, time)]
    space = [dim for dim in others if dataset.sizes[dim] > 1]
    if not 1 <= len(space) <= 3:
        raise InputError(f"{field} has {len(space)} space axes {tuple(space)}, and needs 1 to 3")
    ranks = {dim: _space_rank(dataset, dim) for dim in space}
    if time and dims.index(time) < dims.index(space[-1]):
        for dim in space:
            if dims.index(dim) < dims.index(time) and ranks[dim] is None:
                raise InputError(
                    f"{dim!r} could be runs or space; rename it to sample, or x, y or z"
                )
    if None not in ranks.values():
        space.sort(key=lambda dim: ranks[dim] or 0)
    single = tuple(dim for dim in others if dim not in space)
    return Dimensions(case, member, time, tuple(space), single)


def _only(dims: list[str], meaning: str) -> str | None:
    if len(dims) > 1:
        raise InputError(f"both {dims[0]!r} and {dims[1]!r} look like {meaning}; keep one")
    return dims[0] if dims else None


def _is_time(dataset: xr.Dataset, dim: object) -> bool:
    coordinate = dataset[dim]
    return (
        str(dim).lower() in TIME_NAMES
        or coordinate.dtype.kind in "mM"
        or isinstance(dataset.indexes.get(dim), xr.CFTimeIndex)
        or str(coordinate.attrs.get("axis")) == "T"
        or str(coordinate.attrs.get("standard_name")) == "time"
        or " since " in str(coordinate.attrs.get("units"))
    )


def _space_rank(dataset: xr.Dataset, dim: str) -> int | None:
    labels = {dim.lower(), str(dataset[dim].attrs.get("axis")).lower()}
    return next((rank for rank, names in enumerate(SPACE_NAMES) if labels & names), None)
