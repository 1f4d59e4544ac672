"""Arrays to xarray datasets and NetCDF-4 files."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import h5netcdf
import numpy as np
import xarray as xr

from eddycast.core.files import PathLike, replacing
from eddycast.core.layout import Layout


def frame_of(layout: Layout) -> xr.Dataset:
    """A dataset with the layout's coordinates and declarations, and no fields yet."""
    coords = {
        axis.name: (axis.name, np.array(axis.values), axis.attrs)
        for axis in layout.axes
        if axis.values is not None
    }
    lists = {
        "symmetries": layout.symmetries,
        "symmetry_fields": layout.names if layout.symmetries else (),
        "conserved": layout.conserved,
        "divergence_free": layout.divergence_free,
        "constraint_shape": layout.shape if layout.conserved or layout.divergence_free else (),
    }
    attrs = {key: ", ".join(map(str, items)) for key, items in lists.items() if items}
    return xr.Dataset(coords=coords, attrs=attrs)


def with_fields(
    frame: xr.Dataset, layout: Layout, run_dims: Iterable[str], values: np.ndarray
) -> xr.Dataset:
    """One variable per field, from `values` of shape `(*run_dims, time, channel, *space)`."""
    dims = (*run_dims, "time", *layout.dims)
    channels = zip(layout.fields, np.moveaxis(values, -1 - len(layout.dims), 0), strict=True)
    return frame.assign({field.name: (dims, channel, field.attrs) for field, channel in channels})


def write(dataset: xr.Dataset, path: PathLike) -> None:
    with replacing(path) as draft:
        dataset.to_netcdf(draft, engine="h5netcdf")


def write_runs(
    path: Path,
    frame: xr.Dataset,
    layout: Layout,
    sizes: Mapping[str, int],
    runs: Iterable[np.ndarray],
) -> None:
    """What `with_fields` holds, written one run `(time, channel, *space)` at a time."""
    extra = " ".join(str(name) for name in frame.coords if name not in frame.dims)
    frame.reset_coords().to_netcdf(path, engine="h5netcdf")
    dims = (*sizes, "time", *layout.dims)
    with h5netcdf.File(path, "a") as file:
        file.dimensions.update({dim: n for dim, n in sizes.items() if dim not in frame.dims})
        variables = [file.create_variable(field.name, dims, "f4") for field in layout.fields]
        for field, variable in zip(layout.fields, variables, strict=True):
            variable.attrs.update(field.attrs | ({"coordinates": extra} if extra else {}))
        for index, run in zip(np.ndindex(*sizes.values()), runs, strict=True):
            for channel, variable in enumerate(variables):
                variable[index] = run[:, channel]
