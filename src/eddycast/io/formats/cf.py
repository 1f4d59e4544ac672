"""Decode missing and packed values, as the CF conventions and netCDF4 define them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import AbstractDataStore

from eddycast.io.formats.lazy import lazy_variable

FILLS = ("_FillValue", "missing_value")
RANGES = ("valid_range", "valid_min", "valid_max")
PACKING = ("scale_factor", "add_offset")
ATTRIBUTES = (*FILLS, *RANGES, *PACKING, "_Unsigned")
# What programs write for "no value" without saying so, with either sign.
SENTINELS = np.array(
    [
        *(9.99e8, 1e15, 1e20, 9.99e20, 9.999e20, 1e30, 1e31, 1e32, 1e33, 9e33, 9.99e33, 1e34),
        *(1e35, 1e36, 9.9e36, 9.969e36, 9.9692e36, 9.96921e36, 9.97e36, 1e37, 1e38, 1.70141e38),
        *(3.4e38, 3.402823e38, np.finfo(np.float32).max),
    ],
    np.float32,
)
SENTINEL_GAP = 1000
# Integers this few are read at once, so that labels stay integers if none is missing.
FEW = 4096


def decoded(
    stored: xr.Dataset | AbstractDataStore, unwritten: Mapping[str, Any] | None = None
) -> xr.Dataset:
    """Decode the stored values, and leave times as numbers.

    `unwritten` gives the value of a cell that was never written, by a type's code such as `f4`.
    """
    dataset = xr.decode_cf(stored, mask_and_scale=False, decode_times=False, decode_timedelta=False)
    variables = {}
    for name, variable in dataset.variables.items():
        if name in dataset.coords:  # a longitude past its stated range is still a longitude
            variable = variable.to_base_variable()
            variable.attrs = {k: x for k, x in variable.attrs.items() if k not in RANGES}
        variables[name] = unpacked(variable, (unwritten or {}).get(variable.dtype.str[1:]))
    coords = {name: variables.pop(name) for name in dataset.coords}
    return xr.Dataset(variables, coords, dataset.attrs)


def unpacked(variable: xr.Variable, unwritten: float | None = None) -> xr.Variable:
    """Convert to physical units and NaN, and drop the attributes that said how."""
    attrs, encoding = variable.attrs, variable.encoding
    if "missing_value" in encoding and not encoding.keys() & PACKING:
        # xarray overlooks one of another type than the variable's.
        attrs = {"missing_value": encoding["missing_value"], **attrs}
    if variable.dtype.kind not in "iuf" or (unwritten is None and not attrs.keys() & ATTRIBUTES):
        return variable
    stored = variable.dtype.newbyteorder("=")
    is_unsigned = stored.kind == "i" and str(attrs.get("_Unsigned")).lower() == "true"
    meant = np.dtype(f"u{stored.itemsize}") if is_unsigned else stored
    default = () if "_FillValue" in attrs else _numbers(unwritten)
    declared = [x for key in FILLS for x in _numbers(attrs.get(key))]
    fills = [x for fill in (*declared, *default) for x in _as_stored(fill, stored, meant)]
    scale, offset = _packing(attrs)
    low, high = _valid_range(variable, stored, meant)
    factors = [x for key in PACKING for x in _numbers(attrs.get(key))]
    dtype = np.result_type(np.float32, meant, *factors)

    def missing(values: np.ndarray) -> np.ndarray:
        found = np.isin(values, fills)
        return found | (values < low) | (values > high) if low > -np.inf or high < np.inf else found

    def convert(values: np.ndarray) -> np.ndarray:
        values = values.astype(meant, copy=False)
        result = np.where(missing(values), dtype.type(np.nan), values.astype(dtype, copy=False))
        return result * dtype.type(scale) + dtype.type(offset) if factors else result

    kept = {key: value for key, value in attrs.items() if key not in ATTRIBUTES}
    dims, shape = variable.dims, variable.shape
    if stored.kind in "iu" and not factors and (variable.size <= FEW or variable.ndim < 2):
        values = variable.values.astype(meant)
        return xr.Variable(dims, convert(values) if missing(values).any() else values, kept)
    return lazy_variable(
        dims, shape, dtype, lambda i: convert(variable[i].values), kept, outer=True
    )


def blank_sentinels(frames: np.ndarray, space_axes: int) -> None:
    """Put NaN for infinities and sentinels. One among values of its own size is data."""
    size = np.abs(frames)
    if not (size >= SENTINELS.min()).any():
        return
    with np.errstate(over="ignore"):
        suspect = np.isin(size.astype(np.float32), SENTINELS)
    suspect |= size >= np.finfo(np.float64).max
    space = tuple(range(frames.ndim - space_axes, frames.ndim))
    rest = np.max(size, space, where=~suspect & ~np.isnan(size), initial=0, keepdims=True)
    frames[suspect & (size / SENTINEL_GAP > rest)] = np.nan


def _numbers(value: Any) -> np.ndarray:
    """Return the numbers in an attribute. Some programs write them as text."""
    found = np.ravel(value if value is not None else [])
    try:
        return found if found.dtype.kind in "iuf" else found.astype(np.float64)
    except (TypeError, ValueError):
        return np.empty(0)


def _packing(attrs: Mapping[Any, Any]) -> tuple[float, float]:
    scale, offset = (_numbers(attrs.get(key)) for key in PACKING)
    return float(scale[0]) if scale.size else 1.0, float(offset[0]) if offset.size else 0.0


def _as_stored(value: Any, stored: np.dtype, meant: np.dtype) -> list[Any]:
    """Return an attribute's value in the variable's type, if that can hold it."""
    with np.errstate(over="ignore", invalid="ignore"):
        cast = np.asarray(value).astype(meant)
        fits = value in (cast, cast.astype(stored)) or (meant.kind == "f" and np.isfinite(cast))
    return [cast[()]] if fits else []


def _valid_range(variable: xr.Variable, stored: np.dtype, meant: np.dtype) -> tuple[Any, Any]:
    """Return the range in the units of the variable's values, whether unpacked or not."""
    attrs = variable.attrs
    ends = list(_numbers(attrs.get("valid_range")))
    if len(ends) != 2:
        ends = [next(iter(_numbers(attrs.get(key))), None) for key in RANGES[1:]]
    given = [end for end in ends if end is not None]
    low, high = (
        default if end is None else next(iter(_as_stored(end, stored, meant)), end)
        for end, default in zip(ends, (-np.inf, np.inf), strict=True)
    )
    is_packed = bool(attrs.keys() & PACKING)
    packing = attrs if is_packed else variable.encoding
    on_disk = meant if is_packed else np.dtype(packing.get("dtype", meant))
    scale, offset = _packing(packing)
    if not given or not packing.keys() & PACKING or not scale or low > high:
        return (low, high) if low <= high else (-np.inf, np.inf)
    # CF asks for a range of packed values. NCEP and others give physical ones, as floats.
    is_physical = on_disk.kind in "iu" and all(end.dtype.kind == "f" for end in given)
    if is_physical and all(float(end).is_integer() for end in given):
        is_physical = all(abs((end - offset) / scale) <= 256**on_disk.itemsize for end in given)
    if is_physical != is_packed:
        return low, high
    slack = 0.5 if on_disk.kind in "iu" else 0  # half a step, against rounding
    if is_packed:
        low, high = sorted((float(end) - offset) / scale for end in (low, high))
        return low - slack, high + slack
    low, high = sorted(x * scale + offset for x in (float(low) - slack, float(high) + slack))
    return low, high
