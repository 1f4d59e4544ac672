"""The spectral convolution of the Fourier neural operator (Li et al., 2020)."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from eddycast.ops.device import cached_table, upload


class SpectralConvolution(nn.Module):
    """It mixes the channels of each low Fourier mode, and drops the other modes.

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
        axes = zip(x.shape[1:-1], self.periods, self.wavenumbers, strict=True)
        *others, last = (_waves(*axis, x.device) for axis in axes)
        modes = torch.complex(*(torch.cat([last.real, last.imag]) @ x).float().chunk(2, dim=-2))
        for dim, waves in enumerate(others, start=1):
            modes = _along(dim, waves, modes)
        mix = partial(torch.einsum, "b...i,...io->b...o")
        modes = _product(mix, modes, torch.view_as_complex(self.mixing))
        for dim, waves in enumerate(others, start=1):
            modes = _along(dim, torch.complex(waves.real.T, -waves.imag.T), modes)
        k = torch.arange(len(last), device=x.device)[:, None]
        weights = torch.where(2 * k % self.periods[-1] == 0, 1, 2) / math.prod(self.periods)
        mirrored = torch.cat([weights * last.real, weights * last.imag])
        return mirrored.T @ torch.cat([modes.real, modes.imag], -2)


def _along(dim: int, matrix: Tensor, values: Tensor) -> Tensor:
    rest = values.shape[dim + 1 :]
    return _product(lambda a, b: (a @ b.flatten(dim + 1)).unflatten(-1, rest), matrix, values)


def _product(times: Callable[[Tensor, Tensor], Tensor], a: Tensor, b: Tensor) -> Tensor:
    """Return a bilinear function of two complex tensors. ONNX has such functions only of reals."""
    if not torch.compiler.is_exporting():
        return times(a, b)
    real = times(a.real, b.real) - times(a.imag, b.imag)
    return torch.complex(real, times(a.real, b.imag) + times(a.imag, b.real))


@cached_table
def _waves(size: int, period: int, wavenumbers: range, device: torch.device) -> Tensor:
    """Return exp(-2πi k j / period), as `(k, j)`."""
    turns = np.outer(wavenumbers, np.arange(size)) / period
    return upload(np.exp(-2j * np.pi * turns).astype(np.complex64), device)
