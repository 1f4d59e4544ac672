"""Batches as a function of (seed, step), so that a resumed run sees the same ones."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from eddycast.data.augmentation import transform_randomly
from eddycast.data.windows import TrainingWindows
from eddycast.ops.condition import Condition
from eddycast.ops.noise import Randomness, Share, Stream, keyed_rng

VALIDATION_BATCHES = 8


@dataclass(frozen=True)
class Batch:
    """In physical units."""

    given: Condition
    end: Tensor
    rng: Share
    """For the method's own draws."""


def as_batch(
    pairs: TrainingWindows, picks: np.ndarray, rng: Randomness, augment: bool = False
) -> Batch:
    rng = rng if isinstance(rng, Share) else Share(rng, range(len(picks)), len(picks))
    taken, layout = pairs.take(picks), pairs.layout
    fields, end = torch.from_numpy(taken.fields), torch.from_numpy(taken.end)
    if augment and layout.symmetries:
        both = layout.model_copy(update={"fields": pairs.schema.given + layout.fields})
        moved = transform_randomly(torch.cat([fields, end], 1)[:, None], both, rng)[:, 0]
        fields, end = moved.split([fields.shape[1], end.shape[1]], dim=1)
    return Batch(Condition(fields, scalars=torch.from_numpy(taken.scalars)), end, rng)


def training_batch(pairs: TrainingWindows, size: int, seed: int, step: int, rows: range) -> Batch:
    """`rows` of the next pairs of an endless series of shuffled epochs, under random symmetries."""
    epochs, places = np.divmod(step * size + np.array(rows), len(pairs))
    picks = [_shuffled(len(pairs), seed, e)[place] for e, place in zip(epochs, places, strict=True)]
    share = Share(keyed_rng(seed, Stream.STEP, step), rows, size)
    return as_batch(pairs, np.array(picks), share, augment=True)


def validation_batch(
    pairs: TrainingWindows, size: int, seed: int, index: int, rows: range
) -> Batch:
    """`rows` of one of the batches that are spread evenly over `pairs`."""
    picks = (index * size + np.array(rows)) * len(pairs) // (VALIDATION_BATCHES * size)
    return as_batch(pairs, picks, Share(keyed_rng(seed, Stream.VALIDATION, index), rows, size))


@lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int) -> np.ndarray:
    return keyed_rng(seed, Stream.EPOCH, epoch).permutation(count)
