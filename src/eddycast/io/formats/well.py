"""Open The Well's HDF5 layout."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import h5py
import numpy as np
import xarray as xr

from eddycast.io.formats.hdf5 import Hdf5, text_of
from eddycast.io.metadata import with_metadata, with_skipped


def open_well(file: Hdf5) -> xr.Dataset | None:
    root = file.root
    if "dimensions/time" not in root or "n_spatial_dims" not in root.attrs:
        return None
    if "spatial_dims" not in root["dimensions"].attrs:
        return None
    space = _texts(root["dimensions"].attrs["spatial_dims"])
    periodic = {
        dim
        for boundary in root.get("boundary_conditions", {}).values()
        if text_of(boundary.attrs["bc_type"]).lower() == "periodic"
        for dim in _texts(boundary.attrs["associated_dims"])
    }
    coords = {dim: _axis(dim, root["dimensions"][dim][()], dim in periodic) for dim in space}
    times = root["dimensions/time"][()]
    coords["time" if times.ndim == 1 else "valid_time"] = xr.Variable(
        ("sample", "time")[-times.ndim :], times
    )
    fields = dict(_fields(file, space))
    scalars = {
        name: xr.Variable(("sample",) * (array.size > 1), np.squeeze(array[()]))
        for name, array in root.get("scalars", {}).items()
        if array.size == 1 or "time" not in _leading(array)
    }
    used = [
        *(path for path in file.arrays() if path.startswith(("dimensions/", "boundary_cond"))),
        *(f"t{order}_fields/{name}" for order in range(3) for name in _names(root, order)),
        *(f"scalars/{name}" for name in scalars),
    ]
    timed = {
        f"scalars/{x}": "it varies in time" for x in root.get("scalars", ()) if x not in scalars
    }
    dataset = xr.Dataset(fields | scalars, coords, {"parameters": ", ".join(scalars)})
    return with_metadata(
        with_skipped(dataset, file.skipped(used) | timed),
        format="The Well",
        fields=[name for name, field in fields.items() if "time" in field.dims],
        static=[name for name, field in fields.items() if "time" not in field.dims],
    )


def _fields(file: Hdf5, space: Sequence[str]) -> Iterator[tuple[str, xr.Variable]]:
    """Yield scalars, vectors and tensors, in the order that the file declares."""
    for order in range(3):
        group = file.root.get(f"t{order}_fields", {})
        for name in _names(file.root, order):
            array, leading = group[name], _leading(group[name])
            varies = np.broadcast_to(array.attrs.get("dim_varying", True), len(space))
            # An axis along which a field is constant has length one, or is left out.
            complete = array.ndim == len(leading) + len(space) + order
            stored = list(space if complete else itertools.compress(space, varies))
            components = ["row", "column"][:order]
            variable = file.variable(array, [*leading, *stored, *components])
            variable.attrs = {k: v for k, v in variable.attrs.items() if k == "units"}
            variable = variable.isel({dim: 0 for dim in stored if not varies[space.index(dim)]})
            for index in np.ndindex(*array.shape[array.ndim - order :]):
                suffix = "_" * bool(order) + "".join(space[i] for i in index)
                yield name + suffix, variable.isel(dict(zip(components, index, strict=True)))


def _names(root: h5py.Group, order: int) -> list[str]:
    group = root.get(f"t{order}_fields")
    return _texts(group.attrs.get("field_names", list(group))) if group else []


def _leading(array: h5py.Dataset) -> list[str]:
    return [dim for dim in ("sample", "time") if array.attrs.get(f"{dim}_varying", True)]


def _axis(dim: str, values: np.ndarray, periodic: bool) -> xr.Variable:
    points = values[0] if values.ndim > 1 else values
    period = abs(float(points[-1] - points[0])) * len(points) / max(1, len(points) - 1)
    return xr.Variable(dim, points, {"period": period} if periodic else {})


def _texts(values: Any) -> list[str]:
    return [str(text_of(value)) for value in np.ravel(values)]
