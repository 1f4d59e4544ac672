"""A flow problem is a random initial state, from which the rest follows."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from eddycast.core.errors import InputError
from eddycast.core.layout import Layout, Symmetry
from eddycast.problems.equations import Compressible, Equations, Incompressible
from eddycast.problems.perturbations import MemberRng
from eddycast.solvers.euler.formulas import Boundary

InitialState = Callable[..., Mapping[str, Any]]


@dataclass(frozen=True)
class Flow:
    """`initial_state(x, y, [z,] rng)` returns fields on the unit square or cube, by name.

    `ux, uy[, uz]` make the flow incompressible, and `rho, ux, uy, p` make it a 2D ideal gas.
    Keyword arguments with a number as their default are physical parameters, and one called
    `shift` selects a shifted family of states.
    """

    initial_state: InitialState
    end_time: float = 1.0
    radius: float = 0.03
    boundary: Boundary = "periodic"
    symmetries: Sequence[str] = ()
    offset: float | None = None
    """The state is sampled this far into each fine cell, or by default where values lie."""

    @property
    def name(self) -> str:
        return getattr(self.initial_state, "__name__", "custom").replace("_", "-")

    @cached_property
    def _arguments(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.initial_state).parameters

    @property
    def can_shift(self) -> bool:
        return "shift" in self._arguments

    @cached_property
    def _own_parameters(self) -> dict[str, float]:
        defaults = {name: argument.default for name, argument in self._arguments.items()}
        return {name: value for name, value in defaults.items() if type(value) in (int, float)}

    @property
    def parameters(self) -> dict[str, float]:
        """These are all the physical parameters, with their defaults."""
        return {"end_time": self.end_time, **self.equations.parameters, **self._own_parameters}

    @cached_property
    def equations(self) -> Equations:
        rank = 3 if "z" in self._arguments else 2
        rng = np.random.default_rng(0)
        found = self._call(rank, np.arange(8) / 8, MemberRng(rng, rng, 0.0), {})
        names = set(found) if isinstance(found, Mapping) else set()
        gas, liquid = Compressible(2, self.boundary), Incompressible(rank, self.boundary)
        if rank == 2 and names == set(gas.inputs) and self.boundary in ("periodic", "open"):
            return gas
        if names == set(liquid.inputs) and self.boundary == "periodic":
            return liquid
        raise InputError(
            f"{self.name} must return a dict of {', '.join(liquid.inputs)} (periodic), "
            "or in 2D of rho, ux, uy, p (periodic or open)"
        )

    def layout(self, size: int) -> Layout:
        layout = self.equations.layout(size, tuple(map(Symmetry.from_text, self.symmetries)))
        for symmetry in layout.symmetries:
            symmetry.check(layout.axes, layout.names)
        return layout

    def start(
        self, rng: MemberRng, parameters: Mapping[str, float], shift: bool, size: int
    ) -> np.ndarray:
        """Draw one state `(channel, *space)` for a solver of `size` cells."""
        equations = self.equations
        fine = equations.sampling_size(size)
        offset = equations.offset if self.offset is None else self.offset
        keywords = {name: parameters[name] for name in self._own_parameters}
        keywords |= {"shift": True} if shift else {}
        found = self._call(equations.rank, (np.arange(fine) + offset) / fine, rng, keywords)
        inputs = np.empty((len(equations.inputs), *[fine] * equations.rank), np.float32)
        for channel, name in enumerate(equations.inputs):
            try:
                inputs[channel] = found[name]
            except (ValueError, TypeError):
                raise InputError(f"{self.name}: {name} must be a number or fit the grid") from None
        return equations.coarsen(equations.state(inputs), size)

    def _call(self, rank: int, points: np.ndarray, rng: MemberRng, keywords: dict[str, Any]) -> Any:
        axes = np.meshgrid(*[points] * rank, indexing="ij", sparse=True)[::-1]
        arguments = {**dict(zip("xyz", axes, strict=False)), "rng": rng, **keywords}
        try:
            inspect.signature(self.initial_state).bind(**arguments)
        except TypeError as error:
            raise InputError(
                f"{self.name} must take (x, y, rng) or (x, y, z, rng): {error}"
            ) from None
        return self.initial_state(**arguments)
