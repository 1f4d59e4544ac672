"""The model that a run starts with."""

import copy
import math
from functools import partial

import torch

from eddycast.core.limits import require_memory
from eddycast.data.windows import TrainingWindows
from eddycast.distributed.world import World
from eddycast.methods.critic import Critic
from eddycast.model.model import Model
from eddycast.model.stored import StoredModel
from eddycast.networks.base import Problem
from eddycast.networks.refinement import take_weights
from eddycast.networks.tiles import Tiling
from eddycast.ops.device import pick_dtype, use_channels_last
from eddycast.ops.memory import room_on
from eddycast.ops.noise import Stream, keyed_rng, seeded_torch
from eddycast.training.kernel import add_kernel
from eddycast.training.normalization import add_modes, changes_little, damp, fit_scaling, sample_of
from eddycast.training.options import TrainOptions
from eddycast.training.preparation import Preparation, as_anomalies, with_filling
from eddycast.training.steps import few_of, is_gradual, keeps_structure
from eddycast.training.transfer import refined_network, scaling_from
from eddycast.transforms.constraints import Balances

# Current, EMA and kept weights and two moments, each also in the last good state; a gradient.
COPIES_OF_WEIGHTS = 11
# No network trains on less.
LEAST_BYTES_A_CELL = 128


def with_fitted_network(
    options: TrainOptions, windows: TrainingWindows, world: World
) -> TrainOptions:
    """Return the `options`, with the network's open settings chosen for these `windows`."""
    if options.start_from:
        network = refined_network(StoredModel.read(options.start_from), options, windows.schema)
        return options.model_copy(update={"network": network})
    schema, layout, rolls_out = windows.schema, windows.layout, windows.reach.max() > 1
    is_short = schema.state_count and schema.lead.steps and changes_little(windows)
    # Rolled grids come with their positions as given fields.
    is_rolled = rolls_out and all(axis.periodic for axis in layout.axes)
    problem = Problem(
        layout.shape,
        len(layout.fields),
        is_local=bool(rolls_out or not schema.state_count or is_short),
        has_places=not (layout.has_shifts or is_rolled),
        is_denoised=not options.method.draws_members,
        is_gradual=is_gradual(windows) or (windows.is_dated and windows.is_record),
        room=-world.all_reduce_max(-room_on(world.device)),
    )
    return options.model_copy(update={"network": options.network.fitted(problem)})


def new_critic(model: Model, windows: TrainingWindows, options: TrainOptions) -> Critic | None:
    """Return a critic on the model's device, if members must make up their own fine structure."""
    has_patches = min(windows.layout.shape, default=0) > 2
    is_wanted = getattr(options.method, "adversarial_weight", 0) and model.scaling.modes is None
    if not (is_wanted and has_patches):
        return None
    windows = as_anomalies(windows, copy.deepcopy(model.scaling.anomalies).cpu())
    if is_gradual(windows):
        return None
    with seeded_torch(keyed_rng(options.seed, Stream.WEIGHTS, 1), torch.device("cpu")):
        critic = Critic(few_of(windows).target, model.dtype)
    use_channels_last(critic)
    return critic.to(model.device)


def new_model(
    windows: TrainingWindows,
    validation: TrainingWindows,
    options: TrainOptions,
    prepared: Preparation,
    is_record: bool,
    carries: bool,
    world: World,
) -> Model:
    """The leader builds it and picks the precision, so that all workers start alike.

    The data `is_record` if it is a few long runs, or trajectories with dates.
    """
    model = world.broadcast(
        partial(_built, windows, validation, options, prepared, is_record, carries)
    )
    is_auto = options.precision == "auto" and not options.network.takes_bfloat16
    precision = "float32" if is_auto else options.precision
    model.run_on(world.device, world.broadcast(partial(pick_dtype, precision, world.device)))
    return model


def _built(
    windows: TrainingWindows,
    validation: TrainingWindows,
    options: TrainOptions,
    prepared: Preparation,
    is_record: bool,
    carries: bool,
) -> Model:
    cells = math.prod(windows.layout.shape)
    require_memory(LEAST_BYTES_A_CELL * cells, "learning this grid", "coarsen it")
    mask = None if windows.mask is None else torch.from_numpy(windows.mask)
    builder = getattr(options.network, "builder", None)
    base = StoredModel.read(options.start_from).build(builder) if options.start_from else None
    schema, layout, physical = windows.schema, windows.layout, windows
    areas = torch.from_numpy(layout.cell_weights).float() if layout.areas else None
    anomalies = copy.deepcopy(prepared.anomalies)
    if base:
        scaling = scaling_from(base, schema)
        anomalies, filling = scaling.anomalies, scaling.anomalies.parts.get("filling")
        if filling or schema.has_holes:
            anomalies = with_filling(anomalies, windows, bool(filling and filling.channels))
    windows, validation = (as_anomalies(x, anomalies) for x in (windows, validation))
    if base:
        if "damping" in base.scaling.targets.parts:  # it would remove what only the new data shows
            damp(scaling, windows, validation)
    else:
        if options.carry == "auto" and windows.reach.max() == 1:
            carries = keeps_structure(windows)
        scaling = fit_scaling(windows, validation, options.linear and is_record, carries)
        if scaling.linear and windows.is_dated and options.method.draws_members:
            tile = Tiling.tile_shape(layout.shape, options.network.tile)
            add_modes(scaling, windows, len(layout.fields) * math.prod(tile))
        # The kernel knows only states like the training starts, which a rollout soon leaves.
        is_single = not is_record and windows.reach.max() == 1 and schema.state_count
        if options.linear and is_single and len(validation) and not windows.layout.has_shifts:
            add_kernel(scaling, windows, validation)
    scaling.anomalies = anomalies
    if builder is None:
        with torch.device("meta"):
            size = sum(weight.nbytes for weight in Model(options, schema, scaling).parameters())
        require_memory(COPIES_OF_WEIGHTS * size, "this network", "lower its widths")
    with seeded_torch(keyed_rng(options.seed, Stream.WEIGHTS), torch.device("cpu")):
        model = Model(options, schema, scaling, mask, areas)
    found = prepared.bounds, prepared.still, prepared.rising
    model.bounds, model.still, model.rising = copy.deepcopy(found)
    if base and base.layout.shape == model.layout.shape:
        model.network, model.predictor = base.network, base.predictor
    elif base:
        take_weights(model.network, base.network)
        if model.predictor and base.predictor:
            take_weights(model.predictor, base.predictor)
    balances = model.constraints.parts.get("balances")
    if isinstance(balances, Balances) and balances.positive:
        balances.fit(sample_of(physical).target.value)
    return model
