"""A record's climatology, with the harmonics and the trend that held-out parts of it bear out."""

import itertools
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from eddycast.core.calendars import Cycle
from eddycast.core.moments import Moments
from eddycast.data.windows import Arrays, TrainingWindows
from eddycast.ops.compensated import stacked
from eddycast.training.reading import blocks, chunks, in_float64, some_of, window_size
from eddycast.transforms.climatology import (
    DAY_HARMONICS,
    MODULATED_HARMONICS,
    SEGMENTS,
    YEAR_HARMONICS,
    Climatology,
    basis,
)

LEAST_WINDOWS, AMPLE_WINDOWS, MOST_WINDOWS, READ_VALUES, TRIED_VALUES = 16, 512, 16384, 2**27, 2**21
FOLDS = 10
# A trend is tried on what follows each of these shares of the record, and must gain every time.
ORIGINS = (0.75, 0.83, 0.91)
# It must lower the error by the first share. In under two years it may be only a season or a spell
# of weather, and must lower it by the second.
TREND_GAIN, SHORT_TREND_GAIN = 0.02, 0.3
# Where cells are missing, least squares takes so many passes, each of which fills them better.
PASSES_WITH_HOLES = 6

Side = Callable[[Arrays], np.ndarray]
"""It takes the targets or the starts from some windows."""


def fit_climatology(windows: TrainingWindows, choice: Tensor | None = None) -> Climatology | None:
    """Return it, unless the date explains nothing. `choice` fixes each channel's terms."""
    most = int(np.clip(READ_VALUES // window_size(windows), AMPLE_WINDOWS, MOST_WINDOWS))
    clock, table = windows.schema.clock, windows.timetable.dates
    if clock is None or table is None or len(windows) < LEAST_WINDOWS:
        return None
    picks = some_of(len(windows), most)
    picks = picks[np.argsort(table[windows.frames[picks, -1], 2], kind="stable")]
    dates = in_float64(table[windows.frames[picks]])
    period = dates[[0, -1], -1, 2].float()
    if period[0] == period[1]:
        return None
    sides = [(dates[:, -1], _targets)]
    assert windows.stores is not None
    sides += [(dates[:, 0], _starts)] * (windows.stores.inputs is not windows.stores.outputs)
    fits, first = [], 0
    for own, side in sides:
        design = torch.cat([basis(own, period), own.new_ones(len(own), 1)], 1)
        moments, tried = _survey(windows, picks, side)
        channels = slice(first, first := first + tried.shape[1])
        span = float(period[1] - period[0])
        terms = _chosen(design, tried, clock.cycles, span) if choice is None else choice[channels]
        if side is _targets:
            staleness = _staleness(design, tried, terms)
        fits.append((side, design, moments, terms))
    choice = torch.cat([terms for *_, terms in fits])
    if not choice[:, :-1].any():
        return None
    found = torch.cat([_least_squares(windows, picks, *fit) for fit in fits], 1)
    (terms,) = choice[:, :-1].any(0).nonzero(as_tuple=True)
    outputs = found[:, : len(windows.layout.fields)]
    usual, before = (basis(dates[:, i], period) for i in (-1, 0))
    climatology = Climatology(
        windows.schema,
        mean=stacked(found[-1]),
        coefficients=found[terms].float(),
        terms=terms,
        period=period,
        scales=_scales(outputs, usual, usual - before, fits[0][2].count > 0),
    )
    climatology.choice = choice
    climatology.staleness = staleness
    return climatology


def _targets(arrays: Arrays) -> np.ndarray:
    return arrays.target


def _starts(arrays: Arrays) -> np.ndarray:
    return arrays.history[:, 0]


def _survey(windows: TrainingWindows, picks: np.ndarray, side: Side) -> tuple[Moments, Tensor]:
    """Return each cell's moments, and the anomalies `(window, channel, cell)` at some cells."""
    moments, parts = Moments(), []
    for _, arrays in chunks(windows, picks):
        values = side(arrays)
        moments, flat = moments + Moments.of(values, 0), values.reshape(*values.shape[:2], -1)
        cells = some_of(
            flat.shape[2], max(32, min(256, TRIED_VALUES // (len(picks) * flat.shape[1])))
        )
        parts.append(flat[..., cells])
    tried = in_float64(np.concatenate(parts))
    return moments, (tried - tried.nanmean(0)).nan_to_num(0.0)


def _terms(day: int, year: int, modulated: bool, segments: int) -> Tensor:
    """Say which functions of the `basis` such a climatology has. The last is the constant."""
    counts = 2 * day, 2 * year, 4 * min(day, MODULATED_HARMONICS) * modulated, segments, 1
    sizes = 2 * DAY_HARMONICS, 2 * YEAR_HARMONICS, 4 * MODULATED_HARMONICS, SEGMENTS, 1
    return torch.cat([torch.arange(size) < n for n, size in zip(counts, sizes, strict=True)])


def _chosen(design: Tensor, values: Tensor, cycles: tuple[Cycle, ...], years: float) -> Tensor:
    """Return the terms `(channel, term)` that do best on parts of the record that are left out."""
    count = len(design)

    def errors(learned: Tensor, held: slice, candidates: list[Tensor]) -> Tensor:
        gram, cross = (
            design[learned].T @ design[learned],
            torch.tensordot(design[learned].T, values[learned], 1),
        )
        own, against = (
            design[held].T @ design[held],
            torch.tensordot(design[held].T, values[held], 1),
        )
        fits = (_solved(gram, cross, terms) for terms in candidates)
        found = [(x * (torch.tensordot(own, x, 1) - 2 * against)).sum((0, 2)) for x in fits]
        return torch.stack(found) + values[held].square().sum((0, 2))

    days = range(1 + DAY_HARMONICS * ("day" in cycles))
    seasons = range(1 + (YEAR_HARMONICS if years >= 1 else 1) * ("year" in cycles))
    trends = [_terms(min(2, days[-1]), min(2, seasons[-1]), False, x) for x in (0, 1, SEGMENTS)]
    ends = [int(share * count) for share in ORIGINS]
    ahead = torch.stack([errors(torch.arange(x), slice(x, None), trends) for x in ends])
    gain = TREND_GAIN if years >= 2 else SHORT_TREND_GAIN
    total = ahead.sum(0)
    pays = (ahead[:, 1:] < ahead[:, :1]).all(0) & (total[1:] < (1 - gain) * total[:1])
    bends = pays[1] & (~pays[0] | (total[2] < (1 - gain) * total[1]))
    segments, found = torch.where(bends, SEGMENTS, pays[0].long()), {}
    rows = torch.arange(count)
    for pieces in segments.unique().tolist():
        shapes = itertools.product(days, seasons, (False, True))
        candidates = [_terms(d, y, m, pieces) for d, y, m in shapes if not m or (d and y)]
        folds = blocks(count, FOLDS)
        left = sum(errors((rows < x.start) | (rows >= x.stop), x, candidates) for x in folds)
        sizes = torch.stack(candidates).sum(1, keepdim=True)
        found[pieces] = torch.stack(candidates)[(left * (1 + 1e-5 * sizes)).argmin(0)]
    return torch.stack([found[x][channel] for channel, x in enumerate(segments.tolist())])


def _staleness(design: Tensor, values: Tensor, terms: Tensor) -> Tensor:
    """Return each trend's squared bias ahead of its record, over that of a single frame's noise."""
    found, end = torch.zeros(len(terms)), int(ORIGINS[0] * len(design))
    gram = design[:end].T @ design[:end]
    for channel in terms[:, -1 - SEGMENTS].nonzero()[:, 0].tolist():
        own = values[:, channel, None]
        fit = _solved(gram, torch.tensordot(design[:end].T, own[:end], 1), terms[channel])
        left = (own - torch.tensordot(design, fit, 1))[:, 0]
        variance = left[:end].square().mean()
        memory = ((left[1:end] * left[: end - 1]).mean() / variance).clamp(0, 0.99)
        found[channel] = left[end:].mean(0).square().mean() / variance * (1 - memory) / (1 + memory)
    return found.nan_to_num()


def _solved(gram: Tensor, cross: Tensor, terms: Tensor) -> Tensor:
    """Return the coefficients `(term, channel, cell)` of least squares, with 0 in other terms."""
    found, own = torch.zeros_like(cross), gram[terms][:, terms]
    # Frames at a few hours of the day cannot tell the higher harmonics apart.
    inverse = torch.linalg.pinv(own, rtol=1e-7, hermitian=True)
    found[terms] = torch.tensordot(inverse, cross[terms], 1)
    trend = slice(-1 - SEGMENTS, -1)
    if terms[trend].all():
        # Each cell's own last slope is too unsure to go on with, so all share one course in time.
        means = gram[-1, trend] / gram[-1, -1]
        slopes = found[trend].transpose(0, 1)
        variances, vectors = torch.linalg.eigh(gram[trend, trend] - means.outer(gram[-1, trend]))
        series = (vectors * variances.clamp(min=0).sqrt()).T @ slopes
        pattern = torch.linalg.svd(series, full_matrices=False).Vh[:, :1]
        shared = (slopes @ pattern.mT @ pattern).transpose(0, 1)
        found[-1] += torch.tensordot(means, found[trend] - shared, 1)
        found[trend] = shared
    return found


def _least_squares(
    windows: TrainingWindows,
    picks: np.ndarray,
    side: Side,
    design: Tensor,
    moments: Moments,
    terms: Tensor,
) -> Tensor:
    """Return the coefficients `(term, channel, *space)`."""
    mean, gram = in_float64(moments.mean), design.T @ design
    found = torch.zeros(design.shape[1], *mean.flatten(1).shape, dtype=torch.float64)
    has_holes = ((moments.count > 0) & (moments.count < len(picks))).any()
    for _ in range(PASSES_WITH_HOLES if has_holes else 1):
        cross = torch.zeros_like(found)
        for rows, arrays in chunks(windows, picks):
            values = (in_float64(side(arrays)) - mean).flatten(2)
            guess = torch.tensordot(design[rows], found, 1) if has_holes else 0.0
            cross += torch.tensordot(design[rows].T, values.where(~values.isnan(), guess), 1)
        found = torch.cat(
            [_solved(gram, x, own) for x, own in zip(cross.split(1, 1), terms, strict=True)], 1
        )
    found[-1] += mean.flatten(1)
    return found.unflatten(2, mean.shape[1:])


def _scales(coefficients: Tensor, usual: Tensor, changes: Tensor, valid: np.ndarray) -> Tensor:
    """Return each output's mean and deviation over space and time, and that of a step's change."""
    space = tuple(range(1, valid.ndim))

    def over_cells(values: Tensor) -> Moments:
        return Moments.of(np.where(valid, values.numpy(), np.nan), space)

    def mean_square(terms: Tensor) -> np.ndarray:
        own = coefficients[:-1]
        return over_cells((own * torch.tensordot(terms.T @ terms / len(terms), own, 1)).sum(0)).mean

    level = over_cells(coefficients[-1] + torch.tensordot(usual.mean(0), coefficients[:-1], 1))
    deviation = np.sqrt(level.variance + mean_square(usual - usual.mean(0)))
    found = np.stack([level.mean, deviation, np.sqrt(mean_square(changes))])
    return torch.from_numpy(found).float().view(3, -1, *[1] * len(space))
