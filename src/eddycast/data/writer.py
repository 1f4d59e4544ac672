"""Arrays to xarray datasets and NetCDF-4 files."""

import numpy as np
import xarray as xr

from eddycast.core.files import PathLike, replacing
from eddycast.core.layout import Layout


def to_dataset(values: np.ndarray, run_dims: tuple[str, ...], layout: Layout) -> xr.Dataset:
    """One variable per field, from `values` of shape `(*run_dims, time, channel, *space)`."""
    dims = (*run_dims, "time", *layout.dims)
    channels = np.moveaxis(values, len(run_dims) + 1, 0)
    dataset = xr.Dataset(
        {
            field.name: (dims, channel, field.attrs)
            for field, channel in zip(layout.fields, channels, strict=True)
        },
        {
            axis.name: (axis.name, np.array(axis.values), axis.attrs)
            for axis in layout.axes
            if axis.values is not None
        },
    )
    if layout.symmetries:
        dataset.attrs["symmetries"] = ", ".join(map(str, layout.symmetries))
        dataset.attrs["symmetry_fields"] = ", ".join(layout.names)
    return dataset


def write(dataset: xr.Dataset, path: PathLike) -> None:
    with replacing(path) as draft:
        dataset.to_netcdf(draft, engine="h5netcdf")
