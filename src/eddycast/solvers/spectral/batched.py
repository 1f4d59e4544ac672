"""Advance a whole batch in each torch operation, for accelerators."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from eddycast.solvers.marching import Stepper
from eddycast.solvers.spectral.modes import COURANT, FAILURE, STAGE_WEIGHTS, modes_of


class BatchedSpectral(Stepper):
    failure = FAILURE

    def __init__(self, velocity: np.ndarray, viscosity: np.ndarray, device: torch.device) -> None:
        self._modes = modes = modes_of(velocity.shape[-1], velocity.shape[1])
        self._amplitudes = torch.as_tensor(modes.amplitudes(velocity), device=device)
        self._basis = self._amplitudes.new_tensor(modes.basis)
        self._advection = self._amplitudes.new_tensor(-1j * modes.advection)
        damping = modes.damping + viscosity[:, None, None] * modes.diffusion
        self._damping = self._amplitudes.real.new_tensor(damping)
        self._live: Any = (..., *(torch.as_tensor(axis, device=device) for axis in modes.live))
        self._viscous_step = modes.viscous_step(viscosity)

    def step(self, left: np.ndarray) -> np.ndarray:
        start = stage = self._amplitudes
        velocity = self._on_padded_grid(start)
        speed = velocity.abs().flatten(1).amax(1).cpu().numpy().astype(np.float64)
        stable = np.minimum(COURANT / (self._modes.size * speed + 1e-30), self._viscous_step)
        step = velocity.new_tensor(np.minimum(stable, left)).view(-1, 1, 1)
        for index, weight in enumerate(STAGE_WEIGHTS):
            rate = self._rate(stage, self._on_padded_grid(stage) if index else velocity)
            stage = start + weight * (stage - start + step * rate)
        self._amplitudes = stage
        return stable

    def read(self) -> np.ndarray:
        return self._modes.velocity(self._amplitudes.cpu().numpy())

    def _on_padded_grid(self, amplitudes: Tensor) -> Tensor:
        rank, size = self._modes.rank, self._modes.padded
        spectrum = amplitudes.new_zeros(len(amplitudes), rank, *[size] * (rank - 1), size // 2 + 1)
        spectrum[self._live] = (self._basis * amplitudes[:, :, None]).sum(1)
        return torch.fft.irfftn(spectrum, [size] * rank, norm="forward")

    def _rate(self, amplitudes: Tensor, velocity: Tensor) -> Tensor:
        u, last = velocity.unbind(1), velocity[:, -1].square()
        products = [u[i] * u[j] - last if i == j else u[i] * u[j] for i, j in self._modes.pairs]
        axes = tuple(range(2, velocity.ndim))
        spectrum = torch.fft.rfftn(torch.stack(products, 1), dim=axes, norm="forward")[self._live]
        return (self._advection * spectrum[:, None]).sum(2) - self._damping * amplitudes
