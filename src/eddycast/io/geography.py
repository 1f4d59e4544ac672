"""Find where a dataset lies on the Earth: its cells' areas and its coordinates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from eddycast.core.areas import band_areas, curvilinear_areas
from eddycast.core.errors import InputError
from eddycast.core.layout import Areas, Layout
from eddycast.io.axes import LEAD_NAMES, RUN_NAMES, is_dated, is_time, standard_name

NORTH = {"degrees_north", "degree_north", "degrees_N", "degree_N", "degreesN", "degreeN"}
EAST = {"degrees_east", "degree_east", "degrees_E", "degree_E", "degreesE", "degreeE"}
LATITUDE_NAMES = {"lat", "latitude", "rlat", "grid_latitude", "xlat", "nav_lat", "lat_rho"}
LONGITUDE_NAMES = {"lon", "longitude", "xlong", "nav_lon", "lon_rho"}
REFERRING = ("grid_mapping", "cell_measures")
"""These attributes of a field name other variables."""


def is_latitude(name: object, variable: xr.Variable) -> bool:
    return _is_angle(name, variable, NORTH, LATITUDE_NAMES)


def _is_angle(name: object, variable: xr.Variable, units: set[str], names: set[str]) -> bool:
    own = str(variable.attrs.get("units", "degrees"))
    is_named = {str(name).lower(), standard_name(variable)} & names and own.startswith("deg")
    return variable.dtype.kind in "iuf" and bool(own in units or is_named)


def references_of(variable: xr.Variable) -> dict[str, str]:
    """Return its `REFERRING` attributes, which xarray may have moved into the encoding."""
    found = variable.encoding | variable.attrs
    return {key: found[key] for key in REFERRING if isinstance(found.get(key), str)}


def named_in(text: str) -> list[str]:
    """Return the variables that such an attribute names, as in `area: cell_area` or `crs: x y`."""
    words = text.replace(":", ": ").split()
    return [x.rstrip(":") for x in words if x not in ("area:", "volume:")]


def areas_of(dataset: xr.Dataset, layout: Layout) -> Areas | None:
    """Return them from `cell_measures`, or else from the latitude. A flat grid has none."""
    words = str(layout.fields[0].attrs.get("cell_measures", "")).replace(":", " ").split()
    measure = dict(zip(words[::2], words[1::2], strict=False)).get("area")
    found = _on_grid(dataset, measure, layout) if measure in dataset.variables else None
    if found is None:
        found = _from_latitude(dataset, layout)
    elif (found < 0).any() or not (found > 0).any():
        raise InputError(f"its cell areas in {measure} are not positive; mend or drop {measure}")
    if found is None or not (known := np.isfinite(found) & (found > 0)).any():
        return None
    # A cell with no area, as on land, would be left out of every loss and score if it had values.
    found = np.where(known, found, found[known].min())
    return Areas(found / found.mean())


def _from_latitude(dataset: xr.Dataset, layout: Layout) -> np.ndarray | None:
    for place, axis in enumerate(layout.axes):
        is_north = axis.values and is_latitude(axis.name, dataset.variables[axis.name])
        if is_north and np.abs(axis.points).max() <= 90.001:
            return band_areas(axis.points).reshape(-1, *[1] * (len(layout.axes) - 1 - place))
    lat, lon = (
        _map_of(dataset, layout, *x) for x in ((NORTH, LATITUDE_NAMES), (EAST, LONGITUDE_NAMES))
    )
    if lat is None:
        return None
    plane = lat.shape[-2:]
    if lon is None or lat.shape != lon.shape or lat.size != np.prod(plane) or min(plane) < 2:
        return np.cos(np.radians(lat))
    return curvilinear_areas(lat.reshape(plane), lon.reshape(plane))


def _map_of(
    dataset: xr.Dataset, layout: Layout, units: set[str], names: set[str]
) -> np.ndarray | None:
    found = (
        _on_grid(dataset, str(name), layout, pad="reflect")
        for name, x in dataset.variables.items()
        if x.ndim > 1 and name not in layout.names and _is_angle(name, x, units, names)
    )
    return next((x for x in found if x is not None and np.squeeze(x).ndim == 2), None)


def _on_grid(
    dataset: xr.Dataset, name: Any, layout: Layout, pad: Any = "edge"
) -> np.ndarray | None:
    """Return a variable's values, with an axis for each of the grid's, if it lies on the grid."""
    variable = _steady(dataset, dataset.variables[name], [*layout.dims, *layout.staggered])
    if variable is None or not variable.ndim:
        return None
    dims = [layout.staggered.get(str(dim), str(dim)) for dim in variable.dims]
    sizes = dict(zip(layout.dims, layout.shape, strict=True))
    lacks = [(0, sizes[dim] - n) for dim, n in zip(dims, variable.shape, strict=True)]
    values = np.pad(variable.values.astype(np.float64), lacks, pad)
    return xr.Variable(dims, values).set_dims(layout.dims).values


def coordinates_of(dataset: xr.Dataset, layout: Layout) -> dict[str, xr.Variable]:
    """Return what places the fields: coordinates in space, scalars, the projection and areas."""
    space = [*layout.dims, *(axis.name for axis in layout.own_axes)]
    texts = (str(x.attrs.get(key, "")) for x in layout.fields for key in REFERRING)
    referred = [name for text in texts for name in named_in(text) if name in dataset.variables]
    found = {}
    for name in dict.fromkeys([*map(str, dataset.coords), *referred]):
        variable = dataset.variables[name]
        if not set(variable.dims) & set(space) and name not in referred:
            is_label = name.lower() in RUN_NAMES | LEAD_NAMES or is_time(dataset, name)
            if variable.ndim or is_label or is_dated(variable):
                continue
        if (steady := _steady(dataset, variable, space)) is not None:
            attrs = {k: x for k, x in steady.attrs.items() if k not in ("bounds", "coordinates")}
            found[name] = xr.Variable(steady.dims, steady.values, attrs)
    return found


def _steady(dataset: xr.Dataset, variable: xr.Variable, space: Sequence[str]) -> xr.Variable | None:
    """Return it without axes of time and runs, if it ends as it began, as WRF's latitudes do."""
    others = [dim for dim in variable.dims if dim not in space]
    if not all(is_time(dataset, x) or str(x).lower() in RUN_NAMES for x in others):
        return None
    first, last = (variable.to_base_variable().isel(dict.fromkeys(others, i)) for i in (0, -1))
    return first if not others or first.equals(last) else None
