"""Recognise the NetCDF layouts of Poseidon's data sets."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from eddycast.io.formats.positional import first_field, holds, with_channels, with_roles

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


def as_poseidon(dataset: xr.Dataset, dims: Sequence[str] | None, path: Path) -> xr.Dataset | None:
    """Name the axes and channels, if the layout fits. The space axes in `dims` replace its own."""
    if (first := first_field(dataset)) is None or len(dataset.data_vars) > 1 or first.ndim != 5:
        return None
    if (name := str(first.name), first.shape[2]) not in POSEIDON:
        return None
    channels, frames, step = POSEIDON[name, first.shape[2]]
    is_named = name == "velocity" and SHEAR_LAYER.search("/".join(path.absolute().parts[-2:]))
    if first.shape[1] != frames and not is_named:
        return None
    is_swapped = is_named or (name == "velocity" and len(first) == SHEAR_LAYER_RUNS)
    swapped = ["sample", "time", "channel", "y", "x"] if is_swapped else None
    named = with_roles(dataset, first, ["sample", "time", "channel", "x", "y"], dims or swapped)
    times = step * np.arange(first.shape[1])
    if named is None or ("time" in named.coords and not holds(named["time"], times)):
        return None
    return with_channels(named, name, channels, "Poseidon").assign_coords(time=times)
