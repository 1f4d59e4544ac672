"""Which frames of a run make a pair, and how far apart in time they are."""

from collections.abc import Sequence

import numpy as np

from eddycast.core.errors import InputError, about
from eddycast.core.schema import Lead
from eddycast.io.series import Series

MAX_PAIRS = 5 * 10**7


def frame_pairs(
    series: Series, given: np.ndarray, known: np.ndarray, leads: range, history: int
) -> np.ndarray:
    """`(pair, history + 1)`: the frames of each pair, counted through the whole Series.

    `given` and `known` are `(case, member, time)`: the frames that have their inputs, and their
    outputs. No pair crosses a missing frame or a gap in time.
    """
    count, times = series.counts[2], series.times
    leads = range(leads.start, min(leads.stop, count))
    if given[..., 0].size * sum(count - lead for lead in leads) > MAX_PAIRS:
        raise InputError(f"it has over {MAX_PAIRS:,} pairs; set --max-lead, or use fewer --frames")
    if history > 1 and not times.is_even:
        raise InputError("--history needs even time steps; resample it, or drop --history")
    gaps = ~times.regular if times.is_even else np.zeros_like(times.regular)
    stretch = np.cumsum(np.insert(gaps, 0, False, axis=-1), axis=-1)
    stretch = np.broadcast_to(np.atleast_2d(stretch)[:, None], given.shape).ravel()
    places = np.broadcast_to(np.arange(count), given.shape).ravel()
    found = [np.empty((0, history + 1), int)]
    for lead in leads:
        past = max(1, leads.start) * np.arange(history)
        starts = np.flatnonzero((places >= past[-1]) & (places + lead < count))
        frames = starts[:, None] + np.append(-past, lead)
        usable = given.ravel()[frames[:, :-1]].all(axis=1) & known.ravel()[frames[:, -1]]
        found.append(frames[usable & (stretch[frames[:, -2]] == stretch[frames[:, -1]])])
    pairs = np.concatenate(found)
    if len(pairs):
        return pairs
    if series.kind == "images":
        raise InputError("it holds images; pass --unconditional")
    if count == 1 and leads.start:
        raise InputError("it has no time axis of two or more frames; name that axis in --dims")
    raise InputError(
        f"none of its {count} frames has {history} to give and another {leads.start} steps later; "
        "lower --lead or --history"
    )


def lead_of(
    everything: Sequence[Series], pairs: Sequence[np.ndarray], leads: range
) -> tuple[Lead, np.ndarray]:
    """The model's lead, and `(pair, 0 or 1)`: each pair's lead time, if that is an input."""
    first, own, durations, shortest = everything[0], [], [], []
    for series, frames in zip(everything, pairs, strict=True):
        times = series.times
        with about(series.name):
            clocks = {(x.labelled, x.units) for x in (times, first.times)}
            if leads.start and len(clocks) > 1:
                raise InputError(f"its time has other units than that of {first.name}")
        own.append(times.lead(leads.start))
        clock = np.broadcast_to(np.atleast_2d(times.absolute)[:, None], series.counts).ravel()
        durations.append(clock[frames[:, -1]] - clock[frames[:, 0]])
        shortest.append(durations[-1][frames[:, -1] - frames[:, 0] == leads.start])
    spans, usual = np.concatenate(durations), np.concatenate(shortest)
    even = all(x.times.is_even for x in everything) and all(map(own[0].matches, own))
    if not leads.start or (even and len(usual) == len(spans)):
        return own[0], np.empty((len(spans), 0))
    changes: dict[str, object] = {"span": (float(spans.min()), float(spans.max()))}
    if not even:
        changes |= {"time": float(np.median(usual)), "jitter": 0.0}
    return own[0].model_copy(update=changes), spans[:, None]
