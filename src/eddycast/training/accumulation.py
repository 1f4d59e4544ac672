"""One batch's loss and gradient, from as many workers and passes as it is split into."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import torch
from torch import Tensor

from eddycast.core.errors import InputError
from eddycast.data.windows import TrainingWindows
from eddycast.distributed.world import World
from eddycast.model.model import Model
from eddycast.ops.memory import layer_outputs, room_on
from eddycast.ops.noise import Stream, keyed_rng, seeded_torch
from eddycast.training.batches import Batch, training_batch
from eddycast.training.options import TrainOptions

# What a pass and its gradient hold, for each byte that the network's layers give out.
BYTES_AN_OUTPUT = 4

Rows = Callable[[range], Batch]
"""Gives some rows of one batch."""


@dataclass(frozen=True)
class Passes:
    world: World
    batch_size: int
    seed: int
    rows: list[range]
    """This worker's rows of every batch, a pass at a time."""

    @classmethod
    def plan(
        cls, model: Model, pairs: TrainingWindows, options: TrainOptions, world: World
    ) -> Self:
        size = options.batch_size
        if size < world.size:
            raise InputError(
                f"{world.size} workers cannot share a batch of {size}; raise batch_size"
            )
        own = _split(range(size), world.size)[world.rank]
        count = options.accumulate or math.ceil(len(own) / _rows_that_fit(model, pairs))
        return cls(world, size, options.seed, _split(own, min(count, len(own))))

    def loss(self, model: Model, batch: Rows, step: int) -> Tensor:
        """The whole batch's loss. Outside `no_grad`, every worker's weights get its gradient."""

        def part(rows: range, pool: Callable[[Tensor], Tensor]) -> Tensor:
            taken, dropout = batch(rows), keyed_rng(self.seed, Stream.DROPOUT, step, rows.start)
            with seeded_torch(dropout, model.device):
                loss = model.loss(taken.given, taken.end, replace(taken.rng, pool=pool))
            return self._weight(rows) * loss

        @cache
        def mean_of_all_passes() -> Tensor:
            means: list[Tensor] = []

            def note(mean: Tensor) -> Tensor:
                means.append(self._weight(self.rows[len(means)]) * mean)
                return mean

            with torch.no_grad():
                for rows in self.rows:
                    part(rows, note)
            return self.world.all_reduce_sum(torch.stack(means).sum())

        def pool(mean: Tensor) -> Tensor:
            if len(self.rows) > 1:
                return mean_of_all_passes()
            return self.world.all_reduce_sum(self._weight(self.rows[0]) * mean)

        total = torch.zeros((), device=model.device)
        for rows in self.rows:
            loss = part(rows, pool)
            if loss.requires_grad:
                loss.backward()
            total += loss.detach()
        return self._summed(total, model) if self.world.size > 1 else total

    def _weight(self, rows: range) -> float:
        return len(rows) / self.batch_size

    def _summed(self, loss: Tensor, model: Model) -> Tensor:
        """Adds up the workers' losses and gradients, in one exchange."""
        weights = model.network.parameters() if torch.is_grad_enabled() else ()
        parts = [loss, *(x.grad for x in weights if x.grad is not None)]
        flat = self.world.all_reduce_sum(torch.cat([x.flatten() for x in parts]))
        for part, values in zip(parts, flat.split([x.numel() for x in parts]), strict=True):
            part.copy_(values.view(part.shape))
        return loss


def _split(rows: range, count: int) -> list[range]:
    edges = (len(rows) * index // count for index in range(count + 1))
    return [rows[low:high] for low, high in itertools.pairwise(edges)]


@torch.no_grad()
def _rows_that_fit(model: Model, pairs: TrainingWindows) -> int:
    batch = training_batch(pairs, 1, 0, 0, range(1))
    with layer_outputs(model.network) as sizes:
        model.loss(batch.given, batch.end, batch.rng)
    return max(1, int(room_on(model.device) / (BYTES_AN_OUTPUT * sum(sizes))))
