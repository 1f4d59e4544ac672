"""Batches as a function of (seed, step), so that a resumed run sees the same ones."""

from functools import lru_cache

import numpy as np

from eddycast.core.errors import InputError
from eddycast.data.dataset import WindowDataset
from eddycast.data.windows import TrainingWindows, Windows
from eddycast.ops.batch import Batch
from eddycast.ops.noise import Stream, keyed_rng

VALIDATION_BATCHES = 8


def training_batch(windows: Windows, size: int, seed: int, rows: range, step: int) -> Batch:
    """Read these `rows` of a step's batch, from shuffled epochs and under random symmetries."""
    epochs, places = np.divmod(step * size + np.array(rows), len(windows))
    picks = [_shuffled(len(windows), seed, e)[i] for e, i in zip(epochs, places, strict=True)]
    draws = symmetry_draws(windows, size, keyed_rng(seed, Stream.STEP, step))[rows]
    return WindowDataset(windows).batch(np.array(picks), draws)


def unrolled(windows: TrainingWindows, steps: int) -> TrainingWindows:
    """Return the windows that go on for so many steps, each with all their targets."""
    if steps == 1:
        return windows
    if (longest := windows.reach.max()) < steps:
        raise InputError(
            f"unroll and pushforward need {steps} steps in a row, but the training data allows "
            f"{longest}; lower them"
        )
    return windows.unrolled(windows.chains(np.flatnonzero(windows.reach >= steps), steps))


def validation_batch(windows: Windows, size: int, rows: range, index: int) -> Batch:
    """Read these `rows` of one of the batches that are spread evenly over the `windows`."""
    picks = (index * size + np.array(rows)) * len(windows) // (VALIDATION_BATCHES * size)
    return WindowDataset(windows).batch(picks)


def symmetry_draws(windows: Windows, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.random((len(windows.layout.symmetries), count)).T


def method_rng(windows: Windows, size: int, seed: int, step: int) -> np.random.Generator:
    """Return a step's generator for the method's own draws, which follow the symmetries'."""
    rng = keyed_rng(seed, Stream.STEP, step)
    symmetry_draws(windows, size, rng)
    return rng


@lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int) -> np.ndarray:
    return keyed_rng(seed, Stream.EPOCH, epoch).permutation(count)
