"""Members drawn a batch and a time at a time, so that no more than that is ever in memory."""

import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
import torch
from pydantic import Field, SerializeAsAny

from eddycast.core.errors import ComputationError, is_out_of_memory
from eddycast.core.hardware import Hardware
from eddycast.core.options import Seed, chosen_from, merged, name_in
from eddycast.data.starts import StartOptions, Starts
from eddycast.distributed.world import World
from eddycast.integrators import SAMPLERS, Sampler
from eddycast.methods.base import Method, Steps
from eddycast.model.model import Model
from eddycast.ops.condition import Condition
from eddycast.ops.device import Precision
from eddycast.ops.memory import layer_outputs, room_on
from eddycast.ops.noise import Stream, keyed_rng, member_noise

DEFAULT_MEMBERS = 32
MAX_MEMBERS = 10**7
CPU_BATCH_CELLS = 2**16
ACCELERATOR_BATCH_CELLS = 2**21
# What a network call holds at once, for each byte of its largest layer's output.
BYTES_AN_OUTPUT = 12
SAMPLER_KINDS = {name: type(sampler) for name, sampler in SAMPLERS.items()}


class SampleOptions(StartOptions, Hardware):
    members: int | None = Field(None, ge=1, le=MAX_MEMBERS)
    sampler: Annotated[SerializeAsAny[Sampler] | None, chosen_from(SAMPLER_KINDS, "sampler")] = None
    steps: Steps
    batch_size: int | None = Field(None, ge=1)
    # In float32 a member is the same, to rounding, in any batch and on any device.
    precision: Precision = "float32"
    seed: Seed = 0

    @classmethod
    def for_method(cls, method: Method, options: Mapping[str, Any]) -> Self:
        """`options` over the method's own sampler and steps, refused if they do not fit it."""
        own = {"sampler": method.sampler, "steps": method.sampler_steps}
        settings = cls.parse(merged(own, options))
        method.check_sampler(name_in(settings.sampler), settings.steps)
        return settings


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
    total = len(starts) * members
    roll_out = partial(_roll_out, model, starts, members)
    with layer_outputs(model.network) as sizes:  # this also warms the device up
        next(roll_out(SampleOptions.for_method(model.options.method, {"steps": 1}), range(1)))
    fitting = max(1, int(room_on(model.device) / (BYTES_AN_OUTPUT * max(sizes))))
    batch = settings.batch_size or min(fitting, _busy_batch(model), math.ceil(total / world.size))
    batch = int(-world.all_reduce_max(-min(batch, fitting)))
    firsts = range(world.rank * batch, total, world.size * batch)
    batches = (range(first, min(first + batch, total)) for first in firsts)
    for parts in world.gather(_within_memory(partial(roll_out, settings), batches, batch)):
        # They were drawn at the same time, so together they took as long as the slowest.
        seconds = max((part.seconds for part in parts), default=0.0)
        yield from (replace(part, seconds=seconds / len(parts)) for part in parts)


def _busy_batch(model: Model) -> int:
    """The fewest members that keep the device busy."""
    cells = CPU_BATCH_CELLS if model.device.type == "cpu" else ACCELERATOR_BATCH_CELLS
    return max(1, cells // max(16, math.prod(model.layout.shape)))


def _within_memory(
    roll_out: Callable[[range], Iterator[Part]], batches: Iterable[range], size: int
) -> Iterator[Part]:
    """Where the device runs out of memory after all, it takes each batch in smaller pieces."""
    for runs in batches:
        while True:
            pieces = [roll_out(runs[first : first + size]) for first in range(0, len(runs), size)]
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


def _roll_out(
    model: Model, starts: Starts, count: int, settings: SampleOptions, runs: range
) -> Iterator[Part]:
    schema = model.schema
    cases, members = np.divmod(np.array(runs), count)
    states, static = starts.given(cases, members)
    rngs = [
        keyed_rng(settings.seed, Stream.MEMBER, *key) for key in zip(cases, members, strict=True)
    ]
    noise = partial(member_noise, rngs, model.device)
    for step in range(starts.rollout):
        began = time.perf_counter()
        given = Condition(
            torch.from_numpy(schema.fields(states, static)),
            scalars=torch.from_numpy(starts.scalars(cases, members, step)),
        )
        drawn = model.sample(given, noise, settings.sampler, settings.steps)
        mask = model.output_mask(given)
        if not (drawn.x.isfinite() if mask is None else drawn.x.isfinite() | ~mask).all():
            raise ComputationError(
                f"the model drew values that are not finite, {step + 1} steps on; check the inputs"
            )
        values, calls = drawn.x.numpy(), int(drawn.member_calls.sum())
        yield Part(runs.start, step, values, calls, time.perf_counter() - began)
        if step + 1 < starts.rollout:
            latest = values[:, None, [schema.outputs.names.index(x) for x in schema.inputs.names]]
            states = np.concatenate([latest, states[:, :-1]], axis=1)
