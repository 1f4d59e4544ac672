"""Open a path in any format as xarray datasets, whose fields stay on disk until they are read."""

import os
import re
from collections.abc import Callable
from pathlib import Path

import h5py
import xarray as xr

from eddycast.core.errors import InputError
from eddycast.core.files import is_zarr
from eddycast.core.read_options import ReadOptions
from eddycast.io.formats import arrays, grib, hdf5, images, meshes, netcdf, stores
from eddycast.io.formats.headers import require_whole_classic
from eddycast.io.formats.pdebench import open_pdebench
from eddycast.io.formats.positional import as_gencfd, as_poseidon
from eddycast.io.formats.well import open_well
from eddycast.io.metadata import metadata_of, with_skipped

BY_SUFFIX: dict[str, Callable[[Path], xr.Dataset]] = {
    ".npy": arrays.open_npy,
    ".npz": arrays.open_npz,
    ".gz": netcdf.open_gzipped,
    **dict.fromkeys(grib.SUFFIXES, grib.open_grib),
}
SUFFIXES = (
    *(".nc", ".nc4", ".cdf", ".h5", ".hdf5", ".hdf", ".npy", ".npz", ".mat"),
    *grib.SUFFIXES,
    *meshes.MESH_SUFFIXES,
)
SIGNATURES = {
    "classic": re.compile(rb"CDF[\x01\x02\x05]"),
    "hdf5": re.compile(rb"\x89HDF\r\n"),
    "hdf4": re.compile(rb"\x0e\x03\x13\x01"),
    # A bulletin's heading may come first.
    "grib": re.compile(rb"[\x01\r\n -~]*GRIB...[\x01\x02]", re.DOTALL),
}
LEFTOVER = re.compile(r"(~|\.(bak|backup|old|orig|save|te?mp|part|partial|crdownload))$", re.I)
"""The name of a copy or an unfinished file ends like this."""


def is_data(file: Path) -> bool:
    """Say whether a folder stands for this file, by its suffix or else by its first bytes."""
    if file.suffix.lower() in SUFFIXES:
        return True
    if images.is_picture(file) or LEFTOVER.search(file.name) or not os.access(file, os.R_OK):
        return False
    return _signature(file) is not None


def split_group(path: Path) -> tuple[Path, str]:
    """Split a path such as `a.nc/ocean` into the file and its group. Most paths name no group."""
    file = next((x for x in (path, *path.parents) if os.path.exists(x)), path)
    is_inside = file != path and file.is_file() and h5py.is_hdf5(file)
    return (file, path.relative_to(file).as_posix()) if is_inside else (path, "")


def open_path(path: Path, options: ReadOptions) -> dict[str, xr.Dataset]:
    """Return a file's datasets, by the group that holds each. Most files hold one, under ''."""
    path, group = split_group(path)
    suffix = path.suffix.lower()
    if is_zarr(path):
        return stores.open_zarr(path)
    if path.is_dir() or suffix in meshes.MESH_SUFFIXES:
        return {"": meshes.open_mesh(path, options.grid)}
    signature = _signature(path)
    if h5py.is_hdf5(path):
        file = hdf5.Hdf5(path, group, options.dims)
        if file.is_netcdf:
            file.close()
            found = netcdf.open_netcdf(path, group, file)
        else:
            for open_layout in (open_well, open_pdebench):
                if (dataset := open_layout(file)) is not None:
                    return {"": dataset}
            found = hdf5.open_plain(file)
    elif signature == "classic":
        require_whole_classic(path)
        found = netcdf.open_netcdf(path)
    elif signature == "grib":
        return {"": grib.open_grib(path)}
    elif signature == "hdf4":
        raise InputError("it is an HDF4 file; convert it with h4tonccf or h4toh5")
    elif images.is_batch(path):
        return {"": images.open_batch(path)}
    elif suffix == ".mat":
        return {"": arrays.open_mat(path, options.dims)}
    elif suffix in BY_SUFFIX:
        return {"": BY_SUFFIX[suffix](path)}
    else:
        raise ValueError("no reader knows the file")
    for name, stored in found.items():
        if known := as_gencfd(stored, options.dims) or as_poseidon(stored, options.dims, path):
            found[name] = with_skipped(known, metadata_of(stored, "skipped") or {})
    return found


def _signature(path: Path) -> str | None:
    with path.open("rb") as file:
        start = file.read(128)
    return next((name for name, pattern in SIGNATURES.items() if pattern.match(start)), None)
