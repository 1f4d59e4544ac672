"""Which frames of a run make a pair, and how far apart in time they are."""

from collections.abc import Sequence

import numpy as np

from eddycast.core.errors import InputError, about
from eddycast.core.schema import Lead
from eddycast.data.frames import frame_edges
from eddycast.io.series import Series

MAX_PAIRS = 5 * 10**7


def frame_pairs(
    everything: Sequence[Series], given: np.ndarray, known: np.ndarray, leads: range, history: int
) -> np.ndarray:
    """Return `(pair, history + 1)`: the frames of each pair. None crosses a hole or gap in time.

    `given` and `known` say for each frame whether it has its inputs, and its outputs.
    """
    edges, found = frame_edges(everything), []
    for series, low, high in zip(everything, edges, edges[1:], strict=False):
        with about(series.name):
            found.append(low + _pairs_in(series, given[low:high], known[low:high], leads, history))
    return np.concatenate(found)


def _pairs_in(
    series: Series, given: np.ndarray, known: np.ndarray, leads: range, history: int
) -> np.ndarray:
    count, times = series.counts[2], series.times
    leads = range(leads.start, min(leads.stop, count))
    if len(given) // count * sum(count - lead for lead in leads) > MAX_PAIRS:
        raise InputError(f"it has over {MAX_PAIRS:,} pairs; set --max-lead, or use fewer --frames")
    if history > 1 and not times.is_even:
        raise InputError("--history needs even time steps; resample it, or drop --history")
    gaps = ~times.regular if times.is_even else np.zeros_like(times.regular)
    stretch = by_frame(series, np.cumsum(np.insert(gaps, 0, False, axis=-1), axis=-1))
    places = by_frame(series, np.arange(count))
    found = [np.empty((0, history + 1), int)]
    for lead in leads:
        past = max(1, leads.start) * np.arange(history)
        starts = np.flatnonzero((places >= past[-1]) & (places + lead < count))
        frames = starts[:, None] + np.append(-past, lead)
        usable = given[frames[:, :-1]].all(axis=1) & known[frames[:, -1]]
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


def by_frame(series: Series, values: np.ndarray) -> np.ndarray:
    """Spread `(time,)` or `(case, time)` over all the frames."""
    return np.broadcast_to(np.atleast_2d(values)[:, None], series.counts).ravel()


def lead_of(
    everything: Sequence[Series], pairs: np.ndarray, leads: range
) -> tuple[Lead, np.ndarray]:
    """Return the model's lead, and `(pair, 0 or 1)`: each pair's lead time, if that is an input."""
    first = everything[0]
    for series in everything:
        if leads.start and len({(x.times.labelled, x.times.units) for x in (series, first)}) > 1:
            raise InputError(series.name, f"its time has other units than that of {first.name}")
    own = [series.times.lead(leads.start) for series in everything]
    clock = np.concatenate([by_frame(series, series.times.absolute) for series in everything])
    spans = clock[pairs[:, -1]] - clock[pairs[:, 0]]
    usual = spans[pairs[:, -1] - pairs[:, 0] == leads.start]
    even = all(x.times.is_even for x in everything) and all(map(own[0].matches, own))
    if not leads.start or (even and len(usual) == len(spans)):
        return own[0], np.empty((len(spans), 0))
    changes: dict[str, object] = {"span": (float(spans.min()), float(spans.max()))}
    if not even:
        changes |= {"time": float(np.median(usual)), "jitter": 0.0}
    return own[0].model_copy(update=changes), spans[:, None]
