"""Training pairs: what is given at one time, and the state one lead time later in the same run."""

import hashlib
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from eddycast.core.errors import InputError
from eddycast.core.layout import Layout
from eddycast.core.schema import Schema
from eddycast.data.frames import Frames

# With fewer runs than this, holding one out costs too much; each gives up its end instead.
MIN_RUNS_TO_HOLD_OUT = 5


@dataclass(frozen=True)
class Examples:
    """Some pairs, in physical units."""

    fields: np.ndarray
    """`(pair, given, *space)`."""
    scalars: np.ndarray
    end: np.ndarray
    """`(pair, output, *space)`."""


@dataclass(frozen=True)
class Stores:
    """The values of all frames. Each is stored once, however many pairs it is in."""

    inputs: Frames
    outputs: Frames
    static: Frames | None


@dataclass(frozen=True)
class TrainingWindows:
    schema: Schema
    stores: Stores | None
    """None if the pairs were only counted."""
    frames: np.ndarray
    """`(pair, history + 1)`: its given frames, latest first, and then its end."""
    groups: np.ndarray
    """For each pair, its run. The members of a reference case are one group, as are copies."""
    places: np.ndarray
    """For each pair, the order of its start within its group."""
    originals: np.ndarray
    """For each frame, the first that it is a copy of, or else itself."""
    static_frames: np.ndarray
    scalars: np.ndarray
    """`(pair, scalar)`."""
    digests: np.ndarray
    """`(frame, 2)`: of each frame's inputs and outputs."""
    extremes: np.ndarray
    """`(2, input)`: the least and greatest values."""
    static_digests: np.ndarray
    mask: np.ndarray | None
    """`(output, *space)`: the cells that hold a value. None if all do, or if runs differ."""
    input_mask: np.ndarray | None

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def layout(self) -> Layout:
        return self.schema.outputs

    @property
    def shared_static(self) -> np.ndarray | None:
        """`(static, *space)`, if all runs have the same."""
        if not self.stores or not self.stores.static or len(set(self.static_digests)) > 1:
            return None
        return self.stores.static[np.zeros(1, int)][0]

    @property
    def splits_in_time(self) -> bool:
        return len(np.unique(self.groups)) < MIN_RUNS_TO_HOLD_OUT

    def take(self, picks: np.ndarray | slice) -> Examples:
        assert self.stores is not None
        frames, static = self.frames[picks], self.stores.static
        fixed = static[self.static_frames[picks]] if static else None
        states = self.stores.inputs[frames[:, :-1]][:, :, : len(self.schema.inputs.fields)]
        given = self.schema.fields(states, fixed)
        return Examples(given, self.scalars[picks], self.stores.outputs[frames[:, -1]])

    def spread_out(self, most: int) -> np.ndarray:
        """At most so many picks, evenly spaced."""
        count = min(len(self), max(1, most))
        return np.arange(count) * len(self) // max(1, count)

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(self.schema.model_dump_json().encode())
        for array in (self.digests, self.static_digests, self.frames, self.groups, self.scalars):
            digest.update(array.tobytes())
        return digest.hexdigest()

    def split(self, fraction: float, rng: np.random.Generator) -> tuple[Self, Self]:
        """Training and validation pairs that share no frame, and no copy of one.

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
            chosen = rng.permutation(groups)[: math.ceil(fraction * len(groups))]
            held = np.isin(self.groups, chosen)
        frames = self.originals[self.frames]
        touches = np.logical_or.reduce(np.isin(frames, frames[held]), axis=1)
        if touches.all():
            held = touches = np.zeros(len(self), bool)
        return self._only(~touches), self._only(held)

    def subset(self, count: int, rng: np.random.Generator) -> Self:
        """`count` pairs at random. With the same `rng`, a smaller subset lies within a larger."""
        if count > len(self):
            raise InputError(f"only {len(self)} pairs are left to train on; lower pairs={count}")
        return self._only(rng.permutation(len(self)) < count)

    def _only(self, kept: np.ndarray) -> Self:
        names = ("frames", "groups", "places", "static_frames", "scalars")
        return replace(self, **{name: getattr(self, name)[kept] for name in names})
