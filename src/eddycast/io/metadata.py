"""Carry what a format knows about a dataset, beyond its variables, in one attribute."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from eddycast.core.options import split_commas

ATTRIBUTE = "eddycast_metadata"
STORED = {key: f"eddycast_{key}" for key in ("fields", "inputs", "static", "forcing", "settled")}
"""`open` hands these on, each as an attribute that lists variables."""


def with_metadata(dataset: xr.Dataset, **metadata: Any) -> xr.Dataset:
    """Record what the format knows.

    `format` names the format, and `fields`, `inputs` and `static` are defaults. With `settled`,
    the dimensions need no `--dims`.
    """
    return dataset.assign_attrs({ATTRIBUTE: _metadata(dataset) | metadata})


def with_skipped(dataset: xr.Dataset, reasons: Mapping[str, str]) -> xr.Dataset:
    """Add to the record of what a reader has left out and why, which `inspect` shows."""
    earlier = metadata_of(dataset, "skipped") or {}
    return with_metadata(dataset, skipped=earlier | dict(reasons)) if reasons else dataset


def metadata_of(dataset: xr.Dataset, key: str) -> Any:
    metadata = _metadata(dataset)
    if key in metadata or STORED.get(key) not in dataset.attrs:
        return metadata.get(key)
    return [name for name in split_commas(str(dataset.attrs[STORED[key]])) if name in dataset]


def _metadata(dataset: xr.Dataset) -> dict[str, Any]:
    found = dataset.attrs.get(ATTRIBUTE)
    return found if isinstance(found, dict) else {}


def plain_attributes(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    """Keep the attributes that NetCDF can store."""

    def fits(value: Any) -> bool:
        is_array = isinstance(value, int | float | np.number | np.ndarray) and np.ndim(value) <= 1
        return isinstance(value, str) or (is_array and np.asarray(value).dtype.kind in "iuf")

    public = {str(k): x for k, x in attrs.items() if not str(k).startswith("_")}
    return {k: x for k, x in public.items() if k not in ("coordinates", "bounds") and fits(x)}
