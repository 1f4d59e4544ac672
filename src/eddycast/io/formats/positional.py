"""Recognise the NetCDF layouts of GenCFD and Poseidon, whose axes are known by their position."""

import re
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from eddycast.io import axes
from eddycast.io.axes import RUN_NAMES
from eddycast.io.metadata import with_metadata, with_skipped

KNOWN_NAMES = RUN_NAMES.union(axes.TIME_NAMES, axes.CHANNEL_NAMES, *axes.SPACE_NAMES)
NAMES_OF_ROLES = {
    **dict.fromkeys(("sample", "case", "member"), RUN_NAMES),
    "time": axes.TIME_NAMES,
    "channel": axes.CHANNEL_NAMES,
}
GAS = ("rho", "mx", "my", "E")
NOZZLE = {"injection_velocity", "mask"}
MOST_CHANNELS = 6
PRIMITIVE = ("rho", "u", "v", "p")
# By variable and channel count: the channels, the number of frames and the time between them.
POSEIDON = {
    ("velocity", 2): (("u", "v"), 21, 0.05),
    ("velocity", 3): (("u", "v", "tracer"), 21, 0.05),
    ("solution", 2): (("u", "v"), 21, 0.05),
    ("data", 5): ((*PRIMITIVE, "E"), 21, 0.05),
    ("solution", 5): ((*PRIMITIVE, "tracer"), 21, 0.1),
    ("solution", 6): ((*PRIMITIVE, "tracer", "potential"), 11, 0.5),
}
# Only its name or its length tells the shear layer, which stores y first, from the other flows.
SHEAR_LAYER, SHEAR_LAYER_RUNS = re.compile(r"\bNS[-_]SL(?![a-z])", re.IGNORECASE), 40_000


def as_gencfd(dataset: xr.Dataset, dims: Sequence[str] | None) -> xr.Dataset | None:
    """Name the axes and channels, if the layout fits. The space axes in `dims` replace its own."""
    first, names = _first_field(dataset), set(map(str, dataset.data_vars))
    if first is None or ("member" not in first.dims[:2] and not names >= NOZZLE):
        return None
    order: Sequence[str]
    if names == {"data"} and 2 <= first.shape[-1] <= MOST_CHANNELS:
        order, inner = ["data"], ["x", "y", "channel"]
    elif names == set(GAS) and first.ndim == 4:
        order, inner = GAS, ["x", "y"]
    elif names - NOZZLE == set("uvw"):
        order, inner = ["u", "v", "w", *sorted(names & NOZZLE)], ["x", "y", "z"]
    else:
        return None
    runs = ["sample"] if first.ndim == len(inner) + 2 else ["case", "member"]
    named = _with_roles(dataset[list(order)], first, [*runs, "time", *inner], dims)
    if named is None or "channel" not in inner:
        return named and with_metadata(named, format="GenCFD", settled=True)
    channels = GAS if named.sizes["channel"] >= len(GAS) else ("ux", "uy")
    unused = range(len(channels), named.sizes["channel"])
    skipped = {f"data_{index}": "GenCFD does not use this channel" for index in unused}
    if len(runs) == 2:  # a reference ensemble's outcome is its last frame
        named = named.isel(time=slice(None, None, max(1, named.sizes["time"] - 1)))
    return with_skipped(_with_channels(named, "data", channels, "GenCFD"), skipped)


def as_poseidon(dataset: xr.Dataset, dims: Sequence[str] | None, path: Path) -> xr.Dataset | None:
    """Name the axes and channels, if the layout fits. The space axes in `dims` replace its own."""
    if (first := _first_field(dataset)) is None or len(dataset.data_vars) > 1 or first.ndim != 5:
        return None
    if (name := str(first.name), first.shape[2]) not in POSEIDON:
        return None
    channels, frames, step = POSEIDON[name, first.shape[2]]
    is_named = name == "velocity" and SHEAR_LAYER.search("/".join(path.absolute().parts[-2:]))
    if first.shape[1] != frames and not is_named:
        return None
    is_swapped = is_named or (name == "velocity" and len(first) == SHEAR_LAYER_RUNS)
    swapped = ["sample", "time", "channel", "y", "x"] if is_swapped else None
    named = _with_roles(dataset, first, ["sample", "time", "channel", "x", "y"], dims or swapped)
    times = step * np.arange(first.shape[1])
    if named is None or ("time" in named.coords and not _holds(named["time"], times)):
        return None
    return _with_channels(named, name, channels, "Poseidon").assign_coords(time=times)


def _first_field(dataset: xr.Dataset) -> xr.DataArray | None:
    """Return the first field, unless the dataset cannot have either layout."""
    fields = [x for x in dataset.data_vars.values() if x.ndim >= 4]
    # These files have no units, which tells them from users' files with the same names.
    if not fields or "problem" in dataset.attrs or any("units" in x.attrs for x in fields):
        return None
    return fields[0] if all(field.dims == fields[0].dims for field in fields) else None


def _with_roles(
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
            if role is None or not _holds(variable, np.arange(variable.size)):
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


def _holds(variable: xr.Variable | xr.DataArray, values: np.ndarray) -> bool:
    is_bare = variable.dtype.kind in "iuf" and "units" not in variable.attrs
    return is_bare and np.allclose(variable.values, values)


def _with_channels(
    dataset: xr.Dataset, name: str, channels: Sequence[str], kind: str
) -> xr.Dataset:
    fields = {x: dataset.variables[name].isel(channel=index) for index, x in enumerate(channels)}
    return with_metadata(dataset.drop_vars(name).assign(fields), format=kind, settled=True)
