"""The spectral convolution of the Fourier neural operator (Li et al., 2020)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from eddycast.ops.device import cached_table, upload


class SpectralConvolution(nn.Module):
    """Mixes the channels of each low Fourier mode, and drops the other modes.

    Tensors are `(batch, *space, channel)`. So few modes are kept that a product with their waves
    beats an FFT. It also takes any period: one longer than the axis pads it with zeros.
    """

    def __init__(self, width: int, modes: int, periods: Sequence[int]) -> None:
        super().__init__()
        self.periods = tuple(periods)
        *others, last = (min(modes, period) for period in periods)
        # A real field's modes along the last axis mirror each other.
        self.wavenumbers = [range(-(n // 2), n - n // 2) for n in others] + [range(last // 2 + 1)]
        shape = (*map(len, self.wavenumbers), width, width, 2)
        self.mixing = nn.Parameter(torch.randn(shape) / math.sqrt(4 * width))

    def forward(self, x: Tensor) -> Tensor:
        *others, last = (
            _waves(size, period, wavenumbers, x.device)
            for size, period, wavenumbers in zip(
                x.shape[1:-1], self.periods, self.wavenumbers, strict=True
            )
        )
        modes = torch.complex(*(torch.cat([last.real, last.imag]) @ x).float().chunk(2, dim=-2))
        for dim, waves in enumerate(others, start=1):
            modes = _along(dim, waves, modes)
        modes = torch.einsum("b...i,...io->b...o", modes, torch.view_as_complex(self.mixing))
        modes = modes / math.prod(self.periods)
        for dim, waves in enumerate(others, start=1):
            modes = _along(dim, waves.mH, modes)
        k = torch.arange(len(last), device=x.device)[:, None]
        mirrored = last * torch.where(2 * k % self.periods[-1] == 0, 1, 2)
        return torch.cat([mirrored.real, mirrored.imag]).T @ torch.cat([modes.real, modes.imag], -2)


def _along(dim: int, matrix: Tensor, values: Tensor) -> Tensor:
    return (matrix @ values.flatten(dim + 1)).unflatten(-1, values.shape[dim + 1 :])


@cached_table
def _waves(size: int, period: int, wavenumbers: range, device: torch.device) -> Tensor:
    """exp(-2πi k j / period), as `(k, j)`."""
    turns = torch.outer(torch.tensor(wavenumbers), torch.arange(size)) % period / period
    return upload(torch.exp(-2j * math.pi * turns), device)
