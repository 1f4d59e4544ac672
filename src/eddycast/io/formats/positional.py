"""Name axes by their position, as the NetCDF files of GenCFD and Poseidon need."""

from collections.abc import Hashable, Sequence

import numpy as np
import xarray as xr

from eddycast.io import axes
from eddycast.io.axes import RUN_NAMES
from eddycast.io.metadata import with_metadata

KNOWN_NAMES = RUN_NAMES.union(axes.TIME_NAMES, axes.CHANNEL_NAMES, *axes.SPACE_NAMES)
NAMES_OF_ROLES = {
    **dict.fromkeys(("sample", "case", "member"), RUN_NAMES),
    "time": axes.TIME_NAMES,
    "channel": axes.CHANNEL_NAMES,
}


def first_field(dataset: xr.Dataset) -> xr.DataArray | None:
    """Return the first field, unless the dataset cannot have either layout."""
    fields = [x for x in dataset.data_vars.values() if x.ndim >= 4]
    # These files have no units, which tells them from users' files with the same names.
    if not fields or "problem" in dataset.attrs or any("units" in x.attrs for x in fields):
        return None
    return fields[0] if all(field.dims == fields[0].dims for field in fields) else None


def with_roles(
    dataset: xr.Dataset, first: xr.DataArray, roles: list[str], dims: Sequence[str] | None
) -> xr.Dataset | None:
    """Call the axes of `first` by their `roles`, unless the file or the user disagrees."""
    if len(roles) != first.ndim or not all(map(_may_be, first.dims, roles)):
        return None
    space = [role for role in roles if role not in NAMES_OF_ROLES]
    told = [dim for dim in dims or () if dim in space]
    if dims and len(dims) == len(roles):
        pairs = zip(dims, roles, strict=True)
        if not all(dim in space if role in space else _may_be(dim, role) for dim, role in pairs):
            return None
    swap = dict(zip(space, told if len(told) == len(space) else space, strict=True))
    names = {dim: swap.get(role, role) for dim, role in zip(first.dims, roles, strict=True)}
    variables = {}
    for name, variable in dataset.variables.items():
        role = names.get(name)
        if name in dataset.coords and role not in ("time", "sample", "case", "member"):
            if role is None or not holds(variable, np.arange(variable.size)):
                return None
            continue  # it only counts
        if not set(variable.dims) <= names.keys():
            return None
        variables[role or name] = renamed = variable.to_base_variable().copy(deep=False)
        renamed.dims = tuple(names[dim] for dim in variable.dims)
    return xr.Dataset(variables, attrs=dataset.attrs)


def _may_be(dim: Hashable, role: str) -> bool:
    name = str(dim).lower()
    return name not in KNOWN_NAMES or name in NAMES_OF_ROLES.get(role, {role})


def holds(variable: xr.Variable | xr.DataArray, values: np.ndarray) -> bool:
    is_bare = variable.dtype.kind in "iuf" and "units" not in variable.attrs
    return is_bare and np.allclose(variable.values, values)


def with_channels(dataset: xr.Dataset, name: str, channels: Sequence[str], kind: str) -> xr.Dataset:
    fields = {x: dataset.variables[name].isel(channel=index) for index, x in enumerate(channels)}
    return with_metadata(dataset.drop_vars(name).assign(fields), format=kind, settled=True)
