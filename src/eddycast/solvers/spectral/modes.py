"""Both paths share the live Fourier modes, and the linear maps on them.

A velocity is held as amplitudes along unit vectors normal to each wavevector: one in 2D, which is
the vorticity but for a factor, and two in 3D. So its divergence and mean are zero by construction.
"""

import itertools
import math
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import fft

SPECTRAL_VISCOSITY = 0.05
COURANT = 0.5
# Of the fastest decay rate. SSP-RK3 is stable to 2.5 without advection.
DAMPING_LIMIT = 1.0
FAILURE = "blew up"
# Each stage of SSP-RK3 moves this far from the step's start toward an Euler step.
STAGE_WEIGHTS = (1.0, 1 / 4, 2 / 3)


def live_wavenumbers(size: int, rank: int) -> tuple[np.ndarray, ...]:
    """Return `(mode,)` for each axis. They also index `rfftn` of any grid of at least `size`.

    The Nyquist mode has no derivative, and is left out.
    """
    top = (size - 1) // 2
    axes = [np.arange(-top, top + 1)] * (rank - 1) + [np.arange(top + 1)]
    return tuple(grid.ravel() for grid in np.meshgrid(*axes, indexing="ij"))


def truncate(fields: np.ndarray, size: int, rank: int) -> np.ndarray:
    """Resample the last `rank` axes to `size` cells each, keeping the live modes."""
    live = live_wavenumbers(size, rank)
    return _to_grid(_to_modes(fields, live), live, size)


def _to_modes(fields: np.ndarray, live: tuple[np.ndarray, ...]) -> np.ndarray:
    return fft.rfftn(fields, axes=range(-len(live), 0), norm="forward")[(..., *live)]


def _to_grid(values: np.ndarray, live: tuple[np.ndarray, ...], size: int) -> np.ndarray:
    shape = [size] * len(live)
    spectrum = np.zeros((*values.shape[:-1], *shape[1:], size // 2 + 1), values.dtype)
    index: Any = (..., *live)
    spectrum[index] = values
    return fft.irfftn(spectrum, shape, norm="forward")


class Modes:
    def __init__(self, size: int, rank: int) -> None:
        self.size, self.rank, self.top = size, rank, (size - 1) // 2
        self.padded = next(n for n in itertools.count((3 * size + 1) // 2) if 6**32 % n == 0)
        """This is at least 3/2 of the size, with no prime factor above 3."""
        self.live = live_wavenumbers(size, rank)
        n = np.array(self.live[::-1], float)
        self.basis = _normal_basis(n)
        """The basis is `(amplitude, component, mode)`."""
        self.pairs = np.array(list(itertools.combinations_with_replacement(range(rank), 2))[:-1])
        """These index u_i u_j - δ_ij u_last². The pressure absorbs u_last², saving an FFT."""
        fluxes = [
            self.basis[:, i] * n[j] + (i != j) * self.basis[:, j] * n[i] for i, j in self.pairs
        ]
        self.advection = 2 * math.pi * np.stack(fluxes, axis=1)
        """The rate of change is -i times this `(amplitude, product, mode)` times the products."""
        squared = np.square(n).sum(axis=0)
        self.diffusion = 4 * math.pi**2 * squared
        self.damping = SPECTRAL_VISCOSITY / size * np.maximum(squared - size, 0)

    def amplitudes(self, velocity: np.ndarray) -> np.ndarray:
        """Project a velocity onto the basis, as `(batch, amplitude, mode)`."""
        spectrum = _to_modes(velocity, self.live)
        return np.einsum("acm,bcm->bam", self.basis.astype(velocity.dtype), spectrum)

    def velocity(self, amplitudes: np.ndarray) -> np.ndarray:
        spectrum = np.einsum("acm,bam->bcm", self.basis.astype(amplitudes.real.dtype), amplitudes)
        return _to_grid(spectrum, self.live, self.size)

    def viscous_step(self, viscosity: np.ndarray) -> np.ndarray:
        """Return the longest stable step for a fluid at rest."""
        fastest = viscosity * self.diffusion.max() + self.damping.max()
        return DAMPING_LIMIT / np.maximum(fastest, 1e-3)


@lru_cache(maxsize=2)
def modes_of(size: int, rank: int) -> Modes:
    return Modes(size, rank)


def _normal_basis(n: np.ndarray) -> np.ndarray:
    if len(n) == 2:
        vectors = np.array([[-n[1], n[0]]])
    else:
        along_z = (n[0] == 0) & (n[1] == 0)
        first = np.array([np.where(along_z, n[2], -n[1]), n[0], 0 * n[0]])
        vectors = np.array([first, np.cross(n, first, axis=0)])
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1)
