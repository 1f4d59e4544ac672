"""What a run settles before it builds a model: the anomalies, the clock and the history."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import torch

from eddycast.core.calendars import Clock
from eddycast.core.moments import Moments
from eddycast.data.dataset import as_batch
from eddycast.data.windows import Arrays, TrainingWindows
from eddycast.model.stored import StoredModel
from eddycast.ops.noise import Stream, keyed_rng
from eddycast.training.bounds import Range, accumulations, bounds_of, ranges_of, still_cells
from eddycast.training.climatology import fit_climatology
from eddycast.training.linear import chosen_history, room_for, steps_a_day
from eddycast.training.options import TrainOptions
from eddycast.training.reading import by_channel, chunks, some_of, window_size
from eddycast.transforms.anomalies import Anomalies
from eddycast.transforms.bounds import Accumulations, Bounds, StillCells
from eddycast.transforms.climatology import Climatology, RecentMean
from eddycast.transforms.filling import Filling
from eddycast.transforms.pointwise import Directions, Root

HISTORIES, LONGEST_HISTORY, WINDOWS_A_FRAME, LEAST_RECENT = (1, 2, 4, 8, 16), 25, 8, 8
# Without dates, data whose step a regression predicts to this share of the variance is taken for a
# solver's whole state, which needs no past.
DETERMINED = 0.02
MEAN_VALUES = 2**24


@dataclass(frozen=True)
class Preparation:
    """It is fitted to the training windows, apart from the bounds and the still cells."""

    anomalies: Anomalies
    bounds: Bounds | None
    still: StillCells | None
    rising: Accumulations | None
    history: int
    clock: Clock | None

    @classmethod
    def of(cls, windows: TrainingWindows, options: TrainOptions) -> Self:
        schema = windows.schema
        if schema.is_unconditional:
            return cls(Anomalies(), None, None, None, schema.history, None)
        still = rising = bounds = roots = None
        if options.laws:
            still, rising = still_cells(windows), accumulations(windows)
            inputs, outputs = ranges_of(windows, still)
            bounds, roots = bounds_of(windows, outputs), _roots(windows, inputs, outputs)
        if options.start_from:  # the anomalies will be that model's
            base = StoredModel.read(options.start_from).schema
            clock = schema.clock and base.clock
            return cls(Anomalies(), bounds, still, rising, base.history, clock)
        anomalies, history = _anomalies(windows, roots, options)
        is_timed = schema.clock and (schema.clock.cycles or "climatology" in anomalies.parts)
        return cls(anomalies, bounds, still, rising, history, schema.clock if is_timed else None)

    def windows(self, windows: TrainingWindows) -> TrainingWindows:
        """Return the `windows` as the model will take them."""
        return windows.with_past(self.history, self.clock)


def split_windows(
    windows: TrainingWindows, options: TrainOptions
) -> tuple[TrainingWindows, TrainingWindows]:
    """Return the windows to train on, and those that are held out."""
    training, validation = windows.split(options.validation, keyed_rng(options.seed, Stream.SPLIT))
    if options.pairs:
        training = training.subset(options.pairs, keyed_rng(options.seed, Stream.SUBSET))
    return training, validation


def as_anomalies(windows: TrainingWindows, anomalies: Anomalies) -> TrainingWindows:
    """Return the `windows` as the transforms after these `anomalies` see them."""
    return replace(windows, view=partial(_viewed, anomalies)) if anomalies.parts else windows


def _viewed(anomalies: Anomalies, arrays: Arrays) -> Arrays:
    encoding = anomalies.of(as_batch(arrays))
    target = encoding.encode(encoding.batch.target).numpy()
    return arrays._replace(history=encoding.batch.history.numpy(), targets=target[:, None])


def with_filling(anomalies: Anomalies, windows: TrainingWindows, marks: bool) -> Anomalies:
    unfilled = as_anomalies(windows, anomalies.before("filling"))
    picks = some_of(len(windows), max(64, MEAN_VALUES // window_size(windows)))
    moments = sum((Moments.of(x.history[:, 0], 0) for _, x in chunks(unfilled, picks)), Moments())
    space = tuple(range(1, moments.mean.ndim))
    overall = Moments.of(moments.mean, space, moments.count).mean.reshape(-1, *[1] * len(space))
    mean = torch.from_numpy(np.where(moments.count > 0, moments.mean, overall))
    is_masked = windows.input_mask is not None and windows.schema.same_grid
    valid = moments.count > 0 if not windows.schema.has_holes else np.ones(mean.shape, bool)
    valid = torch.from_numpy(windows.input_mask if is_masked else valid)
    return anomalies.with_part("filling", Filling.around(windows.schema, mean, valid, marks))


def _anomalies(
    windows: TrainingWindows, roots: Root | None, options: TrainOptions
) -> tuple[Anomalies, int]:
    """Return them, with the number of past frames that they are for."""
    schema, (training, validation) = windows.schema, split_windows(windows, options)
    anomalies, history = Anomalies(root=roots, directions=_directions(training)), schema.history
    if not (windows.is_record or schema.has_holes):
        return anomalies, history
    # A symmetry would move the cells away from their own climatology.
    if windows.is_record and not windows.layout.symmetries:
        climatology = fit_climatology(as_anomalies(training, anomalies))
        anomalies = anomalies.with_part("climatology", climatology)
    filled = with_filling(anomalies, training, schema.has_holes)
    chooses = schema.optional_past and options.linear and windows.is_record and len(validation)
    lengths = _lengths(windows) if chooses else [history]
    if recent := _recent_mean(training, anomalies, lengths[-1]):
        return filled.with_part("recent_mean", recent), lengths[-1]
    history = _history(windows, filled, lengths, options) if len(lengths) > 1 else history
    fills = schema.has_holes or windows.is_dated or history > schema.least_history
    return filled if fills else anomalies, history


def _lengths(windows: TrainingWindows) -> list[int]:
    """Return the histories that are worth trying. Most windows must have theirs, and be many."""
    schema, runs = windows.schema, len(np.unique(windows.groups))
    if not schema.lead.steps or schema.lead.span or windows.layout.has_shifts:
        return [1]
    day = steps_a_day(schema)
    longest = min(LONGEST_HISTORY, len(windows) / runs / schema.lead.steps / 4)
    lengths = [x for x in sorted({*HISTORIES, day + 1} - {day}) if 1 < x <= longest]
    rooms = (room_for(windows.with_past(x, schema.clock)) for x in lengths)
    return [1, *(x for x, room in zip(lengths, rooms, strict=True) if room >= WINDOWS_A_FRAME * x)]


def _history(
    windows: TrainingWindows, anomalies: Anomalies, lengths: list[int], options: TrainOptions
) -> int:
    """Return the number of past frames that a linear forecast needs, by cross-validation."""
    training = split_windows(windows.with_past(lengths[-1], windows.schema.clock), options)[0]
    whole_day = steps_a_day(windows.schema) + 1
    length, left = chosen_history(as_anomalies(training, anomalies), lengths, whole_day)
    return length if windows.is_dated or left > DETERMINED else 1


def _recent_mean(windows: TrainingWindows, anomalies: Anomalies, history: int) -> RecentMean | None:
    """Return it for the fields whose trend misses by more than the mean of the history would."""
    schema, climatology = windows.schema, anomalies.parts.get("climatology")
    if not isinstance(climatology, Climatology) or climatology.staleness is None:
        return None
    if history < LEAST_RECENT or not schema.is_autoregressive or None in schema.sources:
        return None
    stale = dict(zip(schema.sources, (history * climatology.staleness > 1).tolist(), strict=True))
    inputs = by_channel([stale.get(i, False) for i in range(len(schema.inputs.fields))], windows)
    return RecentMean(schema, inputs=inputs) if inputs.any() else None


def _roots(windows: TrainingWindows, inputs: list[Range], outputs: list[Range]) -> Root | None:
    if all(x.dry is None for x in (*inputs, *outputs)):
        return None
    given, own = (
        torch.stack(
            [by_channel([x.dry[i] if x.dry else 1.0 for x in side], windows) for i in range(3)]
        )
        for side in (inputs, outputs)
    )
    return Root(windows.schema, inputs=given, outputs=own)


def _directions(windows: TrainingWindows) -> Directions | None:
    schema = windows.schema
    given, own = (
        by_channel([x.turn for x in side.fields], windows)
        for side in (schema.inputs, schema.outputs)
    )
    if not (given.any() or own.any()):
        return None
    picks = some_of(len(windows), MEAN_VALUES // window_size(windows))
    angles = (
        2
        * torch.pi
        * torch.from_numpy(windows.take(picks).target).float()
        / own.where(own > 0, 1.0)
    )
    centres = torch.atan2(angles.sin().nansum(0), angles.cos().nansum(0)) * own / (2 * torch.pi)
    is_signed = by_channel((windows.output_extremes[0] < 0).tolist(), windows)
    return Directions(
        schema, inputs=given, outputs=own, centres=centres, least=-own / 2 * is_signed
    )
