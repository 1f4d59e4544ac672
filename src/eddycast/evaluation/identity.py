"""Which run of the reference each case of an ensemble belongs to.

The evidence is, in this order: the state that a case started from, its parameters, the period that
it covers, and its label or file name. Order decides only what all of these leave open.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from eddycast.core.errors import InputError
from eddycast.io.parameters import is_label, parameter_values
from eddycast.io.runs import Run, file_names, series_of
from eddycast.io.sketch import COORDINATE, sketch, stored_sketches

# Two starts are the same state if they differ by less than this share of one step's change.
SAME_START = 0.1
ROUNDING = 1e-6
FIX = "name the right reference, or pass --match order"


@dataclass(frozen=True)
class Identities:
    cases: Sequence[Run]
    starts: np.ndarray | None
    """Each case started at this time, in the ensemble's units."""
    runs: Sequence[Run]
    reference: str
    """Messages call the reference by this name."""

    def by_order(self) -> np.ndarray:
        """Return each case's run, if both list their runs in the same order."""
        return self._in_order([np.arange(len(self.runs))] * len(self.cases))

    def by_content(self) -> np.ndarray:
        """Return each case's run, or -1 where the reference covers other times."""
        found = self._by_start()
        unknown = [x is None for x in found]
        every = np.arange(len(self.runs))
        choices = self._by_parameters([every if x is None else x for x in found])
        if all(unknown) and (by_time := self._by_period()) is not None:
            choices = [x[x == run] for x, run in zip(choices, by_time, strict=True)]
        for ours, theirs, binding in self._labels():
            narrowed = [x[theirs[x] == label] for x, label in zip(choices, ours, strict=True)]
            lost = [len(x) > 0 and not len(y) for x, y in zip(choices, narrowed, strict=True)]
            if not any(lost):
                choices = narrowed
            elif binding and all(unknown):
                case = lost.index(True)
                raise InputError(
                    f"its case {case} is of {ours[case]}, which {self.reference} lacks; {FIX}"
                )
        return self._in_order(choices, [not x for x in unknown])

    @cached_property
    def _is_forecast(self) -> bool:
        """Tell whether the reference is itself a set of forecasts, which lacks its starts."""
        return "start_time" in self.runs[0].series.dataset.coords

    def _by_start(self) -> list[np.ndarray | None]:
        """Return the runs that hold each case's start, or None where that cannot be told."""
        found: list[np.ndarray | None] = [None] * len(self.cases)
        ensemble = self.cases[0].series
        if self._is_forecast or not ensemble.times.labelled:
            return found
        stored = stored_sketches(ensemble.dataset, ensemble.layout)
        if stored is not None and self.starts is not None:
            ours, channels, times = stored[0][[x.case for x in self.cases]], stored[1], self.starts
        elif len(self.cases[0]) > 1 and len(self.runs) > 1:
            # Another program's first frame may be a forecast, and then a miss says nothing.
            stored, channels = None, list(range(len(ensemble.layout.names)))
            ours = np.array([sketch(case.state(0)) for case in self.cases])
            times = np.array([case.times.values[0] for case in self.cases])
        else:
            return found
        for time in np.unique(times):
            moment = ensemble.times.at(np.array([time]))
            frames = np.array([run.times.locate(moment, 0.0)[0] for run in self.runs])
            holders = np.flatnonzero(frames >= 0)
            if not len(holders):
                continue
            states = (self.runs[i].state(frames[i]) for i in holders.tolist())
            theirs = np.array([sketch(state)[channels] for state in states])
            for case in np.flatnonzero(times == time).tolist():
                # Sums over other cells than the start's say nothing.
                comparable = (theirs[..., 0] == ours[case, :, 0]).all(axis=1)
                if not comparable.any():
                    continue
                gaps = np.where(comparable, _distance(theirs, ours[case], ours[case]), np.inf)
                best = int(holders[gaps.argmin()])
                if gaps.min() <= ROUNDING or gaps.min() <= _allowance(
                    self.runs[best], frames[best], channels, ours[case]
                ):
                    found[case] = holders[gaps <= 2 * gaps.min() + 1e-15]
                elif stored is not None or _spreads_out(self.cases[case]):
                    raise InputError(
                        f"its case {case} started from a state that {self.reference} does not "
                        f"hold at time {moment.label(time)}; {FIX}"
                    )
        if stored is None and any(x is None for x in found):
            return [None] * len(found)
        return found

    def _by_parameters(self, choices: list[np.ndarray]) -> list[np.ndarray]:
        for name in map(str, self.cases[0].series.dataset.variables):
            ours = None if is_label(name) else _numbers(self.cases, name)
            theirs = None if ours is None else _numbers(self.runs, name)
            if ours is None or theirs is None:
                continue
            for case, (value, runs) in enumerate(zip(ours, choices, strict=True)):
                choices[case] = runs[np.isclose(theirs[runs], value, rtol=10 * ROUNDING, atol=0)]
                if not len(choices[case]):
                    near = theirs[runs][np.abs(theirs[runs] - value).argmin()]
                    raise InputError(
                        f"its case {case} has {name} = {value:g}, where {self.reference} has "
                        f"{near:g}; {FIX}"
                    )
        return choices

    def _by_period(self) -> np.ndarray | None:
        """Return the run that each case falls in, or -1, if the runs cover different periods."""
        if not all(x.times.labelled for x in (self.cases[0], *self.runs)):
            return np.zeros(len(self.cases), int) if len(self.runs) == 1 else None
        clock = self.cases[0].series.times
        spans = np.array([clock.converted(run.times)[[0, -1]] for run in self.runs])
        order = np.argsort(spans[:, 0])
        first, last = spans[order].T
        if (first[1:] <= last[:-1]).any():
            return None
        begins = np.array([case.times.values[0] for case in self.cases])
        return order[np.searchsorted((first[1:] + last[:-1]) / 2, begins)]

    def _labels(self) -> Iterator[tuple[np.ndarray, np.ndarray, bool]]:
        """Give both sides' labels of a kind, and whether the reference must have them all."""
        if self._is_forecast:
            for name in (COORDINATE, "start_time"):
                ours, theirs = _texts(self.cases, name), _texts(self.runs, name)
                if ours is not None and theirs is not None:
                    yield ours, theirs, False
        ours, theirs = (_texts(x, x[0].series.dims.case) for x in (self.cases, self.runs))
        if ours is not None and theirs is not None:
            yield ours, theirs, not (_are_counts(ours) or _are_counts(theirs))
        files, sources = np.array(file_names(self.runs)), _texts(self.cases, "source_file")
        if sources is None or len(set(files)) < 2:
            return
        yield sources, files, bool(set(sources) & set(files))
        # Coarse and fine runs often share only their numbers, as in coarse_7.nc and fine_7.nc.
        ours, theirs = (np.array([_numbers_in(name) for name in x]) for x in (sources, files))
        if len(set(ours)) == len(set(sources)) and len(set(theirs)) == len(set(files)):
            yield ours, theirs, False

    def _in_order(self, choices: list[np.ndarray], known: Sequence[bool] = ()) -> np.ndarray:
        """Among cases with the same `choices`, the k-th source takes the k-th run."""
        sources = None if self._is_forecast else _numbers(self.cases, "source_case")
        if sources is None:
            sources = np.array([case.case for case in self.cases])
        groups = defaultdict(list)
        for case, runs in enumerate(choices):
            groups[runs.tobytes()].append(case)
        found = np.full(len(choices), -1)
        for cases in groups.values():
            runs = choices[cases[0]]
            distinct, ranks = np.unique(sources[cases], return_inverse=True)
            begins = {self.cases[case].times.values[0] for case in cases}
            is_sure = bool(known) and all(known[case] for case in cases)
            if len(distinct) == len(runs):
                found[cases] = runs[ranks]
            elif len(runs) == 1 and (is_sure or len(begins) == len(cases)):
                found[cases] = runs[0]
            elif is_sure and np.isin(distinct, runs).all():
                found[cases] = sources[cases]
            elif len(runs):
                raise InputError(
                    f"it has {len(distinct)} cases and {self.reference} has {len(runs)}, and "
                    "nothing tells which belong together; draw it from the reference's inputs"
                )
        return found


def _spreads_out(case: Run) -> bool:
    """Tell whether two members agree at the first frame and not at the last, as from one start."""
    first, last = np.nan_to_num(case.read(slice(2), np.array([0, -1]))).swapaxes(0, 1)
    return np.array_equal(first[0], first[-1]) and not np.array_equal(last[0], last[-1])


def _distance(a: np.ndarray, b: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the largest distance between sketches of a field, over its root mean square size."""
    scale = np.where(sizes[:, 1] > 0, sizes[:, 1], 1.0)
    return (np.linalg.norm(a[..., 2:] - b[..., 2:], axis=-1) / scale).max(axis=-1)


def _allowance(run: Run, frame: int, channels: list[int], sizes: np.ndarray) -> float:
    """Return how far from this frame a packed copy of it, or another of its members, may lie."""
    here = sketch(run.state(frame))[channels]

    def gap(frame: int, member: int) -> float:
        return float(_distance(sketch(run.state(frame, member))[channels], here, sizes))

    members = [2 * gap(frame, member) for member in range(1, min(run.members, 4))]
    return max([SAME_START * gap(min(frame + 1, len(run) - 1), 0), *members])


def _numbers(runs: Sequence[Run], name: str) -> np.ndarray | None:
    """Return each run's value, if every run has one that all its members share."""
    values = {id(series): parameter_values(series, name) for series in series_of(runs)}
    known = {key: x[:, 0] for key, x in values.items() if x is not None and not np.ptp(x, 1).any()}
    if len(known) < len(values):
        return None
    return np.array([known[id(run.series)][run.case] for run in runs])


def _texts(runs: Sequence[Run], name: str | None) -> np.ndarray | None:
    """Return each run's label, from a coordinate on the axis of runs."""
    labels = {}
    for series in series_of(runs):
        variable = series.dataset.variables.get(name)
        if variable is None or variable.dims not in ((), (series.dims.case,)):
            return None
        values = np.broadcast_to(variable.values, series.counts[0])
        is_number = values.dtype.kind in "iuf"
        labels[id(series)] = np.char.mod("%.15g", values) if is_number else values.astype(str)
    return np.array([labels[id(run.series)][run.case] for run in runs])


def _are_counts(labels: np.ndarray) -> bool:
    count = len(set(labels))
    return any(set(labels) == set(map(str, range(first, first + count))) for first in (0, 1))


def _numbers_in(name: str) -> str:
    return " ".join(x.lstrip("0") for x in re.findall(r"\d+", name.removesuffix(Path(name).suffix)))
