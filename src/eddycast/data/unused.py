"""Say what the data holds that training does not use, and why."""

import os
from collections.abc import Collection
from pathlib import Path

from eddycast.data.roles import Roles
from eddycast.io.axes import flag_variables, is_dated, numeric_variables
from eddycast.io.metadata import metadata_of
from eddycast.io.parameters import is_label
from eddycast.io.reader import NO_NUMBERS, Source, case_clocks, paths_in
from eddycast.io.series import Series

MOST_FILES_LISTED = 20


def unused_variables(roles: Roles, parameters: Collection[str]) -> dict[str, str]:
    """Give a reason for each variable that is no field, input, static field or parameter."""
    kinds = [*roles.outputs[:1], *roles.inputs[:1], *roles.static[:1], *roles.forcing[:1]]
    used = set(parameters).union(*(series.layout.names for series in kinds))
    found: dict[str, str] = {}
    for series in [*roles.outputs, *(roles.inputs if roles.apart else ())]:
        found |= metadata_of(series.dataset, "skipped") or {}
        clocks = case_clocks(series.dataset, series.dims)
        for name in map(str, series.dataset.data_vars):
            if name not in used and name not in found and name not in clocks:
                found[name] = _reason(series, name)
    return found


def unused_files(source: Source | None) -> dict[str, str]:
    """List the files that lie beside those read from a folder."""
    parts = source if isinstance(source, list | tuple) else [source]
    paths = [Path(x).expanduser() for x in parts if isinstance(x, str | os.PathLike)]
    taken = {path: set(paths_in(path)) for path in paths if path.is_dir()}
    read = set(paths).union(*taken.values())
    folders = {x.parent for folder, files in taken.items() for x in files if x != folder}
    left = sorted(
        str(file)
        for folder in folders
        for file in folder.iterdir()
        if file not in read and file.name[0] != "." and file.is_file()
    )
    shown = left[:MOST_FILES_LISTED]
    shown += [f"{len(left) - len(shown):,} more files"] if len(left) > len(shown) else []
    return dict.fromkeys(shown, "not taken for data")


def _reason(series: Series, name: str) -> str:
    dataset, dims = series.dataset, series.dims
    variable = dataset.variables[name]
    along = set(variable.dims)
    if is_dated(variable):
        return "it holds dates"
    if variable.dtype.kind not in "biuf":
        return NO_NUMBERS
    if "grid_mapping_name" in variable.attrs:
        return "it describes the map projection"
    if name in series.coords:
        return "it holds the cells' areas"
    if name in flag_variables(dataset):
        return "it holds flags or describes another variable"
    if variable.ndim and name not in numeric_variables(dataset):
        return "it holds the bounds of a coordinate"
    if along <= {dims.case, dims.member}:
        return "it labels runs" if is_label(name) else "it is no parameter that tells runs apart"
    if along <= set(dims.leading):
        return "it has no space axis"
    if along - set(dims.leading) != set(dims.space):
        return "it is not on the fields' grid"
    return "it is not among --fields, --inputs, --forcing or --static"
