"""The transforms, fitted to the training windows before the network sees any."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from eddycast.core.errors import InputError
from eddycast.core.moments import Moments
from eddycast.data.dataset import WindowDataset, as_batch
from eddycast.data.windows import TrainingWindows
from eddycast.networks.positions import periodic_positions
from eddycast.ops.batch import Batch
from eddycast.ops.noise import Stream, keyed_rng
from eddycast.training.batches import symmetry_draws
from eddycast.training.damping import fit_damping
from eddycast.training.linear import LEAST_WINDOWS, Regression, principal_components, room_for
from eddycast.training.reading import chunks
from eddycast.transforms.base import Chain, Transform, divided
from eddycast.transforms.linear import floored_std
from eddycast.transforms.normalization import Logarithm, Normalization, Residual
from eddycast.transforms.scaling import Scaling

# A field is learned as a change when the change spreads less than this share of the field.
SMALL_CHANGE = 0.5
# A linear forecast is used if it leaves less than this share of the plain one's squared error.
LINEAR_GAIN = 0.8
MOST_SAMPLED_WINDOWS, MOST_MODES, RESIDUAL_VALUES = 1024, 128, 2**23
CHUNK_VALUES, SAMPLE_VALUES, MOMENT_VALUES = 2**20, 2**22, 2**26
# Scalars that span more than this factor are taken on a logarithmic scale.
WIDE_RANGE = 4.0
# The device computes in float32, and needs room on both sides of the data.
LEAST_SIZE, GREATEST_SIZE = 1e-34, 1e36


def fit_scaling(
    training: TrainingWindows, validation: TrainingWindows, linear: bool, carries: bool = True
) -> Scaling:
    """Unless the model `carries` the start, it predicts every field that changes anew."""
    schema, cell = training.schema, [1] * len(training.layout.axes)
    given, end, change = field_moments(training)
    is_prognostic = torch.tensor([source is not None for source in schema.sources]).view(-1, *cell)
    carry = (change[1] < SMALL_CHANGE * end[1]) & is_prognostic & (carries | (change[1] == 0))
    mean, scale = (torch.where(carry, a, b) for a, b in zip(change, end, strict=True))

    def targets(carry: Tensor, normalization: Normalization) -> Chain:
        residual = None
        if carry.any():
            residual = Residual(schema.sources, carry, given[0][[x or 0 for x in schema.sources]])
        return Chain(residual=residual, normalization=normalization)

    plain = targets(carry, Normalization(mean, scale))
    scaling = Scaling(Normalization(*given), _scalars(training), plain)
    # Under shifts a fixed pattern is only a profile, which the network finds as fast.
    uniform = training.layout.has_shifts
    enough = room_for(training) >= LEAST_WINDOWS and len(validation)
    if linear and carries and enough and schema.state_count and not uniform:
        held, varies = sample_of(validation), scale > 0
        best = Regression.of(training).fitted().only(varies)
        # On dated records it is what relaxes to the climatology, and what knows a chosen past.
        is_sure = training.is_dated or schema.history > schema.least_history
        if is_sure or _error(best, held, scale) < LINEAR_GAIN * _error(plain, held, scale, scale):
            left = _residuals(best, training) * varies
            unit = floored_std(left, best.offset[0].double())
            # A field that does not vary keeps its plain forecast, which is exact.
            normalization = Normalization((mean * ~varies).expand_as(unit), unit)
            residual = targets(carry & ~varies, normalization).parts.get("residual")
            scaling.targets = Chain(residual=residual, linear=best, normalization=normalization)
            return scaling
    damp(scaling, training, validation)
    # Declared shifts do the same without the positions.
    if training.reach.max() > 1 and not uniform:
        scaling.positions = periodic_positions(training.layout.axes)
    return scaling


def add_modes(scaling: Scaling, training: TrainingWindows, most: int) -> None:
    """Give a generator the patterns in which the linear forecast errs, at most so many.

    A short record cannot teach a network how its errors go together over the whole grid.
    """
    targets = _residuals(scaling.targets, training)
    flat = targets.flatten(1)
    modes = principal_components(flat, min(most, MOST_MODES))
    deviations = (flat @ modes.T).square().mean(0).sqrt()
    if len(modes):
        scaling.modes = (deviations[:, None] * modes).float().unflatten(1, targets.shape[1:])


def _residuals(transform: Transform, windows: TrainingWindows) -> Tensor:
    """Return what it leaves of many targets. Their histories would not fit in memory together."""
    frame = len(windows.layout.fields) * math.prod(windows.layout.shape)
    count = max(_sample_room(windows), min(MOST_MODES, RESIDUAL_VALUES // frame))
    batches = (as_batch(arrays) for _, arrays in chunks(windows, windows.spread_out(count)))
    return (
        torch.cat([transform.encode(x.target, x).value for x in batches]).double().nan_to_num(0.0)
    )


def changes_little(windows: TrainingWindows) -> bool:
    """Tell whether most fields change by much less than they spread, in a few of the windows."""
    _, (_, end), (_, change) = _moments(windows, 0)
    return bool(np.mean(change <= SMALL_CHANGE * end) > 0.5)


def damp(scaling: Scaling, training: TrainingWindows, validation: TrainingWindows) -> None:
    """Fit the damping of the carried outputs, in a model that can be rolled out."""
    parts = scaling.targets.parts
    residual, normalization = parts.get("residual"), parts["normalization"]
    if not isinstance(residual, Residual) or training.reach.max() < 2:
        return
    held = sample_of(validation) if len(validation) else None
    carry = (residual.carry > 0) & (scaling.unit > 0)
    damping = fit_damping(training.schema, sample_of(training), held, carry)
    scaling.targets = Chain(residual=residual, damping=damping, normalization=normalization)


def _error(chain: Transform, held: Batch, scale: Tensor, unit: Tensor | float = 1.0) -> float:
    """Return the mean square of what a `chain` leaves of the targets, in each field's `scale`."""
    left = divided(chain.encode(held.target, held).value * unit, scale)
    return float(left.where(~held.target.value.isnan(), torch.nan).square().nanmean())


def sample_of(windows: TrainingWindows) -> Batch:
    """Read as many windows as take little memory, under symmetries."""
    picks, rng = windows.spread_out(_sample_room(windows)), keyed_rng(0, Stream.LINEAR)
    return WindowDataset(windows).batch(picks, symmetry_draws(windows, len(picks), rng))


def _sample_room(windows: TrainingWindows) -> int:
    channels = max(len(windows.schema.given), len(windows.layout.fields))
    return min(MOST_SAMPLED_WINDOWS, SAMPLE_VALUES // (channels * math.prod(windows.layout.shape)))


def _scalars(windows: TrainingWindows) -> Chain:
    values = windows.scalars
    low, high = values.min(axis=0), values.max(axis=0)
    _require_float32(windows.schema.scalars, np.maximum(-low, high), high - low)
    taken = (low > 0) & (high > WIDE_RANGE * low)
    values = np.log(values, out=values.copy(), where=taken)
    moments = values.mean(axis=0), np.where(high > low, values.std(axis=0), 0.0)
    return Chain(
        logarithm=Logarithm(torch.from_numpy(taken)),
        normalization=Normalization(*map(torch.from_numpy, moments)),
    )


def field_moments(windows: TrainingWindows, values: int = MOMENT_VALUES) -> list[list[Tensor]]:
    """Return the `_moments` as tensors that broadcast against `(channel, *space)`."""
    cell = [1] * len(windows.layout.axes)
    return [[torch.from_numpy(x).view(-1, *cell) for x in y] for y in _moments(windows, values)]


def _moments(windows: TrainingWindows, values: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the mean and standard deviation of each given field, end state and change."""
    schema, layout = windows.schema, windows.layout
    size = (len(schema.given) + 2 * len(layout.fields)) * math.prod(layout.shape)
    picks = windows.spread_out(max(64, values // size))
    totals, cells = [Moments()] * 3, (0, *range(2, 2 + len(layout.axes)))
    for part in np.array_split(picks, min(len(picks), 1 + len(picks) * size // CHUNK_VALUES)):
        history, static, _, targets, forcing, _ = windows.take(part)
        assert targets is not None
        states = history.reshape(len(part), schema.state_count, *layout.shape)
        change = targets[:, 0].astype(np.float64)
        for channel, source in enumerate(schema.sources):
            change[:, channel] -= 0 if source is None else states[:, source]
        others = [static] if forcing is None else [static, forcing[:, 0]]
        found = np.concatenate([states, *others], axis=1), targets[:, 0], change
        totals = [total + Moments.of(x, cells) for total, x in zip(totals, found, strict=True)]
    given, end, change = (np.nan_to_num(x.mean) for x in totals)
    names = [field.name for field in (*schema.given, *layout.fields)]
    spreads = [np.nan_to_num(x.std) for x in totals]
    _require_float32(names, np.abs(np.append(given, end)), np.append(*spreads[:2]))
    # Spread at the level of the data's rounding is no signal.
    level = np.finfo(found[1].dtype).eps * np.maximum(np.abs(end), np.abs(end - change))
    levels = np.finfo(history.dtype).eps * np.abs(given), level, level
    return [
        (mean, np.where(std > 2 * rounding, std, 0.0))
        for mean, std, rounding in zip((given, end, change), spreads, levels, strict=True)
    ]


def _require_float32(names: Sequence[str], sizes: np.ndarray, spreads: np.ndarray) -> None:
    for name, size in zip(names, np.maximum(sizes, spreads), strict=True):
        if size and not LEAST_SIZE < size < GREATEST_SIZE:
            raise InputError(
                f"{name} is of the order of {size:.0e}, which float32 cannot work with; "
                "give it in other units"
            )
