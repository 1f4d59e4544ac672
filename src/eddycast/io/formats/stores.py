"""Open Zarr stores, and the groups and arrays in them."""

import json
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

import xarray as xr

from eddycast.core.errors import InputError
from eddycast.core.files import ZARR_METADATA, is_zarr
from eddycast.io.formats import cf, groups
from eddycast.io.formats.arrays import NAMELESS
from eddycast.io.formats.headers import require_sane_shape
from eddycast.io.formats.lazy import lazy_variable, unnamed


def open_zarr(path: Path) -> dict[str, xr.Dataset]:
    import zarr

    if not _is_group(path):
        _require_no_pickle(path)
        return {"": cf.decoded(xr.Dataset({NAMELESS: _variable(zarr.open_array(path, mode="r"))}))}
    path = path.resolve()
    above = list(takewhile(is_zarr, path.parents))
    root = (above or [path])[-1]
    tree = {f"/{x.relative_to(root).as_posix()}": _group(x) for x in (*above, *_groups(path))}
    return groups.datasets_in(tree, path.relative_to(root).as_posix())


def _groups(path: Path) -> Iterator[Path]:
    yield path
    for child in sorted(path.iterdir()):
        if not child.is_symlink() and _is_group(child):
            yield from _groups(child)


def _group(path: Path) -> xr.Dataset:
    import zarr

    for node in (path, *path.iterdir()):
        _require_no_pickle(node)
    group = zarr.open_group(path, mode="r", use_consolidated=False)
    arrays = dict(sorted(group.arrays()))
    variables = {name: _variable(array) for name, array in arrays.items()}
    if arrays and all(map(_suits_xarray, arrays.values())):
        return cf.decoded(xr.open_zarr(path, chunks=None, consolidated=False, decode_cf=False))
    return cf.decoded(xr.Dataset(variables, attrs=dict(group.attrs)))


def _variable(array: Any) -> xr.Variable:
    require_sane_shape(array.basename or NAMELESS, array.shape)
    attrs = {key: value for key, value in array.attrs.items() if key != "_ARRAY_DIMENSIONS"}
    if array.dtype.kind in "iuf" and array.fill_value not in (None, 0, 1):
        attrs.setdefault("_FillValue", array.fill_value)
    if not array.shape:
        return xr.Variable((), array[...], attrs)
    dims, read = _names(array) or unnamed(array.shape), array.oindex.__getitem__
    return lazy_variable(dims, array.shape, array.dtype, read, attrs, outer=True)


def _names(array: Any) -> list[str]:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    return list(names) if names and all(names) else []


def _suits_xarray(array: Any) -> bool:
    """xarray needs names for the axes, and a float's fill value in its own encoding."""
    is_plain = array.dtype.kind == "f" and isinstance(array.attrs.get("_FillValue"), int | float)
    return bool(_names(array) or not array.shape) and not is_plain


def _is_group(path: Path) -> bool:
    newer = path / "zarr.json"
    if newer.is_file():
        return json.loads(newer.read_bytes())["node_type"] == "group"
    return (path / ".zgroup").is_file()


def _require_no_pickle(node: Path) -> None:
    for file in (node / name for name in ZARR_METADATA):
        if file.is_file() and _names_pickle(json.loads(file.read_bytes())):
            raise InputError("it holds pickled data, which could run code; store plain arrays")


def _names_pickle(metadata: Any) -> bool:
    if isinstance(metadata, list):
        return any(map(_names_pickle, metadata))
    if not isinstance(metadata, dict):
        return False
    codec = str(metadata.get("id", "")) + str(metadata.get("name", ""))
    return "pickle" in codec or _names_pickle([v for k, v in metadata.items() if k != "attributes"])
