"""How the starts of an ensemble compare with what its model saw in training."""

import math

import numpy as np

from eddycast.core.errors import InputError, warn
from eddycast.data.frames import frame_digests
from eddycast.data.starts import Starts
from eddycast.io.parameters import parameter_values
from eddycast.io.runs import name_of, series_of
from eddycast.io.series import BLOCK_BYTES, block_slices, is_present
from eddycast.model.statistics import TrainingStatistics

# "Far outside" is beyond the training range by this share of its width.
FIELD_MARGIN, SCALAR_MARGIN = 0.25, 0.1


def check_starts(
    starts: Starts, seen: TrainingStatistics, fills: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Refuse holes unless the model `fills` them, and warn of unfamiliar or learned starts.

    Return whether each start was trained on, and the least and greatest values `(2, input)`.
    """
    windows, schema = starts.windows, starts.windows.schema
    everything = series_of(starts.runs)
    size = max(1, BLOCK_BYTES // (schema.history * starts.series.frame_bytes))
    low, high = np.full((2, len(schema.inputs.fields)), np.nan)
    known, largest = np.zeros(len(windows), bool), 0.0
    for picks in np.split(np.arange(len(windows)), range(size, len(windows), size)):
        history = windows.history(picks)[:, : schema.least_history]
        frames = history.reshape(-1, *history.shape[2:])
        needed = not schema.own_masks if seen.input_mask is None else seen.input_mask
        gaps = (np.isnan(frames) & needed).sum(tuple(range(1, frames.ndim)))
        largest = max(
            largest, gaps.max() / np.broadcast_to(needed | schema.own_masks, frames.shape[1:]).sum()
        )
        for frame in np.flatnonzero((gaps > 0) & (not fills) | ~is_present(frames)):
            start = np.searchsorted(starts.edges, picks[frame // schema.least_history], "right") - 1
            run = starts.runs[starts.cases[start]]
            raise InputError(
                f"{run.series.name}: frame {starts.frames[start]} of case {run.case} has missing "
                "values where the model needs them; fill them, or choose another --start"
            )
        flat = frames.reshape(*frames.shape[:2], -1)
        low = np.fmin(low, np.fmin.reduce(flat, axis=(0, 2)))
        high = np.fmax(high, np.fmax.reduce(flat, axis=(0, 2)))
        if seen.digests is not None:
            latest = flat[:: schema.least_history]
            # One dry day is like another, and is not thereby a day that was trained on.
            varies = (np.fmin.reduce(latest, axis=2) < np.fmax.reduce(latest, axis=2)).any(axis=1)
            known[picks] = varies & np.isin(frame_digests(history[:, 0]), seen.digests)
    extremes = np.array([low, high])
    notes = _beyond(schema.inputs.names, low, high, seen.extremes, FIELD_MARGIN)
    low = np.append(windows.lead_times.min(axis=(0, 1)), windows.parameters.min(axis=0))
    high = np.append(windows.lead_times.max(axis=(0, 1)), windows.parameters.max(axis=0))
    notes += _beyond(schema.scalars, low, high, seen.scalar_extremes, SCALAR_MARGIN)
    if largest and not schema.has_holes:
        notes.append(
            f"up to {largest:.2%} of a start is missing and is filled in, unlike any in training"
        )
    if schema.forcing:
        names = tuple(field.name for field in schema.forcing)
        low, high = _forcing_extremes(starts)
        notes += _beyond(names, low, high, seen.forcing_extremes, FIELD_MARGIN)
    for name, value in schema.constants.items():
        found = (parameter_values(series, name) for series in everything)
        if any(x is not None and not np.allclose(x, value, rtol=1e-4, atol=0) for x in found):
            notes.append(f"its {name} differs from the {value:.4g} of every training run")
    if known.any():
        notes.append(
            f"the model was trained on {known.sum()} of these {len(known)} starts, "
            "so their scores will flatter it"
        )
    for note in notes:
        warn(f"{name_of(everything)}: {note}")
    return np.logical_or.reduceat(known, starts.edges[:-1]), extremes


def _forcing_extremes(starts: Starts) -> np.ndarray:
    """Return its least and greatest values `(2, forcing)`, and refuse a time that has none."""
    stores, table = starts.windows.stores, starts.windows.timetable.forcing
    store = stores.forcing if stores else None
    assert store is not None
    assert table is not None
    frames, found = np.unique(table), []
    size = 8 * len(starts.schema.forcing) * math.prod(starts.schema.outputs.shape)
    for (some,) in block_slices([len(frames)], size):
        values = store[frames[some]]
        for frame in frames[some][~is_present(values)]:
            window, step = np.argwhere(table == frame)[0]
            time = starts.times.values[np.searchsorted(starts.edges, window, "right") - 1, 1 + step]
            raise InputError(f"the forcing is missing at time {starts.times.label(time)}; fill it")
        flat = values.reshape(*values.shape[:2], -1)
        found += [np.nanmin(flat, axis=(0, 2)), np.nanmax(flat, axis=(0, 2))]
    return np.array([np.min(found, axis=0), np.max(found, axis=0)])


def _beyond(
    names: tuple[str, ...],
    low: np.ndarray,
    high: np.ndarray,
    seen: np.ndarray | None,
    margin: float,
) -> list[str]:
    if seen is None:
        return []
    slack = margin * (seen[1] - seen[0]) + 1e-6 * np.abs(seen).max(axis=0, initial=0)
    return [
        f"its {name} spans {low[i]:.4g} to {high[i]:.4g}, far outside the training range of "
        f"{seen[0, i]:.4g} to {seen[1, i]:.4g}"
        for i, name in enumerate(names)
        if low[i] < seen[0, i] - slack[i] or high[i] > seen[1, i] + slack[i]
    ]
