"""Decide which files belong together, whether they are split by time, variable or run."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr

from eddycast.core.errors import InputError
from eddycast.io import concat
from eddycast.io.axes import CASE_NAMES, named
from eddycast.io.concat import NUMBER, Shard, differing_constants, shared_frames
from eddycast.io.domains import require_one_domain
from eddycast.io.formats.arrays import NAMELESS
from eddycast.io.paths import natural_key

# A restart's repeated frames may be off by this share of the change in one step.
RESTART_TOLERANCE = 0.1


def combine(shards: Sequence[Shard], split: str | None, need_times: bool) -> list[Shard]:
    """Return one shard for each run, or set of runs, with all its variables.

    Without `need_times`, snapshots that have no time label are separate runs.
    """
    if len(shards) == 1:
        return list(shards)
    require_one_domain(shards)
    by_fields = defaultdict(list)
    for shard in _named_apart(shards, split):
        by_fields[shard.fields].append(shard)
    if split == "run" or any(a & b for a, b in itertools.combinations(by_fields, 2)):
        kinds = [list(shards)]
    else:
        kinds = list(by_fields.values())
    columns = [_runs(kind, split, need_times) for kind in kinds]
    count = max(map(len, columns))
    # One file of terrain serves every run.
    columns = [x * count if len(x) == 1 and not x[0].time_dim else x for x in columns]
    if len(columns) == 1:
        return columns[0]
    for column in columns:
        column.sort(key=lambda shard: natural_key(shard.name))
        if len(column) != count:
            raise InputError(
                f"{column[0].name}: its variables are in {len(column)} runs, and others in "
                f"{count}; give every run every variable"
            )
    return [concat.merge_variables(row, count > 1) for row in zip(*columns, strict=True)]


def _named_apart(shards: Sequence[Shard], split: str | None) -> Sequence[Shard]:
    """Arrays with no name of their own take their file's, if the files are variables."""
    if any(list(shard.dataset.data_vars) != [NAMELESS] for shard in shards):
        return shards
    names = [NUMBER.sub("", Path(shard.name).stem).strip("_-. ") for shard in shards]
    if split == "variable":
        names = names if len(set(names)) > 1 else [Path(shard.name).stem for shard in shards]
        return [
            replace(shard, dataset=shard.dataset.rename({NAMELESS: name}))
            for shard, name in zip(shards, names, strict=True)
        ]
    if split is None and len(set(names)) > 1:
        raise InputError(
            f"{shards[0].name} and the other files could be runs or variables; "
            "pass --split run or --split variable"
        )
    return shards


def _runs(shards: list[Shard], split: str | None, need_times: bool) -> list[Shard]:
    if len(shards) == 1 or split == "run":
        return shards
    if any(shard.times is None for shard in shards):
        if split == "time":
            return [concat.along_time(sorted(shards, key=lambda shard: natural_key(shard.name)))]
        if need_times and not shards[0].time_dim and not named(shards[0].dataset.dims, CASE_NAMES):
            raise InputError(
                f"{shards[0].name} and the other files have no time; "
                "pass --split time if they are one run in order, or else --split run"
            )
        return shards
    # Forecasts from different starts are different runs, unless each start gives only one frame.
    starts = [shard.start for shard in shards]
    are_forecasts = any("start_time" in shard.dataset.coords for shard in shards) and (
        len(set(starts)) < len(starts) or any(shard.clock.size > 1 for shard in shards)
    )
    # Try all files as one run, then those whose names differ in one number only.
    for place in (None, -1, -2, -3):
        groups = defaultdict(list)
        for shard in shards:
            start = shard.start if are_forecasts else None
            groups[shard.run_labels, start, _without_number(shard.name, place)].append(shard)
        if len(groups) < len(shards):
            ordered = [sorted(group, key=lambda x: x.clock.min()) for group in groups.values()]
            if all(_follow_on(group, split == "time") for group in ordered):
                if split != "time":
                    ordered = [run for group in ordered for run in _split_by_parameters(group)]
                return [concat.along_time(group) for group in ordered]
    if split == "time":
        raise InputError(f"{shards[0].name} and the other files overlap in time; drop --split")
    return shards


def _without_number(name: str, place: int | None) -> str:
    if place is None:
        return ""
    numbers = list(NUMBER.finditer(name.removesuffix(Path(name).suffix)))
    if len(numbers) < -place:
        return name
    return name[: numbers[place].start()] + name[numbers[place].end() :]


def _follow_on(shards: Sequence[Shard], told: bool) -> bool:
    """Say whether each shard starts where the last ends, perhaps repeating its last frames."""
    steps = np.concatenate([np.diff(np.sort(shard.clock)) for shard in shards])
    for before, after in itertools.pairwise(shards):
        gap = after.clock.min() - before.clock.max()
        if (gap <= 0 or shared_frames(before, after).size) and not _repeats(before, after):
            return False
        # Among even steps a long gap is plain to see. Among uneven ones it would be learned.
        if not told and steps.size and gap > 2 * steps.max() and np.ptp(steps) > 0.15 * steps.max():
            return False
    return True


def _split_by_parameters(shards: list[Shard]) -> list[list[Shard]]:
    """Start a new run wherever a number changes, if it changes across a gap in time."""
    pairs = list(itertools.pairwise(shards))
    gaps = np.array([after.clock.min() - before.clock.max() for before, after in pairs])
    steps = np.concatenate([np.diff(np.sort(shard.clock)) for shard in shards])
    if not pairs or not (apart := gaps > 1.5 * np.median(steps if steps.size else gaps)).any():
        return [shards]
    changes = [differing_constants(*pair) for pair in pairs]
    # An attribute or a snapshot's number that also changes with no gap only describes its file.
    running = set().union(*itertools.compress(changes, ~apart))
    running -= set(shards[0].dataset.variables if steps.size else ())
    parameters = set().union(*itertools.compress(changes, apart)) - running
    cuts = [index for index, changed in enumerate(changes, 1) if changed & parameters]
    return [shards[low:high] for low, high in itertools.pairwise([0, *cuts, len(shards)])]


def _repeats(before: Shard, after: Shard) -> bool:
    """Say whether `after` restarts `before`: they agree at both ends of their overlap."""
    shared, ours = shared_frames(before, after), before.clock
    overlap = (after.clock <= ours.max()).sum()
    if len(shared) < max(1, overlap) or before.fields != after.fields:
        return False
    earlier = np.flatnonzero(ours < ours[shared[0, 0]])
    if not earlier.size:  # runs that start together are members, however alike
        return False
    previous = earlier[ours[earlier].argmax()]
    for name in before.fields:
        old, new = before.dataset.variables[name], after.dataset.variables[name]
        if not (before.time_dim in old.dims and after.time_dim in new.dims):
            continue
        olds = [old.isel({before.time_dim: i}).compute() for i in (*shared[[0, -1], 0], previous)]
        news = [new.isel({after.time_dim: i}).compute() for i in shared[[0, -1], 1]]
        if olds[0].sizes != news[0].sizes:
            return False
        allowed = RESTART_TOLERANCE * _distance(olds[0], olds[2])
        if not all(_distance(a, b) <= allowed for a, b in zip(olds, news, strict=False)):
            return False
    return True


def _distance(a: xr.Variable, b: xr.Variable) -> float:
    """Return the Euclidean distance over the cells that both have."""
    return float(np.sqrt(np.nansum((a.astype(float) - b.astype(float)).values ** 2)))
