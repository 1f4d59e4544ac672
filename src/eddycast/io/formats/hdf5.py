"""Open HDF5 files that are not NetCDF, MATLAB's 7.3 files among them."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr
from xarray.backends import CachingFileManager

from eddycast.core.errors import InputError
from eddycast.io.axes import TIME_NAMES
from eddycast.io.formats import cf
from eddycast.io.formats.arrays import idle_axes, not_real, short_names
from eddycast.io.formats.headers import require_filled, require_sane_shape
from eddycast.io.formats.lazy import lazy_variable, unnamed
from eddycast.io.metadata import with_skipped

BOOKKEEPING = {"CLASS", "NAME", "DIMENSION_LABELS", "DIMENSION_LIST", "REFERENCE_LIST"}
# NetCDF stores a dimension that has no coordinate as a scale with this name.
EMPTY_SCALE = "This is a netCDF dimension"


class Hdf5:
    """The file is opened again when needed, so that thousands can be in use at once."""

    def __init__(self, path: Path, group: str = "", dims: Sequence[str] | None = None) -> None:
        """`dims` is the user's `--dims`."""
        self._manager = CachingFileManager(h5py.File, path.absolute(), mode="r")
        self._group, self._dims = group or "/", dims
        if not isinstance(self._manager.acquire().get(self._group), h5py.Group):
            raise InputError(f"{path.name} has no group {group!r}; check the path")
        arrays = _arrays_in(self.root.file)
        for name, array in arrays.items():
            require_sane_shape(name, array.shape)
            _require_sources(array, path.parent)
        own = [x for x in arrays.values() if not (x.is_virtual or x.external)]
        require_filled(sum(float(x.nbytes) for x in own), path.stat().st_size)
        self.is_netcdf = "_NCProperties" in self.root.file.attrs or any(
            "_Netcdf4Dimid" in array.attrs for array in arrays.values()
        )
        self.filters = {code for array in arrays.values() for code in _filters(array)}
        self.has_text = any(array.dtype.hasobject for array in arrays.values())

    @property
    def root(self) -> h5py.Group:
        return self._manager.acquire()[self._group]

    def close(self) -> None:
        self._manager.close()

    def arrays(self) -> dict[str, h5py.Dataset]:
        """Return the arrays of real numbers, by their paths."""
        return {path: x for path, x in _arrays_in(self.root).items() if not not_real(x.dtype)}

    def skipped(self, used: Collection[str]) -> dict[str, str]:
        """Say why each array is left out whose path is not among those `used`."""
        return {
            path: not_real(x.dtype) or "it is no part of the layout"
            for path, x in _arrays_in(self.root).items()
            if path not in used and path[0] != "#"
        }

    def variable(self, array: h5py.Dataset, dims: Sequence[str] | None = None) -> xr.Variable:
        _require_filters(array)
        path, attrs, manager = array.name, attributes(array), self._manager
        dims = unnamed(array.shape) if dims is None else dims
        if "MATLAB_class" not in attrs:
            return lazy_variable(
                dims, array.shape, array.dtype, lambda key: manager.acquire()[path][key], attrs
            )
        shape = array.shape[::-1]  # MATLAB stores axes in reverse
        lazy = lazy_variable(
            unnamed(shape), shape, array.dtype, lambda key: manager.acquire()[path][key[::-1]].T
        )
        lazy = lazy.isel({lazy.dims[axis]: 0 for axis in idle_axes(shape, self._dims)})
        lazy.dims = tuple(unnamed(lazy.shape))
        return lazy.load() if lazy.ndim == 1 else lazy  # xarray 2025.1 would index it whole


def _arrays_in(root: h5py.Group) -> dict[str, h5py.Dataset]:
    found: dict[object, tuple[str, h5py.Dataset]] = {}

    def collect(path: str, link: object) -> None:
        item = root[path] if isinstance(link, h5py.HardLink) else None
        if item is not None and isinstance(item, h5py.Dataset) and item.shape is not None:
            found.setdefault(item.id, (path, item))

    root.visititems_links(collect)  # `visititems` would read the index of every array's chunks
    return dict(found.values())


def _require_sources(array: h5py.Dataset, folder: Path) -> None:
    """HDF5 reads zeros where a part of a virtual array is lost."""
    for name in {x.file_name for x in array.virtual_sources()} if array.is_virtual else ():
        places = (folder / name, folder / Path(name).name, Path(name))
        if "%" not in name and not any(place.exists() for place in places):
            raise InputError(f"its values are in {name}, which is missing; copy that too")


def _filters(array: h5py.Dataset) -> dict[int, bytes]:
    """Return the names of the array's filters, by their codes."""
    settings = array.id.get_create_plist()
    return {x[0]: x[3] for x in map(settings.get_filter, range(settings.get_nfilters()))}


def _require_filters(array: h5py.Dataset) -> None:
    for code, name in _filters(array).items():
        if not h5py.h5z.filter_avail(code):
            raise InputError(
                f"{array.name} needs the HDF5 filter {name.decode()[:20] or code}; "
                "put the folder of its plugin in HDF5_PLUGIN_PATH"
            )


def text_of(value: Any) -> Any:
    return value.decode() if isinstance(value, bytes) else value


def attributes(item: h5py.HLObject) -> dict[str, Any]:
    """Return the attributes that hold one number or text, or say which values are missing."""
    found = {key: np.ravel(item.attrs[key]) for key in item.attrs if key not in BOOKKEEPING}
    values = {key: text_of(value[0]) for key, value in found.items() if value.size == 1}
    lists = {key: found[key] for key in cf.ATTRIBUTES if key in found}
    return lists | {key: x for key, x in values.items() if isinstance(x, str | np.number)}


def open_plain(file: Hdf5) -> dict[str, xr.Dataset]:
    """Return one dataset, or one for each of a series of groups such as `step_0`, `step_1`."""
    arrays = file.arrays()
    groups: dict[str, dict[str, h5py.Dataset]] = {}
    for path, array in arrays.items():
        numbered = re.match(r"(.*?\d[^/]*)/", path) if not array.is_scale else None
        groups.setdefault(numbered[1] if numbered else "", {})[path] = array
    shared, skipped = groups.pop("", {}), file.skipped(arrays)
    if len(groups) < 2 or len({re.sub(r"[-+.\d]+", "", name) for name in groups}) > 1:
        return {"": with_skipped(_dataset(file, arrays, attributes(file.root)), skipped)}
    common, rest = attributes(file.root), {k.rpartition("/")[2]: x for k, x in skipped.items()}
    return {
        name: with_skipped(_dataset(file, shared | own, common | attributes(file.root[name])), rest)
        for name, own in groups.items()
    }


def _dataset(file: Hdf5, arrays: Mapping[str, h5py.Dataset], attrs: dict[str, Any]) -> xr.Dataset:
    variables, coords = {}, {}
    plain = {path: x for path, x in arrays.items() if not x.is_scale and path[0] != "#"}
    for name, array in short_names(plain).items():
        dims = unnamed(array.shape)
        for index, axis in enumerate(array.dims):
            scale = _scale_of(axis)
            label = axis.label or (scale.name.rpartition("/")[2] if scale is not None else "")
            dims[index] = label or dims[index]
            if scale is None or str(text_of(scale.attrs.get("NAME"))).startswith(EMPTY_SCALE):
                continue
            if scale.shape == (array.shape[index],):
                coords[label] = xr.Variable(label, scale[()], attributes(scale))
        variables[name] = file.variable(array, dims)
    return cf.decoded(xr.Dataset(variables | coords, attrs=attrs))


def _scale_of(axis: Any) -> h5py.Dataset | None:
    """An axis may have several clocks. That of the simulation comes before the others."""
    scales = axis.values()
    clocks = [x for x in scales if x.name.rpartition("/")[2] in TIME_NAMES - {"timestep"}]
    return next(iter(clocks + scales), None)
