"""What a model saw in training, and how the inputs of `sample` compare with it."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from torch import Tensor

from eddycast.core.errors import InputError, about, warn
from eddycast.data.frames import frame_digests
from eddycast.data.starts import Starts
from eddycast.data.windows import TrainingWindows
from eddycast.io.parameters import values_of
from eddycast.io.runs import name_of
from eddycast.io.series import BLOCK_BYTES, is_present

# "Far outside" is beyond the training range by this share of its width.
FIELD_MARGIN, SCALAR_MARGIN = 0.25, 0.1
MOST_DIGESTS = 2**20
PREFIX = "seen."


@dataclass(frozen=True)
class TrainingStatistics:
    """Each part is None where it does not apply, or where the model's file lacks it."""

    extremes: np.ndarray | None = None
    """`(2, input)`."""
    scalar_extremes: np.ndarray | None = None
    digests: np.ndarray | None = None
    """Of the frames that training pairs started from."""
    input_mask: np.ndarray | None = None
    static: np.ndarray | None = None
    """The static fields, if every run had the same."""

    @classmethod
    def of(cls, training: TrainingWindows, everything: TrainingWindows) -> Self:
        if training.schema.is_unconditional:
            return cls()
        return cls(
            everything.extremes,
            np.array([everything.scalars.min(axis=0), everything.scalars.max(axis=0)]),
            np.unique(training.digests[training.frames[:, 0], 0])[:MOST_DIGESTS],
            everything.input_mask,
            everything.shared_static,
        )

    def tensors(self) -> dict[str, Tensor]:
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        return {PREFIX + name: torch.tensor(x) for name, x in parts.items() if x is not None}

    @classmethod
    def taken_from(cls, tensors: dict[str, Tensor]) -> Self:
        names = [name for name in tensors if name.startswith(PREFIX)]
        return cls(**{name.removeprefix(PREFIX): tensors.pop(name).numpy() for name in names})

    def check(self, starts: Starts) -> np.ndarray:
        """Refuses starts with holes, and warns of those that are unfamiliar or were trained on.

        Returns whether each start was trained on.
        """
        schema, everything = (
            starts.schema,
            list({id(x.series): x.series for x in starts.runs}.values()),
        )
        size = max(1, BLOCK_BYTES // (schema.history * starts.series.frame_bytes))
        low, high = np.full((2, len(schema.inputs.fields)), np.nan)
        known, total = np.zeros(len(starts), int), 0
        for start, run in enumerate(starts.runs[case] for case in starts.cases):
            members, total = np.arange(run.members), total + run.members
            for first in range(0, len(members), size):
                states = starts.states(start, members[first : first + size])
                with about(run.series.name):
                    self._refuse_holes(states, starts, start)
                flat = states.reshape(-1, len(low), np.prod(schema.inputs.shape, dtype=int))
                low = np.fmin(low, np.fmin.reduce(flat, axis=(0, 2)))
                high = np.fmax(high, np.fmax.reduce(flat, axis=(0, 2)))
                if self.digests is not None:
                    known[start] += np.isin(frame_digests(states[:, 0]), self.digests).sum()
        notes = _beyond(schema.inputs.names, low, high, self.extremes, FIELD_MARGIN)
        scalars = np.concatenate(starts.parameters)
        low, high = scalars.min(axis=0), scalars.max(axis=0)
        if schema.lead.span:
            low, high = (
                np.append(starts.lead_times.min(), low),
                np.append(starts.lead_times.max(), high),
            )
        notes += _beyond(schema.scalars, low, high, self.scalar_extremes, SCALAR_MARGIN)
        for name, value in schema.constants.items():
            found = (values_of(series, name) for series in everything)
            if any(x is not None and not np.allclose(x, value, rtol=1e-4, atol=0) for x in found):
                notes.append(f"its {name} differs from the {value:.4g} of every training run")
        if known.any():
            notes.append(
                f"the model was trained on {known.sum()} of these {total} starts, "
                "so their scores will flatter it"
            )
        for note in notes:
            warn(f"{name_of(everything)}: {note}")
        return known > 0

    def _refuse_holes(self, states: np.ndarray, starts: Starts, start: int) -> None:
        frames = states.reshape(-1, *states.shape[2:])
        holes = np.isnan(frames) if self.input_mask is None else np.isnan(frames) & self.input_mask
        if not is_present(frames).all() or (holes.any() and not starts.schema.own_masks):
            raise InputError(
                f"frame {starts.frames[start]} of case {starts.cases[start]} has missing values "
                "where the model needs them; fill them, or choose another --start"
            )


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
