"""Fourier tools for fields whose last axes are space."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from eddycast.ops.device import cached_table, upload

# Lower shells have too few modes to be split by direction one by one.
WIDE_SHELL = 4


def wavenumbers(shape: Sequence[int], device: torch.device) -> list[Tensor]:
    """Return the integer wavenumber along each axis, on the grid of `fftn`."""
    axes = [(torch.arange(n, device=device) + n // 2) % n - n // 2 for n in shape]
    return list(torch.meshgrid(*axes, indexing="ij"))


def band_energies(fields: Tensor) -> tuple[Tensor, Tensor]:
    """Return the energy `(batch, channel, band)` by shell, and by half octave and direction."""
    modes = torch.fft.rfftn(fields, dim=tuple(range(2, fields.ndim)), norm="forward")
    energy = (modes.real.square() + modes.imag.square()).flatten(2)
    shells, sectors = (
        energy.new_zeros(*fields.shape[:2], count).index_add(2, bands, energy)[..., 1:]
        for bands, count in _bands(tuple(fields.shape[2:]), fields.device)
    )
    return shells, sectors


@cached_table
def _bands(shape: tuple[int, ...], device: torch.device) -> list[tuple[Tensor, int]]:
    """Return each mode's band, and the number of bands. Band 0 holds only the mean."""
    k = torch.stack(half_wavenumbers(shape, torch.device("cpu"))).flatten(1).double()
    shell = k.abs().sum(0)
    # A direction is along an axis or a diagonal, and equal to its opposite.
    steps = (k / k.abs().amax(0).clamp(min=1) * 1.2).round()
    direction = ((3 ** torch.arange(len(shape))).to(steps) @ steps).abs()
    octave = (2 * shell.clamp(min=WIDE_SHELL).log2()).floor()
    keys = shell.clamp(max=max(shape) // 2), (shell > 0) * (3 ** len(shape) * octave + direction)
    found = [key.unique(return_inverse=True) for key in keys]
    return [(upload(bands, device), len(levels)) for levels, bands in found]


def half_wavenumbers(shape: Sequence[int], device: torch.device) -> list[Tensor]:
    """Return the `wavenumbers` on the grid of `rfftn`."""
    return [k[..., : shape[-1] // 2 + 1] for k in wavenumbers(shape, device)]


def padded_shape(shape: Sequence[int], periodic: Sequence[bool], margin: int) -> tuple[int, ...]:
    """Return a shape that is quick to transform, with a `margin` beyond each axis that has ends."""
    axes = zip(shape, periodic, strict=True)
    return tuple(n if wraps else 8 * math.ceil((n + margin) / 8) for n, wraps in axes)


def to_modes(fields: Tensor, shape: Sequence[int]) -> Tensor:
    """Pad `(batch, channel, *space)` with zeros to `shape`, and return its modes as real pairs."""
    edges = [x for n, size in zip(fields.shape[2:], shape, strict=True) for x in (size - n, 0)]
    fields = functional.pad(fields, edges[::-1]) if any(edges) else fields
    return torch.view_as_real(torch.fft.rfftn(fields, dim=tuple(range(2, fields.ndim))))


def from_modes(modes: Tensor, shape: Sequence[int], space: Sequence[int]) -> Tensor:
    """Undo `to_modes`, for fields on a grid of `space`."""
    dims = tuple(range(2, 2 + len(shape)))
    fields = torch.fft.irfftn(torch.view_as_complex(modes.contiguous()), shape, dim=dims)
    return fields[..., *map(slice, space)]
