"""Fourier tools for fields whose last axes are space."""

from collections.abc import Sequence

import torch
from torch import Tensor


def wavenumbers(shape: Sequence[int], device: torch.device, half: bool = False) -> list[Tensor]:
    """The integer wavenumber along each axis, on the grid of `fftn` (`rfftn` if `half`)."""
    axes = [(torch.arange(n, device=device) + n // 2) % n - n // 2 for n in shape]
    if half:
        axes[-1] = torch.arange(shape[-1] // 2 + 1, device=device)
    return list(torch.meshgrid(*axes, indexing="ij"))


def truncate(field: Tensor, shape: Sequence[int]) -> Tensor:
    """Resample a periodic field to a grid no finer, keeping the modes with |n| < size / 2."""
    axes = tuple(range(-len(shape), 0))
    modes = torch.fft.rfftn(field, dim=axes, norm="forward")
    kept = wavenumbers(shape, field.device, half=True)
    live = torch.stack([2 * n.abs() < size for n, size in zip(kept, shape, strict=True)]).all(0)
    return torch.fft.irfftn(modes[(..., *kept)] * live, s=tuple(shape), dim=axes, norm="forward")
