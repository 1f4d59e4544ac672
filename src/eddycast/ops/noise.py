"""Randomness keyed by what it is for, so that batching and resuming change no draw."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import torch
from torch import Tensor

from eddycast.ops.device import upload


class Stream(IntEnum):
    """These purposes never share a draw, even under one seed."""

    TRAINING_DATA = 0
    REFERENCE_CASE = 1
    REFERENCE_MEMBER = 2
    WEIGHTS = 3
    SPLIT = 4
    EPOCH = 5
    STEP = 6
    VALIDATION = 7
    MEMBER = 8
    NOISE_FLOOR = 9
    CLIMATOLOGY = 10
    SAMPLE_PARAMETERS = 11
    CASE_PARAMETERS = 12
    DROPOUT = 13
    SUBSET = 14
    LINEAR = 15
    CALIBRATION = 16
    DIRECTIONS = 17
    RANKS = 18
    BOOTSTRAP = 19


# Rows of a batch share a generator until they hold this many values, as making one takes time.
BLOCK_VALUES = 2**12


@dataclass(frozen=True)
class Share:
    """A share is some rows of a batch, whose draws are the same however the batch is split."""

    rng: np.random.Generator
    """This is the generator of the whole batch, which has `size` rows."""
    rows: range
    size: int


Randomness = np.random.Generator | Share


def whole_batch(rng: Randomness) -> np.random.Generator:
    """Return the generator for a draw that all rows of a batch have in common."""
    return rng.rng if isinstance(rng, Share) else rng


def keyed_rng(seed: int, stream: Stream, *key: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *key)))


@contextmanager
def seeded_torch(rng: np.random.Generator, device: torch.device) -> Iterator[None]:
    """Seed torch's global generator, which layers draw from, and put its state back afterwards."""
    devices = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(devices, device_type=device.type):
        seed = int(rng.integers(2**63))
        torch.default_generator.manual_seed(seed)
        if devices:
            state = torch.Generator(device).manual_seed(seed).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        yield


def per_row(
    rng: Randomness, count: int, draw: Callable[[np.random.Generator, int], np.ndarray]
) -> np.ndarray:
    """Return `count` rows of `draw(generator, batch size)`, for draws of a few numbers a row."""
    return draw(rng.rng, rng.size)[rng.rows] if isinstance(rng, Share) else draw(rng, count)


def stratified(rng: Randomness, count: int) -> np.ndarray:
    """Draw once from each equal slice of [0, 1], which steadies a batch's gradient."""
    return per_row(rng, count, lambda own, n: (own.permutation(n) + own.random(n)) / n)


def normal(rng: Randomness, shape: Sequence[int], device: torch.device) -> Tensor:
    """Draw standard normal noise on the host, so that every device sees the same values."""
    if not isinstance(rng, Share):
        return upload(rng.standard_normal(tuple(shape), dtype=np.float32), device)
    seed, rows, row = int(rng.rng.integers(2**63)), rng.rows, shape[1:]
    length = min(rng.size, max(1, BLOCK_VALUES // math.prod(row)))
    blocks = [
        np.random.default_rng([seed, block]).standard_normal((length, *row), dtype=np.float32)
        for block in range(rows[0] // length, rows[-1] // length + 1)
    ]
    return upload(np.concatenate(blocks)[rows[0] % length :][: len(rows)], device)


def member_noise(
    rngs: Sequence[np.random.Generator], device: torch.device, shape: Sequence[int]
) -> Tensor:
    """Return standard normal noise of this `shape`, in which each row has its own generator."""
    noise = np.empty((len(rngs), *shape[1:]), np.float32)
    for rng, row in zip(rngs, noise, strict=True):
        rng.standard_normal(dtype=np.float32, out=row)
    return upload(noise, device)
