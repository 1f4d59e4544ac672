"""Linear interpolation of inputs onto the grid of the outputs."""

from collections.abc import Sequence

import numpy as np

from eddycast.core.errors import InputError
from eddycast.core.layout import Axis


class Regrid:
    """Axes are paired in order. Without coordinates, both grids cover the same box with cells."""

    def __init__(self, source: Sequence[Axis], target: Sequence[Axis]) -> None:
        if len(source) != len(target):
            raise InputError(
                f"the inputs have {len(source)} space axes and the outputs {len(target)}; "
                "choose fields with as many"
            )
        self._stencils = {
            axis - len(source): _stencil(old, new)
            for axis, (old, new) in enumerate(zip(source, target, strict=True))
            if old.size != new.size or not old.same_points(new)
        }

    def __call__(self, fields: np.ndarray) -> np.ndarray:
        """Interpolate `(..., *space)`. Beside an empty cell, the other neighbour counts fully."""
        for axis, (left, right, share) in self._stencils.items():
            a, b = fields.take(left, axis), fields.take(right, axis)
            a, b = np.where(np.isnan(a), b, a), np.where(np.isnan(b), a, b)
            fields = a + (b - a) * share.astype(a.dtype).reshape(-1, *[1] * (-1 - axis))
        return fields


def _stencil(source: Axis, target: Axis) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each target point's two neighbours, and the share of the second."""
    if source.values is None or target.values is None:
        old, new = ((np.arange(axis.size) + 0.5) / axis.size for axis in (source, target))
    else:
        old, new = np.array(source.values), np.array(target.values)
    order = np.argsort(old)
    points, cell = old[order], np.diff(old[order]).max()
    if source.periodic or target.periodic:
        period = (points[-1] - points[0]) * len(points) / (len(points) - 1)
        new = points[0] + (new - points[0]) % period
        points, order = np.append(points, points[0] + period), np.append(order, order[0])
    elif new.min() < points[0] - cell or new.max() > points[-1] + cell:
        raise InputError(
            f"the outputs reach beyond the inputs along {target.name}; crop them, or fix its values"
        )
    place = np.interp(new, points, np.arange(len(points)))
    left = np.minimum(place.astype(int), len(points) - 2)
    return order[left], order[left + 1], place - left
