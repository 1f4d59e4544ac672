"""Time windows: the frames that a model is given, and those that it should predict from them."""

import hashlib
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from eddycast.core.errors import InputError
from eddycast.core.layout import Layout
from eddycast.core.schema import Schema
from eddycast.data.augmentation import augmented
from eddycast.data.frames import FileFrames, Frames
from eddycast.data.regrid import Regrid

# With fewer runs than this, holding one out costs too much; each gives up its end instead.
MIN_RUNS_TO_HOLD_OUT = 5

Store = Frames | FileFrames | np.ndarray
"""Indexed by an array of frame numbers, it gives those frames, each `(channel, *space)`."""


class Arrays(NamedTuple):
    """Some windows in physical units, with the shapes of a `Batch`."""

    history: np.ndarray
    static: np.ndarray
    scalars: np.ndarray
    targets: np.ndarray | None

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


@dataclass(frozen=True)
class Windows:
    schema: Schema
    stores: Stores | None
    """This is None if the windows were only counted."""
    frames: np.ndarray
    """`(window, frame)`: its history, latest first, and then any targets."""
    static_frames: np.ndarray
    lead_times: np.ndarray
    """`(window, step, 1)` if the model is given the lead time, or else `(window, step, 0)`."""
    parameters: np.ndarray
    """`(window, parameter)`."""
    input_mask: np.ndarray | None
    """`(input, *space)`: the cells that hold a value in training. The others are not used."""

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def layout(self) -> Layout:
        return self.schema.outputs

    @cached_property
    def _regrid(self) -> Regrid:
        return Regrid(self.schema.inputs.axes, self.layout.axes)

    def history(self, picks: np.ndarray | slice) -> np.ndarray:
        """Return `(window, frame, input, *space)`, on the inputs' own grid."""
        assert self.stores is not None
        frames = self.stores.inputs[self.frames[picks, : self.schema.history]]
        frames = frames[:, :, : len(self.schema.inputs.fields)]
        return frames if self.input_mask is None else np.where(self.input_mask, frames, np.nan)

    def take(self, picks: np.ndarray | slice, draws: np.ndarray | None = None) -> Arrays:
        """Read these windows, under the symmetries that any `draws` choose."""
        assert self.stores is not None
        schema, stores, history = self.schema, self.stores, self._regrid(self.history(picks))
        static = (
            history[:, 0, :0] if stores.static is None else stores.static[self.static_frames[picks]]
        )
        leads, own = self.lead_times[picks], self.parameters[picks, None]
        scalars = np.concatenate([leads, own.repeat(leads.shape[1], axis=1)], axis=2)
        if stores.outputs is None:
            return Arrays(history, static, scalars, None)
        targets = stores.outputs[self.frames[picks, schema.history :]]
        if draws is not None and self.layout.symmetries:
            history = augmented(history, schema.inputs.names, self.layout, draws)
            static = augmented(static, [x.name for x in schema.static], self.layout, draws)
            targets = augmented(targets, self.layout.names, self.layout, draws)
        return Arrays(history, static, scalars, targets)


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
    static_digests: np.ndarray
    mask: np.ndarray | None
    """`(output, *space)`: the cells that hold a value. None if all do, or if runs differ."""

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
        digest = hashlib.sha256(self.schema.model_dump_json().encode())
        for array in (self.digests, self.static_digests, self.frames, self.groups, self.scalars):
            digest.update(array.tobytes())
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
        frames = self.originals[self.frames]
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
