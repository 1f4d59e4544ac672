"""Incompressible flow on the periodic unit square, by the spectral viscosity method.

    dû/dt = -P[(u·∇u)^] - (viscosity / N) max(0, |n|² - N) û

for integer wavevectors n, with P the Leray projection. Products are dealiased by 3/2 padding and
time advances by SSP-RK3. The state is the vorticity, which makes P exact and needs only four
transforms a stage.
"""

import math

import torch
from torch import Tensor

from eddycast.ops.fourier import wavenumbers


class SpectralSolver:
    """Advances batches of velocities `(batch, 2, y, x)`, with components (ux, uy)."""

    def __init__(
        self,
        size: int,
        device: torch.device,
        viscosity: float = 0.05,
        courant: float = 0.5,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self.size = size
        self.courant = courant
        self._padded = (3 * size + 1) // 2
        self._top = (size - 1) // 2  # the Nyquist mode has no derivative, so it is left out
        ny, nx = (n.to(dtype) for n in wavenumbers((2 * self._top + 1,) * 2, device, half=True))
        squared = nx**2 + ny**2
        self._curl = 2j * math.pi * torch.stack([-ny, nx])
        self._uncurl = 1j * torch.stack([ny, -nx]) / (2 * math.pi * squared.clamp(min=1))
        # -u·∇ω = (∂yy - ∂xx)(ux uy) + ∂xy(ux² - uy²)
        advection = 4 * math.pi**2 * torch.stack([nx**2 - ny**2, -nx * ny])
        damping = viscosity / size * (squared - size).clamp(min=0)
        self._advection = advection.to(self._curl.dtype)
        self._damping = damping.to(self._curl.dtype)

    def project(self, velocity: Tensor) -> Tensor:
        """Remove the divergence and the mean."""
        return self._velocity(self._vorticity(velocity), self.size)

    def advance(self, velocity: Tensor, duration: float) -> Tensor:
        """The velocity after `duration`. Each sample takes its own steps, whatever its batch."""
        vorticity = self._vorticity(velocity)
        left = velocity.new_full((len(velocity), 1, 1), duration)
        while bool((left > 0).any()):
            fine = self._velocity(vorticity, self._padded)
            speed = fine.abs().amax(dim=(1, 2, 3)).view(-1, 1, 1)
            step = torch.minimum(self.courant / (self.size * speed), left)
            first = self._euler(vorticity, step, fine)
            second = vorticity.lerp(self._euler(first, step), 1 / 4)
            vorticity = vorticity.lerp(self._euler(second, step), 2 / 3)
            left = left - step
        return self._velocity(vorticity, self.size)

    def _euler(self, vorticity: Tensor, step: Tensor, fine: Tensor | None = None) -> Tensor:
        if fine is None:
            fine = self._velocity(vorticity, self._padded)
        ux, uy = fine.unbind(1)
        products = torch.empty_like(fine)
        torch.mul(ux, uy, out=products[:, 0])
        torch.mul(ux, ux, out=products[:, 1]).addcmul_(uy, uy, value=-1)
        shear, strain = self._modes(products).mul_(self._advection).unbind(1)
        rate = (shear + strain).addcmul_(self._damping, vorticity, value=-1)
        return torch.addcmul(vorticity, rate, step)

    def _vorticity(self, velocity: Tensor) -> Tensor:
        return (self._modes(velocity) * self._curl).sum(1)

    def _modes(self, field: Tensor) -> Tensor:
        """The live Fourier modes of a field on any grid."""
        top = self._top
        modes = torch.fft.rfft2(field, norm="forward")[..., : top + 1]
        return torch.cat([modes[..., : top + 1, :], modes[..., -top:, :]], dim=-2)

    def _velocity(self, vorticity: Tensor, size: int) -> Tensor:
        top = self._top
        live = vorticity[:, None] * self._uncurl
        modes = live.new_zeros(len(live), 2, size, size // 2 + 1)
        modes[..., : top + 1, : top + 1] = live[..., : top + 1, :]
        modes[..., -top:, : top + 1] = live[..., -top:, :]
        return torch.fft.irfft2(modes, s=(size, size), norm="forward")
