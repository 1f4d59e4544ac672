"""The model that a run hands to its user."""

import copy
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.nn.modules.batchnorm import _BatchNorm

from eddycast.data.windows import TrainingWindows
from eddycast.model.model import Model
from eddycast.model.statistics import TrainingStatistics
from eddycast.model.surrogate import Surrogate
from eddycast.ops.noise import Stream, keyed_rng, seeded_torch
from eddycast.training.batches import training_batch
from eddycast.training.calibration import Calibration
from eddycast.training.climatology import fit_climatology
from eddycast.training.integrals import fit_integrals
from eddycast.training.linear import Regression
from eddycast.training.loop import Trainer
from eddycast.training.options import PLACEMENT, TrainOptions
from eddycast.training.preparation import as_anomalies
from eddycast.transforms.climatology import Climatology
from eddycast.transforms.scaling import Scaling

# A run overfits if it was best before this share of its steps, or if its loss on the training
# windows is under this share of that on the held-out ones.
OVERFIT_STEPS, OVERFIT_LOSS = 0.7, 0.8
NORM_BATCHES = 32


def finished_model(
    trainer: Trainer, on_progress: Callable[[float], None] = lambda _: None
) -> Surrogate:
    """Return the best weights, calibrated on the held-out windows, and report how far that is."""
    model = copy.deepcopy(trainer.best)
    found: dict[str, Any] = {}
    _measure_batch_norms(model, trainer)
    # Members are drawn in float32, and bfloat16's rounding would pass for error and for spread.
    model.dtype = torch.float32
    # A held-out sample says nothing about the spread of an unconditional model's.
    if not model.schema.is_unconditional:
        if trainer.options.calibrate:
            found = _calibrate(model, trainer, on_progress)
        if len(trainer.validation):
            found["helps_most"] = _helps_most(trainer)
    return _with_record(trainer, model, found)


def unfinished_model(trainer: Trainer) -> Surrogate:
    """Return the weights so far. There may be only seconds to spare, so they are not calibrated."""
    losses = trainer.status.validation_losses
    improving = not losses or trainer.status.best == losses[-1][0]
    found = {"unfinished": True} | ({"kept_step": trainer.status.step} if improving else {})
    model = trainer.ema if improving else trainer.kept
    return _with_record(trainer, copy.deepcopy(model), found)


def recorded_options(options: TrainOptions) -> dict[str, Any]:
    """Return the options of a run as they are stored, apart from its method and network."""
    record = options.model_dump(mode="json", exclude={"method", "network", *PLACEMENT})
    if options.start_from:  # a model that is shared should not show its maker's folders
        record["start_from"] = Path(options.start_from).name
    return record


def _calibrate(
    model: Model, trainer: Trainer, on_progress: Callable[[float], None]
) -> dict[str, Any]:
    options, split = trainer.options, (trainer.training, trainer.validation)
    has_critic = trainer.model.critic is not None
    _hold_integrals(model, trainer)
    calibration = Calibration(model, *split, options.seed, trainer.world, on_progress, has_critic)
    found = calibration.run(trainer.status.step * options.batch_size)
    if model.integrals and ((model.spread != 1).any() or model.dispersion.size):
        _hold_integrals(model, trainer)  # calibration has changed the members' own width
    return found


def _hold_integrals(model: Model, trainer: Trainer) -> None:
    options, method = trainer.options, model.options.method
    # A regression of the integrals on the start alone knows nothing of the date or the forcing.
    is_plain = not (model.scaling.anomalies.parts or model.schema.clock or model.schema.forcing)
    has_members = method.draws_members or method.samplers
    if options.laws and model.schema.state_count and is_plain and has_members:
        split = trainer.training, trainer.validation
        found = trainer.world.broadcast(partial(fit_integrals, model, *split, options.seed))
        model.integrals = found and found.to(model.device)


@torch.no_grad()
def _measure_batch_norms(model: Model, trainer: Trainer) -> None:
    """Measure their statistics anew, since the running ones are of other weights than the EMA's.

    torch's `update_bn` would also wipe those of a layer that its owner holds in eval mode.
    """
    layers = model.network.train().modules()
    momenta = {x: x.momentum for x in layers if isinstance(x, _BatchNorm) and x.training}
    size = int(-trainer.world.all_reduce_max(-trainer.accumulation.micro_size))
    read = partial(training_batch, trainer.training, size, trainer.options.seed, range(size))
    for norm in momenta:
        norm.reset_running_stats()
        norm.momentum = None
    with seeded_torch(keyed_rng(trainer.options.seed, Stream.DROPOUT), model.device):
        for step in range(NORM_BATCHES if momenta else 0):
            model.loss(read(step).to(model.device))
    for norm, momentum in momenta.items():
        norm.momentum = momentum
    model.eval()


def _with_record(trainer: Trainer, model: Model, found: dict[str, Any]) -> Surrogate:
    status, options, predictor = trainer.status, trainer.options, trainer.predictor
    record: dict[str, Any] = {
        **status.length,
        "precision": str(trainer.model.dtype).removeprefix("torch."),
        "training_pairs": len(trainer.training),
        "validation_pairs": len(trainer.validation),
        "validation_losses": status.validation_losses,
        "carry": "change" if model.scaling.carries else "state",
        "pushforward": status.pushforward,
        "options": recorded_options(options),
        "data": trainer.windows.fingerprint,
    }
    if predictor:
        record["prior"] = predictor.status.length
    if trainer.windows.splits_in_time and not (options.pairs or options.start_from):
        _refit(model.scaling.cpu(), trainer.windows).to(model.device)
    seconds = status.elapsed + (predictor.status.elapsed if predictor else 0.0)
    statistics = TrainingStatistics.of(trainer.training, trainer.windows)
    return Surrogate(model, statistics, record | found, seconds)


def _refit(scaling: Scaling, windows: TrainingWindows) -> Scaling:
    """Fit the regressions again to all `windows`. Under a trend, the latest ones count most."""
    anomalies, unit = scaling.anomalies, scaling.unit
    if isinstance(old := anomalies.parts.get("climatology"), Climatology):
        before = anomalies.before("climatology")
        new = fit_climatology(as_anomalies(windows, before), old.choice)
        assert new is not None
        new.scales = old.scales  # the network knows these
        scaling.anomalies = anomalies = anomalies.with_part("climatology", new)
    if scaling.linear is not None:
        varies = unit.amax(tuple(range(1, unit.ndim)), keepdim=True) > 0
        regression = Regression.of(as_anomalies(windows, anomalies))
        scaling.targets.linear = regression.fitted(scaling.linear.ridge).only(varies)
    return scaling


def _helps_most(trainer: Trainer) -> str:
    """More steps help until the model does much better on the windows that it has seen."""
    status = trainer.status
    overfits = status.length["kept_step"] < OVERFIT_STEPS * status.step
    least_loss = OVERFIT_LOSS * status.validation_losses[-1][1]
    return "data" if overfits or trainer.loss_on(trainer.training) < least_loss else "steps"
