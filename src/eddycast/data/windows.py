"""Time windows: the frames that a model is given, and those that it should predict from them."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from eddycast.core.calendars import Clock
from eddycast.core.errors import InputError
from eddycast.core.layout import Layout
from eddycast.core.schema import Schema
from eddycast.data.augmentation import augmented
from eddycast.data.frames import FileFrames, Frames
from eddycast.data.regrid import Regrid

# With fewer runs than this, holding one out costs too much; each gives up its end instead.
MIN_RUNS_TO_HOLD_OUT = 5

Picks = np.ndarray | slice
Store = Frames | FileFrames | np.ndarray
"""Indexed by an array of frame numbers, it gives those frames, each `(channel, *space)`."""


class Arrays(NamedTuple):
    """Some windows in physical units, with the shapes of a `Batch`."""

    history: np.ndarray
    static: np.ndarray
    scalars: np.ndarray
    targets: np.ndarray | None
    forcing: np.ndarray | None = None
    dates: np.ndarray | None = None

    @property
    def target(self) -> np.ndarray:
        """What the first step should give, as `(window, output, *space)`."""
        assert self.targets is not None
        return self.targets[:, 0]


@dataclass(frozen=True)
class Stores:
    """The values of all frames. Each is stored once, however many windows it is in."""

    inputs: Store
    outputs: Store | None
    static: Store | None
    forcing: Store | None = None


@dataclass(frozen=True)
class Timetable:
    """It says when each window's steps are. Both parts are None unless the model needs them."""

    forcing: np.ndarray | None = None
    """`(window, step)`: the frames of the forcing."""
    dates: np.ndarray | None = None
    """`(window, frame + step, 3)`: the history's dates, latest first, and then the steps'."""


@dataclass(frozen=True)
class Windows:
    schema: Schema
    stores: Stores | None
    """This is None if the windows were only counted."""
    frames: np.ndarray
    """`(window, frame)`: its history, latest first, and then any targets. -1 marks a past frame
    that is missing."""
    static_frames: np.ndarray
    lead_times: np.ndarray
    """`(window, step, 1)` if the model is given the lead time, or else `(window, step, 0)`."""
    parameters: np.ndarray
    """`(window, parameter)`."""
    input_mask: np.ndarray | None
    """`(input, *space)`: the cells that hold a value in training. The others are not used."""
    timetable: Timetable
    """In training it has a row for each frame instead, with that frame's forcing and date."""

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def layout(self) -> Layout:
        return self.schema.outputs

    @cached_property
    def _regrid(self) -> Regrid:
        return Regrid(self.schema.inputs.axes, self.layout.axes)

    def history(self, picks: Picks) -> np.ndarray:
        """Return `(window, frame, input, *space)`, on the inputs' own grid."""
        assert self.stores is not None
        numbers = self.frames[picks, : self.schema.history]
        frames = self.stores.inputs[np.where(numbers < 0, numbers[:, :1], numbers)]
        frames = frames[:, :, : len(self.schema.inputs.fields)]
        frames[numbers < 0] = np.nan
        return frames if self.input_mask is None else np.where(self.input_mask, frames, np.nan)

    def forcing(self, picks: Picks, steps: slice = slice(None)) -> np.ndarray | None:
        """Return `(window, step, forcing, *space)`, if there is any."""
        assert self.stores is not None
        frames = self._rows(self.timetable.forcing, picks, self.schema.history)
        store = self.stores.forcing
        return None if frames is None or store is None else store[frames[:, steps]]

    def _rows(self, table: np.ndarray | None, picks: Picks, first: int) -> np.ndarray | None:
        return None if table is None else table[picks]

    def take(
        self, picks: Picks, draws: np.ndarray | None = None, forced: int | None = None
    ) -> Arrays:
        """Read these windows, under the symmetries that any `draws` choose.

        The forcing is read for all steps, or for only the first that are `forced`.
        """
        assert self.stores is not None
        schema, stores, history = self.schema, self.stores, self._regrid(self.history(picks))
        static = (
            history[:, 0, :0] if stores.static is None else stores.static[self.static_frames[picks]]
        )
        leads, own = self.lead_times[picks], self.parameters[picks, None]
        scalars = np.concatenate([leads, own.repeat(leads.shape[1], axis=1)], axis=2)
        forcing = self.forcing(picks, slice(forced))
        dates = self._rows(self.timetable.dates, picks, 0)
        if stores.outputs is None:
            return Arrays(history, static, scalars, None, forcing, dates)
        targets = stores.outputs[self.frames[picks, schema.history :]]
        if draws is not None and self.layout.symmetries:
            history = augmented(history, schema.inputs.names, self.layout, draws)
            static = augmented(static, [x.name for x in schema.static], self.layout, draws)
            targets = augmented(targets, self.layout.names, self.layout, draws)
            if forcing is not None:
                forcing = augmented(forcing, [x.name for x in schema.forcing], self.layout, draws)
        return Arrays(history, static, scalars, targets, forcing, dates)


@dataclass(frozen=True)
class TrainingWindows(Windows):
    """Each has one target, one lead time after its start in the same run: a training pair.

    Only those that `unrolled` gives have several.
    """

    groups: np.ndarray
    """For each pair, its run. The members of a reference case are one group, as are copies."""
    places: np.ndarray
    """For each pair, the order of its start within its group."""
    originals: np.ndarray
    """For each frame, the first that it is a copy of, or else itself."""
    digests: np.ndarray
    """`(frame, 2)`: a hash of each frame's inputs, and one of its outputs."""
    extremes: np.ndarray
    """`(2, input)`: the least and greatest values."""
    output_extremes: np.ndarray
    static_digests: np.ndarray
    forcing_digests: np.ndarray
    forcing_extremes: np.ndarray | None
    mask: np.ndarray | None
    """`(output, *space)`: the cells that hold a value. None if all do, or if runs differ."""
    coordinates: dict[str, xr.Variable]
    """They place the outputs, and go into the model."""
    digest: str = ""
    """Once training has chosen the history, this holds the `fingerprint` from before."""
    view: Callable[[Arrays], Arrays] | None = None
    """What is read goes through it, if the transforms are to be fitted to anomalies."""

    def take(
        self, picks: Picks, draws: np.ndarray | None = None, forced: int | None = None
    ) -> Arrays:
        arrays = super().take(picks, draws, forced)
        return self.view(arrays) if self.view else arrays

    def _rows(self, table: np.ndarray | None, picks: Picks, first: int) -> np.ndarray | None:
        return None if table is None else table[self.frames[picks, first:]]

    def with_past(self, history: int, clock: Clock | None) -> Self:
        """Return them with so many frames of history, where a run has those, and this `clock`."""
        frames, schema = self.frames, self.schema
        if schema.optional_past:
            shortest = frames[frames[:, -1] - frames[:, 0] == schema.lead.steps]
            before, past = np.full(len(self.originals) + 1, -1), [frames[:, 0]]
            before[shortest[:, -1]] = shortest[:, 0]
            while len(past) < history:
                past.append(before[past[-1]])
            frames = np.column_stack([*past, frames[:, -1]])
        schema = schema.model_copy(update={"history": frames.shape[1] - 1, "clock": clock})
        timetable = self.timetable
        if clock and self.schema.clock and timetable.dates is not None:  # it may be another model's
            later = np.array([0, 0, self.schema.clock.origin - clock.origin], np.float32)
            timetable = replace(timetable, dates=timetable.dates + later)
        return replace(
            self, schema=schema, frames=frames, timetable=timetable, digest=self.fingerprint
        )

    @property
    def scalars(self) -> np.ndarray:
        """`(window, scalar)`: the lead time if that is given, and then the parameters."""
        return np.column_stack([self.lead_times[:, 0], self.parameters])

    @property
    def shared_static(self) -> np.ndarray | None:
        """`(static, *space)`, if all runs have the same."""
        if not self.stores or self.stores.static is None or len(set(self.static_digests)) > 1:
            return None
        return self.stores.static[np.zeros(1, int)][0]

    @property
    def splits_in_time(self) -> bool:
        return len(np.unique(self.groups)) < MIN_RUNS_TO_HOLD_OUT

    @property
    def is_dated(self) -> bool:
        return self.timetable.dates is not None

    @property
    def is_record(self) -> bool:
        """Whether the data is a few long runs, or any number of trajectories with dates."""
        return self.splits_in_time or (self.is_dated and self.reach.max() > 1)

    def spread_out(self, most: int) -> np.ndarray:
        """Pick at most so many windows, evenly spaced."""
        count = min(len(self), max(1, most))
        return np.arange(count) * len(self) // max(1, count)

    def chains(self, picks: np.ndarray, steps: int) -> np.ndarray:
        """Return `(pick, step)`: these windows and those that go on from them, within `reach`."""
        chains = [picks]
        for _ in range(steps - 1):
            chains.append(self._successors[chains[-1]])
        return np.column_stack(chains)

    @cached_property
    def reach(self) -> np.ndarray:
        """For each window, the number of steps that a rollout from its start has targets for."""
        reach, ahead = np.append(np.ones(len(self), int), 0), self._successors
        while (ahead >= 0).any():  # each round doubles the steps that are counted
            reach, ahead = reach + reach[ahead], ahead[ahead]
        return reach[:-1]

    @cached_property
    def _successors(self) -> np.ndarray:
        """For each window, the one that starts at its target, or -1. A last entry maps -1 to -1."""
        starts, ends = self.frames[:, 0], self.frames[:, -1]
        if not (self.schema.is_autoregressive and len(self)):
            return np.full(len(self) + 1, -1)
        shortest = np.flatnonzero(ends - starts == (ends - starts).min())
        starting_at, found = np.full(ends.max() + 1, -1), np.full(len(self) + 1, -1)
        starting_at[starts[shortest]] = shortest
        found[shortest] = starting_at[ends[shortest]]
        return found

    def unrolled(self, chains: np.ndarray, targets: bool = True) -> Self:
        """Join each of these whole `chains` into one window of several steps."""
        assert self.stores is not None
        first = self._only(chains[:, 0])
        return replace(
            first,
            stores=self.stores if targets else replace(self.stores, outputs=None),
            frames=np.column_stack([first.frames[:, :-1], self.frames[chains, -1]]),
            lead_times=self.lead_times[chains, 0],
        )

    @cached_property
    def fingerprint(self) -> str:
        if self.digest:
            return self.digest
        digest = hashlib.sha256(self.schema.model_dump_json().encode())
        for array in (self.digests, self.static_digests, self.frames, self.groups, self.scalars):
            digest.update(array.tobytes())
        digest.update(self.forcing_digests.tobytes())
        return digest.hexdigest()

    def split(self, fraction: float, rng: np.random.Generator) -> tuple[Self, Self]:
        """Return training and validation windows that share no frame, and no copy of one.

        Whole runs are held out if there are enough, and otherwise the end of each run. If that
        would leave nothing to train on, nothing is held out.
        """
        groups = np.unique(self.groups)
        if self.splits_in_time:
            held = np.zeros(len(self), bool)
            for group in groups:
                own = self.groups == group
                starts = np.unique(self.places[own])
                late = starts[len(starts) - round(fraction * len(starts)) :]
                held |= own & np.isin(self.places, late)
        else:
            # Without the runs at the ends of a parameter's range, the model would extrapolate.
            ends = self.groups[np.append(self.parameters.argmin(0), self.parameters.argmax(0))]
            order = rng.permutation(groups)
            order = order[np.argsort(np.isin(order, ends), kind="stable")]
            held = np.isin(self.groups, order[: math.ceil(fraction * len(groups))])
        # A past that is optional is only context, as it will be for any later start.
        frames = self.originals[self.frames[:, [*range(self.schema.least_history), -1]]]
        touches = np.logical_or.reduce(np.isin(frames, frames[held]), axis=1)
        if touches.all():
            held = touches = np.zeros(len(self), bool)
        return self._only(~touches), self._only(held)

    def subset(self, count: int, rng: np.random.Generator) -> Self:
        """Pick `count` at random. With the same `rng`, a smaller subset lies within a larger."""
        if count > len(self):
            raise InputError(f"only {len(self)} pairs are left to train on; lower pairs={count}")
        return self._only(rng.permutation(len(self)) < count)

    def _only(self, kept: np.ndarray) -> Self:
        names = ("frames", "groups", "places", "static_frames", "lead_times", "parameters")
        return replace(self, **{name: getattr(self, name)[kept] for name in names})
