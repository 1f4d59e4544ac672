"""Which cells of some data are always empty, and whether others are now and then."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from eddycast.core.errors import InputError
from eddycast.core.schema import Schema
from eddycast.data.frames import Survey, by_series
from eddycast.data.regrid import Regrid
from eddycast.data.roles import Roles
from eddycast.io.series import Series, block_slices, is_present


@dataclass(frozen=True)
class Masks:
    shared: np.ndarray | None
    """`(field, *space)`: the cells that ever hold a value. None if all do, or if runs differ."""
    differ: bool
    """Each run has its own empty cells, as around a body of its own shape."""
    move: bool
    """Cells are empty in some frames of a run, and not in others."""

    @classmethod
    def of(cls, everything: Sequence[Series], found: Survey) -> Self:
        presences, codes = by_series(everything, found.present), by_series(everything, found.holes)
        for present, holes in zip(presences, codes, strict=True):
            usual = np.take_along_axis(holes, present.argmax(-1)[..., None], -1)
            if (present & (holes != usual)).any():
                return cls(*_under_moving_holes(everything), move=True)
        patterns = np.unique(found.holes[found.present])
        if len(patterns) > 1 or not patterns[0]:
            return cls(None, len(patterns) > 1, False)
        first = everything[0].read(*np.argwhere(presences[0])[0])[0, 0, 0]
        return cls(~np.isnan(first), False, False)


def _under_moving_holes(everything: Sequence[Series]) -> tuple[np.ndarray | None, bool]:
    """Runs have their own masks if those outweigh the holes, and else all cells are predicted."""
    anywhere, own, usual = np.zeros(everything[0].frame_shape, bool), [], []
    for series in everything:
        for run in np.ndindex(*series.counts[:2]):
            seen, counts = np.zeros_like(anywhere), []
            for (frames,) in block_slices(series.counts[2:], series.frame_bytes):
                block = series.read(run[0], run[1], frames)[0, 0]
                valid = ~np.isnan(block[is_present(block)])
                seen |= valid.any(axis=0)
                counts += valid.sum(axis=tuple(range(1, valid.ndim))).tolist()
            if counts:
                anywhere |= seen
                own.append(seen.sum())
                usual.append(np.mean(counts))
    if anywhere.sum() - np.mean(own) > np.mean(own) - np.mean(usual):
        return None, True
    return None if anywhere.all() else anywhere, False


def require_masks_in_inputs(schema: Schema, roles: Roles, found: Survey) -> None:
    sources = [source or 0 for source in schema.sources]
    regrid = Regrid(schema.inputs.axes, schema.outputs.axes)
    presences = by_series(roles.outputs, found.present)
    for inputs, outputs, present in zip(roles.inputs, roles.outputs, presences, strict=True):
        for run in np.ndindex(*outputs.counts[:2]):
            place = (*run, int(present[run].argmax()))
            given = regrid(inputs.read(*place)[0, 0])[0, sources]
            if (np.isnan(given) != np.isnan(outputs.read(*place)[0, 0, 0])).any():
                raise InputError(
                    f"{outputs.name}: its runs have different missing cells, and the inputs do "
                    "not show where; mask the inputs alike, or fill the outputs"
                )
