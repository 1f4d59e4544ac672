"""Reading a NetCDF file or an xarray dataset into a Series."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import xarray as xr

from eddycast.core.errors import InputError
from eddycast.core.files import PathLike, check_input
from eddycast.core.layout import Layout
from eddycast.core.limits import require_memory
from eddycast.data.dimensions import Dimensions, choose_fields, identify
from eddycast.data.grid import listed, read_layout
from eddycast.data.options import DataOptions, pick_frames
from eddycast.data.series import Series
from eddycast.data.timeline import Timeline

Source = PathLike | xr.Dataset

# NetCDF fills unwritten cells with 9.97e36 and need not say so in an attribute.
UNWRITTEN = 9.9e36


def read(source: Source, options: DataOptions | None = None, like: Layout | None = None) -> Series:
    """Load `source`. With `like`, take that layout's fields and axis order, and no other grid."""
    with _opened(source) as (name, dataset):
        return _to_series(name, dataset, options or DataOptions(), like)


@contextmanager
def about(name: str) -> Iterator[None]:
    """Put the file's name before the errors that concern it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


@contextmanager
def _opened(source: Source) -> Iterator[tuple[str, xr.Dataset]]:
    if isinstance(source, xr.Dataset):
        with about("the dataset"):
            yield "the dataset", source
        return
    path = check_input(source)
    with about(str(path)):
        try:
            with xr.open_dataset(
                path, decode_times=False, decode_timedelta=False, cache=False
            ) as dataset:
                yield str(path), dataset
        except InputError:
            raise
        # Each backend has errors of its own for a damaged file, at opening or at reading.
        except (OSError, ValueError, KeyError, IndexError, TypeError, RuntimeError) as error:
            cause = error.strerror if isinstance(error, PermissionError) else None
            raise InputError(
                f"cannot be read: {cause or 'it is damaged or is not a NetCDF file'}"
            ) from error


def _to_series(name: str, dataset: xr.Dataset, options: DataOptions, like: Layout | None) -> Series:
    fields = choose_fields(dataset, like.names if like else options.fields)
    if 0 in dataset[fields[0]].shape:
        raise InputError(f"{fields[0]} is empty")
    dims = identify(dataset, fields[0])
    space = like.dims if like and set(like.dims) == set(dims.space) else dims.space
    dataset = dataset.isel(dict.fromkeys(dims.single, 0))
    layout = read_layout(dataset, fields, space, options)
    if like and (difference := layout.difference(like)):
        raise InputError(f"{difference}; use data on the same grid and in the same units")

    times = _times(dataset, dims)
    if dims.time and times.values.ndim == 1:
        order = np.argsort(times.values)
        order = order[np.unique(pick_frames(options.frames, len(order), "--frames"))]
        if not np.array_equal(order, np.arange(len(times.values))):
            dataset = dataset.isel({dims.time: order})
            times = Timeline(times.values[order], times.attrs, times.labelled)

    values = _values(dataset, layout, dims)
    return Series(
        name=name,
        layout=layout,
        values=values,
        times=times,
        has_cases=dims.case is not None,
        has_members=dims.member is not None,
        source_cases=np.ravel(dataset.coords.get("source_case", np.arange(len(values)))),
        coords={
            str(key): _plain(coordinate)
            for key, coordinate in dataset.coords.items()
            if set(coordinate.dims) <= set(space) and (coordinate.ndim or key in dims.single)
        },
        parameters=_parameters(dataset),
        attrs=dict(dataset.attrs),
    )


def _times(dataset: xr.Dataset, dims: Dimensions) -> Timeline:
    label = dims.time or "time"
    if label in dataset.coords and dataset[label].dims in ((), (dims.time,)):
        times = Timeline.of(dataset[label] if dims.time else dataset[label].expand_dims("frame"))
    elif "valid_time" in dataset.coords and dataset["valid_time"].dims == (dims.case, dims.time):
        times = Timeline.of(dataset["valid_time"])
    else:
        count = dataset.sizes[dims.time] if dims.time else 1
        return Timeline(np.arange(count, dtype=np.float64), labelled=False)
    if not np.isfinite(times.values).all() or (np.diff(np.sort(times.values)) == 0).any():
        raise InputError(
            f"its {label} coordinate has missing or repeated values; drop those frames"
        )
    return times


def _values(dataset: xr.Dataset, layout: Layout, dims: Dimensions) -> np.ndarray:
    leading = (dims.case, dims.member, dims.time)
    counts = [dataset.sizes[dim] if dim else 1 for dim in leading]
    dtype = np.result_type(np.float32, *(dataset[name].dtype for name in layout.names))
    size = dataset[layout.names[0]].size * len(layout.fields) * dtype.itemsize
    require_memory(size, "reading it", "choose fewer --fields or --frames")
    values = np.empty((*counts, len(layout.fields), *layout.shape), dtype)
    for channel, name in enumerate(layout.names):
        field = dataset[name].variable.compute().transpose(*filter(None, leading), *layout.dims)
        values[:, :, :, channel] = field.values.reshape(*counts, *layout.shape)
    for case in values:
        case[~(np.abs(case) < UNWRITTEN)] = np.nan
    return values


def _parameters(dataset: xr.Dataset) -> dict[str, np.ndarray]:
    names = listed(dataset, "parameters")
    found = {name: np.asarray(dataset.get(name, dataset.attrs.get(name))) for name in names}
    return {name: values for name, values in found.items() if values.dtype.kind in "iuf"}


def _plain(coordinate: xr.DataArray) -> xr.Variable:
    """A coordinate without its links to variables that an output will not have."""
    attrs = {key: value for key, value in coordinate.attrs.items() if key != "bounds"}
    return xr.Variable(coordinate.dims, coordinate.values, attrs)
