"""The ends of each field's range and the cells that never change, as names and data show them."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.special import ndtri

from eddycast.core.layout import Layout, Variable
from eddycast.data.windows import TrainingWindows
from eddycast.ops.compensated import stacked
from eddycast.training.reading import by_channel, chunks, some_of, window_size
from eddycast.transforms.bounds import Accumulations, Bounds, StillCells

# These words are sought in a field's CF standard name, or else its long name.
FALLING = re.compile(r"precipitation|rain|snowfall|graupel|hail|runoff")
AMOUNT = re.compile(
    r"snow|thickness|humidity|mixing_ratio|concentration|content|speed|wave_\w*height|salinity"
    r"|downwelling|optical_depth"
)
FRACTION = re.compile(r"fraction|_cover|albedo")
SIGNED = re.compile(r"tendency|anomaly|change|difference|divergence|transport|temperature")
READ_VALUES, LEAST_WINDOWS = 2**22, 8
# A value this near an end, as a share of the range, is there but for rounding or packing.
SLACK = 2e-5
# An end is a bound if this share of the values lies on it. From the second, they pile up.
AT_END, INTERMITTENT, SKEWED = 0.01, 0.05, 1.0
# Zero is a bound if the least value is under this share of the mean. So is 1, as near as that.
NEAR = 0.02
# Cells are only waiting for a front if this share of the others first changed in the last quarter.
ADVANCING = 0.05
# So many of the wet values lie under the knee of a root.
KNEE = 0.9


@dataclass(frozen=True)
class Range:
    low: float | None = None
    high: float | None = None
    is_piled: bool = False
    """Many of its values lie on a bound."""
    dry: tuple[float, float, float] | None = None
    """If it is often zero and now and then large, these are what a `Root` needs to know."""

    @classmethod
    def of(cls, field: Variable, values: np.ndarray, ends: np.ndarray, is_dated: bool) -> Self:
        """Judge some `values` from cells that change, and the `ends` of all the data."""
        values, (least, most) = values[~np.isnan(values)].astype(float), ends.tolist()
        if field.turn or not len(values) or not least < most:
            return cls()
        name = str(field.attrs.get("standard_name", "unknown"))
        name = str(field.attrs.get("long_name", "")) if name == "unknown" else name
        name = "" if SIGNED.search(name := name.lower().replace(" ", "_")) else name
        slack = SLACK * (most - least)
        at_least, at_most = (float(np.mean(np.abs(values - x) <= slack)) for x in (least, most))
        is_named = any(words.search(name) for words in (FALLING, AMOUNT, FRACTION))
        low = high = None
        if least >= -slack and (is_named or least <= NEAR * values.mean()):
            low = 0.0
        elif at_least >= AT_END and (is_dated or abs(least) <= slack):
            low = least  # such as the freezing point of sea water
        whole = 100.0 if field.units in ("%", "percent") else 1.0
        is_near = most >= (1 - NEAR) * whole and np.quantile(values, 0.99) >= 0.9 * whole
        if low == 0 and most <= whole + slack and (FRACTION.search(name) or is_near):
            high = whole
        elif at_most >= AT_END and (is_dated or abs(most) <= slack):
            high = most
        centred = (values - values.mean()) / (most - least)
        is_skewed = np.mean(centred**3) > SKEWED * np.mean(centred**2) ** 1.5
        is_sparse = bool(FALLING.search(name)) or (least <= slack and at_least >= INTERMITTENT)
        is_piled = max(at_least * (low is not None), at_most * (high is not None)) >= INTERMITTENT
        is_intermittent = low == 0 and high is None and is_skewed and is_sparse
        dry = _dry(values, max(least, 0) if least <= slack else 0) if is_intermittent else None
        return cls(low, high, is_piled, dry)


def _dry(values: np.ndarray, zero: float) -> tuple[float, float, float]:
    """Fit a Gaussian, cut off at 0, to the roots. Return its mean below, `zero` and the knee."""
    wet = np.cbrt(values[values > zero * (1 + SLACK)])
    share = float(np.clip(1 - len(wet) / len(values), 1e-3, 1 - 1e-6))
    cut = float(ndtri(share))
    density = np.exp(-(cut**2) / 2) / np.sqrt(2 * np.pi)
    deviation = wet.mean() / (density / (1 - share) - cut)
    return (
        float(-deviation * (density / share + cut)),
        zero * (1 + SLACK),
        float(np.quantile(wet, KNEE)),
    )


def ranges_of(
    windows: TrainingWindows, still: StillCells | None
) -> tuple[list[Range], list[Range]]:
    """Return those of the inputs and of the outputs. A field under another law has none."""
    schema, is_dated = windows.schema, windows.is_dated
    picks = some_of(len(windows), max(LEAST_WINDOWS, READ_VALUES // window_size(windows)))
    arrays = windows.take(picks)
    history, targets = arrays.history[:, 0], arrays.target
    targets = targets if still is None else np.where(still.cells.numpy(), np.nan, targets)
    lawful = _lawful(schema.outputs) | set(schema.outputs.conserved)

    def judged(layout: Layout, values: np.ndarray, extremes: np.ndarray) -> list[Range]:
        return [
            Range()
            if field.name in lawful or len(windows) < LEAST_WINDOWS
            else Range.of(field, values[:, i], extremes[:, i], is_dated)
            for i, field in enumerate(layout.fields)
        ]

    outputs = judged(schema.outputs, targets, windows.output_extremes)
    own = dict(zip(schema.outputs.names, outputs, strict=True))
    inputs = zip(schema.inputs.names, judged(schema.inputs, history, windows.extremes), strict=True)
    return [own.get(name, found) for name, found in inputs], outputs


def bounds_of(windows: TrainingWindows, ranges: list[Range]) -> Bounds | None:
    ends = np.array([[x.low for x in ranges], [x.high for x in ranges]], float)
    table = torch.from_numpy(ends).float().view(2, -1, *[1] * len(windows.layout.axes))
    # A solver's steps are so sure that their mean lies on the bound too. A root looks past it.
    piled = by_channel([x.is_piled and windows.is_dated and not x.dry for x in ranges], windows)
    kept = ~table.isnan()
    return (
        Bounds(windows.schema, ends=table.nan_to_num(), kept=kept, piled=piled)
        if kept.any()
        else None
    )


def accumulations(windows: TrainingWindows) -> Accumulations | None:
    """Find the fields of dated data that count up from about zero, as WRF's rain does."""
    schema, (least, most) = windows.schema, windows.output_extremes
    if not (windows.is_dated and schema.is_autoregressive and len(windows) >= LEAST_WINDOWS):
        return None
    sources = [source or 0 for source in schema.sources]
    rises = np.array([x is not None for x in schema.sources]) & (least >= 0) & (least < NEAR * most)
    for _, arrays in chunks(windows, np.arange(len(windows))):
        if not rises.any():
            return None
        falls = arrays.target < arrays.history[:, 0][:, sources]
        rises &= ~falls.reshape(*falls.shape[:2], -1).any((0, 2))
    outputs = by_channel(rises.tolist(), windows)
    return Accumulations(schema, outputs=outputs) if rises.any() else None


def still_cells(windows: TrainingWindows) -> StillCells | None:
    """Find the cells that no step changes, in fields that change elsewhere."""
    schema, layout = windows.schema, windows.layout
    if len(windows) < LEAST_WINDOWS:
        return None
    sources = [source or 0 for source in schema.sources]
    is_step = schema.is_step
    first = np.full((len(layout.fields), *layout.shape), np.nan)
    varies, changed_at = np.zeros(first.shape, bool), np.full(first.shape, np.inf)
    candidates = np.ones(first.shape, bool) if windows.mask is None else windows.mask.copy()
    candidates[schema.channels(sorted(_lawful(layout)))] = False
    candidates[np.equal(*windows.output_extremes)] = False
    for rows, arrays in chunks(windows, np.argsort(windows.frames[:, 0], kind="stable")):
        ends = arrays.target
        first = np.where(np.isnan(first), np.fmax.reduce(ends), first)
        differs = np.abs(ends - first) > 0
        moves = np.abs(ends - arrays.history[:, 0][:, sources]) > 0 if is_step else differs
        varies |= differs.any(0)
        changed_at = np.fmin(
            changed_at, np.where(moves.any(0), rows.start + moves.argmax(0), np.inf)
        )
        if not (np.isinf(changed_at) & candidates).any():
            return None
    space = tuple(range(1, first.ndim))
    active = np.isfinite(changed_at).sum(space, keepdims=True)
    late = (np.isfinite(changed_at) & (changed_at >= 0.75 * len(windows))).sum(space, keepdims=True)
    cells = candidates & np.isinf(changed_at) & ~np.isnan(first) & (late < ADVANCING * active)
    if not cells.any():
        return None
    values = stacked(torch.from_numpy(np.where(cells, first, 0.0)))
    return StillCells(
        schema, cells=torch.from_numpy(cells), shared=torch.from_numpy(~varies), values=values
    )


def _lawful(layout: Layout) -> set[str]:
    """A change to one of these fields alone would break a law."""
    return {*layout.divergence_free, *layout.gas}
