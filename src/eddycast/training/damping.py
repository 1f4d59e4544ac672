"""The damping of the start, fitted to some training windows and checked on held-out ones."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from eddycast.core.layout import Axis
from eddycast.core.schema import Schema
from eddycast.ops.batch import Batch
from eddycast.transforms.base import divided, pick
from eddycast.transforms.damping import Damping, coefficients, filtered
from eddycast.transforms.normalization import Normalization

# A good network's squared error is about this share of a step's change. The filter damps what the
# data shows less of, and takes no more than that from a training state.
ERROR_SHARE = 1e-3
# From a held-out state it may take this share. Otherwise its basis does not span the flow.
HELD_OUT_SHARE = 0.03
# Each cell has its own mean if that leaves less than this share of the held-out variance.
# From fewer windows than this, any slow change would pass for a return to that mean.
PATTERN_GAIN, LEAST_PATTERN_WINDOWS = 0.9, 32
# Under a trend, the mean is the wrong thing to relax to. The held-out change then grows this much.
WORSE = 1.05
MOST_PATTERNS, LONGEST_AXIS = 128, 2048


def fit_damping(schema: Schema, batch: Batch, held: Batch | None, carry: Tensor) -> Damping | None:
    """Return the damping of the outputs in which `carry` is true, unless it does harm."""
    cells = (0, *range(2, batch.target.value.ndim))
    (start, end), (held_start, held_end) = (_pair(x, schema, carry) for x in (batch, held or batch))
    mean = start.nanmean(cells, keepdim=True)[0].nan_to_num()
    if held and len(batch) >= LEAST_PATTERN_WINDOWS:
        local = start.nanmean(0).where(~start.isnan().all(0), mean)
        left, whole = (_mean_square(held_start - x) for x in (local, mean))
        mean = local.where(left < PATTERN_GAIN * whole, mean)
    start, end, held_start, held_end = (
        (x - mean).nan_to_num(0.0) for x in (start, end, held_start, held_end)
    )
    product = (start * end).mean(cells, keepdim=True)[0]
    correlation = divided(product, _mean_square(start)).clamp(0, 1)
    left = _mean_square(held_end - correlation * held_start)
    harmless = left <= WORSE * _mean_square(held_end - held_start)
    scale = harmless * _mean_square(end - correlation * start).sqrt()
    if not scale.any():
        return None
    start, end, held_start = (divided(x, scale) for x in (start, end, held_start))
    change = end - correlation * start
    axes = schema.outputs.axes
    homogeneous = all(x.periodic for x in axes) and not batch.target.value.isnan().any()
    gains, bases = torch.ones(1), list[Tensor]()
    for candidate in _bases(start, axes, patterns=bool(held) and not homogeneous):
        found = _wiener_gains(start, change, candidate)
        lost = held_start - filtered(held_start, found, candidate)
        if _energy(lost) <= HELD_OUT_SHARE * _energy(change):
            gains, bases = found, candidate
            break
    normalization = Normalization(mean.expand_as(start[0]), scale)
    return Damping(schema.sources, normalization, correlation, gains, bases)


def _pair(batch: Batch, schema: Schema, carry: Tensor) -> list[Tensor]:
    """Return the carried outputs at the start and at the end in float64, and zeros in the rest."""
    start, end = (torch.from_numpy(x.numpy()).double() for x in (batch.states, batch.target))
    return [x.where(carry, 0.0) for x in (pick(start, schema.sources), end)]


def _mean_square(values: Tensor) -> Tensor:
    return values.square().nanmean((0, *range(2, values.ndim)), keepdim=True)[0].nan_to_num()


def _energy(values: Tensor) -> Tensor:
    return values.square().sum() / len(values)


def _bases(states: Tensor, axes: Sequence[Axis], patterns: bool) -> Iterator[list[Tensor]]:
    """Yield the proper orthogonal decomposition of whole states, and then a basis for each axis."""
    if patterns:
        flat = states.flatten(1)
        variances, vectors = (x[..., -MOST_PATTERNS:] for x in torch.linalg.eigh(flat @ flat.T))
        usable = variances > 1e-12 * variances[-1]
        yield [flat.T @ vectors[:, usable] / variances[usable].sqrt()]
    if axes and max(axis.size for axis in axes) <= LONGEST_AXIS:
        yield [_along(states.movedim(2 + i, 0), axis) for i, axis in enumerate(axes)]


def _along(lines: Tensor, axis: Axis) -> Tensor:
    """Return Hartley's real Fourier basis for a periodic axis, and else the data's own."""
    if not axis.periodic:
        return torch.linalg.eigh(lines.flatten(1) @ lines.flatten(1).T)[1]
    waves = torch.fft.fft(torch.eye(axis.size, dtype=torch.float64), norm="ortho")
    return waves.real - waves.imag


def _wiener_gains(states: Tensor, change: Tensor, bases: Sequence[Tensor]) -> Tensor:
    """The noise is the network's error, which lies in the modes that the change lies in."""
    signal, changes = (coefficients(x, bases).square().mean(0) for x in (states, change))
    noise = ERROR_SHARE * changes.square().sum() / changes.sum().clamp(min=1e-30) + 1e-30
    while (signal * (noise / (signal + noise)) ** 2).sum() > ERROR_SHARE * _energy(change):
        noise = noise / 2
    return signal / (signal + noise)
