"""The forecasts that need no model, against which an ensemble must earn its cost."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import islice

import numpy as np

from eddycast.core.calendars import DAY, periods_in, spanned_cycles
from eddycast.core.errors import InputError
from eddycast.evaluation.matching import Match, Matching
from eddycast.evaluation.members import Members
from eddycast.io.runs import Run
from eddycast.io.series import is_present
from eddycast.io.timeline import MONTH_TOLERANCE, Timeline
from eddycast.ops.noise import Stream, keyed_rng

BASELINES = {
    "persistence": "persistence",
    "climatology": "climatology",
    "seasonal": "the same hour or season",
    "recent": "the last few frames",
    "increments": "persistence plus past increments",
    "other_cases": "the other cases' outcomes",
}
"""Each has a key in the scores, and a name in sentences."""

MEMBERS, LEAST_MEMBERS, LEAST_PAST_FRAMES, RECENT_FRAMES = 16, 3, 8, 8
MOST_TRAJECTORIES = 64
# A few small frames are a poor sample of a climate. As a rival it has so many values or frames.
CLIMATE_VALUES, CLIMATE_FRAMES = 2**13, 256
# Each read costs a millisecond, so small frames are read and kept in blocks.
BLOCK_BYTES, CACHE_BYTES = 2**15, 2**25
SEASON = 6.5 * DAY

Cycles = list[tuple[float, float]]
Frame = tuple[Run, int, int]
"""It names a run, one of its frames and one of its members."""
Fitting = Callable[[Run, int], np.ndarray]
"""It returns the frames that fit, among so many first frames of a run."""


@dataclass(frozen=True, eq=False)
class Past:
    """A simple forecast may learn from the first `stop` frames of each of these runs."""

    runs: Sequence[Run]
    stop: int | None = None

    @cached_property
    def _edges(self) -> np.ndarray:
        return np.cumsum([0, *(run.members for run in self.runs)])

    @cached_property
    def seconds(self) -> float:
        """So long it is from the first frame to the last, or 0 if there are no dates."""
        if not all(run.times.has_dates for run in self.runs):
            return 0.0
        return float(np.ptp([run.times.absolute[: self.stop][[0, -1]] for run in self.runs]))

    def shuffled(self, fitting: Fitting, count: int, rng: np.random.Generator) -> list[Frame]:
        """Pick a few times `count` frames at random, among the `fitting` ones."""
        total = int(self._edges[-1])
        chosen = rng.choice(total, min(total, max(MOST_TRAJECTORIES, 2 * count)), replace=False)
        owners = np.searchsorted(self._edges, chosen, side="right") - 1
        frames = [fitting(self.runs[i], min(len(self.runs[i]), self.stop or 2**62)) for i in owners]
        places = np.repeat(np.arange(len(frames)), [len(x) for x in frames])
        flat, members = np.concatenate(frames), chosen - self._edges[owners]
        return [
            (self.runs[owners[places[i]]], int(flat[i]), int(members[places[i]]))
            for i in rng.choice(len(flat), min(len(flat), 4 * count), replace=False)
        ]


class FrameCache:
    """It keeps the frames that were read last, in blocks."""

    def __init__(self, frame_bytes: int) -> None:
        self._block_length = length = max(1, BLOCK_BYTES // frame_bytes)
        self._block = lru_cache(max(2, CACHE_BYTES // (length * frame_bytes)))(
            lambda run, block, member: run.read(member, slice(block * length, (block + 1) * length))
        )

    def state(self, run: Run, frame: int, member: int) -> np.ndarray:
        block, place = divmod(frame, self._block_length)
        return self._block(run, block, member)[0, place]

    def members(
        self, frames: Sequence[Frame], most: int = MEMBERS, least: int = LEAST_MEMBERS
    ) -> Members | None:
        """Return the first `most` whole frames as members, or None if they are under `least`."""
        whole = list(islice((x for x in frames if is_present(self.state(*x)[None])[0]), most))
        if len(whole) < least:
            return None
        return Members(
            lambda picks: np.stack([self.state(*frame) for frame in whole[picks]]),
            len(whole),
            whole[0][0].series.frame_shape,
        )


class Baselines:
    """Without `training` data, a case's past is its own run up to that run's first start."""

    def __init__(self, matching: Matching, training: Sequence[Run] | None, seed: int) -> None:
        self._matching, self._seed = matching, seed
        lead = matching.ensemble.number("lead_steps")
        self._lead_steps = 1 if lead is None else max(0, int(lead))
        self._frames = FrameCache(matching.runs[0].series.frame_bytes)
        # A cache of a bound method would be a reference cycle, which keeps the files open.
        self._climatology = lru_cache(1)(partial(_climatology, self._frames, seed))
        known = np.where(matching.frames >= 0, matching.frames, 2**62).min(axis=1)
        known = np.where(matching.start_frames >= 0, matching.start_frames + 1, known)
        stops: dict[Run, int] = {}
        for run, stop in zip(matching.runs, known.tolist(), strict=True):
            stops[run] = min(stop, stops.get(run, stop))
        shared = None if training is None else Past(training)
        self._pasts: dict[Run, Past | None] = {}
        for run, stop in stops.items():
            own = Past([run], stop) if stop >= LEAST_PAST_FRAMES else None
            # Training data that is the scored record itself must not show the outcomes.
            record = training[0] if training and len(training) == 1 and stop < len(run) else None
            is_scored = own and record and _holds(record, run, stop)
            self._pasts[run] = own if shared is None or is_scored else shared

    def of(
        self, match: Match, others: Sequence[Match] = (), only: Collection[str] = BASELINES
    ) -> dict[str, Match]:
        """Put each baseline that the data allows in place of the ensemble.

        `others` are the cases at the same lead time, whose outcomes stand in for a missing past.
        """
        matching = self._matching
        run, start = matching.runs[match.case], int(matching.start_frames[match.case])
        frame, past = int(matching.frames[match.case, match.step]), self._pasts[run]
        rng = keyed_rng(self._seed, Stream.CLIMATOLOGY, match.case)
        makers: dict[str, Callable[[], Members | None]] = {}
        if match.start is not None and is_present(self._frames.state(run, start, 0)[None])[0]:
            makers["persistence"] = lambda: match.start
            if start + 1 >= RECENT_FRAMES and run.members == 1:
                window = [(run, start - back, 0) for back in range(RECENT_FRAMES)]
                makers["recent"] = partial(self._frames.members, window)
            if past:
                makers["increments"] = partial(self._increments, past, run, start, frame, rng)
        if past:
            # Runs that start from an initial condition have not left it at their first frames.
            # A corrector has no lead, but a later frame has left that condition all the same.
            skipped = 0 if past.stop else self._lead_steps * (match.step + 1) or min(frame, 1)
            count = len(match.ensemble)
            if len(only) > 1:  # alone, it gets scores that depend on the number of members
                ample = CLIMATE_VALUES // math.prod(run.series.frame_shape)
                count = max(count, min(CLIMATE_FRAMES, ample))
            makers["climatology"] = partial(self._climatology, past, count, skipped)
            if cycles := _cycles(past, run.times):
                alike = partial(_same_phase, run.times.absolute[frame], cycles)
                makers["seasonal"] = lambda: self._frames.members(
                    past.shuffled(alike, MEMBERS, rng)
                )
        else:
            makers["other_cases"] = partial(self._other_outcomes, run, others, rng)
        return {
            name: matching.instead(match, _without_holes(members))
            for name in only
            if name in makers and (members := makers[name]())
        }

    def _increments(
        self, past: Past, run: Run, start: int, end: int, rng: np.random.Generator
    ) -> Members | None:
        """Add past changes over the same time to the start, from the same hour or season if any."""
        begin, duration = run.times.absolute[start], np.ptp(run.times.absolute[[start, end]])

        @lru_cache(MOST_TRAJECTORIES)
        def ends(other: Run) -> np.ndarray:
            return _frames_later(other.times, run.times, duration, end - start)

        def same_time(other: Run, length: int) -> np.ndarray:
            return np.flatnonzero(np.isclose(other.times.absolute[:length], begin))

        def anywhere(_: Run, length: int) -> np.ndarray:
            return np.arange(length)

        def with_end(fitting: Fitting, other: Run, length: int) -> np.ndarray:
            frames = fitting(other, length)
            return frames[(ends(other)[frames] > frames) & (ends(other)[frames] < length)]

        cycles = _cycles(past, run.times)
        alike: Fitting = partial(_same_phase, begin, cycles) if cycles else same_time
        for fitting in (anywhere,) if run.times.has_dates and not cycles else (alike, anywhere):
            changes: list[np.ndarray] = []
            for other, frame, member in past.shuffled(partial(with_end, fitting), MEMBERS, rng):
                later = self._frames.state(other, int(ends(other)[frame]), member)
                change = later - self._frames.state(other, frame, member)
                changes += [change] if is_present(change[None])[0] else []
                if len(changes) == MEMBERS:
                    break
            if len(changes) >= LEAST_MEMBERS:
                members = [j % run.members for j in range(len(changes))]
                starts = np.stack([self._frames.state(run, start, j) for j in members])
                return Members.of(starts + np.nan_to_num(changes))
        return None

    def _other_outcomes(
        self, run: Run, others: Sequence[Match], rng: np.random.Generator
    ) -> Members | None:
        matching = self._matching
        picks = rng.choice(len(others), min(len(others), 2 * MEMBERS), replace=False)
        frames = {
            matching.runs[x.case]: int(matching.frames[x.case, x.step])
            for x in (others[pick] for pick in picks)
        }
        return self._frames.members([(x, frame, 0) for x, frame in frames.items() if x is not run])


def _climatology(cache: FrameCache, seed: int, past: Past, count: int, skipped: int) -> Members:
    """Draw as many past states as the ensemble has members. They are the same for every case."""
    count, rng = max(count, LEAST_PAST_FRAMES), keyed_rng(seed, Stream.CLIMATOLOGY)
    frames = past.shuffled(lambda _, n: np.arange(min(skipped, n - 1), n), count, rng)
    members = cache.members(frames, count, 1)
    if members is None:
        raise InputError(f"{past.runs[0].series.name} has no whole frame for a climatology")
    return members


def _holds(record: Run, run: Run, frame: int) -> bool:
    """Tell whether `record` has this frame of `run`, at the same place or time."""
    if record.times.labelled and run.times.labelled and record.times.units == run.times.units:
        place = int(np.abs(record.times.absolute - run.times.absolute[frame]).argmin())
    else:
        place = min(frame, len(record) - 1)
    return np.array_equal(record.state(place), run.state(frame), equal_nan=True)


def _cycles(past: Past, times: Timeline) -> Cycles:
    """Return the day and the year, each with a window, if the past resolves and spans them."""
    if not (past.seconds and times.has_dates):
        return []
    own = past.runs[0].times
    step = float(np.ptp(own.at(np.array([0, own.step])).absolute))
    windows, periods = (
        {"day": 0.49 * step, "year": max(SEASON, 0.49 * step)},
        periods_in(times.calendar),
    )
    return [(periods[x], windows[x]) for x in spanned_cycles(past.seconds, step, times.calendar)]


def _same_phase(moment: float, cycles: Cycles, run: Run, length: int) -> np.ndarray:
    gaps = run.times.absolute[:length] - moment
    near = [np.abs((gaps + cycle / 2) % cycle - cycle / 2) <= window for cycle, window in cycles]
    return np.flatnonzero(np.all(near, axis=0))


def _frames_later(times: Timeline, like: Timeline, duration: float, frames: int) -> np.ndarray:
    """Return the frame `duration` after each, or -1. Without clocks, that is `frames` later."""
    if not (times.labelled and like.labelled and times.units == like.units):
        return np.arange(len(times.values)) + frames
    unit = float(np.ptp(times.at(np.array([0.0, 1.0])).absolute))
    slack = MONTH_TOLERANCE * min(times.step * unit, duration)
    return times.locate(times.at(times.values + duration / unit), slack)


def _without_holes(members: Members) -> Members:
    """Fill the cells that a state lacks, as where another run's body stood, from the others."""

    def read(picks: slice) -> np.ndarray:
        values = members.read(picks)
        return np.where(np.isnan(values), filling(), values) if np.isnan(values).any() else values

    @lru_cache(1)
    def filling() -> np.ndarray:
        some = np.ma.masked_invalid(members.read(slice(MEMBERS)))
        means = some.mean(axis=(0, *range(2, some.ndim)), keepdims=True).filled(0)
        return np.where(some.count(axis=0) > 0, some.mean(axis=0).filled(0), means)

    return Members(read, len(members), members.shape)
