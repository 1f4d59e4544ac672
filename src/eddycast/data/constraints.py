"""The constraints that a model will enforce: those declared or asked for, checked on the data."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from eddycast.core.errors import InputError, unknown, warn
from eddycast.core.layout import CONSTRAINTS, Layout
from eddycast.data.frames import Measures, Survey
from eddycast.data.windows import TrainingWindows
from eddycast.io.options import DataOptions

# Data that breaks a constraint by more than this share of the field's size does not obey it.
TOLERANCE = 1e-3
# A flow that varies by less than this share of its speed has only rounding for a gradient.
LEAST_VARIATION = 1e-3


def wanted_constraints(layout: Layout, options: DataOptions) -> dict[str, tuple[str, ...]]:
    """Return the fields of each constraint that is asked for, or else declared."""
    constraints = {}
    for constraint in CONSTRAINTS:
        asked = getattr(options, constraint)
        names = (getattr(layout, constraint) if options.laws else ()) if asked is None else asked
        names = names if constraint in ("divergence_free", "gas") else layout.fields_of(names)
        for name in set(names) - set(layout.names):
            raise unknown(f"field in {_flag(constraint)}", name, layout.names)
        constraints[constraint] = tuple(names)
    return constraints


def constraint_measures(layout: Layout, constraints: dict[str, tuple[str, ...]]) -> Measures:
    """Return what a survey of data with this `layout` must note, to check the `constraints`."""
    return {
        constraint: partial(
            _measure, constraint, [layout.names.index(name) for name in names], layout
        )
        for constraint, names in constraints.items()
        if names
        and set(names) <= set(layout.names)
        and (constraint != "divergence_free" or len(names) == len(layout.axes))
    }


def with_constraints(
    windows: TrainingWindows, options: DataOptions, starts: Survey, ends: Survey
) -> TrainingWindows:
    """Drop any constraint that only the file declares, if it cannot hold or the data breaks it."""
    schema, constraints = windows.schema, {}
    for constraint, names in wanted_constraints(schema.outputs, options).items():
        asked = getattr(options, constraint)
        obstacle = _obstacle(constraint, names, windows) if names else None
        if obstacle and asked:
            raise InputError(f"{_flag(constraint)} needs {obstacle}")
        broken = names and not obstacle and _is_broken(constraint, windows.frames, starts, ends)
        if broken:
            outcome = "the samples will still obey it" if asked else "it is not enforced"
            warn(f"the data breaks {_flag(constraint)} {','.join(names)}; {outcome}")
        constraints[constraint] = () if obstacle or (broken and not asked) else names
    outputs = schema.outputs.model_copy(update=constraints)
    return replace(windows, schema=schema.model_copy(update={"outputs": outputs}))


def _flag(constraint: str) -> str:
    return f"--{constraint.replace('_', '-')}"


def _obstacle(constraint: str, names: tuple[str, ...], windows: TrainingWindows) -> str | None:
    schema, axes = windows.schema, windows.layout.axes
    if len(set(names)) < len(names):
        return "different fields"
    if constraint == "conserved" and not (
        schema.same_grid and set(names) <= set(schema.inputs.names)
    ):
        return "its fields among the inputs, on the same grid"
    if constraint == "gas" and len(names) < 3:
        return "the density, each momentum and the total energy, in that order"
    if constraint == "divergence_free":
        if len(names) != len(axes):
            return f"{len(axes)} components, for the axes {', '.join(windows.layout.dims[::-1])}"
        if windows.mask is not None or schema.own_masks or not all(axis.periodic for axis in axes):
            return "a grid that is periodic on every axis, with no mask"
    is_even = all(axis.is_even for axis in axes)
    is_measured = constraint == "conserved" and windows.layout.areas is not None
    if constraint in ("conserved", "divergence_free") and not (is_even or is_measured):
        return "an evenly spaced grid"
    return None


def divergence_share(vector: np.ndarray, layout: Layout) -> np.ndarray:
    """Return the divergence's norm over the gradient's, of `(batch, component x y z, *space)`."""
    dims = tuple(range(2, vector.ndim))
    axes = [np.fft.fftfreq(axis.size, axis.length / axis.size) for axis in layout.axes]
    k = np.stack(np.meshgrid(*axes, indexing="ij")[::-1])
    modes = np.fft.fftn(vector.astype(np.float64), axes=dims)
    divergence = np.square(np.abs((k * modes).sum(1, keepdims=True))).sum((1, *dims))
    gradient = (np.square(k).sum(0) * np.square(np.abs(modes))).sum((1, *dims))
    return np.sqrt(divergence / np.where(gradient > 0, gradient, 1))


def drift_share(start: np.ndarray, end: np.ndarray, weights: Any = 1) -> np.ndarray:
    """Return `(batch, channel)`: the change of each total, over that of the absolute values."""
    return _drift(_totals(start * weights), _totals(end * weights))


def _totals(fields: np.ndarray) -> np.ndarray:
    """Return `(batch, 2, channel)`: the totals of the values, and of the absolute values."""
    dims = tuple(range(2, fields.ndim))
    return np.stack([np.nansum(x, dims, np.float64) for x in (fields, np.abs(fields))], axis=1)


def _drift(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    size = np.maximum(before[:, 1], after[:, 1])
    return np.abs(after[:, 0] - before[:, 0]) / np.where(size > 0, size, 1)


def internal_energy(gas: np.ndarray) -> np.ndarray:
    """Return it for `(batch, density and momenta and energy, *space)`, with the pressure's sign."""
    gas = gas.astype(np.float64)
    with np.errstate(divide="ignore", invalid="ignore"):
        return gas[:, -1] - np.square(gas[:, 1:-1]).sum(1) / (2 * gas[:, 0])


def _measure(constraint: str, places: list[int], layout: Layout, frames: np.ndarray) -> np.ndarray:
    """For each frame, the totals of conserved fields, or whether it breaks another constraint."""
    fields = frames[:, places]
    flat = fields.reshape(*fields.shape[:2], -1)
    if constraint == "conserved":
        return _totals(flat if layout.areas is None else fields * layout.areas.values)
    if constraint == "positive":
        return np.any(flat < 0, axis=(1, 2))
    if constraint == "gas":
        return np.any((flat[:, 0] <= 0) | (internal_energy(flat) < 0), axis=1)
    varies = np.ptp(flat, axis=2).max(axis=1) > LEAST_VARIATION * np.abs(flat).max(axis=(1, 2))
    return varies & (divergence_share(fields, layout) > TOLERANCE)


def _is_broken(constraint: str, frames: np.ndarray, starts: Survey, ends: Survey) -> bool:
    found = ends.measured[constraint]
    if constraint == "conserved":
        before = starts.measured[constraint][frames[:, 0]]
        return bool(_drift(before, found[frames[:, -1]]).max() > TOLERANCE)
    # Solvers store an initial velocity before they have projected it.
    return bool((found[frames[:, -1]] if constraint == "divergence_free" else found).any())
