"""Address the runs of some data one by one, whichever files hold them and however long each is."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from eddycast.io.formats.lazy import picked
from eddycast.io.series import EVERY, Index, Series
from eddycast.io.timeline import Timeline


@dataclass(frozen=True, eq=False)
class Run:
    """A run is one case of a Series, with all its members."""

    series: Series
    case: int
    frames: range
    """These frames of the Series belong to this run."""

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def members(self) -> int:
        return self.series.counts[1]

    @cached_property
    def times(self) -> Timeline:
        times = self.series.times.of_case(self.case)
        if len(self) == len(times.values):
            return times
        return replace(times, values=times.values[self.frames.start : self.frames.stop])

    def read(self, members: Index = EVERY, frames: Index = EVERY) -> np.ndarray:
        """Return the values as `(member, frame, channel, *space)`."""
        stored = self.frames.start + picked(len(self), frames)
        return self.series.read(self.case, members, stored)[0]

    def state(self, frame: int, member: int = 0) -> np.ndarray:
        """Return one frame of one member, as `(channel, *space)`."""
        return self.read(member, frame)[0, 0]


def runs_of(everything: Sequence[Series]) -> list[Run]:
    return [
        Run(series, case, range(series.counts[2]))
        for series in everything
        for case in range(series.counts[0])
    ]


def file_names(runs: Sequence[Run]) -> list[str]:
    """Name each run's file, with only as many of its folders as tell the files apart."""
    paths = {run.series.name: Path(os.path.abspath(run.series.name)) for run in runs}
    shared = os.path.commonpath([path.parent for path in paths.values()])
    short = {name: path.relative_to(shared).as_posix() for name, path in paths.items()}
    return [short[run.series.name] for run in runs]


def series_of(runs: Sequence[Run]) -> list[Series]:
    """Return each Series that holds some of the runs, once and in order."""
    return list({id(run.series): run.series for run in runs}.values())


def name_of(everything: Sequence[Series]) -> str:
    """Name some data in a message."""
    more = f" and {len(everything) - 1} more" if len(everything) > 1 else ""
    return everything[0].name + more
