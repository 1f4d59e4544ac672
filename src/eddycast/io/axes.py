"""Decide which variables of a dataset are fields, and what each of their dimensions means."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass

import cftime
import numpy as np
import xarray as xr

from eddycast.core.errors import InputError, look_up
from eddycast.io.metadata import metadata_of

TIME_NAMES = {"time", "t", "times", "timestep", "time_counter", "valid_time", "sim_time"}
CASE_NAMES = {"case", "sample", "run", "simulation", "trajectory", "batch"}
MEMBER_NAMES = {"member", "realization", "ensemble", "number", "ens"}
RUN_NAMES = CASE_NAMES | MEMBER_NAMES
LEAD_NAMES = {"step", "lead", "prediction_timedelta", "lead_time", "leadtime", "forecast_period"}
CHANNEL_NAMES = {"channel", "channels", "component", "components", "variable", "var", "field"}
# In the order that fields are stored: z, y, x.
SPACE_NAMES = (
    {"z", "lev", "level", "plev", "depth", "height", "altitude"},
    {"y", "lat", "latitude", "rlat"},
    {"x", "lon", "longitude", "rlon"},
)
BOUNDS_NAMES = {"bnds", "bounds", "nv", "nbnd", "nbnds"}
# A nameless axis this short, among named ones, may hold the components of a vector or tensor.
MOST_COMPONENTS = 9


@dataclass(frozen=True)
class Dimensions:
    case: str | None
    member: str | None
    time: str | None
    space: tuple[str, ...]
    single: tuple[str, ...]
    """These other dimensions have length one, as a lone level does."""

    @property
    def leading(self) -> tuple[str | None, str | None, str | None]:
        return self.case, self.member, self.time


def named(dims: Iterable[Hashable], names: Collection[str]) -> list[str]:
    """Return the `dims` that have one of these names, in any case."""
    return [str(dim) for dim in dims if str(dim).lower() in names]


def numeric_variables(dataset: xr.Dataset) -> dict[str, xr.Variable]:
    bounds = {str(v.attrs.get("bounds")) for v in dataset.variables.values()}
    return {
        str(name): variable
        for name, variable in dataset.data_vars.variables.items()
        if variable.dtype.kind in "biuf"
        and variable.ndim
        and name not in bounds
        and not BOUNDS_NAMES.intersection(variable.dims)
    }


def ancillary_variables(dataset: xr.Dataset) -> set[str]:
    """Return the variables that describe another's values, as quality flags do."""
    lists = (x.attrs.get("ancillary_variables", "") for x in dataset.variables.values())
    return {name for names in lists for name in str(names).split()}


def flag_variables(dataset: xr.Dataset) -> set[str]:
    return ancillary_variables(dataset) | {
        str(name)
        for name, variable in dataset.variables.items()
        if variable.attrs.keys() & {"flag_values", "flag_masks", "flag_meanings"}
        or standard_name(variable).endswith(("status_flag", "quality_flag"))
    }


def default_fields(dataset: xr.Dataset) -> list[str]:
    """Return the numeric variables with a time axis and the most dimensions, less any flags."""
    numeric = numeric_variables(dataset)
    if not numeric:
        raise InputError("it has no numeric variable on a grid")
    # What lies along an axis whose labels are all missing is bookkeeping too.
    blank = {dim for dim, labels in dataset.coords.variables.items() if _is_blank(labels)}
    flags = flag_variables(dataset) | {k for k, x in numeric.items() if blank & set(x.dims)}
    if any(x.ndim > 1 for name, x in numeric.items() if name not in flags):
        numeric = {name: x for name, x in numeric.items() if name not in flags}
    timed = {
        name: variable
        for name, variable in numeric.items()
        if variable.ndim > 1 and any(is_time(dataset, dim) for dim in variable.dims)
    }
    candidates = timed or numeric
    rank = max(variable.ndim for variable in candidates.values())
    return metadata_of(dataset, "fields") or [n for n, v in candidates.items() if v.ndim == rank]


def _is_blank(labels: xr.Variable) -> bool:
    is_index = isinstance(labels, xr.IndexVariable) and labels.dtype.kind == "f"
    return is_index and labels.size > 0 and bool(np.isnan(labels.values).all())


def choose_fields(dataset: xr.Dataset, wanted: Sequence[str] | None) -> list[str]:
    """Return the `wanted` or the default fields. The widest has every dimension of the rest."""
    names = list(dict.fromkeys(wanted or default_fields(dataset)))
    numeric = numeric_variables(dataset)
    for name in names:
        look_up(numeric, name, "field")
    first = widest(dataset, names)
    for name in names:
        if not set(numeric[name].dims) <= set(numeric[first].dims):
            raise InputError(
                f"{first} and {name} lie on different grids; choose fields with --fields"
            )
    return names


def widest(dataset: xr.Dataset, names: Sequence[str]) -> str:
    return max(names, key=lambda name: dataset.variables[name].ndim)


def identify(dataset: xr.Dataset, field: str, least_axes: int = 1) -> Dimensions:
    dims = [str(dim) for dim in dataset.variables[field].dims]
    sizes, settled = dataset.sizes, metadata_of(dataset, "settled")
    case = _only(named(dims, CASE_NAMES), "runs")
    member = _only(named(dims, MEMBER_NAMES), "members")
    time = _only([dim for dim in dims if is_time(dataset, dim)], "time")
    others = [dim for dim in dims if dim not in (case, member, time)]
    space = [dim for dim in others if sizes[dim] > 1]
    ranks = {dim: space_rank(dataset, dim) for dim in space}
    strange = [dim for dim in space if ranks[dim] is None and not settled]
    for dim in strange:
        if time and dims.index(dim) < dims.index(time) < dims.index(space[-1]):
            raise _unsettled(dims, dim, "runs", "member" if case else "sample")
        if len(space) > len(strange) == 1 and sizes[dim] <= MOST_COMPONENTS and dim not in dataset:
            raise _unsettled(dims, dim, "components", "channel")
    if not least_axes <= len(space) <= 3:
        raise InputError(
            f"{field} has {len(space)} space axes {tuple(space)}, and needs 1 to 3; "
            "say what its axes are with --dims"
        )
    if None not in ranks.values():
        space.sort(key=lambda dim: ranks[dim] or 0)
    single = tuple(dim for dim in others if dim not in space)
    return Dimensions(case, member, time, tuple(space), single)


def is_time(dataset: xr.Dataset, dim: object) -> bool:
    if str(dim).lower() in TIME_NAMES:
        return True
    coordinate = dataset.variables.get(dim)
    return coordinate is not None and (
        is_dated(coordinate)
        or coordinate.dtype.kind == "m"
        or str(coordinate.attrs.get("axis")) == "T"
        or standard_name(coordinate) in ("time", "forecast_period")
    )


def is_dated(variable: xr.Variable) -> bool:
    """Say whether the variable holds dates, decoded or as numbers with CF units."""
    if variable.dtype.kind == "O":
        return bool(variable.size) and isinstance(variable.values.flat[0], cftime.datetime)
    units = variable.attrs.get("original_units", variable.attrs.get("units"))
    return variable.dtype.kind == "M" or (variable.dtype.kind in "iuf" and " since " in str(units))


def standard_name(variable: xr.Variable) -> str:
    return str(variable.attrs.get("standard_name", ""))


def _unsettled(dims: list[str], dim: str, meaning: str, role: str) -> InputError:
    other = ",".join(role if name == dim else name for name in dims)
    return InputError(
        f"{dim!r} could be {meaning} or space; pass --dims {other} or --dims {','.join(dims)}"
    )


def _only(dims: list[str], meaning: str) -> str | None:
    if len(dims) > 1:
        raise InputError(
            f"both {dims[0]!r} and {dims[1]!r} look like {meaning}; "
            "say what each axis is with --dims"
        )
    return dims[0] if dims else None


def space_rank(dataset: xr.Dataset, dim: str) -> int | None:
    labels = {dim.lower(), str(dataset[dim].attrs.get("axis")).lower()}
    return next((rank for rank, names in enumerate(SPACE_NAMES) if labels & names), None)
