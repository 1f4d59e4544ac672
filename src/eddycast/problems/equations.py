"""A flow has one of two kinds of physics, each with its grids, fields and solver."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch

from eddycast.core.errors import InputError
from eddycast.core.layout import Axis, Layout, Symmetry, Variable
from eddycast.solvers.euler.batched import BatchedEuler
from eddycast.solvers.euler.compiled import CompiledEuler
from eddycast.solvers.euler.formulas import Boundary, conserved
from eddycast.solvers.marching import Stepper
from eddycast.solvers.simd import LANES
from eddycast.solvers.spectral.batched import BatchedSpectral
from eddycast.solvers.spectral.compiled import CompiledSpectral
from eddycast.solvers.spectral.modes import truncate

# Initial states are sampled at least this finely, so that a jump lands between solver cells.
SAMPLING_SIZE = {2: 512, 3: 128}
Parameters = Mapping[str, np.ndarray]
Device = torch.device | None


@dataclass(frozen=True)
class Equations(ABC):
    rank: int
    boundary: Boundary

    parameters: ClassVar[dict[str, float]] = {}
    offset: ClassVar[float]
    """A value lies this far into its cell."""
    cpu_batch: ClassVar[int]
    bytes_per_cell: ClassVar[int]
    """This bounds the solver's memory for each cell of one sample."""

    @property
    @abstractmethod
    def inputs(self) -> tuple[str, ...]:
        """An initial state gives these fields."""

    @abstractmethod
    def layout(self, size: int, symmetries: tuple[Symmetry, ...]) -> Layout: ...

    @abstractmethod
    def solver_size(self, size: int, wanted: int | None) -> int: ...

    @abstractmethod
    def coarsen(self, fields: np.ndarray, size: int) -> np.ndarray: ...

    @abstractmethod
    def stepper(self, states: np.ndarray, parameters: Parameters, device: Device) -> Stepper:
        """Return the torch solver on `device`, or the compiled one if there is none."""

    def state(self, inputs: np.ndarray) -> np.ndarray:
        """Return the solver's variables, from the `inputs` along the first axis."""
        return inputs

    def sampling_size(self, solver_size: int) -> int:
        return _multiple_of(solver_size, at_least=SAMPLING_SIZE[self.rank])

    def _axes(self, size: int) -> tuple[Axis, ...]:
        periodic = self.boundary == "periodic"
        attrs = {"boundary": self.boundary} | ({"period": 1.0} if periodic else {})
        points = tuple((np.arange(size) + self.offset) / size)
        return tuple(
            Axis(name=name, size=size, periodic=periodic, values=points, attrs=attrs)
            for name in "zyx"[-self.rank :]
        )


class Incompressible(Equations):
    parameters: ClassVar[dict[str, float]] = {"viscosity": 0.0}
    offset, cpu_batch, bytes_per_cell = 0.0, LANES, 300

    @property
    def inputs(self) -> tuple[str, ...]:
        return ("ux", "uy", "uz")[: self.rank]

    def layout(self, size: int, symmetries: tuple[Symmetry, ...]) -> Layout:
        return Layout(
            axes=self._axes(size),
            fields=_variables({name: f"{name[1]} velocity" for name in self.inputs}),
            symmetries=symmetries,
            conserved=self.inputs,
            divergence_free=self.inputs,
        )

    def solver_size(self, size: int, wanted: int | None) -> int:
        if wanted is not None and wanted < size:
            raise InputError(f"--solver-size must be at least --size, which is {size}")
        return wanted or size

    def coarsen(self, fields: np.ndarray, size: int) -> np.ndarray:
        return fields if fields.shape[-1] == size else truncate(fields, size, self.rank)

    def stepper(self, states: np.ndarray, parameters: Parameters, device: Device) -> Stepper:
        if device is None:
            return CompiledSpectral(states, parameters["viscosity"])
        return BatchedSpectral(states, parameters["viscosity"], device)


class Compressible(Equations):
    offset, cpu_batch, bytes_per_cell = 0.5, 1, 400
    # On coarser grids, numerical diffusion damps the instabilities that make ensembles spread.
    CHAOTIC_SIZE = 256

    @property
    def inputs(self) -> tuple[str, ...]:
        return "rho", "ux", "uy", "p"

    def layout(self, size: int, symmetries: tuple[Symmetry, ...]) -> Layout:
        names = {"rho": "density", "mx": "x momentum", "my": "y momentum", "E": "total energy"}
        return Layout(
            axes=self._axes(size),
            fields=_variables(names),
            symmetries=symmetries,
            conserved=tuple(names) if self.boundary == "periodic" else (),
            gas=tuple(names),
        )

    def solver_size(self, size: int, wanted: int | None) -> int:
        if wanted is not None and wanted % size:
            raise InputError(f"--solver-size must be a multiple of --size, which is {size}")
        return wanted or _multiple_of(size, at_least=self.CHAOTIC_SIZE)

    def coarsen(self, fields: np.ndarray, size: int) -> np.ndarray:
        """Average over blocks. Strided sums are much faster than a mean over short axes."""
        factor = fields.shape[-1] // size
        rows = sum((fields[..., i::factor, :] for i in range(1, factor)), fields[..., ::factor, :])
        total = sum((rows[..., i::factor] for i in range(1, factor)), rows[..., ::factor])
        return total / factor**2

    def state(self, inputs: np.ndarray) -> np.ndarray:
        return np.stack(conserved((inputs[0], inputs[1], inputs[2], inputs[3])))

    def stepper(self, states: np.ndarray, parameters: Parameters, device: Device) -> Stepper:
        if device is None:
            return CompiledEuler(states, self.boundary)
        return BatchedEuler(states, self.boundary, device)


def _variables(long_names: Mapping[str, str]) -> tuple[Variable, ...]:
    return tuple(Variable(name=name, attrs={"long_name": x}) for name, x in long_names.items())


def _multiple_of(size: int, at_least: int) -> int:
    return size * math.ceil(at_least / size)
