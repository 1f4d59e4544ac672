"""Turn arrays into xarray datasets, NetCDF-4 files and Zarr stores."""

import io
import math
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np
import xarray as xr

from eddycast.core.files import replacing
from eddycast.core.layout import CONSTRAINTS, Layout
from eddycast.core.suffixes import NETCDF, ZARR, has_suffix
from eddycast.io.variables import Slot, slots, stored_variables

FORMATS = NETCDF, ZARR
# A chunk of a Zarr store is a file of its own, so it is larger.
LEAST_CHUNK_VALUES, LEAST_ZARR_CHUNK_VALUES = 2**10, 2**15
INDEX_BYTES, SPARE_BYTES = 256, 2**16
# A chunk is never read again, and HDF5 would keep 8 MiB of them for each field.
CACHE_BYTES = 2**19
Fields = Mapping[str, xr.Variable]
Chunks = Mapping[str, tuple[int, ...]]


def template_of(layout: Layout) -> xr.Dataset:
    """Return a dataset with the layout's coordinates and declarations, and no fields yet."""
    coords = {
        axis.name: (axis.name, np.array(axis.values), axis.attrs)
        for axis in (*layout.axes, *layout.own_axes)
        if axis.values is not None
    }
    lists = {
        "symmetries": layout.symmetries,
        "symmetry_fields": layout.names if layout.symmetries else (),
        **{key: getattr(layout, key) for key in CONSTRAINTS},
        "constraint_shape": layout.shape if layout.conserved or layout.divergence_free else (),
    }
    attrs = {key: ", ".join(map(str, items)) for key, items in lists.items() if items}
    return xr.Dataset(coords=coords, attrs=attrs)


def with_fields(
    template: xr.Dataset, layout: Layout, leading: Sequence[str], values: np.ndarray
) -> xr.Dataset:
    """Add the variables, from `values` of shape `(*leading, channel, *space)`."""
    channels, variables = list(np.moveaxis(values, len(leading), 0)), {}
    for name, x in stored_variables(layout, list(template.variables)).items():
        parts = [channels[layout.names.index(field.name)][(..., *x.cells)] for field in x.fields]
        array = np.stack(parts, len(leading)) if x.has_levels else parts[0]
        variables[name] = (*leading, *x.sizes), array, x.attrs
    return template.assign(variables)


@contextmanager
def open_writer(
    path: Path, template: xr.Dataset, layout: Layout, sizes: Mapping[str, int], dtype: Any
) -> Iterator[tuple[list[Slot], Any]]:
    """Write what `with_fields` holds, and yield its empty fields and its attributes to fill.

    `sizes` are those of the dimensions before space. `path` is replaced if the block succeeds.
    """
    is_store, fields, chunks = has_suffix(path, ZARR), {}, {}
    least = LEAST_ZARR_CHUNK_VALUES if is_store else LEAST_CHUNK_VALUES
    # The attribute cannot list a name with a space, so that comes back as a plain variable.
    extra = {
        str(name): set(x.dims)
        for name, x in template.coords.variables.items()
        if name not in template.dims and len(str(name).split()) == 1
        if "grid_mapping_name" not in x.attrs  # CF tools take what is listed for a place
    }
    for name, x in stored_variables(layout, list(template.variables)).items():
        own = {**sizes, **x.sizes}
        listed = " ".join(key for key, dims in extra.items() if dims <= own.keys())
        blank = np.broadcast_to(np.zeros((), dtype), tuple(own.values()))
        attrs = x.attrs | ({"coordinates": listed} if listed else {})
        fields[name] = xr.Variable(tuple(own), blank, attrs)
        plane = list(x.sizes.values())[x.has_levels :]
        chunks[name] = (*_chunks(sizes, math.prod(plane), least), *[1] * x.has_levels, *plane)
    write = _zarr if is_store else _netcdf
    with replacing(path) as draft, write(draft, template.reset_coords(), fields, chunks) as group:
        yield slots(layout, {name: group[name] for name in fields}), group.attrs


def open_output(path: Path) -> xr.Dataset:
    """Open lazily what `open_writer` wrote."""
    return xr.open_dataset(path, engine="zarr" if has_suffix(path, ZARR) else None)


@contextmanager
def _zarr(path: Path, template: xr.Dataset, fields: Fields, chunks: Chunks) -> Iterator[Any]:
    """Use version 2 of the format, since version 3 has no standard for consolidated metadata."""
    import zarr

    template.to_zarr(path, zarr_format=2, consolidated=False)
    group = zarr.open_group(path, mode="a")
    for name, x in fields.items():
        attrs: dict[str, Any] = x.attrs | {"_ARRAY_DIMENSIONS": list(x.dims)}
        group.create_array(
            name,
            shape=x.shape,
            dtype=x.dtype,
            chunks=chunks[name],
            fill_value=np.nan,
            attributes=attrs,
        )
    yield group
    zarr.consolidate_metadata(path)


@contextmanager
def _netcdf(path: Path, template: xr.Dataset, fields: Fields, chunks: Chunks) -> Iterator[Any]:
    header, template, room = io.BytesIO(), template.copy(), 0
    sizes = {dim: size for field in fields.values() for dim, size in field.sizes.items()}
    for variable in template.variables.values():
        if variable.dtype.kind == "U":  # netCDF4 can crash on strings in a file that is open twice
            variable.encoding["dtype"] = "S1"
    with h5netcdf.File(header, "w") as file:
        template.dump_to_store(xr.backends.H5NetCDFStore(file, mode="w"))
        file.dimensions.update({dim: n for dim, n in sizes.items() if dim not in template.dims})
        for name, field in fields.items():
            variable = file.create_variable(
                name,
                field.dims,
                field.dtype,
                fillvalue=np.nan,
                chunks=chunks[name],
                fletcher32=True,
            )
            variable.attrs.update(field.attrs)
            count = math.prod(-(-n // x) for n, x in zip(field.shape, chunks[name], strict=True))
            size = math.prod(chunks[name]) * field.dtype.itemsize
            room += count * (size + INDEX_BYTES) + SPARE_BYTES
    _write_with_room(path, header.getvalue(), room)
    # No other job opens a draft, so it needs no lock.
    with h5py.File(path, "a", locking=False, rdcc_nbytes=CACHE_BYTES) as file:
        yield file


def _write_with_room(path: Path, header: bytes, room: int) -> None:
    """HDF5 crashes when a write fails, so the disk is claimed first. HDF5 trims what is left."""
    with path.open("wb") as file:
        file.write(header)
        if sys.platform == "linux":
            os.posix_fallocate(file.fileno(), len(header), room)


def _chunks(sizes: Mapping[str, int], cells: int, least: int) -> list[int]:
    """A chunk is one frame, or on a small grid that of a few runs."""
    runs = next(dim for dim in reversed(list(sizes)) if dim != "time")
    count = min(sizes[runs], math.ceil(least / cells))
    return [count if dim == runs else 1 for dim in sizes]


def write_runs(
    path: Path,
    template: xr.Dataset,
    layout: Layout,
    sizes: Mapping[str, int],
    runs: Iterable[np.ndarray],
) -> None:
    """Write one run `(time, channel, *space)` at a time."""
    leading = {**sizes, "time": template.sizes["time"]}
    with open_writer(path, template, layout, leading, "f4") as (fields, _):
        for index, run in zip(np.ndindex(*sizes.values()), runs, strict=True):
            for channel, field in enumerate(fields):
                field[index] = run[:, channel]
