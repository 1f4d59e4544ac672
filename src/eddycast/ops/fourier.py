"""Fourier tools for fields whose last axes are space."""

from collections.abc import Sequence

import torch
from torch import Tensor


def wavenumbers(shape: Sequence[int], device: torch.device) -> list[Tensor]:
    """The integer wavenumber along each axis, on the grid of `fftn`."""
    axes = [(torch.arange(n, device=device) + n // 2) % n - n // 2 for n in shape]
    return list(torch.meshgrid(*axes, indexing="ij"))
