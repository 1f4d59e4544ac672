"""Join the datasets of several files along runs, times or variables, without reading them."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from eddycast.core.errors import InputError, about
from eddycast.core.units import same_units
from eddycast.io import axes
from eddycast.io.axes import (
    CASE_NAMES,
    MEMBER_NAMES,
    RUN_NAMES,
    is_dated,
    is_time,
    named,
    space_rank,
)
from eddycast.io.formats.lazy import joined
from eddycast.io.parameters import is_label
from eddycast.io.timeline import Timeline

NUMBER = re.compile(r"\d+(?:[-.]\d+)*")
HAS_FRAME = "has_frame"


@dataclass(frozen=True)
class Shard:
    """A shard is the lazy dataset of a file or of several joined, with its name for messages."""

    name: str
    dataset: xr.Dataset

    @cached_property
    def time_dim(self) -> str | None:
        return next((str(dim) for dim in self.dataset.dims if is_time(self.dataset, dim)), None)

    @cached_property
    def times(self) -> Timeline | None:
        label = self.time_dim or "time"
        if label not in self.dataset.coords or not self.dataset.variables[label].size:
            return None
        with about(self.name):
            return Timeline.of(self.dataset[label])

    @cached_property
    def clock(self) -> np.ndarray:
        """These are the times in one row, in units that are the same for all files."""
        assert self.times is not None
        return np.ravel(self.times.absolute)

    @cached_property
    def valid_times(self) -> Timeline | None:
        """These are the `times`, or failing those `(case, time)` if each case has its own."""
        clock = self.dataset.variables.get("valid_time")
        if self.times is not None or clock is None or clock.dims[1:] != (self.time_dim,):
            return self.times
        with about(self.name):
            return Timeline.of(self.dataset["valid_time"])

    @cached_property
    def start(self) -> float | None:
        """This is when the forecast began, if it has one start. A lone analysis is its own."""
        if "start_time" in self.dataset.coords:
            starts = Timeline.of(self.dataset["start_time"]).absolute
            return None if starts.ndim else round(float(starts), 3)
        is_lone = self.times is not None and self.times.values.size == 1
        return round(self.clock.item(), 3) if is_lone else None

    @cached_property
    def fields(self) -> frozenset[str]:
        with about(self.name):
            return frozenset(axes.default_fields(self.dataset))

    @cached_property
    def constants(self) -> dict[str, bytes]:
        """The numbers that hold for all frames, as variables or attributes, may be parameters."""
        scalars = {
            str(name): variable.values
            for name, variable in self.dataset.variables.items()
            if not variable.ndim and variable.dtype.kind in "biuf" and not is_dated(variable)
        }
        found = _numbers(self.dataset.attrs) | scalars
        return {name: np.float32(x).tobytes() for name, x in found.items() if not is_label(name)}

    @property
    def frames(self) -> int:
        return self.dataset.sizes.get(self.time_dim, 1)

    @property
    def run_labels(self) -> str:
        """The files of one run agree in this text, which holds their run labels and sizes."""
        variables = self.dataset.variables
        found = {name: variables[name].values.tolist() for name in named(variables, RUN_NAMES)}
        return repr((found, {k: n for k, n in self.dataset.sizes.items() if k != self.time_dim}))


def along_runs(shards: Sequence[Shard]) -> Shard:
    """Stack runs of one length as the cases of one dataset, or as its members if they say so."""
    first = shards[0]
    if len(shards) == 1:
        return first
    dim = _run_axis(shards)
    # Members have the same times, so those of the first file's cases serve all.
    has_cases = set(named(first.dataset.dims, CASE_NAMES)) - {dim}
    clocks = {} if has_cases else _clocks_by_run(shards, dim)
    spent = [*clocks, *([first.time_dim or "time"] if "valid_time" in clocks else [])]
    parts = [x.dataset.drop_vars(spent, errors="ignore") for x in shards]
    shared = set.intersection(*(set(_numbers(part.attrs)) for part in parts))
    numbers = [key for key in first.dataset.attrs if key in shared and key not in first.dataset]
    for part in parts:
        part.coords.update({key: ((), part.attrs[key], {"from_attribute": 1}) for key in numbers})
    per_run = [
        name
        for name, variable in parts[0].variables.items()
        if name not in (dim, "time", "start_time")
        and not is_dated(variable)
        and (
            variable.dtype.kind in "biuf"
            if name in first.dataset.data_vars
            else (dim in variable.dims or not variable.ndim) and all(name in x for x in parts)
        )
    ]
    for part in parts:
        size = part.sizes.get(dim, 1)
        lone = [name for name in per_run if size > 1 and dim not in part[name].dims]
        part.update({name: joined([part[name].variable] * size, dim) for name in lone})
    result = _joined([Shard(x.name, y) for x, y in zip(shards, parts, strict=True)], dim, per_run)
    return Shard(result.name, result.dataset.assign_coords(clocks))


def split_padded(shard: Shard) -> list[Shard]:
    """Restore the runs that `open` padded to one length. Like neighbours stay together."""
    dataset, time = shard.dataset, shard.time_dim
    present = dataset.coords.variables.get(HAS_FRAME)
    if present is None or present.dims[-1:] != (time,) or present.ndim > 2:
        return [shard]
    dataset, kept = dataset.drop_vars(HAS_FRAME), present.values.astype(bool)
    if present.ndim == 1:
        return [Shard(shard.name, dataset.isel({time: np.flatnonzero(kept)}))]
    times = shard.valid_times.values if shard.valid_times else 0.0
    rows = np.where(kept, times, np.inf)
    edges = [0, *(1 + np.flatnonzero((rows[1:] != rows[:-1]).any(axis=1))), len(rows)]
    return [
        Shard(
            f"{shard.name}, run {low}",
            dataset.isel({present.dims[0]: slice(low, high), time: np.flatnonzero(kept[low])}),
        )
        for low, high in itertools.pairwise(edges)
        if kept[low].any()
    ] or [shard]


def members_joined(shards: Sequence[Shard]) -> Sequence[Shard]:
    """Return one shard if these are the members of one ensemble, and otherwise all as they are."""
    are_members = len(shards) > 1 and _run_axis(shards).lower() in MEMBER_NAMES
    return [along_runs(shards)] if are_members else shards


def _run_axis(shards: Sequence[Shard]) -> str:
    """Files that differ in their member's number, and not in their times, are members."""
    first = shards[0].dataset
    for name in named(first.dims, MEMBER_NAMES) or named(first.coords, MEMBER_NAMES):
        numbers = {str(x.dataset.coords[name].values) for x in shards if name in x.dataset.coords}
        if len(numbers) == len(shards) and all(
            x.dataset[name].size == 1 and _same_times(shards[0], x) for x in shards
        ):
            return name
    return next(iter(named(first.dims, CASE_NAMES)), "case")


def _same_times(first: Shard, other: Shard) -> bool:
    ours, theirs = first.valid_times, other.valid_times
    if ours is None or theirs is None:
        return ours is theirs
    return np.array_equal(ours.absolute, theirs.absolute)


def _clocks_by_run(shards: Sequence[Shard], dim: str) -> dict[str, xr.Variable]:
    """Return `start_time` and `valid_time` where runs need them, in the first run's units."""
    first = shards[0]
    times, clocks = first.valid_times, {}
    rows, starts = [], []
    stored = (x.dataset.coords.variables.get("start_time") for x in shards)
    by_frame = any(x is not None and first.time_dim in x.dims for x in stored)
    for shard in shards:
        own, count = shard.valid_times, shard.dataset.sizes.get(dim, 1)
        if first.frames != shard.frames or (own is None) != (times is None):
            raise InputError(f"{shard.name} has other times than {first.name}; use one at a time")
        if times is None or own is None:
            continue
        with about(shard.name):
            rows.append(np.broadcast_to(times.converted(own), (count, first.frames)))
            if (start := shard.dataset.coords.get("start_time")) is not None:
                shape = {dim: count} | dict(start.sizes)
                began = xr.Variable(start.dims, times.converted(Timeline.of(start)))
                starts.append(began.set_dims(shape))
            elif by_frame:  # an analysis among forecasts
                starts.append(xr.Variable((dim, first.time_dim), rows[-1]))
    if times is None:
        return {}
    labels = np.concatenate(rows)
    if (labels != labels[0]).any() or times.values.ndim > 1:
        dims = (dim, first.time_dim) if first.time_dim else (dim,)
        values = labels if first.time_dim else labels[:, 0]
        clocks["valid_time"] = xr.Variable(dims, values, times.attrs)
    if len(starts) == len(shards) and dim.lower() in CASE_NAMES:
        began = xr.Variable.concat(starts, dim)
        clocks["start_time"] = times.at(began.values).encoded(began.dims)
    return clocks


def _numbers(attrs: Mapping[str, Any]) -> dict[str, Any]:
    return {key: x for key, x in attrs.items() if isinstance(x, Real)}


def differing_constants(first: Shard, other: Shard) -> set[str]:
    return {name for name, x in first.constants.items() if other.constants.get(name, x) != x}


def shared_frames(before: Shard, after: Shard) -> np.ndarray:
    """Return `(frame, 2)`: where each has the times that both have, to rounding, in order."""
    ours, theirs = before.clock, after.clock
    if min(len(ours), len(theirs)) < 2 or theirs.min() - ours.max() > np.ptp(ours) / len(ours) / 2:
        return np.empty((0, 2), int)
    our_order, their_order = np.argsort(ours), np.argsort(theirs)
    found = Timeline(ours[our_order]).locate(Timeline(theirs[their_order]), 0.0)
    return np.column_stack([our_order[found], their_order])[found >= 0]


def along_time(shards: Sequence[Shard]) -> Shard:
    first = shards[0]
    if len(shards) == 1:
        return first
    dim = first.time_dim or "time"
    timed = [
        name
        for name, variable in axes.numeric_variables(first.dataset).items()
        if (dim in variable.dims if first.time_dim else name in first.fields)
    ]
    result = _joined(shards, dim, timed)
    # No file is given the numbers of another. Snapshots are many, so only the last is opened.
    others = shards[1:] if first.frames > 1 else shards[-1:]
    varying = {name for shard in others for name in differing_constants(first, shard)}
    result = replace(result, dataset=result.dataset.drop_vars(varying, errors="ignore"))
    result.dataset.attrs = {k: x for k, x in result.dataset.attrs.items() if k not in varying}
    if first.times is None or any(shard.times is None for shard in shards):
        return result
    labels, starts, fresh = [], [], []
    for shard, following in itertools.zip_longest(shards, shards[1:]):
        assert shard.times is not None
        with about(shard.name):
            labels.append(np.ravel(first.times.converted(shard.times)))
            start = shard.dataset.coords.get("start_time")
            if start is None or set(start.dims) - {dim}:
                starts.append(labels[-1])
            else:
                starts.append(first.times.converted(Timeline.of(start)) + 0 * labels[-1])
        fresh.append(np.ones(len(labels[-1]), bool))
        if following:  # a restart's frames replace those that it repeats
            fresh[-1][shared_frames(shard, following)[:, 0]] = False
    places = np.flatnonzero(np.concatenate(fresh))
    values, kept = np.unique(np.concatenate(labels)[places], return_index=True)
    kept = places[kept]
    coords = {dim: xr.Variable(dim, values, first.times.attrs)}
    began = np.concatenate(starts)[kept]
    if (began != values).any():
        start_time = first.times.at(began).encoded([dim])
        coords["start_time"] = start_time[0] if (began == began[0]).all() else start_time
    return replace(result, dataset=result.dataset.isel({dim: kept}).assign_coords(coords))


def _joined(shards: Sequence[Shard], dim: str, names: Sequence[object]) -> Shard:
    first = shards[0]
    for shard in shards[1:]:
        _require_same_grid(first, shard, dim)
        for name in map(str, names):
            if name not in shard.dataset.variables:
                raise InputError(f"{shard.name} lacks {name}, which {first.name} has")
            ours, theirs = (x.dataset.variables[name].attrs.get("units") for x in (first, shard))
            if not same_units(str(ours or ""), str(theirs or "")):
                raise InputError(f"{shard.name}: {name} is in {theirs!r}, not {ours!r}")
    variables = {name: joined([x.dataset.variables[name] for x in shards], dim) for name in names}
    rest = first.dataset.drop_dims(dim, errors="ignore").drop_vars(dim, errors="ignore")
    labels = [name for name in variables if name in first.dataset.coords]
    dataset = rest.assign(variables).set_coords(labels)
    return Shard(f"{first.name} and {len(shards) - 1} more", dataset)


def _require_same_grid(first: Shard, other: Shard, apart: str | None) -> None:
    for dim in first.dataset.sizes.keys() & other.dataset.sizes.keys() - {apart}:
        if is_time(first.dataset, dim) and first.dataset.sizes[dim] == other.dataset.sizes[dim]:
            continue
        ours, theirs = first.dataset[dim].values, other.dataset[dim].values
        if ours.shape != theirs.shape or not (
            np.array_equal(ours, theirs, equal_nan=ours.dtype.kind == theirs.dtype.kind == "f")
            or (ours.dtype.kind == "f" and np.allclose(ours, theirs, 0, 1e-6 * np.abs(ours).max()))
        ):
            raise InputError(f"{other.name}: its {dim} axis differs from that of {first.name}")


def merge_variables(shards: Sequence[Shard], check_names: bool) -> Shard:
    """Merge the variables of all `shards`, at the times that all have."""
    timed = [shard for shard in shards if shard.time_dim]
    first = (timed or shards)[0]
    numbers = {tuple(NUMBER.findall(Path(shard.name).stem)[-1:]) for shard in timed}
    if check_names and len(numbers) > 1:
        raise InputError(
            f"{' and '.join(x.name for x in timed[:2])} may be of different runs; "
            "give the files of one run the same number"
        )
    clocks = [first.times.converted(x.times) for x in timed if first.times and x.times]
    dataset, dim = first.dataset, first.time_dim
    for shard in timed:
        if shard.valid_times and not shard.times and not _same_times(first, shard):
            raise InputError(f"{shard.name} has other times than {first.name}; give both the same")
    if clocks and len(clocks) == len(timed):
        shared = clocks[0][np.all([np.isin(clocks[0], clock) for clock in clocks], axis=0)]
        if not shared.size:
            raise InputError(f"{timed[-1].name} shares no time with {first.name}")
        frames = {
            x.name: np.argsort(clock)[np.searchsorted(np.sort(clock), shared)]
            for x, clock in zip(timed, clocks, strict=True)
        }
        shards = [
            replace(x, dataset=x.dataset.isel({x.time_dim: frames[x.name]})) if x.time_dim else x
            for x in shards
        ]
        dataset = dataset.isel({dim: frames[first.name]})
    for shard in shards:
        own = shard.dataset
        own = own.rename({shard.time_dim: dim}) if shard.time_dim not in (None, dim) else own
        _require_same_grid(replace(first, dataset=dataset), replace(shard, dataset=own), None)
        new = [name for name in own.variables if name not in dataset.variables]
        dataset = dataset.assign({name: own.variables[name] for name in new})
        dataset = dataset.set_coords([name for name in new if name in own.coords])
    # CMIP's `height` is 2 for one variable and 10 for another, and a dataset can hold only one.
    scalars = [(k, x) for shard in shards for k, x in shard.dataset.coords.variables.items()]
    unlike = {k for k, x in scalars if not x.ndim and not x.equals(dataset.variables.get(k, x))}
    dataset = dataset.drop_vars(
        [x for x in unlike if space_rank(dataset, str(x)) == 0 or "positive" in dataset[x].attrs]
    )
    return Shard(f"{first.name} and {len(shards) - 1} more", dataset)
