"""The record of what a reader leaves out, which `inspect` shows."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from eddycast.io.hints import with_hints


def with_skipped(dataset: xr.Dataset, reasons: Mapping[str, str]) -> xr.Dataset:
    """A dataset from which nothing is left out gains no hint."""
    return with_hints(dataset, skipped=reasons) if reasons else dataset


def not_real(dtype: np.dtype) -> str | None:
    """Why values of this type cannot be a field, if they cannot."""
    if dtype.kind in "biuf":
        return None
    if dtype.kind == "c":
        return "it holds complex numbers"
    return "it holds text" if dtype.kind in "SUT" else "it is not an array of numbers"
