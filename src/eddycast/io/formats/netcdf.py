"""Open NetCDF files of every kind."""

import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import xarray as xr
from xarray.backends import CachingFileManager, H5NetCDFStore, NetCDF4DataStore

from eddycast.io.formats import cf, groups
from eddycast.io.formats.hdf5 import Hdf5

# Each variable of each open file has a cache of its own.
CHUNK_CACHE_BYTES = 2**23
# HDF5's own filters, from deflate to scale-offset, and the one that h5py adds.
BUILT_IN, LZF = set(range(1, 7)), 32000


def open_netcdf(path: Path, group: str = "", file: Hdf5 | None = None) -> dict[str, xr.Dataset]:
    """`file` is the same file as HDF5, unless it has a classic format."""
    import h5netcdf
    import netCDF4

    name = str(path.absolute())
    store: Any = NetCDF4DataStore
    manager: CachingFileManager
    filters, has_text = (file.filters, file.has_text) if file else (set(), False)
    # netCDF4 crashes on text variables in a file that is open twice, as in a user's session.
    # h5netcdf does not, and a mapped copy counts as another file.
    if LZF in filters or (has_text and filters <= BUILT_IN):
        manager = CachingFileManager(
            h5netcdf.File, name, mode="r", kwargs={"decode_vlen_strings": True}
        )
        store = H5NetCDFStore
    else:
        manager = CachingFileManager(_open, name, has_text, mode="r")
    # Bytes have no value to spare: 255 is white in a picture.
    unwritten = {code: fill for code, fill in netCDF4.default_fillvals.items() if code[1] != "1"}
    tree = {
        place: cf.decoded(store(manager, group=place, mode="r"), unwritten)
        for place in list(_paths(manager.acquire()))
    }
    return groups.datasets_in(tree, group)


def open_gzipped(path: Path) -> xr.Dataset:
    """SciPy unpacks a NetCDF-3 file as it opens it."""
    return cf.decoded(xr.open_dataset(path, engine="scipy", decode_cf=False))


def _open(path: str, mapped: bool, mode: Any) -> Any:
    import netCDF4

    usual = netCDF4.get_chunk_cache()
    netCDF4.set_chunk_cache(CHUNK_CACHE_BYTES)
    try:
        if not mapped:
            return netCDF4.Dataset(path, mode)
        with open(path, "rb") as file:
            return netCDF4.Dataset(
                path, memory=mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            )
    finally:
        netCDF4.set_chunk_cache(*usual)


def _paths(group: Any, path: str = "") -> Iterator[str]:
    yield path or "/"
    for name, child in group.groups.items():
        yield from _paths(child, f"{path}/{name}")
