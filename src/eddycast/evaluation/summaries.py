"""The maps that a report draws."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from eddycast.core.layout import Axis, Layout, Variable
from eddycast.core.moments import Moments
from eddycast.evaluation.members import Members

MEMBERS_SHOWN = 2
EARTH_RADIUS = 6.371e6


@dataclass(frozen=True)
class Maps:
    """They show one case at one time. `mean` and `spread` are NaN where any member is."""

    mean: np.ndarray
    spread: np.ndarray | None
    members: np.ndarray

    @classmethod
    def of(cls, members: Members) -> Self:
        count = len(members)
        moments = sum((Moments.of(block, 0) for block in members.blocks()), Moments())
        whole = np.where(moments.count == count, 1, np.nan)
        spread = whole * moments.std * np.sqrt(count / (count - 1)) if count > 1 else None
        return cls(whole * moments.mean, spread, members.read(slice(MEMBERS_SHOWN)))


def shown_fields(layout: Layout) -> list[Variable]:
    """Return the layout's fields, and vorticity if it has a velocity."""
    if not velocity_of(layout) or "vorticity" in layout.names:
        return list(layout.fields)
    return [*layout.fields, Variable(name="vorticity")]


def plane_of(members: Members, field: str, layout: Layout) -> Members:
    """Return one field without its channel axis. A 3D one is cut at its first axis's middle."""
    middle = layout.shape[0] // 2 if len(layout.axes) == 3 else slice(None)

    def read(picks: slice) -> np.ndarray:
        block = members.read(picks)
        planes = {name: block[:, i, middle] for i, name in enumerate(layout.names)}
        if field in planes:
            return planes[field]
        u, v = (planes[name].astype(np.float64) for name in velocity_of(layout))
        return _vorticity(u, v, *layout.axes[-2:])

    return Members(read, len(members), members.shape)


def velocity_of(layout: Layout) -> tuple[str, ...]:
    """Return the velocity's components in the plane of the last two axes, if those are known."""
    plane = [dim.lower()[:3] for dim in layout.dims[-2:]]
    return layout.velocity[:2] if plane in (["y", "x"], ["lat", "lon"]) else ()


def _vorticity(u: np.ndarray, v: np.ndarray, y: Axis, x: Axis) -> np.ndarray:
    """Return the curl by central differences. On a sphere it is in 1/s, for winds in m/s."""
    if not y.name.lower().startswith("lat"):
        return _derivative(v, x, -1) - _derivative(u, y, -2)
    cos = np.cos(np.radians(y.points))[:, None]
    curl = np.degrees(_derivative(v, x, -1) - _derivative(u * cos, y, -2))
    return curl / (EARTH_RADIUS * np.where(cos > 1e-6, cos, np.nan))


def _derivative(values: np.ndarray, axis: Axis, dim: int) -> np.ndarray:
    if axis.periodic:
        return (np.roll(values, -1, dim) - np.roll(values, 1, dim)) * axis.size / (2 * axis.length)
    return np.gradient(values, axis.points, axis=dim)
