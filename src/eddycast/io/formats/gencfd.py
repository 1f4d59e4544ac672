"""Recognise the NetCDF layouts of GenCFD's training data and reference ensembles."""

from collections.abc import Sequence

import xarray as xr

from eddycast.io.formats.positional import first_field, with_channels, with_roles
from eddycast.io.metadata import with_metadata, with_skipped

GAS = ("rho", "mx", "my", "E")
NOZZLE = {"injection_velocity", "mask"}
MOST_CHANNELS = 6


def as_gencfd(dataset: xr.Dataset, dims: Sequence[str] | None) -> xr.Dataset | None:
    """Name the axes and channels, if the layout fits. The space axes in `dims` replace its own."""
    first, names = first_field(dataset), set(map(str, dataset.data_vars))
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
    named = with_roles(dataset[list(order)], first, [*runs, "time", *inner], dims)
    if named is None or "channel" not in inner:
        return named and with_metadata(named, format="GenCFD", settled=True)
    channels = GAS if named.sizes["channel"] >= len(GAS) else ("ux", "uy")
    unused = range(len(channels), named.sizes["channel"])
    skipped = {f"data_{index}": "GenCFD does not use this channel" for index in unused}
    if len(runs) == 2:  # a reference ensemble's outcome is its last frame
        named = named.isel(time=slice(None, None, max(1, named.sizes["time"] - 1)))
    return with_skipped(with_channels(named, "data", channels, "GenCFD"), skipped)
