"""What a format knows about a dataset beyond its variables, carried in one attribute."""

from typing import Any

import xarray as xr

ATTRIBUTE = "eddycast_hints"


def with_hints(dataset: xr.Dataset, **hints: Any) -> xr.Dataset:
    """`format` names it; `fields`, `inputs` and `static` are defaults.

    With `settled`, its dimensions need no `--dims`. `skipped` adds to what was left out, and why.
    """
    if "skipped" in hints:
        hints["skipped"] = (hint(dataset, "skipped") or {}) | dict(hints["skipped"])
    return dataset.assign_attrs({ATTRIBUTE: _hints(dataset) | hints})


def hint(dataset: xr.Dataset, key: str) -> Any:
    return _hints(dataset).get(key)


def _hints(dataset: xr.Dataset) -> dict[str, Any]:
    found = dataset.attrs.get(ATTRIBUTE)
    return found if isinstance(found, dict) else {}
