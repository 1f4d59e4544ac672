"""Members drawn a batch and a time at a time, so that no more than that is ever in memory."""

import copy
import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from eddycast.core.errors import ComputationError, is_out_of_memory
from eddycast.data.dataset import WindowDataset, prefetched
from eddycast.data.starts import Starts
from eddycast.distributed.world import World
from eddycast.inference.options import SampleOptions
from eddycast.model.model import Model
from eddycast.ops.batch import Batch
from eddycast.ops.compensated import Compensated
from eddycast.ops.device import keep_freed_memory, upload
from eddycast.ops.memory import layer_outputs, room_on
from eddycast.ops.noise import Stream, keyed_rng, member_noise

CPU_BATCH_CELLS = 2**18
ACCELERATOR_BATCH_CELLS = 2**21
# What a network call holds at once, for each byte of its largest layer's output.
BYTES_AN_OUTPUT = 12


@dataclass(frozen=True)
class Part:
    """Some consecutive members, counted through all cases, at one predicted time."""

    first: int
    step: int
    values: np.ndarray
    """`(member, output, *space)`."""
    calls: int
    seconds: float


def draw_parts(
    model: Model, starts: Starts, members: int, settings: SampleOptions, world: World
) -> Iterator[Part]:
    """The workers take batches in turn, and the leader gets all their parts."""
    total, dataset = len(starts) * members, WindowDataset(starts.windows)
    mask = copy.deepcopy(model.mask).cpu()
    if model.device.type == "cpu":
        keep_freed_memory()

    def picks_of(runs: range) -> np.ndarray:
        return starts.picks(*np.divmod(np.array(runs), members))

    def read(runs: range) -> tuple[range, Batch]:
        picks = picks_of(runs)
        return runs, replace(dataset.batch(picks, forced=1), starts=picks)

    def forcing_of(runs: range, step: int) -> Compensated:
        values = starts.windows.forcing(picks_of(runs), slice(step, step + 1))
        assert values is not None
        return Compensated.of(values).map(partial(upload, device=model.device))

    @torch.no_grad()
    def roll_out(runs: range, batch: Batch) -> Iterator[Part]:
        rngs = [keyed_rng(settings.seed, Stream.MEMBER, *divmod(run, members)) for run in runs]
        noise, began = partial(member_noise, rngs, model.device), time.perf_counter()
        valid = mask.of(batch)
        forcing = partial(forcing_of, runs) if batch.forcing else None
        rollout = model.rollout(
            batch.to(model.device), noise, settings.sampler, settings.steps, forcing
        )
        for step, drawn in enumerate(rollout):
            values = drawn.state.numpy()
            # Later, that is a member which has diverged. It is reported, and the others are kept.
            if not (
                step or np.isfinite(values).all(where=True if valid is None else valid.numpy())
            ):
                raise ComputationError(
                    "the model drew values that are not finite; check the inputs"
                )
            yield Part(
                runs.start, step, values, int(drawn.calls.sum()), time.perf_counter() - began
            )
            began = time.perf_counter()

    with torch.no_grad(), layer_outputs(model.network) as sizes:  # this also warms the device up
        noise = partial(member_noise, [np.random.default_rng(0)], model.device)
        model.step(read(range(1))[1].to(model.device), noise, steps=1)
    fitting = max(1, int(room_on(model.device) / (BYTES_AN_OUTPUT * max(sizes))))
    size = settings.batch_size or min(fitting, _busy_batch(model), math.ceil(total / world.size))
    size = int(-world.all_reduce_max(-min(size, fitting)))
    firsts = range(world.rank * size, total, world.size * size)
    batches = prefetched(read, (range(first, min(first + size, total)) for first in firsts))
    for parts in world.gather(_within_memory(roll_out, batches, size)):
        # They were drawn at the same time, so together they took as long as the slowest.
        seconds = max((part.seconds for part in parts), default=0.0)
        yield from (replace(part, seconds=seconds / len(parts)) for part in parts)


def _busy_batch(model: Model) -> int:
    """The fewest members that keep the device busy."""
    cells = CPU_BATCH_CELLS if model.device.type == "cpu" else ACCELERATOR_BATCH_CELLS
    return max(1, cells // max(16, math.prod(model.layout.shape)))


def _within_memory(
    roll_out: Callable[[range, Batch], Iterator[Part]],
    batches: Iterable[tuple[range, Batch]],
    size: int,
) -> Iterator[Part]:
    """Where the device runs out of memory after all, it takes each batch in smaller pieces."""
    for runs, batch in batches:
        while True:
            pieces = [
                roll_out(runs[i : i + size], batch.rows(i, i + size))
                for i in range(0, len(runs), size)
            ]
            try:
                begun = [next(piece) for piece in pieces]
                break
            except (MemoryError, RuntimeError) as error:
                if size == 1 or not is_out_of_memory(error):
                    raise
                size = max(1, min(size, len(runs)) // 2)
        for parts in itertools.chain([begun], zip(*pieces, strict=True)):
            values = np.concatenate([part.values for part in parts])
            calls, seconds = sum(x.calls for x in parts), sum(x.seconds for x in parts)
            yield Part(runs.start, parts[0].step, values, calls, seconds)
