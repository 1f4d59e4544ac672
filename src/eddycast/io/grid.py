"""Read the layout of a dataset: its axes, which of them wrap around, and what it declares."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from eddycast.core.errors import InputError, unknown
from eddycast.core.layout import CONSTRAINTS, Axis, Layout, Origin, Symmetry, Variable
from eddycast.core.options import split_commas
from eddycast.io.axes import RUN_NAMES, is_time
from eddycast.io.geography import EAST, LONGITUDE_NAMES, areas_of, references_of
from eddycast.io.levels import expanded, origins_in, whole_variables
from eddycast.io.metadata import metadata_of
from eddycast.io.options import DataOptions

KEPT_ATTRIBUTES = (
    *("units", "long_name", "standard_name", "cell_methods"),
    *("axis", "positive", "period", "boundary"),
)


def read_layout(
    dataset: xr.Dataset, fields: Sequence[str], space: Sequence[str], options: DataOptions
) -> Layout:
    for name in options.periodic or ():
        if name not in space:
            raise unknown("axis", name, space)
    axes = {dim: _axis(dataset, dim, options.periodic) for dim in space}
    if options.symmetries is None:
        symmetries = _declared_symmetries(dataset, fields, axes)
    else:
        symmetries = [Symmetry.from_text(text) for text in options.symmetries]
        symmetries = [
            x.model_copy(update={"odd": tuple(expanded(dataset, x.odd))}) for x in symmetries
        ]
        for symmetry in symmetries:
            symmetry.check(list(axes.values()), [str(name) for name in dataset.data_vars])
    origins, staggered = (
        whole_variables(origins_in(dataset), fields),
        metadata_of(dataset, "staggered") or {},
    )
    own = dict.fromkeys(dim for x in origins.values() for dim in x.dims if dim not in space)
    if symmetries and staggered:
        raise InputError("symmetries cannot move staggered fields; pass --symmetries ''")
    layout = Layout(
        axes=tuple(axes.values()),
        fields=tuple(_field(dataset, name, origins.get(name), space, staggered) for name in fields),
        symmetries=tuple(symmetries),
        own_axes=tuple(_own_axis(dataset, dim) for dim in own),
        staggered=staggered,
        **_declared_constraints(dataset, fields, axes),
    )
    return layout.model_copy(update={"areas": areas_of(dataset, layout)})


def _field(
    dataset: xr.Dataset,
    name: str,
    origin: Origin | None,
    space: Sequence[str],
    staggered: Mapping[str, str],
) -> Variable:
    """Its own axes are put in the grid's order, and it gains any along which it is uniform."""
    if origin:
        own = {staggered.get(dim, dim): dim for dim in origin.dims}
        dims = (*origin.dims[: origin.level is not None], *(own.get(dim, dim) for dim in space))
        origin = None if dims == tuple(space) else origin.model_copy(update={"dims": dims})
    variable = dataset.variables[name]
    return Variable(name=name, attrs=_kept(variable.attrs) | references_of(variable), origin=origin)


def aligned(dataset: xr.Dataset, like: Iterable[Axis], crop: bool) -> xr.Dataset:
    """Return `dataset` at the points of `like`, along each axis on which it has them all.

    They may come in another order, and a period apart. With `crop` there may be more.
    """
    for axis in like:
        ours = _axis(dataset, axis.name, None) if axis.name in dataset.sizes else axis
        if ours.values is None or axis.values is None or (ours.size > axis.size and not crop):
            continue
        have, want = np.array(ours.values), np.array(axis.values)
        is_longitude = axis.attrs.get("units") in EAST or axis.name in LONGITUDE_NAMES
        if isinstance(period := axis.attrs.get("period", 360.0 if is_longitude else None), float):
            edge = want.min() - 0.5 * np.abs(np.diff(want)).min()
            outside = (have < edge) | (have > want.max() + want.min() - edge)
            have = np.where(outside, edge + (have - edge) % (period or np.inf), have)
        order = np.argsort(have)
        found = order[np.searchsorted((have[order][1:] + have[order][:-1]) / 2, want)]
        if axis.same_points(axis.model_copy(update={"values": tuple(have[found])})):
            if not np.array_equal(found, np.arange(ours.size)):
                dataset = dataset.isel({axis.name: found})
            if not np.array_equal(have, ours.values):
                points = dataset[axis.name].variable.to_base_variable()
                dataset = dataset.assign_coords({axis.name: points.copy(data=have[found])})
    return dataset


def ordered_like(dataset: xr.Dataset, first: xr.Dataset) -> xr.Dataset:
    """Put `dataset` in the order of `first`, along each axis that is flipped or rolled."""
    differing = [
        _axis(first, str(dim), None)
        for dim, points in first.variables.items()
        if points.dims == (dim,)
        and dataset.sizes.get(dim) == len(points) > 1
        and points.dtype.kind in "iuf"
        and not (is_time(first, dim) or str(dim).lower() in RUN_NAMES)
        and not np.array_equal(
            points.values, dataset.variables.get(dim, points).values, equal_nan=True
        )
    ]
    return aligned(dataset, differing, crop=False)


def _axis(dataset: xr.Dataset, dim: str, periodic: Sequence[str] | None) -> Axis:
    coordinate = dataset[dim]
    numeric = dim in dataset.coords and coordinate.dtype.kind in "iuf"
    values = coordinate.values.astype(np.float64) if numeric else None
    if values is not None and not np.isfinite(values).all():
        raise InputError(f"its {dim} coordinate has missing values")
    attrs = _kept(coordinate.attrs)
    return Axis(
        name=dim,
        size=coordinate.size,
        periodic=_spans_its_period(values, attrs) if periodic is None else dim in periodic,
        values=None if values is None else tuple(values.tolist()),
        attrs=attrs,
    )


def _own_axis(dataset: xr.Dataset, dim: str) -> Axis:
    if dim in dataset.dims:
        return _axis(dataset, dim, ())
    return Axis(name=dim, size=metadata_of(dataset, "sizes")[dim])


def _spans_its_period(values: np.ndarray | None, attrs: Mapping[str, str | float]) -> bool:
    """A crop of a periodic axis keeps the attribute, so the coordinates must bear it out."""
    period = attrs.get("period", 360.0 if attrs.get("units") in EAST else None)
    if values is None or not isinstance(period, float):
        return False
    cell = period / len(values)
    return abs(abs(values[-1] - values[0]) + cell - period) < 0.01 * cell


def _declared_symmetries(
    dataset: xr.Dataset, fields: Sequence[str], axes: Mapping[str, Axis]
) -> list[Symmetry]:
    """Return the file's symmetries, less those that a crop or other fields have taken away."""
    declared = [Symmetry.from_text(text) for text in listed_in(dataset, "symmetries")]
    covered = listed_in(dataset, "symmetry_fields")
    # Nothing says whether a field that was added or renamed changes sign in a mirror.
    mirrors_hold = not covered or set(fields) <= set(covered)
    kept = [
        symmetry
        for symmetry in declared
        if symmetry.axis in axes
        and (mirrors_hold if symmetry.kind == "mirror" else axes[symmetry.axis].periodic)
    ]
    for symmetry in kept:
        symmetry.check(list(axes.values()), [*covered, *map(str, dataset.data_vars)])
    return kept


def _declared_constraints(
    dataset: xr.Dataset, fields: Sequence[str], axes: Mapping[str, Axis]
) -> dict[str, tuple[str, ...]]:
    """Conservation and zero divergence hold only on the grid that they were declared for."""
    declared = {key: expanded(dataset, listed_in(dataset, key)) for key in CONSTRAINTS}
    shape = [str(axis.size) for axis in axes.values()]
    if listed_in(dataset, "constraint_shape") not in ([], shape):
        declared |= {"conserved": [], "divergence_free": []}
    for key in ("divergence_free", "gas"):  # each needs all of its fields
        declared[key] = declared[key] if set(declared[key]) <= set(fields) else []
    return {key: tuple(name for name in names if name in fields) for key, names in declared.items()}


def listed_in(dataset: xr.Dataset, attribute: str) -> list[str]:
    return split_commas(str(dataset.attrs.get(attribute, "")))


def _kept(attrs: Mapping[Any, Any]) -> dict[str, str | float]:
    kept: dict[str, str | float] = {}
    for key in KEPT_ATTRIBUTES:
        value = attrs.get(key)
        if isinstance(value, str):
            kept[key] = value
        elif isinstance(value, int | float | np.number) and math.isfinite(value):
            kept[key] = float(value) if key == "period" else str(value)
    return kept
