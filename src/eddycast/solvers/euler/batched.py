"""Advance a whole batch in each torch operation, for accelerators."""

import numpy as np
import torch
from torch import Tensor

from eddycast.solvers.euler import formulas
from eddycast.solvers.euler.formulas import COURANT, GHOSTS, Boundary, State
from eddycast.solvers.marching import Stepper


class BatchedEuler(Stepper):
    failure = formulas.FAILURE

    def __init__(self, states: np.ndarray, boundary: Boundary, device: torch.device) -> None:
        self._states = torch.tensor(states, device=device)
        self._sources = [
            torch.as_tensor(formulas.source_cells(size, size + 2 * GHOSTS, boundary), device=device)
            for size in states.shape[2:]
        ]

    def step(self, left: np.ndarray) -> np.ndarray:
        start, cells = self._states, self._states.shape[-1]
        speed = formulas.signal_speed(formulas.primitive(_channels(start))).amax(dim=(1, 2))
        stable = COURANT / (cells * speed.cpu().numpy().astype(np.float64))
        ratio = start.new_tensor(np.minimum(stable, left) * cells).view(-1, 1, 1, 1)
        first = start - ratio * self._outflow(start)
        self._states = start.lerp(first - ratio * self._outflow(first), 0.5)
        return stable

    def read(self) -> np.ndarray:
        return self._states.cpu().numpy()

    def _outflow(self, states: Tensor) -> Tensor:
        primitive = torch.stack(formulas.primitive(_channels(states)), dim=1)
        total = torch.zeros_like(states)
        for dim in (2, 3):
            padded, size = primitive.index_select(dim, self._sources[dim - 2]), states.shape[dim]
            stencil = (_channels(padded.narrow(dim, first, size + 2)) for first in range(3))
            lower, upper = (torch.stack(side, dim=1) for side in formulas.face_states(*stencil))
            sides = upper.narrow(dim, 0, size + 1), lower.narrow(dim, 1, size + 1)
            left, right = (formulas.facing(_channels(side), dim == 2) for side in sides)
            waves = formulas.outer_waves(left, right)
            contact = formulas.contact_speed(left, right, *waves)
            flux = formulas.facing(formulas.hllc_flux(left, right, *waves, contact), dim == 2)
            total += torch.stack(flux, dim=1).diff(dim=dim)
        return total


def _channels(states: Tensor) -> State:
    return states[:, 0], states[:, 1], states[:, 2], states[:, 3]
