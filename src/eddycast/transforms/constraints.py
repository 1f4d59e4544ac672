"""The laws that the data declares or the user asks for, enforced in physical units."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from eddycast.core.schema import Schema
from eddycast.ops.constraints import bounded, grid_mean, kinetic_energy, without_divergence

# Internal energy stays this far above the rounding error of the kinetic energy in float32.
ROUNDING = 1e-5


class Constraints(nn.Module):
    floors: Tensor
    """For each positive field its least value, and for a gas's energy its least internal energy."""

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        layout = schema.outputs
        self.sources = schema.sources

        def places(names: Sequence[str]) -> list[int]:
            return [layout.names.index(name) for name in names]

        self.conserved, self.gas = places(layout.conserved), places(layout.gas)
        self.positive = places([*layout.positive, *layout.gas[:1]])
        # Components are declared as x, y, z, and axes run the other way.
        self.vector = places(layout.divergence_free[::-1])
        self.lengths = [axis.length for axis in layout.axes]
        self.register_buffer("floors", torch.zeros(len(layout.fields), dtype=torch.float64))

    def fit(self, ends: Tensor) -> None:
        """Floors at half the least values in these training states."""
        values = ends.double().clone()
        if self.gas:
            values[:, self.gas[-1:]] -= self._kinetic(values)
        least = values.transpose(0, 1).flatten(1).nan_to_num(torch.inf).amin(1)
        self.floors.copy_(least.clamp(min=0) / 2)

    def solenoidal(self, states: Tensor) -> Tensor:
        index = torch.tensor(self.vector, device=states.device)
        return states.index_copy(1, index, without_divergence(states[:, index], self.lengths))

    def forward(self, given: Tensor, end: Tensor) -> Tensor:
        """Changes `end` in place, or returns another. Totals are those of the `given` start."""
        end = self.solenoidal(end) if self.vector else end
        if self.gas:
            self._slow_down(end)
        means = {
            channel: grid_mean(given[:, [self.sources[channel] or 0]].double())
            for channel in self.conserved
        }
        for channel in {*means, *self.positive} - set(self.gas[-1:]):
            floor = self.floors[channel] if channel in self.positive else None
            end[:, [channel]] = bounded(end[:, [channel]], floor, means.get(channel))
        for channel in self.gas[-1:]:  # last, since the kinetic energy depends on the others
            kinetic = (1 + ROUNDING) * self._kinetic(end)
            mean = (means[channel] - grid_mean(kinetic)).clamp(min=0) if channel in means else None
            internal = bounded(end[:, [channel]] - kinetic, self.floors[channel], mean)
            end[:, [channel]] = kinetic + internal
        return end

    def _slow_down(self, states: Tensor) -> None:
        """Where the pressure is negative, shrink the momentum. Adding energy has no such bound."""
        density, energy = self.gas[0], self.gas[-1]
        states[:, density] = states[:, density].maximum(self.floors[density])
        room = (states[:, [energy]] - self.floors[energy]).clamp(min=0)
        states[:, self.gas[1:-1]] *= (
            (room / self._kinetic(states)).nan_to_num(1.0).clamp(max=1).sqrt()
        )

    def _kinetic(self, states: Tensor) -> Tensor:
        return kinetic_energy(states[:, self.gas[:1]], states[:, self.gas[1:-1]])
