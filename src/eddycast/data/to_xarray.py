"""Present all the runs of the data as one lazy dataset, which reads back as the same runs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from eddycast.core.errors import InputError
from eddycast.core.layout import CONSTRAINTS, Variable
from eddycast.data.roles import Roles
from eddycast.io.axes import RUN_NAMES, default_fields, identify
from eddycast.io.concat import HAS_FRAME, Shard, along_runs
from eddycast.io.formats.lazy import Key, lazy_variable, picked
from eddycast.io.grid import listed_in
from eddycast.io.metadata import STORED, plain_attributes
from eddycast.io.options import DataOptions
from eddycast.io.parameters import choose_parameters, parameter_values
from eddycast.io.series import Series, block_slices
from eddycast.io.timeline import Timeline
from eddycast.io.variables import reassembled, stored_variables

LEADING = ("case", "member", "time")
CLOCKS = ("time", "valid_time", "start_time")


def as_dataset(roles: Roles, options: DataOptions) -> xr.Dataset:
    everything, first = roles.outputs, roles.outputs[0]
    wanted = () if options.unconditional else options.parameters
    parameters = [name for found in choose_parameters(everything, wanted) for name in found]
    longest = max(everything, key=lambda series: series.counts[2])
    attrs = _shared_attributes(everything)
    grid = _grid(first, options.periodic)
    grid = _grid(roles.inputs[0], None) | grid if roles.differ else grid
    shards = []
    for index, series in enumerate(everything):
        kinds = [series, roles.inputs[index], *roles.forcing[index : index + 1]]
        fields: dict[str, xr.Variable] = {}
        counts = [longest.counts[2]] * len(kinds) + [None]
        for kind, frames in zip(kinds + roles.static[index : index + 1], counts, strict=False):
            parts = {field.name: _field(kind, field, frames) for field in kind.layout.fields}
            fields |= {k: x for k, x in reassembled(kind.layout, parts).items() if k not in fields}
        fields |= {name: _parameter(series, name) for name in parameters}
        coords = _labels(series, longest, len(everything) == 1, wanted is not None) | grid
        own = {key: series.number(key) for key in series.dataset.attrs.keys() - attrs.keys()}
        numbers = {key: x for key, x in own.items() if x is not None}
        dataset = xr.Dataset(fields, {k: x for k, x in coords.items() if k not in fields}, numbers)
        shards += [Shard(series.name, dataset)]
    dataset = _stacked(shards, everything)
    for name in set(CLOCKS) & set(dataset.coords):
        dataset.coords[name] = Timeline.of(dataset[name]).variable(dataset[name].dims)
    dataset.attrs = attrs | _declarations(roles, options, parameters)
    if "case" in dataset.dims and first.dims.case != "case":
        dataset = dataset.rename({"case": first.dims.case or "run"})
    return dataset.assign_attrs(_metadata(dataset, roles))


def _stacked(shards: list[Shard], everything: Sequence[Series]) -> xr.Dataset:
    if len(shards) == 1:
        return shards[0].dataset
    if len({shard.dataset.sizes.get("member") for shard in shards}) > 1:  # then members are runs
        shards = [
            Shard(x.name, x.dataset.isel(member=member, missing_dims="ignore", drop=True))
            for x in shards
            for member in range(x.dataset.sizes.get("member", 1))
        ]
    dataset = along_runs(shards).dataset
    even = len({series.counts[2] for series in everything}) == 1 and "valid_time" not in dataset
    return dataset.drop_vars(HAS_FRAME, errors="ignore") if even else dataset


def _field(series: Series, field: Variable, frames: int | None) -> xr.Variable:
    """Read a field lazily, with NaN after its end up to `frames`. A static field has no frames."""
    alone = replace(series, layout=series.layout.model_copy(update={"fields": (field,)}))
    counts = (*series.counts[:2], frames if series.dims.time and frames else 1)

    def read(key: Key) -> np.ndarray:
        cases, members, times = map(picked, counts, key)
        inner = np.broadcast_to(0, series.layout.shape)[key[3:]].shape
        values = np.full((len(cases), len(members), len(times), *inner), np.nan, series.dtype)
        times = times[times < series.counts[2]]
        # A block at a time, so that the course of one cell needs no room for every frame.
        for i, j, k in block_slices((len(cases), len(members), len(times)), alone.frame_bytes):
            block = alone.read(cases[i], members[j], times[k])[:, :, :, 0]
            values[i, j, k] = block[:, :, :, *key[3:]]
        return values[tuple(slice(None) if isinstance(x, slice) else 0 for x in key[:3])]

    dims, shape = (*LEADING, *series.layout.dims), (*counts, *series.layout.shape)
    kept = series.has_cases, series.has_members, series.dims.time and frames
    absent = {dim: 0 for dim, is_kept in zip(LEADING, kept, strict=True) if not is_kept}
    return lazy_variable(dims, shape, series.dtype, read, field.attrs).isel(absent)


def _parameter(series: Series, name: str) -> xr.Variable:
    attrs = plain_attributes(getattr(series.dataset.variables.get(name), "attrs", {}))
    values = xr.Variable(LEADING[:2], parameter_values(series, name), attrs)
    lone = {"case": not series.has_cases, "member": not series.has_members}
    return values.isel({dim: 0 for dim, is_lone in lone.items() if is_lone}).copy()


def _grid(series: Series, periodic: Sequence[str] | None) -> dict[str, xr.Variable]:
    """Return the coordinates in space, whose `period` attributes say what `periodic` does."""
    kept = {
        k: x
        for k, x in series.coords.items()
        if x.ndim or k in series.dims.single or "grid_mapping_name" in x.attrs
    }
    coords = {k: xr.Variable(x.dims, x.values, plain_attributes(x.attrs)) for k, x in kept.items()}
    for axis in series.layout.axes if periodic is not None else ():
        if axis.periodic or axis.name in coords:
            points = coords.setdefault(axis.name, xr.Variable(axis.name, axis.points))
            points.attrs["period"] = abs(float(axis.length)) if axis.periodic else "none"
    return coords


def _labels(series: Series, longest: Series, lone: bool, chosen: bool) -> dict[str, xr.Variable]:
    """Return the run and time coordinates, less any that could pass for `chosen` parameters."""
    names = {old: new for old, new in zip(series.dims.leading, LEADING, strict=True) if old}
    count, times, coords = series.counts[2], series.times, {}
    frames = np.arange(longest.counts[2])
    for key, variable in series.dataset.coords.variables.items():
        name, dims = names.get(str(key), str(key)), [names.get(str(x), x) for x in variable.dims]
        is_label = name in RUN_NAMES
        if name in CLOCKS[:2] or not set(dims) <= {*LEADING, *(series.layout.dims if lone else ())}:
            continue
        if not lone and name != "start_time" and (is_label or "time" in dims):
            continue
        is_plain = not is_label and name not in CLOCKS
        if chosen and is_plain and parameter_values(series, str(key)) is not None:
            continue
        own = variable.to_base_variable().copy(deep=False)
        own.dims, own.attrs = tuple(dims), plain_attributes(own.attrs)
        own.encoding = {key: x for key, x in own.encoding.items() if key in ("units", "calendar")}
        coords[name] = (
            own if lone else own.isel(time=frames.clip(max=count - 1), missing_dims="ignore")
        )
    if times.labelled:
        values = times.values[..., -1:] + times.step * np.arange(1, len(frames) - count + 1)
        if values.size and times.values.ndim == longest.times.values.ndim == 1:
            others = times.converted(longest.times)
            values = others[count:] if np.array_equal(others[:count], times.values) else values
        values = np.concatenate([times.values, values], axis=-1)
        labels = xr.Variable(("case", "time")[-values.ndim :], values, times.attrs)
        labels = labels if series.dims.time else labels.isel(time=0)
        coords["valid_time" if "case" in labels.dims else "time"] = labels
    if not lone and series.dims.time:
        shape = series.counts[0], len(frames)
        coords[HAS_FRAME] = xr.Variable(("case", "time"), np.broadcast_to(frames < count, shape))
    return coords


def _shared_attributes(everything: Sequence[Series]) -> dict[str, Any]:
    first, *others = (plain_attributes(series.dataset.attrs) for series in everything)
    return {
        key: value
        for key, value in first.items()
        if key not in STORED.values() and all(np.array_equal(x.get(key, ()), value) for x in others)
    }


def _declarations(roles: Roles, options: DataOptions, parameters: Sequence[str]) -> dict[str, str]:
    """Return the constraints and symmetries that the options, or else all the files, declare."""
    first, lists = roles.outputs[0].dataset, {"parameters": list(parameters)}
    for key in ("symmetries", "symmetry_fields", *CONSTRAINTS):
        declared = [listed_in(series.dataset, key) for series in roles.outputs]
        shared = [item for item in declared[0] if all(item in x for x in declared)]
        asked = getattr(options, key, None)
        lists[key] = (
            list(asked) if asked is not None else shared * (options.laws or key not in CONSTRAINTS)
        )
    if lists["symmetries"] and (options.symmetries or not lists["symmetry_fields"]):
        lists["symmetry_fields"] = list(map(str, first.data_vars))
    return {key: ", ".join(items) for key, items in lists.items() if items or key in first.attrs}


def _metadata(dataset: xr.Dataset, roles: Roles) -> dict[str, str]:
    """Return as attributes what the variables and their axes would not show by themselves."""
    first = roles.outputs[0]
    names, metadata = list(stored_variables(first.layout)), {}
    if default_fields(dataset) != names:
        metadata["fields"] = names
    if roles.differ:
        metadata["inputs"] = list(stored_variables(roles.inputs[0].layout))
    if roles.static and not first.dims.time:
        metadata["static"] = list(stored_variables(roles.static[0].layout))
    if roles.forcing:
        metadata["forcing"] = list(stored_variables(roles.forcing[0].layout))
    try:
        identify(dataset, names[0], least_axes=0)
    except InputError:
        metadata["settled"] = names
    levels = {"read_levels": ",".join(first.layout.levels)} if first.layout.levels else {}
    return {STORED[key]: ", ".join(names) for key, names in metadata.items()} | levels
