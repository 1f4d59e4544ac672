"""The distribution of one number a member: a probe's value, or a region's mean or extreme."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from eddycast.core.errors import InputError, look_up
from eddycast.core.layout import Axis, Layout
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
        bad = InputError(
            f"bad --quantity {text!r:.80}; write it as gust=max(ux, x=0:0.5, y=0.2) > 1"
        )
        found = FORM.fullmatch(text.strip())
        if not found:
            raise bad
        name, kind, inner, sign, limit = found.groups()
        field, *places = (part.strip() for part in inner.split(","))
        channel = look_up({x: i for i, x in enumerate(layout.names)}, field, "field")
        reduce, axes = (
            look_up(REDUCTIONS, kind, "kind of quantity"),
            {x.name: x for x in layout.axes},
        )
        cells = {x.name: np.arange(x.size) for x in layout.axes}
        for dim, _, span in (place.partition("=") for place in places):
            axis = look_up(axes, dim.strip(), "axis")
            cells[axis.name] = _cells(axis, [_finite(x, bad) for x in span.split(":", 1)])
        if kind == "value" and any(len(x) > 1 for x in cells.values()):
            raise InputError(f"{text!r:.80} needs one place on each of {', '.join(layout.dims)}")
        region: tuple[Any, ...] = (slice(None), *np.ix_(*cells.values()))

        def measure(block: np.ndarray) -> np.ndarray:
            values = block[:, channel][region].reshape(len(block), -1)
            if np.isnan(values).all(axis=1).any():
                raise InputError(f"{text!r:.80} lies where the data has no value; move it")
            return reduce(values.astype(np.float64), axis=1)

        label = (name or f"{kind}({inner})").strip()
        return cls(label, field, measure, (sign, _finite(limit, bad)) if sign else None)

    @classmethod
    def custom(cls, name: str, function: Custom, layout: Layout) -> Self:
        def measure(block: np.ndarray) -> np.ndarray:
            fields = {
                x: (("member", *layout.dims), block[:, i]) for i, x in enumerate(layout.names)
            }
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
        where = ", ".join(
            f"{x.name}={x.points[i]:.4g}" for x, i in zip(layout.axes, place, strict=True)
        )

        def probe(block: np.ndarray, index: tuple[Any, ...] = (channel, *place)) -> np.ndarray:
            return block[(slice(None), *index)].astype(np.float64)

        def over_grid(reduce: Any, channel: int = channel) -> Callable[[np.ndarray], np.ndarray]:
            return lambda block: reduce(
                block[:, channel].reshape(len(block), -1).astype(float), axis=1
            )

        limit = float(f"{mean[place] + (0 if maps.spread is None else scatter[place] / 2):.4g}")
        found += [
            Quantity(f"{name} at {where}", name, probe, (">", limit)),
            Quantity(f"maximum of {name}", name, over_grid(np.nanmax)),
        ]
        if name not in layout.conserved:
            found.append(Quantity(f"mean of {name}", name, over_grid(np.nanmean)))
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
            sides[side] = np.concatenate(
                [[x.measure(block) for x in quantities] for block in blocks], 1
            )
        for index, (quantity, result) in enumerate(zip(quantities, results, strict=True)):
            found = {side: _describe(values[index], quantity) for side, values in sides.items()}
            result["cases"].append({"case": match.case, **found})
    return results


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


def _finite(text: str, bad: InputError) -> float:
    try:
        value = float(text)
    except ValueError:
        raise bad from None
    if not np.isfinite(value):
        raise bad
    return value


def _cells(axis: Axis, span: Sequence[float]) -> np.ndarray:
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
