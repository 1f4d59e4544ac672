"""Two wavy shear layers that roll up into vortices, on the periodic unit square."""

import math

import numpy as np
import torch
from torch import Tensor

from eddycast.core.layout import Axis, Layout, Symmetry, Variable
from eddycast.ops.fourier import truncate
from eddycast.problems.base import Problem
from eddycast.solvers.spectral import SpectralSolver

MODES = 10
AMPLITUDE = 0.025
SAMPLING_SIZE = 512
SYMMETRIES = ("shift:x", "mirror:y:uy", "mirror:x:ux")


class ShearLayer(Problem):
    """ux = 1 where |y + s(x) - 1/2| < 1/4 and -1 elsewhere, uy = 0, then made divergence-free.

    s(x) = 0.025 Σ a_k sin 2π(kx + b_k) for k = 1..10, with a and b uniform on [0, 1].
    """

    end_time = 1.0
    default_radius = 0.03

    def layout(self, size: int) -> Layout:
        points = tuple(np.arange(size) / size)
        return Layout(
            axes=tuple(
                Axis(name=name, size=size, periodic=True, values=points, attrs={"period": 1.0})
                for name in "yx"
            ),
            fields=tuple(
                Variable(name=f"u{axis}", attrs={"long_name": f"{axis} velocity"}) for axis in "xy"
            ),
            symmetries=tuple(map(Symmetry.from_text, SYMMETRIES)),
        )

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return rng.random((2, MODES))

    def solve(
        self, parameters: np.ndarray, size: int, solver_size: int, device: torch.device
    ) -> Tensor:
        solver = SpectralSolver(solver_size, device)
        ux = torch.stack([_jet(a, b, solver_size) for a, b in parameters]).to(device)
        start = solver.project(torch.stack([ux, torch.zeros_like(ux)], dim=1))
        end = solver.advance(start, self.end_time)
        return truncate(torch.stack([start, end], dim=1), (size, size))


def _jet(amplitudes: np.ndarray, phases: np.ndarray, size: int) -> Tensor:
    fine = max(SAMPLING_SIZE, size)
    points = np.arange(fine) / fine
    waves = np.sin(2 * math.pi * (np.outer(points, np.arange(1, MODES + 1)) + phases))
    offset = AMPLITUDE * (amplitudes * waves).sum(axis=1)
    inside = np.abs(points[:, None] + offset - 0.5) < 0.25
    return truncate(2 * torch.from_numpy(inside).float() - 1, (size, size))
