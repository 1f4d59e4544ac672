"""Find the datasets in a tree of NetCDF or Zarr groups."""

from collections.abc import Mapping
from pathlib import PurePosixPath

import xarray as xr

from eddycast.io.metadata import with_skipped


def datasets_in(tree: Mapping[str, xr.Dataset], top: str) -> dict[str, xr.Dataset]:
    """Return `top` if it has fields, or else the groups below that do, by their paths from it.

    `tree` has groups by paths such as `/` and `/ocean`. Each inherits from those above it.
    """
    groups = {PurePosixPath(path): dataset for path, dataset in tree.items()}
    start = PurePosixPath("/", top)
    below = [path for path in groups if path.is_relative_to(start)]
    rank = {
        path: max((x.ndim for x in groups[path].data_vars.values()), default=0) for path in below
    }
    # A mask or a grid at the top belongs to the fields below it.
    most = max(rank.values())
    chosen = [path for path in below if rank[path] >= min(most, 3) and most]
    chosen = [start] if start in chosen or not chosen else chosen
    used = {*chosen, *(parent for path in chosen for parent in path.parents)}
    skipped = {
        str(path.relative_to(start) / str(name)): "it is in another group; add that to the path"
        for path in below
        if path not in used
        for name in groups[path].data_vars
    }
    found = {}
    for path in chosen:
        dataset = groups[path]
        for parent in path.parents:
            dataset = _inheriting(dataset, groups.get(parent, xr.Dataset()))
        name = str(path.relative_to(start)) if len(chosen) > 1 else ""
        found[name] = with_skipped(dataset, skipped)
    return found


def _inheriting(dataset: xr.Dataset, parent: xr.Dataset) -> xr.Dataset:
    """Add the parent's attributes, and its coordinates and constants that fit."""
    rank = max((x.ndim for x in dataset.data_vars.values()), default=0)
    fitting = {
        name: variable
        for name, variable in parent.variables.items()
        if name not in dataset.variables
        and variable.ndim < rank
        and variable.sizes.items() <= dataset.sizes.items()
    }
    rest = {
        f"../{name}": "it is in the group above" for name in parent.data_vars if name not in fitting
    }
    dataset = dataset.assign(fitting).set_coords(fitting.keys() & parent.coords.keys())
    return with_skipped(dataset.assign_attrs(parent.attrs | dataset.attrs), rest)
