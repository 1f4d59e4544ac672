"""What a model saw in training, against which `sample` checks its inputs and its members."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from eddycast.data.windows import TrainingWindows
from eddycast.io.metadata import plain_attributes
from eddycast.io.series import block_slices

MOST_DIGESTS = 2**20
PREFIX, COORDINATES = "seen.", "coordinates."
# The outputs' range is that of at most so many values, and of all the inputs.
MOST_VALUES = 2**28
# A trend is fitted to so many frames of each of so many runs, and must correlate so well with time.
TREND_FRAMES, LEAST_TREND_FRAMES, TREND_RUNS, STEADY = 32, 5, 64, 0.8


@dataclass(frozen=True)
class TrainingStatistics:
    """Each part is None where it does not apply, or where the model's file lacks it."""

    extremes: np.ndarray | None = None
    """`(2, input)`: the least and greatest values."""
    scalar_extremes: np.ndarray | None = None
    digests: np.ndarray | None = None
    """A hash of each frame that a training window started from."""
    input_mask: np.ndarray | None = None
    static: np.ndarray | None = None
    """The static fields, if every run had the same."""
    output_extremes: np.ndarray | None = None
    usual_extremes: np.ndarray | None = None
    """These two are `(2, output)`: the least and greatest values, and those of an average frame."""
    trends: np.ndarray | None = None
    """`(2, output)`: the fastest steady fall and rise of a run's extremes in one step."""
    forcing_extremes: np.ndarray | None = None
    coordinates: dict[str, xr.Variable] = field(default_factory=dict)
    """They place the outputs, where the inputs of an ensemble do not."""

    @classmethod
    def of(cls, training: TrainingWindows, everything: TrainingWindows) -> Self:
        if training.schema.is_unconditional:
            return cls()
        frames = np.unique(everything.frames[:, everything.schema.history :])
        room = max(TREND_FRAMES, MOST_VALUES // _frame_size(everything))
        ends = _frame_extremes(everything, _spread_out(frames, room))
        extremes = np.array([np.nanmin(ends[:, 0], axis=0), np.nanmax(ends[:, 1], axis=0)])
        for channel, source in enumerate(everything.schema.sources):
            if source is not None:
                both = np.append(extremes[:, channel], everything.extremes[:, source])
                extremes[:, channel] = both.min(), both.max()
        return cls(
            everything.extremes,
            np.array([everything.scalars.min(axis=0), everything.scalars.max(axis=0)]),
            np.unique(training.digests[training.frames[:, 0], 0])[:MOST_DIGESTS],
            everything.input_mask,
            everything.shared_static,
            extremes,
            np.nanmean(ends, axis=0),
            _trends(everything, frames),
            everything.forcing_extremes,
            {k: x for k, x in everything.coordinates.items() if _is_kept(k, x)},
        )

    def tensors(self) -> dict[str, Tensor]:
        parts = {PREFIX + name: x for name, x in vars(self).items() if isinstance(x, np.ndarray)}
        parts |= {f"{COORDINATES}{i}": _numbers(x) for i, x in enumerate(self.coordinates.values())}
        return {name: torch.tensor(x) for name, x in parts.items()}

    def coordinate_labels(self) -> list[dict[str, Any]]:
        """Return what the `tensors` do not hold of the coordinates, for JSON."""
        return [
            {
                "name": name,
                "dims": x.dims,
                "attrs": {k: np.asarray(y).tolist() for k, y in plain_attributes(x.attrs).items()},
            }
            for name, x in self.coordinates.items()
        ]

    @classmethod
    def taken_from(cls, tensors: dict[str, Tensor], labels: list[dict[str, Any]]) -> Self:
        names = [name for name in tensors if name.startswith(PREFIX)]
        parts = {name.removeprefix(PREFIX): tensors.pop(name).numpy() for name in names}
        coordinates = {
            x["name"]: xr.Variable(x["dims"], tensors.pop(f"{COORDINATES}{i}").numpy(), x["attrs"])
            for i, x in enumerate(labels)
        }
        return cls(**parts, coordinates=coordinates)


def _is_kept(name: str, coordinate: xr.Variable) -> bool:
    """The schema holds the axes. A projection says all in its attributes, and may hold a letter."""
    is_number = coordinate.dtype.kind in "biuf" or "grid_mapping_name" in coordinate.attrs
    return is_number and coordinate.dims != (name,)


def _numbers(coordinate: xr.Variable) -> np.ndarray:
    kind = coordinate.dtype.kind
    if kind not in "biuf":
        return np.zeros(coordinate.shape, np.int32)
    return coordinate.values.astype(np.int64 if kind == "u" else coordinate.dtype.newbyteorder("="))


def _frame_size(windows: TrainingWindows) -> int:
    return len(windows.layout.fields) * math.prod(windows.layout.shape)


def _spread_out(items: np.ndarray, most: int) -> np.ndarray:
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).astype(int)]


def _frame_extremes(windows: TrainingWindows, frames: np.ndarray) -> np.ndarray:
    """Return the least and greatest values `(frame, 2, output)`."""
    store, found = windows.stores.outputs if windows.stores else None, []
    assert store is not None
    for (some,) in block_slices([len(frames)], 8 * _frame_size(windows)):
        values = store[frames[some]]
        flat = values.reshape(*values.shape[:2], -1)
        found.append(np.stack([np.fmin.reduce(flat, axis=2), np.fmax.reduce(flat, axis=2)], 1))
    return np.concatenate(found, dtype=np.float64)


def _trends(windows: TrainingWindows, frames: np.ndarray) -> np.ndarray:
    """`frames` are those of all targets, in which a gap parts each run from the next."""
    rates = np.zeros((1, len(windows.layout.fields)))
    runs = np.split(frames, 1 + np.flatnonzero(np.diff(frames) > 1))
    runs = [x for x in runs if len(x) >= LEAST_TREND_FRAMES]
    for index in _spread_out(np.arange(len(runs)), TREND_RUNS):
        picks = _spread_out(runs[index], TREND_FRAMES)
        ends, time = _frame_extremes(windows, picks), picks - picks.mean()
        slopes = np.tensordot(time, ends - ends[0], 1) / (time @ time)
        is_steady = np.abs(slopes) * time.std() > STEADY * ends.std(axis=0)
        rates = np.vstack([rates, np.where(is_steady, slopes, 0.0)])
    return windows.schema.lead.steps * np.array([rates.min(axis=0), rates.max(axis=0)])
