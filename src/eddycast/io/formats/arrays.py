"""Open NumPy and MATLAB files."""

import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from eddycast.core.limits import require_memory
from eddycast.io.formats.lazy import lazy_variable, unnamed
from eddycast.io.metadata import with_skipped

NAMELESS = "field"
"""The variable has this name where a file holds one array and no name."""


def from_arrays(arrays: Mapping[str, Any]) -> xr.Dataset:
    """Anything that is not real numbers is left out."""
    found = {name: np.asarray(array) for name, array in arrays.items()}
    skipped = {name: reason for name, x in found.items() if (reason := not_real(x.dtype))}
    real = {name: (unnamed(x.shape), x) for name, x in found.items() if name not in skipped}
    return with_skipped(xr.Dataset(real), skipped)


def not_real(dtype: np.dtype) -> str | None:
    """Say why values of this type cannot be a field, if they cannot."""
    if dtype.kind in "biuf":
        return None
    if dtype.kind == "c":
        return "it holds complex numbers"
    return "it holds text" if dtype.kind in "SUT" else "it is not an array of numbers"


def open_npy(path: Path) -> xr.Dataset:
    def mapped() -> np.ndarray:
        return np.load(path, mmap_mode="r", allow_pickle=False)

    shape, dtype = mapped().shape, mapped().dtype
    # Mapping the file anew for each read keeps its pages out of this process's memory.
    variable = lazy_variable(unnamed(shape), shape, dtype, lambda key: np.array(mapped()[key]))
    return xr.Dataset({NAMELESS: variable})


def open_npz(path: Path) -> xr.Dataset:
    with zipfile.ZipFile(path) as archive:
        size = sum(entry.file_size for entry in archive.infolist())
    require_memory(size, "unpacking it", "save it as .npy, HDF5 or NetCDF, which stream")
    with np.load(path, allow_pickle=False) as arrays:
        return from_arrays(arrays)


def open_mat(path: Path, dims: Sequence[str] | None) -> xr.Dataset:
    """Open one of MATLAB's formats before 7.3."""
    from scipy.io import loadmat, whosmat

    size = 8 * sum(np.prod(shape, dtype=float) for _, shape, _ in whosmat(path))
    require_memory(size, "unpacking it", "save it with -v7.3, which streams")
    found = short_names(dict(_struct_fields(loadmat(path))))
    arrays = {name: np.asarray(x) for name, x in found.items()}
    return from_arrays({k: x.squeeze(idle_axes(x.shape, dims)) for k, x in arrays.items()})


def idle_axes(shape: Sequence[int], dims: Sequence[str] | None) -> tuple[int, ...]:
    """Return a MATLAB array's axes of length one, unless `--dims` names them. A number has two."""
    if len(shape) > 2 and len(shape) == len(dims or ()):
        return ()
    return tuple(axis for axis, size in enumerate(shape) if size == 1)


def short_names(items: Mapping[str, Any]) -> dict[str, Any]:
    """Shorten a key such as `tasks/v` to its last part, or where that recurs to `tasks_v`."""
    counts = Counter(path.rpartition("/")[2] for path in items)
    return {
        name if counts[name := path.rpartition("/")[2]] == 1 else path.replace("/", "_"): item
        for path, item in items.items()
    }


def _struct_fields(struct: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in struct.items():
        if name.startswith("_"):
            continue
        if value.dtype.names and value.size == 1 and value.dtype.hasobject:
            fields = {key: value[key].item() for key in value.dtype.names}
            yield from _struct_fields(fields, f"{prefix}{name}/")
        else:
            yield prefix + name, value
