"""The physical constraints, which change a decoded state as little as they can."""

from collections.abc import Callable

import torch
from torch import Tensor

from eddycast.core.schema import Schema
from eddycast.ops.batch import Batch
from eddycast.ops.compensated import Compensated
from eddycast.ops.constraints import bounded, grid_mean, kinetic_energy, without_divergence
from eddycast.transforms.base import Transform, pick, put

# Internal energy stays this far above the rounding error of the kinetic energy in float32.
ROUNDING = 1e-5


class Mask(Transform):
    """Empties the cells that hold no value: the same in every run, or those of each run's start."""

    cells: Tensor | None

    def __init__(self, schema: Schema, cells: Tensor | None) -> None:
        super().__init__()
        self.sources = schema.sources if schema.own_masks else None
        self.register_buffer("cells", cells)

    def of(self, batch: Batch) -> Tensor | None:
        """Return the cells that get a value, as `(batch, output, *space)`, or None if all do."""
        if self.cells is not None:
            return self.cells.expand(batch.history.value.shape[0], *self.cells.shape)
        return ~pick(batch.states.value, self.sources).isnan() if self.sources else None

    def decode(self, x: Compensated, batch: Batch) -> Compensated:
        mask = self.of(batch)
        return x if mask is None else x.replaced(x.value.where(mask, torch.nan))


class PixelRange(Transform):
    def decode(self, x: Compensated, batch: Batch) -> Compensated:
        return x.replaced(x.value.clamp(0, 255))


class DivergenceFree(Transform):
    def __init__(self, schema: Schema) -> None:
        super().__init__()
        # Components are declared as x, y, z, and axes run the other way.
        self.vector = schema.channels(schema.outputs.divergence_free[::-1])
        self.lengths = [axis.length for axis in schema.outputs.axes]

    def correction(self, states: Tensor) -> Tensor:
        """Return what must be added to the `states`. It is linear in them."""
        vector = pick(states, self.vector)
        change = without_divergence(vector, self.lengths) - vector
        return put(torch.zeros_like(states), self.vector, change)

    def decode(self, x: Compensated, batch: Batch) -> Compensated:
        # A uniform flow has no divergence, and would cost the Fourier transform its digits.
        return x + Compensated(self.correction(x.from_corner().value))


class Balances(Transform):
    """Conserved totals, positive fields and a gas's positive pressure, which depend on each other.

    `floors` has the least value of each positive field, and for a gas the least internal energy.
    """

    floors: Tensor

    def __init__(self, schema: Schema, weights: Callable[[Batch], Tensor | None]) -> None:
        """`weights` gives each cell's share of a total, and 0 where it cannot change."""
        super().__init__()
        layout, self._valid = schema.outputs, weights
        self.conserved, self.gas = schema.channels(layout.conserved), schema.channels(layout.gas)
        self.sources = [schema.sources[channel] for channel in self.conserved]
        self.positive = schema.channels([*layout.positive, *layout.gas[:1]])
        self.register_buffer("floors", torch.zeros(len(layout.fields)))

    def fit(self, ends: Tensor) -> None:
        """Put the floors at half the least values in these training states."""
        if self.gas:
            ends = put(ends, self.gas[-1:], pick(ends, self.gas[-1:]) - self._kinetic(ends))
        least = ends.transpose(0, 1).flatten(1).nan_to_num(torch.inf).amin(1)
        self.floors.copy_(least.clamp(min=0) / 2)

    def decode(self, x: Compensated, batch: Batch) -> Compensated:
        valid = self._valid(batch)
        valid = torch.ones_like(x.value, dtype=torch.bool) if valid is None else valid
        if self.gas:
            x = x.replaced(self._slowed_down(x.value))
        if self.conserved:
            start = batch.states.map(lambda part: pick(part, self.sources))
            change = (x.map(lambda part: pick(part, self.conserved)) - start).value
            drift = grid_mean(change, pick(valid, self.conserved) * ~change.isnan())
            none = drift.new_zeros(*valid.shape[:2], *drift.shape[2:])
            x = x - Compensated(put(none, self.conserved, drift))
        states = x.value
        for channel in sorted(set(self.positive) - set(self.gas[-1:])):
            states = put(states, [channel], self._bounded(pick(states, [channel]), channel, valid))
        if self.gas:  # last, since the kinetic energy depends on the others
            kinetic = (1 + ROUNDING) * self._kinetic(states)
            energy = pick(states, self.gas[-1:])
            internal = self._bounded(energy - kinetic, self.gas[-1], valid)
            energy = energy.where(internal == energy - kinetic, kinetic + internal)
            states = put(states, self.gas[-1:], energy)
        return x.replaced(states)

    def _bounded(self, field: Tensor, channel: int, valid: Tensor) -> Tensor:
        if channel not in self.conserved:
            return field.maximum(self.floors[channel])
        return bounded(field, self.floors[channel], pick(valid, [channel]))

    def _slowed_down(self, states: Tensor) -> Tensor:
        """Where the pressure is negative, shrink the momentum. Adding energy has no such bound."""
        density, momenta, energy = self.gas[:1], self.gas[1:-1], self.gas[-1:]
        states = put(states, density, pick(states, density).maximum(self.floors[density[0]]))
        room, kinetic = pick(states, energy) - self.floors[energy[0]], self._kinetic(states)
        # The root has no gradient at 0, so it is taken only where it is needed.
        slowed = (room > 0) & (room < kinetic)
        share = (room.where(slowed, 1.0) / kinetic.where(slowed, 1.0)).sqrt() * (room > 0)
        return put(states, momenta, pick(states, momenta) * share)

    def _kinetic(self, states: Tensor) -> Tensor:
        return kinetic_energy(pick(states, self.gas[:1]), pick(states, self.gas[1:-1]))
