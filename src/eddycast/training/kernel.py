"""The kernel forecast, fitted to the training windows and checked on held-out ones."""

import itertools
import math

import numpy as np
import torch

from eddycast.data.dataset import WindowDataset
from eddycast.data.windows import TrainingWindows
from eddycast.ops.compensated import Compensated
from eddycast.transforms.base import Chain
from eddycast.transforms.kernel import KernelForecast
from eddycast.transforms.linear import floored_std
from eddycast.transforms.normalization import Normalization
from eddycast.transforms.scaling import Scaling

LEAST_WINDOWS, MOST_ANCHORS = 64, 2048
LEAST_MODES, MOST_MODES, ANCHORS_A_MODE = 16, 128, 4
# The fit reads at most the first number of values, and the model file gets the second.
READ_VALUES, STORED_VALUES = 2**25, 2**23
# It must leave less than this share of the held-out variance.
GAIN = 0.9
# Where the cells' mean deviation is under this share of their root mean square, scaling them one
# by one is a gain in itself, and the forecast need only do no harm.
UNEVEN, NO_HARM = 0.8, 1.05
# Related runs flatter the leave-one-out error. The held-out one may be this much larger.
FLATTERY = 1.5
# Each cell's variance gets this share of the mean one.
VARIANCE_FLOOR = 0.003


def add_kernel(scaling: Scaling, training: TrainingWindows, validation: TrainingWindows) -> None:
    """Put a kernel forecast under the network, if one fits and is of use.

    What it leaves is scaled cell by cell, so that quiet cells get as little noise as they have.
    """
    schema, layout = training.schema, training.layout
    size = (schema.state_count + len(layout.fields)) * math.prod(layout.shape)
    mirrors = np.array(list(itertools.product((0.75, 0.25), repeat=len(layout.symmetries))))
    picks = training.spread_out(min(MOST_ANCHORS, READ_VALUES // size) // len(mirrors))
    modes = min(MOST_MODES, len(picks) * len(mirrors) // ANCHORS_A_MODE, STORED_VALUES // size)
    if len(picks) < LEAST_WINDOWS or modes < LEAST_MODES:
        return
    batch = WindowDataset(training).batch(
        picks.repeat(len(mirrors)), np.tile(mirrors, (len(picks), 1))
    )
    held = WindowDataset(validation).batch(validation.spread_out(len(picks)))
    centre = torch.from_numpy(batch.states.numpy()).nanmean(0, dtype=torch.float64).nan_to_num()
    cells = Normalization(centre, scaling.fields.scale[: schema.state_count].clone())
    targets, held_targets = (scaling.targets.encode(x.target, x).value for x in (batch, held))
    mean = targets.mean(0)
    targets, held_targets = targets.sub_(mean), held_targets.sub_(mean)
    if not (cells.encode(batch.states, batch).value.any() and targets.any()):
        return
    kernel = KernelForecast.fitted(cells, scaling.scalars, batch, targets, modes)
    left, missed = targets - kernel.forecast(batch), held_targets - kernel.forecast(held)
    deviations = floored_std(left, mean, VARIANCE_FLOOR)
    is_uneven = deviations.mean() < UNEVEN * deviations.square().mean().sqrt()
    gain = NO_HARM if is_uneven else GAIN
    limit = min(gain * held_targets.square().mean(), FLATTERY * left.square().mean())
    if missed.square().mean() >= limit:
        return
    unit, parts = scaling.unit, scaling.targets.parts
    offset = parts["normalization"].decode(Compensated(mean, torch.zeros_like(mean)), batch)
    kernel.responses *= unit
    normalization = Normalization(torch.from_numpy(offset.numpy()), unit * deviations)
    residual = parts.get("residual")
    scaling.targets = Chain(residual=residual, kernel=kernel, normalization=normalization)
