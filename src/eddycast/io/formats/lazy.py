"""Make variables that read only the part that is asked for."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

Key = tuple[Any, ...]
UNNAMED = "unnamed_"


class _Lazy(BackendArray):
    def __init__(
        self, shape: Sequence[int], dtype: Any, read: Callable[[Key], Any], outer: bool
    ) -> None:
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self._read = lambda key: np.asarray(read(key), dtype)
        self._support = indexing.IndexingSupport["OUTER" if outer else "BASIC"]

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, self._support, self._read)


def lazy_variable(
    dims: Sequence[Hashable],
    shape: Sequence[int],
    dtype: Any,
    read: Callable[[Key], Any],
    attrs: Mapping[str, Any] | None = None,
    outer: bool = False,
) -> xr.Variable:
    """`read` gets an integer or a rising slice for each axis, or with `outer` rising integers."""
    return xr.Variable(dims, indexing.LazilyIndexedArray(_Lazy(shape, dtype, read, outer)), attrs)


def unnamed(shape: Sequence[int]) -> list[str]:
    """Return stand-ins for the dimensions of an array that names none."""
    return [f"{UNNAMED}{axis}_{size}" for axis, size in enumerate(shape)]


def joined(parts: Sequence[xr.Variable], dim: str) -> xr.Variable:
    """Concatenate the `parts` lazily along `dim`, which becomes the first dimension."""
    rest = [name for name in parts[0].dims if name != dim]
    edges = np.cumsum([0, *(part.sizes.get(dim, 1) for part in parts)])
    shape = [int(edges[-1]), *(parts[0].sizes[name] for name in rest)]
    dtype = np.result_type(*(part.dtype for part in parts))

    def read(key: Key) -> np.ndarray:
        wanted = picked(shape[0], key[0])
        owners = np.searchsorted(edges, wanted, side="right") - 1
        inner = np.broadcast_to(0, shape[1:])[key[1:]].shape
        values = np.empty((len(wanted), *inner), dtype)
        for owner in np.unique(owners):
            part, local = parts[owner], wanted[owners == owner] - edges[owner]
            choice = dict(zip(rest, key[1:], strict=True)) | {dim: as_slice(local)}
            piece = part.isel(choice, missing_dims="ignore").compute()
            values[owners == owner] = piece.transpose(dim, *rest, missing_dims="ignore").values
        return values if isinstance(key[0], slice) else values[0]

    result = lazy_variable([dim, *rest], shape, dtype, read, parts[0].attrs)
    # The packing says in which units a valid range is given.
    packing = parts[0].encoding.keys() & {"scale_factor", "add_offset", "dtype"}
    if parts[0].attrs.keys() & {"valid_range", "valid_min", "valid_max"}:
        result.encoding = {key: parts[0].encoding[key] for key in packing}
    return result


def picked(count: int, index: int | slice | np.ndarray) -> np.ndarray:
    """Return what `index` picks among `count`, in a time that does not grow with `count`."""
    if isinstance(index, slice):
        return np.arange(*index.indices(count))
    return np.atleast_1d(np.where(np.less(index, 0), np.add(index, count), index))


def as_slice(indices: np.ndarray) -> slice | np.ndarray:
    """Return a slice if the `indices` are consecutive, since files read those fastest."""
    consecutive = len(indices) and (np.diff(indices) == 1).all()
    return slice(int(indices[0]), int(indices[-1]) + 1) if consecutive else indices
