"""Check that files cover one domain, by their two-dimensional latitudes and longitudes."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from eddycast.core.errors import InputError
from eddycast.io.axes import RUN_NAMES, named, standard_name
from eddycast.io.concat import Shard
from eddycast.io.geography import EAST, LATITUDE_NAMES, LONGITUDE_NAMES, NORTH

NAMES, UNITS = LATITUDE_NAMES | LONGITUDE_NAMES, NORTH | EAST


def require_one_domain(shards: Sequence[Shard]) -> None:
    """Nests of one size have the same axes, and differ only in these coordinates."""
    seen: dict[object, tuple[Shard, xr.Variable]] = {}
    for shard in shards:
        for name, variable in shard.dataset.variables.items():
            if not _is_position(str(name), variable) or name in shard.fields:
                continue
            leading = [shard.time_dim, *named(variable.dims, RUN_NAMES)]
            sizes = {dim: size for dim, size in variable.sizes.items() if dim not in leading}
            if len(sizes) != 2:
                continue
            # Nine points tell grids apart, and keep a folder of large files quick to open.
            picks = {dim: slice(0, None, max(1, (n - 1) // 2)) for dim, n in sizes.items()}
            theirs = variable.isel(dict.fromkeys(variable.dims, 0) | picks).compute().astype(float)
            first, ours = seen.setdefault((name, frozenset(sizes.items())), (shard, theirs))
            cell = _apart(ours, ours[0, 0]) / min(sizes.values())
            # The variables of one run may be staggered, as NEMO's are.
            share = 0.01 if first.fields & shard.fields else 1.0
            if _apart(ours, theirs) > share * cell + 1e-4:
                raise InputError(
                    f"{first.name}: {shard.name} lies on another grid, as its {name} differs; "
                    "give the files of one domain"
                )


def _is_position(name: str, variable: xr.Variable) -> bool:
    is_named = bool({name.lower(), standard_name(variable)} & NAMES)
    is_position = is_named or str(variable.attrs.get("units")) in UNITS
    return is_position and variable.dtype.kind in "iuf" and variable.size > 0


def _apart(a: xr.Variable, b: xr.Variable) -> float:
    """Return the largest difference in degrees, over the points that both have."""
    return float(np.nanmax(np.abs(((a - b).values + 180) % 360 - 180), initial=0))
