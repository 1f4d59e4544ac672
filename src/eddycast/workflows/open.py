"""Data as it will be read, as an xarray dataset."""

from typing import Any

import xarray as xr

from eddycast.core.keywords import with_keywords
from eddycast.data.roles import read_roles
from eddycast.data.to_xarray import as_dataset
from eddycast.io.options import DataOptions
from eddycast.io.reader import Source


@with_keywords(DataOptions)
def open(source: Source, **options: Any) -> xr.Dataset:
    """Open data as `train` would read it. Values stay on disk until they are used.

    Each field is `(run, member, time, *space)`, less the axes that the data lacks, with NaN in
    empty cells. Inputs, static fields and parameters are kept, and other variables are left out.
    Shorter runs end in NaN, and the coordinate `has_frame` then says which frames each run has.

    Args:
        source: The data is a file, folder or glob, a list of them, or an `xarray.Dataset`.
    """
    settings = DataOptions.parse(options)
    return as_dataset(read_roles(source, settings, None), settings)
