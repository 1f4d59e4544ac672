"""Which steps of an ensemble and which frames of a run are averaged over."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from eddycast.evaluation.matching import Matching
from eddycast.evaluation.members import BLOCK_VALUES
from eddycast.io.runs import Run

LEAST_FRAMES = 64
# By default the spin-up is this share of the steps that the reference covers.
SPIN_UP = 0.1


@dataclass(frozen=True)
class Period:
    """It holds one run of the reference, and the cases that belong to it."""

    cases: dict[int, Run]
    steps: np.ndarray
    run: Run
    frames: np.ndarray
    """They may have gaps."""
    stride: int
    """So many frames of the run lie between two `steps`."""

    @property
    def time_step(self) -> float:
        """It is in the units of the ensemble's time."""
        times = next(iter(self.cases.values())).times.values[self.steps]
        return float(np.diff(times).mean())

    def stretches(self, frames: np.ndarray) -> list[np.ndarray]:
        """Split some of the run's frames wherever one is missing."""
        gaps = np.diff(self.run.times.values[frames])
        return np.split(frames, 1 + np.flatnonzero(gaps > 1.5 * self.stride * self.run.times.step))


def default_spin_up(matching: Matching) -> int:
    return int(SPIN_UP * (matching.shared_steps.max(initial=0) + 1))


def periods(matching: Matching, spin_up: int) -> list[Period]:
    """Return a period for each run at which both sides are long enough."""
    by_run = defaultdict(list)
    for case in np.flatnonzero((matching.frames >= 0).sum(axis=1) > 1).tolist():
        by_run[matching.runs[case]].append(case)
    found = (_period(matching, run, cases, spin_up) for run, cases in by_run.items())
    return [x for x in found if x and min(len(x.steps), len(x.frames)) >= LEAST_FRAMES]


def _period(matching: Matching, run: Run, cases: Sequence[int], spin_up: int) -> Period | None:
    table = matching.frames[cases]
    shared = np.flatnonzero(table[0] >= 0)
    # Either side may be stored more often than the other.
    skip, stride = (int(np.diff(x).min()) for x in (shared, table[0, shared]))
    steps = np.arange(shared[0] % skip, matching.steps, skip)
    steps = steps[steps >= spin_up]
    if stride < 1 or not len(steps) or not matching.cases[cases[0]].times.is_even:
        return None
    # The same times are taken, so that a season or a transient is on both sides.
    frames = np.unique(table[:, steps])
    frames = frames[frames >= 0]
    if not len(frames) or (table[:, steps[-1]] < 0).all():
        # A late start leaves few of them, but a run's second half is likely to be developed.
        first = frames[0] if len(frames) else len(run) - 1 + stride
        frames = np.append(np.arange(first - stride, len(run) // 2 - 1, -stride)[::-1], frames)
    if len(frames):  # starts may lie between each other's steps
        places = np.rint((run.times.values[frames] - run.times.values[frames[0]]) / run.times.step)
        frames = frames[np.unique(places // stride, return_index=True)[1]]
    return Period({case: matching.cases[case] for case in cases}, steps, run, frames, stride)


def pieces(run: Run, member: int, frames: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield a few of the `frames` at a time, with their values `(frame, channel, cell)`."""
    size = max(1, BLOCK_VALUES // math.prod(run.series.frame_shape))
    for some in np.split(frames, range(size, len(frames), size)):
        values = run.read(member, some)[0]
        yield some, values.reshape(*values.shape[:2], -1)
