"""Batches as a function of (seed, step), so that a resumed run sees the same ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from eddycast.data.pairs import Pairs
from eddycast.ops.noise import Stream, keyed_rng
from eddycast.ops.symmetry import transform_randomly

VALIDATION_BATCHES = 8


@dataclass(frozen=True)
class Batch:
    start: Tensor
    end: Tensor
    rng: np.random.Generator
    """For the method's own draws."""


def training_batch(pairs: Pairs, size: int, seed: int, step: int) -> Batch:
    """The next pairs of an endless series of shuffled epochs, under random symmetries."""
    epochs, places = np.divmod(np.arange(step * size, (step + 1) * size), len(pairs))
    picks = [_shuffled(len(pairs), seed, e)[place] for e, place in zip(epochs, places, strict=True)]
    rng = keyed_rng(seed, Stream.STEP, step)
    states = transform_randomly(torch.from_numpy(pairs.take(np.array(picks))), pairs.layout, rng)
    return Batch(states[:, 0], states[:, 1], rng)


def validation_batches(pairs: Pairs, size: int, seed: int) -> Iterator[Batch]:
    """The same pairs and noise every time, spread evenly over `pairs`."""
    draws = VALIDATION_BATCHES * size
    for index, picks in enumerate((np.arange(draws) * len(pairs) // draws).reshape(-1, size)):
        states = torch.from_numpy(pairs.take(picks))
        yield Batch(states[:, 0], states[:, 1], keyed_rng(seed, Stream.VALIDATION, index))


@lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int) -> np.ndarray:
    return keyed_rng(seed, Stream.EPOCH, epoch).permutation(count)
