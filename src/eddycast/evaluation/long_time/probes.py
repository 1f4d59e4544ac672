"""The points at which series in time are kept."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from eddycast.core.errors import InputError, look_up
from eddycast.core.layout import Layout
from eddycast.evaluation.quantities import cells_at, finite_number

MOST_DEFAULTS = 3


@dataclass(frozen=True)
class Probe:
    name: str
    cell: int
    """Cells are counted through the whole grid."""
    place: dict[str, float]

    @classmethod
    def at(cls, cell: int, layout: Layout, name: str = "") -> Self:
        indices = zip(layout.axes, np.unravel_index(cell, layout.shape), strict=True)
        place = {axis.name: float(axis.points[i]) for axis, i in indices}
        return cls(name or ", ".join(f"{k}={x:.4g}" for k, x in place.items()), cell, place)

    @classmethod
    def parse(cls, text: str, layout: Layout) -> Self:
        """Read `[NAME:]AXIS=VALUE,...`, and take the nearest cell."""
        form = ",".join(f"{dim}=NUMBER" for dim in layout.dims)
        bad = InputError(f"bad --probe {text!r:.80}; write it as {form}, after any NAME:")
        name, _, places = text.rpartition(":")
        axes, indices = {x.name: x for x in layout.axes}, {}
        for dim, equals, value in (place.partition("=") for place in places.split(",")):
            if not equals:
                raise bad
            axis = look_up(axes, dim.strip(), "axis")
            indices[axis.name] = cells_at(axis, [finite_number(value, bad)])[0]
        if len(indices) < len(axes):
            raise bad
        cell = np.ravel_multi_index([indices[dim] for dim in layout.dims], layout.shape)
        return cls.at(int(cell), layout, name.strip())


def default_probes(variance: np.ndarray, layout: Layout) -> list[Probe]:
    """Put one where each field varies most in time. `variance` is `(channel, cell)`."""
    cells = list(dict.fromkeys(variance.argmax(axis=1).tolist()))
    return [Probe.at(cell, layout) for cell in cells[:MOST_DEFAULTS]]
