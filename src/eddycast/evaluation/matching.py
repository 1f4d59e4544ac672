"""Which frames of an ensemble and of its reference are compared."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from eddycast.core.errors import InputError, about
from eddycast.core.layout import Layout
from eddycast.evaluation.angles import periods_of, unwrapped
from eddycast.evaluation.identity import Identities
from eddycast.evaluation.members import Members
from eddycast.evaluation.options import MatchBy
from eddycast.io.runs import Run, name_of, runs_of
from eddycast.io.series import Series, is_present
from eddycast.io.timeline import Timeline

# A first frame is the start, and no forecast, if its error is under this share of the second's.
START_ERROR = 0.2
# Beyond so many lead times, only these steps are scored, and ten times them, and so on.
MOST_LEADS, ROUND_STEPS = 100, (*range(10, 20), *range(20, 100, 5))


@dataclass(frozen=True)
class Match:
    """A match holds both sides of one case at one time."""

    case: int
    step: int
    """This is its place among the case's times."""
    time: str
    ensemble: Members
    reference: Members
    start: Members | None
    """These are the reference's members at the ensemble's start, if it holds that time."""
    lead_time: float | None
    """So long it is since that start, in the ensemble's units."""


@dataclass(frozen=True)
class Matching:
    """A case that shares no time with the reference is left out."""

    cases: Sequence[Run]
    runs: Sequence[Run]
    """Each case belongs to one run of the reference."""
    reference_name: str
    frames: np.ndarray
    """It holds the run's frame for each `(case, step)`, or -1 if there is none."""
    start_frames: np.ndarray
    start_times: np.ndarray | None

    @property
    def ensemble(self) -> Series:
        return self.cases[0].series

    @property
    def layout(self) -> Layout:
        """It is the reference's layout, with the constraints that this declares."""
        return self.runs[0].series.layout

    @property
    def steps(self) -> int:
        return self.frames.shape[1]

    @property
    def shared_steps(self) -> np.ndarray:
        """At these, the reference has a frame for some case."""
        return np.flatnonzero((self.frames >= 0).any(axis=0))

    def before(self, step: int) -> Self:
        return self.only(np.arange(step))

    def only(self, steps: np.ndarray) -> Self:
        return replace(self, frames=np.where(np.isin(range(self.steps), steps), self.frames, -1))

    def thinned(self) -> Self:
        """Of a long rollout, keep round steps that lie ever further apart, and each case's last."""
        shared = self.shared_steps
        if len(shared) <= MOST_LEADS:
            return self
        decades = 10 ** np.arange(len(str(self.steps)))
        marks = np.append(np.arange(1, 10), np.outer(decades, ROUND_STEPS)) - 1
        places = np.searchsorted(shared, marks[marks <= shared[-1]])
        lasts = self.steps - 1 - (self.frames[:, ::-1] >= 0).argmax(axis=1)
        return self.only(np.append(shared[places], lasts))

    def last(self) -> list[Match]:
        """Return each case at the last time that both hold."""
        found = (np.flatnonzero(frames >= 0)[::-1] for frames in self.frames)
        latest = (next(self._known(case, steps), None) for case, steps in enumerate(found))
        matches = [match for match in latest if match]
        if not matches:
            raise InputError(
                f"{self.ensemble.name}: it shares no time with {self.reference_name}; "
                "draw it from an earlier --start, or check --lead"
            )
        return matches

    def at(self, step: int) -> list[Match]:
        cases = np.flatnonzero(self.frames[:, step] >= 0).tolist()
        return [match for case in cases for match in self._known(case, np.array([step]))]

    def of_case(self, case: int) -> list[Match]:
        return list(self._known(case, np.flatnonzero(self.frames[case] >= 0)))

    def instead(self, match: Match, members: Members) -> Match:
        """Return `match` with other members in place of the ensemble's."""
        ours, theirs = unwrapped(members, match.reference, self._periods)
        return replace(match, ensemble=ours, reference=theirs)

    @cached_property
    def _periods(self) -> np.ndarray:
        return np.fmax(periods_of(self.layout), periods_of(self.ensemble.layout))

    def _known(self, case: int, steps: np.ndarray) -> Iterator[Match]:
        own, run, start = self.cases[case], self.runs[case], self.start_frames[case]
        for step in steps.tolist():
            frame = self.frames[case, step]
            truth = Members.at(run, frame)
            if frame == start or not is_present(truth.read(slice(1)))[0]:
                continue
            began = None if self.start_times is None else self.start_times[case]
            yield Match(
                case,
                step,
                run.times.label(run.times.values[frame]),
                *unwrapped(Members.at(own, step), truth, self._periods),
                Members.at(run, start) if start >= 0 else None,
                None if began is None else float(own.times.values[step] - began),
            )


def match_cases(ensemble: Series, reference: Sequence[Series], by: MatchBy = "content") -> Matching:
    with about(ensemble.name):
        (cases, starts), runs = _forecasts(ensemble), runs_of(reference)
        identities = Identities(cases, starts, runs, name_of(reference))
        owners = identities.by_order() if by == "order" else identities.by_content()
        slack = ensemble.number("time_tolerance") or 0.0
        frames, start_frames = np.full((len(cases), len(cases[0])), -1), np.full(len(cases), -1)
        for case in np.flatnonzero(owners >= 0):
            times, own = runs[owners[case]].times, cases[case].times
            if own.labelled:
                frames[case] = times.locate(own, slack)
            else:
                frames[case, -1] = len(times.values) - 1
        runs = [runs[owner] for owner in owners]
        starts = _implied_starts(cases, runs, frames) if starts is None else starts
        for case in np.flatnonzero(owners >= 0):
            own = cases[case].times
            if starts is not None and (starts[case] < own.values).any():
                start_frames[case] = runs[case].times.locate(own.at(starts[case, None]), 0.0)[0]
    return Matching(cases, runs, name_of(reference), frames, start_frames, starts)


def _implied_starts(
    cases: Sequence[Run], runs: Sequence[Run], frames: np.ndarray
) -> np.ndarray | None:
    """Return the start times of another program's ensemble, where its layout leaves no doubt."""
    if not cases[0].times.labelled or (frames[:, :2] < 0).any():
        return None
    firsts = np.array([case.times.values[0] for case in cases])
    if len(cases[0]) > 1:

        def error(step: int) -> float:
            some = zip(cases[:8], runs, frames[:, step], strict=False)
            few = slice(8)
            gaps = [x.read(few, step).mean(0) - y.read(few, n).mean(0) for x, y, n in some]
            return float(np.nansum(np.abs(gaps), dtype=np.float64))

        if error(0) < START_ERROR * error(1):
            return firsts
    # One case that begins within its run may be a series of forecasts at one unknown lead time.
    before = 2 * frames[:, 0] - frames[:, 1] if len(cases[0]) > 1 else frames[:, 0] - 1
    if (before == 0).all() or (min(len(cases), len(cases[0])) > 1 and (before >= 0).all()):
        clock = cases[0].times
        return np.array([clock.converted(x.times)[n] for x, n in zip(runs, before, strict=True)])
    return None


def _forecasts(ensemble: Series) -> tuple[list[Run], np.ndarray | None]:
    """Return the ensemble's cases, and the time at which each started."""
    cases, stored = runs_of([ensemble]), ensemble.dataset.coords.get("start_time")
    if stored is None or not ensemble.times.labelled:
        return cases, None
    starts = ensemble.times.converted(Timeline.of(stored))
    if stored.dims != (ensemble.dims.time,):
        return cases, np.broadcast_to(starts, len(cases))
    # A series of forecasts at one lead time has a start for each frame.
    apart = [replace(case, frames=range(i, i + 1)) for case in cases for i in case.frames]
    return apart, np.tile(starts, len(cases))
