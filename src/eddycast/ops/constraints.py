"""Small changes that make fields `(batch, channel, *space)` obey a physical law exactly."""

from collections.abc import Sequence

import torch
from torch import Tensor

from eddycast.ops.device import cached_table
from eddycast.ops.fourier import from_modes, half_wavenumbers, to_modes


def without_divergence(vector: Tensor, lengths: Sequence[float]) -> Tensor:
    """Return the nearest field with no spectral divergence, in a periodic box of these `lengths`.

    Components are in the order of the axes. Nyquist modes have no derivative, and are dropped.
    """
    space = vector.shape[2:]
    direction, kept = _directions(tuple(space), tuple(lengths), vector.device, vector.dtype)
    modes = to_modes(vector, space)
    modes = (modes - direction * (direction * modes).sum(1, keepdim=True)) * kept
    return from_modes(modes, space, space)


@cached_table
def _directions(
    space: tuple[int, ...], lengths: tuple[float, ...], device: torch.device, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    counts = half_wavenumbers(space, device)
    k = torch.stack([n.to(dtype) / length for n, length in zip(counts, lengths, strict=True)])
    kept = torch.stack([2 * n.abs() != size for n, size in zip(counts, space, strict=True)]).all(0)
    return (k / k.norm(dim=0)).nan_to_num(0.0)[..., None], kept.to(dtype)[..., None]


def grid_mean(fields: Tensor, valid: Tensor) -> Tensor:
    """Return the mean over the `valid` cells, keeping the axes. `valid` may hold their weights."""
    space, is_mask = tuple(range(2, fields.ndim)), valid.dtype == torch.bool
    terms = fields.where(valid, 0.0) if is_mask else fields.where(valid > 0, 0.0) * valid
    return terms.sum(space, keepdim=True) / valid.sum(space, keepdim=True)


def bounded(fields: Tensor, floor: Tensor, valid: Tensor) -> Tensor:
    """Return `fields` with no value under `floor`, and the same mean over the `valid` cells."""
    floor = floor.minimum(grid_mean(fields, valid).clamp(min=0) / 2)
    lack, height = (floor - fields).clamp(min=0), (fields - floor).clamp(min=0)
    # What the clipping adds is taken from every cell, in proportion to its height over the floor.
    room = grid_mean(height, valid)
    share = grid_mean(lack, valid) / room.where(room > 0, 1.0)
    return fields.maximum(floor) - height * share.clamp(max=1)


def kinetic_energy(density: Tensor, momentum: Tensor) -> Tensor:
    return momentum.square().sum(1, keepdim=True) / (2 * density)
