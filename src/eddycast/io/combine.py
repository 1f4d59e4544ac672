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
from eddycast.io.concat import NUMBER, Piece, differing_constants, shared_frames
from eddycast.io.domains import require_one_domain
from eddycast.io.formats.arrays import NAMELESS
from eddycast.io.paths import natural_key

# A restart's repeated frames may be off by this share of the change in one step.
RESTART_TOLERANCE = 0.1


def combine(pieces: Sequence[Piece], split: str | None, need_times: bool) -> list[Piece]:
    """Return one piece for each run, or set of runs, with all its variables.

    Without `need_times`, snapshots that have no time label are separate runs.
    """
    if len(pieces) == 1:
        return list(pieces)
    require_one_domain(pieces)
    by_fields = defaultdict(list)
    for piece in _named_apart(pieces, split):
        by_fields[piece.fields].append(piece)
    if split == "run" or any(a & b for a, b in itertools.combinations(by_fields, 2)):
        kinds = [list(pieces)]
    else:
        kinds = list(by_fields.values())
    columns = [_runs(kind, split, need_times) for kind in kinds]
    count = max(map(len, columns))
    # One file of terrain serves every run.
    columns = [x * count if len(x) == 1 and not x[0].time_dim else x for x in columns]
    if len(columns) == 1:
        return columns[0]
    for column in columns:
        column.sort(key=lambda piece: natural_key(piece.name))
        if len(column) != count:
            raise InputError(
                f"{column[0].name}: its variables are in {len(column)} runs, and others in "
                f"{count}; give every run every variable"
            )
    return [concat.merge_variables(row, count > 1) for row in zip(*columns, strict=True)]


def _named_apart(pieces: Sequence[Piece], split: str | None) -> Sequence[Piece]:
    """Arrays with no name of their own take their file's, if the files are variables."""
    if any(list(piece.dataset.data_vars) != [NAMELESS] for piece in pieces):
        return pieces
    names = [NUMBER.sub("", Path(piece.name).stem).strip("_-. ") for piece in pieces]
    if split == "variable":
        names = names if len(set(names)) > 1 else [Path(piece.name).stem for piece in pieces]
        return [
            replace(piece, dataset=piece.dataset.rename({NAMELESS: name}))
            for piece, name in zip(pieces, names, strict=True)
        ]
    if split is None and len(set(names)) > 1:
        raise InputError(
            f"{pieces[0].name} and the other files could be runs or variables; "
            "pass --split run or --split variable"
        )
    return pieces


def _runs(pieces: list[Piece], split: str | None, need_times: bool) -> list[Piece]:
    if len(pieces) == 1 or split == "run":
        return pieces
    if any(piece.times is None for piece in pieces):
        if split == "time":
            return [concat.along_time(sorted(pieces, key=lambda piece: natural_key(piece.name)))]
        if need_times and not pieces[0].time_dim and not named(pieces[0].dataset.dims, CASE_NAMES):
            raise InputError(
                f"{pieces[0].name} and the other files have no time; "
                "pass --split time if they are one run in order, or else --split run"
            )
        return pieces
    # Forecasts from different starts are different runs, unless each start gives only one frame.
    starts = [piece.start for piece in pieces]
    are_forecasts = any("start_time" in piece.dataset.coords for piece in pieces) and (
        len(set(starts)) < len(starts) or any(piece.clock.size > 1 for piece in pieces)
    )
    # Try all files as one run, then those whose names differ in one number only.
    for place in (None, -1, -2, -3):
        groups = defaultdict(list)
        for piece in pieces:
            start = piece.start if are_forecasts else None
            groups[piece.run_labels, start, _without_number(piece.name, place)].append(piece)
        if len(groups) < len(pieces):
            ordered = [sorted(group, key=lambda x: x.clock.min()) for group in groups.values()]
            if all(_follow_on(group, split == "time") for group in ordered):
                if split != "time":
                    ordered = [run for group in ordered for run in _split_by_parameters(group)]
                return [concat.along_time(group) for group in ordered]
    if split == "time":
        raise InputError(f"{pieces[0].name} and the other files overlap in time; drop --split")
    return pieces


def _without_number(name: str, place: int | None) -> str:
    if place is None:
        return ""
    numbers = list(NUMBER.finditer(name.removesuffix(Path(name).suffix)))
    if len(numbers) < -place:
        return name
    return name[: numbers[place].start()] + name[numbers[place].end() :]


def _follow_on(pieces: Sequence[Piece], told: bool) -> bool:
    """Say whether each piece starts where the last ends, perhaps repeating its last frames."""
    steps = np.concatenate([np.diff(np.sort(piece.clock)) for piece in pieces])
    for before, after in itertools.pairwise(pieces):
        gap = after.clock.min() - before.clock.max()
        if (gap <= 0 or shared_frames(before, after).size) and not _repeats(before, after):
            return False
        # Among even steps a long gap is plain to see. Among uneven ones it would be learned.
        if not told and steps.size and gap > 2 * steps.max() and np.ptp(steps) > 0.15 * steps.max():
            return False
    return True


def _split_by_parameters(pieces: list[Piece]) -> list[list[Piece]]:
    """Start a new run wherever a number changes, if it changes across a gap in time."""
    pairs = list(itertools.pairwise(pieces))
    gaps = np.array([after.clock.min() - before.clock.max() for before, after in pairs])
    steps = np.concatenate([np.diff(np.sort(piece.clock)) for piece in pieces])
    if not pairs or not (apart := gaps > 1.5 * np.median(steps if steps.size else gaps)).any():
        return [pieces]
    changes = [differing_constants(*pair) for pair in pairs]
    # An attribute or a snapshot's number that also changes with no gap only describes its file.
    running = set().union(*itertools.compress(changes, ~apart))
    running -= set(pieces[0].dataset.variables if steps.size else ())
    parameters = set().union(*itertools.compress(changes, apart)) - running
    cuts = [index for index, changed in enumerate(changes, 1) if changed & parameters]
    return [pieces[low:high] for low, high in itertools.pairwise([0, *cuts, len(pieces)])]


def _repeats(before: Piece, after: Piece) -> bool:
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
