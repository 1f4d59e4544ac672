"""The model that a run starts with."""

import math
from functools import partial

import torch

from eddycast.core.errors import InputError
from eddycast.core.limits import require_memory
from eddycast.data.windows import TrainingWindows
from eddycast.distributed.world import World
from eddycast.model.model import Model, ModelOptions
from eddycast.model.surrogate import Surrogate
from eddycast.ops.device import pick_dtype
from eddycast.ops.noise import Stream, keyed_rng, seeded_torch
from eddycast.training.normalization import fit_scaling, sample_of
from eddycast.training.options import TrainOptions
from eddycast.training.transfer import scaling_from

# Current, averaged and kept weights and two moments, each also in the last good state; a gradient.
COPIES_OF_WEIGHTS = 11
# No network trains on less.
LEAST_BYTES_A_CELL = 128


def new_model(
    pairs: TrainingWindows,
    validation: TrainingWindows,
    options: TrainOptions,
    linear: bool,
    world: World,
) -> Model:
    """The leader builds it and picks the precision, so that all workers start alike."""
    model = world.broadcast(partial(_built, pairs, validation, options, linear))
    model.run_on(
        world.device, world.broadcast(partial(pick_dtype, options.precision, world.device))
    )
    return model


def _built(
    pairs: TrainingWindows, validation: TrainingWindows, options: TrainOptions, linear: bool
) -> Model:
    cells = math.prod(pairs.layout.shape)
    require_memory(LEAST_BYTES_A_CELL * cells, "learning this grid", "coarsen it")
    mask = None if pairs.mask is None else torch.from_numpy(pairs.mask)
    base = Surrogate.load(options.start_from).model if options.start_from else None
    if base and base.options != ModelOptions(method=options.method, network=options.network):
        raise InputError("--from keeps that model's method and network; leave those out")
    scaling = scaling_from(base, pairs.schema) if base else fit_scaling(pairs, validation, linear)
    with torch.device("meta"):
        size = sum(weight.nbytes for weight in Model(options, pairs.schema, scaling).parameters())
    require_memory(COPIES_OF_WEIGHTS * size, "this network", "lower its widths")
    with seeded_torch(keyed_rng(options.seed, Stream.WEIGHTS), torch.device("cpu")):
        model = Model(options, pairs.schema, scaling, mask)
    if base:
        model.network, model.prior = base.network, base.prior
    if pairs.layout.positive or pairs.layout.gas:
        model.constraints.fit(sample_of(pairs)[1])
    return model
