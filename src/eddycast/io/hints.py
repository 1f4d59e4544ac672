"""What a format knows about a dataset beyond its variables, carried in one attribute."""

from collections.abc import Mapping, Sequence
from typing import Any

import xarray as xr

from eddycast.core.options import split_commas

ATTRIBUTE = "eddycast_hints"
STORED = {key: f"eddycast_{key}" for key in ("fields", "inputs", "static", "settled")}
"""The hints that `open` hands on, each as an attribute that lists variables."""


def with_hints(dataset: xr.Dataset, **hints: Any) -> xr.Dataset:
    """`format` names it; `fields`, `inputs` and `static` are defaults.

    With `settled`, its dimensions need no `--dims`. `skipped` adds to what was left out, and why.
    """
    if "skipped" in hints:
        hints["skipped"] = (hint(dataset, "skipped") or {}) | dict(hints["skipped"])
    return dataset.assign_attrs({ATTRIBUTE: _hints(dataset) | hints})


def hint(dataset: xr.Dataset, key: str) -> Any:
    hints = _hints(dataset)
    if key in hints or STORED.get(key) not in dataset.attrs:
        return hints.get(key)
    return [name for name in split_commas(str(dataset.attrs[STORED[key]])) if name in dataset]


def stored_hints(hints: Mapping[str, Sequence[str]]) -> dict[str, str]:
    return {STORED[key]: ", ".join(names) for key, names in hints.items()}


def _hints(dataset: xr.Dataset) -> dict[str, Any]:
    found = dataset.attrs.get(ATTRIBUTE)
    return found if isinstance(found, dict) else {}
