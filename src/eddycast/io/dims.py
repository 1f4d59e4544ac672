"""Name the axes that a file leaves nameless or unclear, from --dims or the file's own vectors."""

import itertools
import re
from collections.abc import Hashable, Sequence

import xarray as xr

from eddycast.core.errors import InputError
from eddycast.io import axes
from eddycast.io.axes import CHANNEL_NAMES, LEAD_NAMES, RUN_NAMES, SPACE_NAMES, TIME_NAMES, named
from eddycast.io.clocks import with_clock, with_dates
from eddycast.io.forecasts import at_valid_times, with_members
from eddycast.io.formats.lazy import UNNAMED
from eddycast.io.metadata import metadata_of, with_metadata

NAMELESS = re.compile(rf"{UNNAMED}.*|(phony_)?dim_?\d+")
AXIS_NAMES = TIME_NAMES.union(*SPACE_NAMES, {"r", "theta", "phi"})


def with_named_axes(
    dataset: xr.Dataset,
    dims: Sequence[str] | None,
    wanted: Sequence[str] | None,
    remembered: Sequence[str] | None = None,
    space: Sequence[str] = (),
) -> xr.Dataset:
    """Give each axis a meaningful name, and the time axis its labels.

    `dims` must fit. Where the file leaves its axes open, a model's `remembered` dims serve if
    they fit, and a lone frame has the model's `space`.
    """
    numeric = axes.numeric_variables(dataset)
    if not numeric or metadata_of(dataset, "format") or metadata_of(dataset, "settled"):
        return _labelled(dataset)
    chosen = [name for name in wanted or () if name in numeric] or list(numeric)
    name = max(chosen, key=lambda name: (numeric[name].ndim, numeric[name].size))
    field = numeric[name]
    nameless = any(_is_nameless(dim) for dim in field.dims)
    if dims is None and nameless and all(matched := _matched(dataset, field)):
        dims = matched
    if dims is None and remembered:
        dims = _recalled(remembered, dataset, field, wanted, space)
    if dims is None and nameless and len(space) == field.ndim:
        dims = space
    if dims is None and nameless and field.ndim > 1:
        raise InputError(
            f"{name} has the shape {field.shape} and does not say what its axes are; "
            f"pass {_suggestions(dataset, field)}"
        )
    if dims is not None:
        if len(dims) != field.ndim or len(set(dims)) < len(dims):
            raise InputError(
                f"--dims needs {field.ndim} different names, for the axes of {name} {field.shape}"
            )
        dataset = with_metadata(_renamed(dataset, field, dims), settled=True)
    return _labelled(dataset)


def point_dims(dataset: xr.Dataset) -> Sequence[str] | None:
    """A lone nameless vector or matrix holds points, one a row."""
    arrays = list(axes.numeric_variables(dataset).values())
    if len(arrays) == 1 and arrays[0].ndim <= 2 and all(map(_is_nameless, arrays[0].dims)):
        return ("sample", "channel")[: arrays[0].ndim]
    return None


def _is_nameless(dim: Hashable) -> bool:
    return bool(NAMELESS.fullmatch(str(dim)))


def _labelled(dataset: xr.Dataset) -> xr.Dataset:
    return with_clock(at_valid_times(with_members(with_dates(dataset))))


def _recalled(
    dims: Sequence[str],
    dataset: xr.Dataset,
    field: xr.Variable,
    wanted: Sequence[str] | None,
    space: Sequence[str],
) -> Sequence[str] | None:
    """Return a model's `dims`, if they fit the field.

    They rename an axis with a known meaning only if the file cannot serve the model as it stands.
    """
    own = [str(dim) for dim in field.dims]
    leading = TIME_NAMES | RUN_NAMES | LEAD_NAMES
    own_space = {
        dim for dim in own if dim.lower() not in leading | CHANNEL_NAMES and field.sizes[dim] > 1
    }
    has_channels = named(own, CHANNEL_NAMES) or any(name in dataset for name in wanted or ())
    lacks_channels = bool(named(dims, CHANNEL_NAMES)) and not has_channels
    misfits = bool(space) and (own_space != set(space) or lacks_channels)
    if misfits and len(dims) > len(own) and not any(map(_is_nameless, own)):
        dims = [dim for dim in dims if dim in own or dim.lower() not in leading]  # a part of it
    known = AXIS_NAMES | leading | CHANNEL_NAMES

    def may_rename(old: str, new: str) -> bool:
        if old.lower() in map(str.lower, dims):
            return old.lower() == new.lower()
        if old.lower() not in known or (old.lower() in LEAD_NAMES and new.lower() in TIME_NAMES):
            return True
        ranks = {i for i, names in enumerate(SPACE_NAMES) if names & {old.lower(), new.lower()}}
        return misfits and len(ranks) <= 1

    return dims if len(dims) == len(own) and all(map(may_rename, own, dims)) else None


def _matched(dataset: xr.Dataset, field: xr.Variable) -> list[str]:
    """Return each axis's own name, or that of the one vector that fits only it, or else ''."""
    vectors = {x: dataset.variables[x].shape for x in named(dataset.variables, AXIS_NAMES)}
    found = []
    for dim, size in field.sizes.items():
        fitting = [name for name, shape in vectors.items() if shape == (size,)]
        certain = len(fitting) == 1 and field.shape.count(size) == 1
        found.append(str(dim) if not _is_nameless(dim) else fitting[0] if certain else "")
    return found


def _suggestions(dataset: xr.Dataset, field: xr.Variable) -> str:
    """Spell out the likeliest values of --dims, for the user to choose from."""
    matched, shape = _matched(dataset, field), field.shape
    readings = [
        [*runs, "time", *before, *space, *after]
        for space in (["y", "x"], ["z", "y", "x"], ["x"])
        for before, after in (([], ["channel"]), (["channel"], []), ([], []))
        for runs in ([], ["sample"], ["case", "member"])
    ]
    readings += [[*space, "time"] for space in (["y", "x"], ["z", "y", "x"], ["x"])]

    def plausible(dim: str, size: int, name: str) -> bool:
        if name:
            return (name.lower() in TIME_NAMES) == (dim == "time") and dim != "channel"
        return size <= 6 if dim == "channel" else size > 3 or dim not in "zyx"

    fitting = [x for x in readings if len(x) == len(shape)]
    likely = [x for x in fitting if all(map(plausible, x, shape, matched))] or fitting

    def spelled(reading: list[str]) -> str:
        pairs = zip(matched, reading, strict=True)
        return ",".join(dim if dim == "time" else name or dim for name, dim in pairs)

    shown = list(dict.fromkeys(map(spelled, likely)))[:2]
    # A file may also hold one frame, with its variables along an axis.
    for frame in (["channel", *"zyx"[4 - len(shape) :]], [*"zyx"[4 - len(shape) :], "channel"]):
        if len(frame) == len(shape) > 2 and all(map(plausible, frame, shape, matched)):
            shown.append(spelled(frame))
    options = " or ".join(f"--dims {text}" for text in shown)
    return f"{options or '--dims'}, naming each axis in order"


def _renamed(dataset: xr.Dataset, field: xr.Variable, dims: Sequence[str]) -> xr.Dataset:
    names = dict(zip(field.dims, dims, strict=True))
    sizes = dict(zip(dims, field.shape, strict=True))
    variables = {}
    for name, variable in dataset.variables.items():
        renamed = variable.to_base_variable().copy(deep=False)
        if any(map(_is_nameless, variable.dims)) and name not in names:
            own = _dims_by_shape(str(name), variable.shape, sizes)
            renamed.dims = tuple(own or (f"{name}_{dim}" for dim in variable.dims))
            name = own[0] if own and len(own) == 1 and _labels(str(name), own[0]) else name
        else:
            renamed.dims = tuple(names.get(dim, dim) for dim in variable.dims)
        # An axis that becomes runs keeps its values, which may be a parameter.
        label = names.get(name, name)
        variables[name if str(label).lower() in RUN_NAMES else label] = renamed
    coords = [name for name in dataset.coords if name in variables]
    return xr.Dataset(variables, attrs=dataset.attrs).set_coords(coords)


def _labels(name: str, dim: str) -> bool:
    return name.lower() == dim.lower() or {name.lower(), dim.lower()} <= TIME_NAMES


def _dims_by_shape(name: str, shape: tuple[int, ...], sizes: dict[str, int]) -> Sequence[str]:
    """Return the dimensions of another array, if its name or shape leaves one choice."""
    fitting = [
        dims
        for dims in itertools.combinations(sizes, len(shape))
        if tuple(sizes[dim] for dim in dims) == shape
    ]
    if len(shape) == 1 and name.lower() in AXIS_NAMES:
        fitting = [dims for dims in fitting if _labels(name, dims[0])]
    return fitting[0] if len(fitting) == 1 else ()


def by_channel(dataset: xr.Dataset) -> xr.Dataset:
    """Split each variable with a channel axis into one variable a channel."""
    for dim in list(dataset.dims):
        labelled = dim in dataset.coords and dataset[dim].dtype.kind in "OSU"
        labelled = labelled and not axes.is_time(dataset, dim)
        if named([dim], RUN_NAMES) or not (named([dim], CHANNEL_NAMES) or labelled):
            continue
        if dataset.sizes[dim] > 1024:
            raise InputError(f"{dim!r} has over 1,024 channels; check --dims")
        labels = dataset[dim].values.astype(str) if labelled else range(dataset.sizes[dim])
        names = {
            name: [f"{name}_{label}" if len(labels) > 1 else name for label in labels]
            for name, field in dataset.data_vars.items()
            if dim in field.dims
        }
        parts = {
            part: dataset.variables[name].isel({dim: index})
            for name in names
            for index, part in enumerate(names[name])
        }
        for part in parts.values():
            if flags := str(part.attrs.get("ancillary_variables", "")).split():
                split = [str(x) for flag in flags for x in names.get(flag, [flag])]
                part.attrs = part.attrs | {"ancillary_variables": " ".join(split)}
        dataset = dataset.drop_dims([dim]).assign(parts)
    return dataset
