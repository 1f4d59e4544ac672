"""The scaling, fitted to the training pairs before the network sees any."""

import math

import numpy as np
import torch
from torch import Tensor

from eddycast.data.windows import TrainingWindows
from eddycast.ops.noise import Stream, keyed_rng
from eddycast.training.batches import as_batch
from eddycast.transforms import linear
from eddycast.transforms.linear import LinearForecast
from eddycast.transforms.normalization import Scaling

# A field is learned as a change when the change spreads less than this share of the field.
SMALL_CHANGE = 0.5
# A linear forecast is used if it leaves less than this share of the plain one's squared error.
LINEAR_GAIN = 0.8
LEAST_LINEAR_PAIRS, MOST_LINEAR_PAIRS = 8, 1024
CHUNK_VALUES, LINEAR_VALUES, MOMENT_VALUES = 2**20, 2**22, 2**26
# Scalars that span more than this factor are taken on a logarithmic scale.
WIDE_RANGE = 4.0


def fit_scaling(
    training: TrainingWindows, validation: TrainingWindows, try_linear: bool
) -> Scaling:
    scaling = Scaling(training.schema)
    for name, values in (_fields(training) | _scalars(training.scalars)).items():
        buffer = scaling.get_buffer(name)
        buffer.copy_(torch.from_numpy(values).view_as(buffer))
    # Under shifts a fixed pattern is only a profile, which the network finds as fast.
    uniform = any(symmetry.kind == "shift" for symmetry in training.layout.symmetries)
    enough = min(len(training), _linear_room(training)) >= LEAST_LINEAR_PAIRS and len(validation)
    if try_linear and enough and training.schema.state_count and not uniform:
        scaling.linear = _best_linear(scaling, training, validation)
    return scaling


def refit_linear(scaling: Scaling, pairs: TrainingWindows) -> None:
    """Fit the linear forecast again to all `pairs`. Under a trend, the latest ones count most."""
    if scaling.linear is not None:
        states, ends = sample_of(pairs)
        counts = [len(scaling.linear.patterns)]
        (fit,) = LinearForecast.candidates(
            states[:, : scaling.states], ends, scaling.sources, counts
        )
        fit.scale = scaling.linear.scale
        scaling.linear = fit


def _best_linear(
    scaling: Scaling, training: TrainingWindows, validation: TrainingWindows
) -> LinearForecast | None:
    (given, ends), (held_given, held_ends) = sample_of(training), sample_of(validation)
    states, held_states = given[:, : scaling.states], held_given[:, : scaling.states]
    weights = torch.where(scaling.target_scale > 0, 1 / scaling.target_scale, 0.0)

    def error(forecast: Tensor) -> float:
        return float(((held_ends - forecast) * weights).square().nanmean())

    counts = [n for n in linear.PATTERN_COUNTS if n * linear.PAIRS_A_PATTERN <= len(ends)]
    fits = LinearForecast.candidates(states, ends, scaling.sources, counts)
    errors = [error(fit(held_states)) for fit in fits]
    if not min(errors) < LINEAR_GAIN * error(scaling.forecast(held_given)):
        return None
    best = fits[[x <= (1 + linear.LEAST_GAIN) * min(errors) for x in errors].index(True)]
    best.fit_scale(states, ends)
    return best


def _linear_room(pairs: TrainingWindows) -> int:
    channels = max(len(pairs.schema.given), len(pairs.layout.fields))
    return min(MOST_LINEAR_PAIRS, LINEAR_VALUES // (channels * math.prod(pairs.layout.shape)))


def sample_of(pairs: TrainingWindows) -> tuple[Tensor, Tensor]:
    """The given fields and the ends of as many pairs as take little memory, under symmetries."""
    picks = pairs.spread_out(_linear_room(pairs))
    batch = as_batch(pairs, picks, keyed_rng(0, Stream.LINEAR), augment=True)
    assert batch.given.fields is not None
    return batch.given.fields.double(), batch.end.double()


def _scalars(values: np.ndarray) -> dict[str, np.ndarray]:
    low, high = values.min(axis=0), values.max(axis=0)
    log = (low > 0) & (high > WIDE_RANGE * low)
    values = np.log(values, out=values.copy(), where=log)
    scale = np.where(high > low, values.std(axis=0), 0.0)
    return {"scalar_mean": values.mean(axis=0), "scalar_scale": scale, "scalar_log": log}


def _fields(pairs: TrainingWindows) -> dict[str, np.ndarray]:
    schema = pairs.schema
    mean, std = _moments(pairs)
    parts = np.cumsum([len(schema.given), len(schema.sources)])
    (given_mean, end_mean, change_mean), (given, end, change) = (
        np.split(x, parts) for x in (mean, std)
    )
    # Spread at the level of the data's rounding is no signal.
    first = pairs.take(slice(1))
    given = np.where(given > 2 * np.finfo(first.fields.dtype).eps * np.abs(given_mean), given, 0.0)
    size = np.maximum(np.abs(end_mean), np.abs(end_mean - change_mean))
    end, change = (
        np.where(x > 2 * np.finfo(first.end.dtype).eps * size, x, 0.0) for x in (end, change)
    )
    carry = (change < SMALL_CHANGE * end) & [source is not None for source in schema.sources]
    return {
        "input_mean": given_mean,
        "input_scale": given,
        "target_mean": np.where(carry, change_mean, end_mean),
        "target_scale": np.where(carry, change, end),
        "carry": carry,
    }


def _moments(pairs: TrainingWindows) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of each given field, each end state and each change."""
    sources = pairs.schema.sources

    def values(picks: np.ndarray) -> np.ndarray:
        taken = pairs.take(picks)
        change = taken.end.astype(np.float64)
        for channel, source in enumerate(sources):
            change[:, channel] -= 0 if source is None else taken.fields[:, source]
        joined = np.concatenate([taken.fields, taken.end, change], axis=1)
        return joined.reshape(*joined.shape[:2], -1)

    # Sums about a value from the data lose no digits to a large offset.
    first = values(np.zeros(1, int))
    origin = np.nan_to_num(np.fmax.reduce(first, axis=(0, 2)))
    picks = pairs.spread_out(max(64, MOMENT_VALUES // first.size))
    count, total, square = np.zeros((3, len(origin)))
    for part in np.array_split(picks, min(len(picks), 1 + len(picks) * first.size // CHUNK_VALUES)):
        chunk = values(part) - origin[:, None]
        empty = np.isnan(chunk)
        chunk[empty] = 0
        count += (~empty).sum(axis=(0, 2))
        total += chunk.sum(axis=(0, 2))
        square += np.einsum("ijk,ijk->j", chunk, chunk)
    mean = total / np.maximum(count, 1)
    return origin + mean, np.sqrt(np.maximum(square / np.maximum(count, 1) - mean**2, 0))
