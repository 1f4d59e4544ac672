"""The regression of a state's integrals on its start, and how far members must be pulled to it."""

import copy
import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from eddycast.data.dataset import WindowDataset
from eddycast.data.windows import TrainingWindows
from eddycast.model.model import Model
from eddycast.ops.batch import Batch
from eddycast.ops.noise import Stream, keyed_rng, normal
from eddycast.training.batches import symmetry_draws
from eddycast.training.normalization import field_moments
from eddycast.training.reading import window_size
from eddycast.transforms.base import divided
from eddycast.transforms.integrals import Integrals
from eddycast.transforms.kernel import ridge_fit
from eddycast.transforms.normalization import Normalization

LEAST_WINDOWS, LEAST_HELD_OUT, MOST_WINDOWS, MEMBERS = 32, 4, 512, 32
CHUNK_VALUES, READ_VALUES = 2**19, 2**25
# Members are left alone unless they miss the regression by this many times what the data does.
TOO_WIDE = 2.0
# A miss under this, in units of a field's deviation, is rounding.
ROUNDING = 1e-5


@torch.no_grad()
def fit_integrals(
    model: Model, training: TrainingWindows, validation: TrainingWindows, seed: int
) -> Integrals | None:
    """Return the transform, on the host, if the members need one.

    An integral that the `model` holds already stays held, since it was calibrated that way.
    """
    if len(training) < LEAST_WINDOWS or len(validation) < LEAST_HELD_OUT:
        return None
    integrals = _unfitted(model, training)
    (predictors, ends), held = (_table(integrals, x) for x in (training, validation))
    misses = _regress(integrals, predictors, ends)
    held_misses = held[1] - integrals.forecast(held[0].float())
    allowed = torch.maximum(_rms(misses), _rms(held_misses)).float()
    noise, drawn = partial(normal, keyed_rng(seed, Stream.CALIBRATION), device=model.device), []
    free, limit = copy.deepcopy(model), TOO_WIDE * allowed
    if model.integrals:
        free.integrals, limit = None, limit.where(model.integrals.pulls.cpu() == 0, allowed)
    for batch in _batches(training, MEMBERS):
        members = free.step(batch.to(model.device), noise).state.map(Tensor.cpu)
        drawn.append(integrals.of(members) - integrals.forecast(integrals.predictors(batch)))
    found = _rms(torch.cat(drawn))
    integrals.pulls = torch.where(found > limit + ROUNDING, 1 - allowed / found, 0)
    return integrals if integrals.pulls.any() else None


def _unfitted(model: Model, windows: TrainingWindows) -> Integrals:
    schema, layout = windows.schema, windows.layout
    given, (mean, scale), _ = field_moments(windows, 0)
    count, shares = len(layout.fields), model.scaling.unit.cpu().clone()
    groups, vector = torch.eye(count), list(schema.channels(layout.velocity))
    for channel in vector:
        groups[channel, vector] = float(divided(scale[channel], scale[vector].norm())) ** 2
    if layout.divergence_free:  # only a uniform factor keeps it so
        shares[vector] = 1.0
    inputs = Normalization(*(x[: schema.state_count] for x in given))
    parts = dict.fromkeys(("predictor_range", "slopes", "pulls"), torch.zeros(0))
    parts["prognostic"] = torch.tensor([source is not None for source in schema.sources] * 2)
    outputs = Normalization(mean, scale)
    return Integrals(schema, inputs, outputs, shares=shares, groups=groups, **parts)


def _regress(integrals: Integrals, predictors: Tensor, ends: Tensor) -> Tensor:
    """Fit the change of each integral since the start, and return the leave-one-out misses."""
    ends_range = torch.stack(predictors.aminmax(dim=0))
    centre, spread = predictors.mean(0), predictors.std(0)
    is_integral = torch.arange(len(spread)) < ends.shape[1] + 2 * len(integrals.inputs.scale)
    spread = spread * (spread > ROUNDING * torch.where(is_integral, 1, centre.abs()))
    units, count = divided(predictors - centre, spread), ends.shape[1]
    change = ends - predictors[:, :count]
    _, weights, own_shares = ridge_fit(units @ units.T, change - change.mean(0))
    slopes = divided(units.T @ weights, spread[:, None])
    slopes[:count] += torch.eye(count)
    middle = ends_range.mean(0)
    offset = ends.mean(0) + (middle - centre) @ slopes
    integrals.slopes = torch.cat([slopes, offset[None]]).float()
    integrals.predictor_range = torch.where(spread > 0, ends_range, middle).float()
    return ends - integrals.forecast(predictors.float()) + own_shares


def _table(integrals: Integrals, windows: TrainingWindows) -> tuple[Tensor, Tensor]:
    count = int(np.clip(READ_VALUES // window_size(windows), LEAST_WINDOWS, MOST_WINDOWS))
    rows = [(integrals.predictors(x), integrals.of(x.target)) for x in _batches(windows, count)]
    predictors, ends = (torch.cat(x).double() for x in zip(*rows, strict=True))
    return predictors, ends


def _batches(windows: TrainingWindows, count: int) -> Iterator[Batch]:
    picks, rng = windows.spread_out(count), keyed_rng(0, Stream.LINEAR)
    parts = min(len(picks), math.ceil(len(picks) * window_size(windows) / CHUNK_VALUES))
    for part in np.array_split(picks, parts):
        yield WindowDataset(windows).batch(part, symmetry_draws(windows, len(part), rng))


def _rms(values: Tensor) -> Tensor:
    return values.square().mean(0).sqrt()
