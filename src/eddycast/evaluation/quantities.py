"""The distribution of one number a member: a probe's value, or a region's mean or extreme."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import xarray as xr

from eddycast.core.errors import InputError, look_up
from eddycast.core.layout import Axis, Layout
from eddycast.core.moments import Moments
from eddycast.evaluation.matching import Match
from eddycast.evaluation.summaries import Maps
from eddycast.io.writer import template_of

SHARES = np.linspace(0, 1, 41)
REDUCTIONS: dict[str, Any] = {
    "value": np.nanmean,
    "mean": np.nanmean,
    "max": np.nanmax,
    "min": np.nanmin,
}
EXAMPLE = "gust=max(ux, x=0:0.5, y=0.2) > 1"
FORM = re.compile(r"(?:([^=()]+)=)?\s*(\w+)\((.+)\)\s*(?:([<>])(.+))?", re.DOTALL)
Custom = Callable[[xr.Dataset], Any]
"""It gets some members as a dataset `(member, *space)`, and returns a number for each."""


@dataclass(frozen=True)
class Quantity:
    name: str
    field: str | None
    measure: Callable[[np.ndarray], np.ndarray]
    """It maps `(member, channel, *space)` to `(member,)`."""
    limit: tuple[str, float] | None = None

    @classmethod
    def parse(cls, text: str, layout: Layout) -> Self:
        """Read `[NAME=]KIND(FIELD[, AXIS=VALUE or AXIS=LOW:HIGH]...)[ > LIMIT]`."""
        bad = InputError(f"bad --quantity {text!r:.80}; write it as {EXAMPLE}")
        found = FORM.fullmatch(text.strip())
        if not found:
            raise bad
        name, kind, inner, sign, limit = found.groups()
        field, *places = (part.strip() for part in inner.split(","))
        channel = look_up({x: i for i, x in enumerate(layout.names)}, field, "field")
        reduce = look_up(REDUCTIONS, kind, "kind of quantity")
        axes = {x.name: x for x in layout.axes}
        cells = {x.name: np.arange(x.size) for x in layout.axes}
        for dim, _, span in (place.partition("=") for place in places):
            axis = look_up(axes, dim.strip(), "axis")
            cells[axis.name] = cells_at(axis, [finite_number(x, bad) for x in span.split(":", 1)])
        if kind == "value" and any(len(x) > 1 for x in cells.values()):
            raise InputError(f"{text!r:.80} needs one place on each of {', '.join(layout.dims)}")
        region = channel, *np.ix_(*cells.values())

        def measure(block: np.ndarray) -> np.ndarray:
            if np.isnan(_over(region, np.fmax.reduce, block)).any():
                raise InputError(f"{text!r:.80} lies where the data has no value; move it")
            return _mean(region, layout, block) if kind == "mean" else _over(region, reduce, block)

        label = (name or f"{kind}({inner})").strip()
        return cls(label, field, measure, (sign, finite_number(limit, bad)) if sign else None)

    @classmethod
    def custom(cls, name: str, function: Custom, layout: Layout) -> Self:
        def measure(block: np.ndarray) -> np.ndarray:
            dims = "member", *layout.dims
            fields = {x: (dims, block[:, i]) for i, x in enumerate(layout.names)}
            values = np.asarray(function(template_of(layout).assign(fields)), np.float64)
            if values.shape != (len(block),) or not np.isfinite(values).all():
                raise InputError(f"the quantity {name} must give one finite number for each member")
            return values

        return cls(name, None, measure)


def users_quantities(
    given: Sequence[str] | Mapping[str, str | Custom], layout: Layout
) -> list[Quantity]:
    if not isinstance(given, Mapping):
        return [Quantity.parse(text, layout) for text in given]
    return [
        Quantity.custom(name, x, layout) if callable(x) else Quantity.parse(f"{name}={x}", layout)
        for name, x in given.items()
    ]


def default_quantities(match: Match, layout: Layout) -> list[Quantity]:
    """Return each field's mean, its maximum, and its value where the reference varies most."""
    found, maps = [], Maps.of(match.reference)
    for channel, name in enumerate(layout.names):
        mean = maps.mean[channel]
        scatter = np.abs(mean - np.nanmean(mean)) if maps.spread is None else maps.spread[channel]
        place = np.unravel_index(np.nanargmax(scatter), layout.shape)
        points = zip(layout.axes, place, strict=True)
        where = ", ".join(f"{axis.name}={axis.points[i]:.4g}" for axis, i in points)
        limit = float(f"{mean[place] + (0 if maps.spread is None else scatter[place] / 2):.4g}")
        probe = partial(_over, (channel, *place), np.mean)
        found.append(Quantity(f"{name} at {where}", name, probe, (">", limit)))
        found.append(Quantity(f"maximum of {name}", name, partial(_over, (channel,), np.nanmax)))
        if name not in layout.conserved:
            found.append(Quantity(f"mean of {name}", name, partial(_mean, (channel,), layout)))
    return found


def distributions(quantities: Sequence[Quantity], matches: Sequence[Match]) -> list[dict[str, Any]]:
    results: list[dict[str, Any]] = [
        {"name": x.name, "field": x.field, "limit": x.limit and list(x.limit), "cases": []}
        for x in quantities
    ]
    for match in matches:
        empty = np.isnan(match.reference.read(slice(1))[0])
        sides = {}
        for side, members in (("ensemble", match.ensemble), ("reference", match.reference)):
            blocks = (np.where(empty, np.nan, x) if empty.any() else x for x in members.blocks())
            sides[side] = np.hstack([[x.measure(block) for x in quantities] for block in blocks])
        for index, (quantity, result) in enumerate(zip(quantities, results, strict=True)):
            found = {side: _describe(values[index], quantity) for side, values in sides.items()}
            result["cases"].append({"case": match.case, **found})
    return results


def _over(region: tuple[Any, ...], reduce: Any, block: np.ndarray) -> np.ndarray:
    """Reduce each member over the `region`, which is a channel and any of its cells."""
    return reduce(block[:, *region].reshape(len(block), -1).astype(np.float64), axis=1)


def _mean(region: tuple[Any, ...], layout: Layout, block: np.ndarray) -> np.ndarray:
    values = block[:, *region].reshape(len(block), -1)
    return Moments.of(values, 1, layout.cell_weights[region[1:]].ravel()).mean


def _describe(values: np.ndarray, quantity: Quantity) -> dict[str, Any] | None:
    if not np.isfinite(values).all():  # another case's mask covers a default probe
        return None
    sign, limit = quantity.limit or (None, 0.0)
    return {
        "mean": float(values.mean()),
        "std": float(values.std(ddof=1)) if len(values) > 1 else None,
        "quantiles": np.quantile(values, SHARES).tolist(),
        "chance": sign and float((values > limit if sign == ">" else values < limit).mean()),
    }


def finite_number(text: str, bad: InputError) -> float:
    with suppress(ValueError):
        if np.isfinite(value := float(text)):
            return value
    raise bad


def cells_at(axis: Axis, span: Sequence[float]) -> np.ndarray:
    """Return the cell nearest to a value, or the cells between two."""
    points = axis.points
    distance, cell = np.abs(points - span[0]), np.abs(np.diff(points)).max()
    inside = np.flatnonzero((points >= min(span)) & (points <= max(span)))
    cells = inside if len(span) > 1 else np.flatnonzero(distance <= min(distance.min(), cell))[:1]
    if not len(cells):
        raise InputError(
            f"no cell lies at {axis.name}={':'.join(f'{x:g}' for x in span)}; "
            f"{axis.name} runs from {points.min():g} to {points.max():g}"
        )
    return cells
