"""A data set in memory, in the one shape that the rest of the package works on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from eddycast.core.layout import Layout
from eddycast.data.timeline import Timeline


@dataclass(frozen=True)
class Series:
    name: str
    """The path, or a word for a dataset that came from Python."""
    layout: Layout
    values: np.ndarray
    """`(case, member, time, channel, *space)` in physical units, with NaN in empty cells."""
    times: Timeline
    """`(time,)`, or `(case, time)` for an ensemble that was started at several times."""
    has_cases: bool
    has_members: bool
    source_cases: np.ndarray
    """For each case, the case of the inputs that it was started from."""
    coords: dict[str, xr.Variable]
    """The coordinates that depend on space alone, to be handed back in outputs."""
    parameters: dict[str, np.ndarray]
    """The flow's physical parameters: one value, or one for each case."""
    attrs: dict[str, object]

    def number(self, attribute: str) -> float | None:
        value = np.asarray(self.attrs.get(attribute))
        usable = value.dtype.kind in "iuf" and value.size == 1 and np.isfinite(value)
        return value.item() if usable else None

    @cached_property
    def present(self) -> np.ndarray:
        """`(case, member, time)`: the frames in which no field is wholly missing."""
        space = tuple(range(-len(self.layout.axes), 0))
        return ~np.stack([np.isnan(case).all(axis=space).any(axis=-1) for case in self.values])
