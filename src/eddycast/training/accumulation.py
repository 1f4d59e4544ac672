"""Gradient accumulation: one batch's loss and gradient, from its workers and micro-batches."""

import copy
import itertools
import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from eddycast.core.errors import InputError
from eddycast.data.windows import Windows
from eddycast.distributed.world import World
from eddycast.model.model import Model
from eddycast.ops.batch import Batch
from eddycast.ops.memory import layer_outputs, room_on
from eddycast.ops.noise import Share, Stream, keyed_rng, seeded_torch
from eddycast.training.batches import validation_batch
from eddycast.training.options import TrainOptions

# A forward and backward pass holds so many bytes for each byte that the network's layers give out.
BYTES_AN_OUTPUT = 4


@dataclass(frozen=True)
class Accumulation:
    world: World
    batch_size: int
    seed: int
    rows: range
    """This worker takes these rows of every batch."""
    count: int
    """It takes them in this many micro-batches."""
    scored: int = 1
    """The loss takes this many of a window's last steps."""

    @classmethod
    def plan(cls, model: Model, windows: Windows, options: TrainOptions, world: World) -> Self:
        size = options.batch_size
        if size < world.size:
            raise InputError(
                f"{world.size} workers cannot share a batch of {size}; raise batch_size"
            )
        own = _split(range(size), world.size)[world.rank]
        # Each scored step but the last also draws the member that the next starts from.
        held = 1 + (options.unroll - 1) * (1 + options.method.sampler_steps)
        count = options.accumulate or math.ceil(len(own) * held / _rows_that_fit(model, windows))
        return cls(world, size, options.seed, own, min(count, len(own)), options.unroll)

    @property
    def micro_size(self) -> int:
        return math.ceil(len(self.rows) / self.count)

    def loss(self, model: nn.Module, batch: Batch, rng: np.random.Generator, step: int) -> Tensor:
        """Return this worker's share of the loss, given its `rows` of the batch.

        Outside `no_grad`, every worker's weights get the whole batch's gradient.
        """
        world, shares = self.world, []
        for rows in _split(self.rows, self.count):
            part = batch.rows(rows.start - self.rows.start, rows.stop - self.rows.start)
            draws = Share(copy.deepcopy(rng), rows, self.batch_size)
            dropout = keyed_rng(self.seed, Stream.DROPOUT, step, rows.start)
            is_last = rows.stop == self.rows.stop
            with seeded_torch(dropout, world.device), world.averaging(model, is_last):
                loss = model(part.to(world.device), draws, self.scored)
                share = loss * (len(rows) / self.batch_size)
                if share.requires_grad:
                    (share * world.size).backward()  # the workers' gradients are averaged
            shares.append(share.detach())
        return torch.stack(shares).sum()


def _split(rows: range, count: int) -> list[range]:
    edges = (len(rows) * index // count for index in range(count + 1))
    return [rows[low:high] for low, high in itertools.pairwise(edges)]


@torch.no_grad()
def _rows_that_fit(model: Model, windows: Windows) -> int:
    with layer_outputs(model.network) as sizes:
        model.loss(validation_batch(windows, 1, range(1), 0).to(model.device))
    return max(1, int(room_on(model.device) / (BYTES_AN_OUTPUT * sum(sizes))))
