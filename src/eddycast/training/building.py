"""The model that a run starts with."""

import math
from functools import partial

import torch

from eddycast.core.errors import InputError
from eddycast.core.limits import require_memory
from eddycast.data.windows import TrainingWindows
from eddycast.distributed.world import World
from eddycast.model.model import Model
from eddycast.model.options import ModelOptions
from eddycast.model.stored import StoredModel
from eddycast.networks.base import Problem
from eddycast.ops.device import pick_dtype
from eddycast.ops.memory import room_on
from eddycast.ops.noise import Stream, keyed_rng, seeded_torch
from eddycast.training.kernel import add_kernel
from eddycast.training.normalization import changes_little, damp, fit_scaling, sample_of
from eddycast.training.options import TrainOptions
from eddycast.training.transfer import KEEPS_MODEL, scaling_from
from eddycast.transforms.constraints import Balances

# Current, EMA and kept weights and two moments, each also in the last good state; a gradient.
COPIES_OF_WEIGHTS = 11
# No network trains on less.
LEAST_BYTES_A_CELL = 128


def with_fitted_network(
    options: TrainOptions, windows: TrainingWindows, world: World
) -> TrainOptions:
    """Return the `options`, with the network's open settings chosen for these `windows`."""
    layout, rolls_out = windows.layout, windows.reach.max() > 1
    # Rolled grids come with their positions as given fields.
    is_rolled = rolls_out and all(axis.periodic for axis in layout.axes)
    problem = Problem(
        layout.shape,
        len(layout.fields),
        is_local=bool(rolls_out or not windows.schema.lead.steps or changes_little(windows)),
        has_places=not (layout.has_shifts or is_rolled),
        is_denoised=not options.method.draws_members,
        room=-world.all_reduce_max(-room_on(world.device)),
    )
    return options.model_copy(update={"network": options.network.fitted(problem)})


def new_model(
    windows: TrainingWindows,
    validation: TrainingWindows,
    options: TrainOptions,
    is_record: bool,
    carries: bool,
    world: World,
) -> Model:
    """The leader builds it and picks the precision, so that all workers start alike.

    The data `is_record` if it is a few long runs, whose ends are held out.
    """
    model = world.broadcast(partial(_built, windows, validation, options, is_record, carries))
    is_auto = options.precision == "auto" and not options.network.takes_bfloat16
    precision = "float32" if is_auto else options.precision
    model.run_on(world.device, world.broadcast(partial(pick_dtype, precision, world.device)))
    return model


def _built(
    windows: TrainingWindows,
    validation: TrainingWindows,
    options: TrainOptions,
    is_record: bool,
    carries: bool,
) -> Model:
    cells = math.prod(windows.layout.shape)
    require_memory(LEAST_BYTES_A_CELL * cells, "learning this grid", "coarsen it")
    mask = None if windows.mask is None else torch.from_numpy(windows.mask)
    builder = getattr(options.network, "builder", None)
    base = StoredModel.read(options.start_from).build(builder) if options.start_from else None
    if base and base.options != ModelOptions(method=options.method, network=options.network):
        raise InputError(KEEPS_MODEL)
    schema = windows.schema
    if base:
        scaling = scaling_from(base, schema)
        if "damping" in scaling.targets.parts:  # it would remove what only the new data shows
            damp(scaling, windows, validation)
    else:
        scaling = fit_scaling(windows, validation, options.linear and is_record, carries)
        # The kernel knows only states like the training starts, which a rollout soon leaves.
        is_single = not is_record and windows.reach.max() == 1 and schema.state_count
        if options.linear and is_single and len(validation) and not windows.layout.has_shifts:
            add_kernel(scaling, windows, validation)
    if builder is None:
        with torch.device("meta"):
            size = sum(weight.nbytes for weight in Model(options, schema, scaling).parameters())
        require_memory(COPIES_OF_WEIGHTS * size, "this network", "lower its widths")
    with seeded_torch(keyed_rng(options.seed, Stream.WEIGHTS), torch.device("cpu")):
        model = Model(options, schema, scaling, mask)
    if base:
        model.network, model.predictor = base.network, base.predictor
    balances = model.constraints.parts.get("balances")
    if isinstance(balances, Balances) and balances.positive:
        balances.fit(sample_of(windows).target.value)
    return model
