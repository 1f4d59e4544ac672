"""Many training windows, read a few at a time for the fits that come before training."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from eddycast.data.windows import Arrays, TrainingWindows
from eddycast.ops.noise import Stream, keyed_rng
from eddycast.training.batches import symmetry_draws

CHUNK_VALUES = 2**21


def window_size(windows: TrainingWindows) -> int:
    schema = windows.schema
    return (len(schema.given) + len(schema.outputs.fields)) * math.prod(windows.layout.shape)


def some_of(count: int, most: int) -> np.ndarray:
    """Pick at most so many, in order. Even steps could meet the same hour or column every time."""
    return np.sort(keyed_rng(0, Stream.LINEAR).permutation(count)[: max(1, most)])


def chunks(windows: TrainingWindows, picks: np.ndarray) -> Iterator[tuple[slice, Arrays]]:
    """Yield places among the `picks` with their windows, under the same symmetries every time."""
    draws = symmetry_draws(windows, len(picks), keyed_rng(0, Stream.LINEAR))
    size = max(1, CHUNK_VALUES // window_size(windows))
    for first in range(0, len(picks), size):
        rows = slice(first, first + size)
        yield rows, windows.take(picks[rows], draws[rows])


def by_channel(values: list[bool] | list[float], windows: TrainingWindows) -> Tensor:
    """Return one value for each field, shaped to broadcast against `(field, *space)`."""
    return torch.tensor(values).view(-1, *[1] * len(windows.layout.axes))


def in_float64(values: np.ndarray) -> Tensor:
    return torch.from_numpy(values).double()


def blocks(count: int, folds: int) -> list[slice]:
    """Split so many windows into stretches, since neighbours in time are not independent."""
    return [slice(count * i // folds, count * (i + 1) // folds) for i in range(folds)]
