"""The linear forecast of a record, with its history and its ridge chosen by cross-validation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from eddycast.core.calendars import DAY
from eddycast.core.schema import Schema
from eddycast.data.windows import Arrays, TrainingWindows
from eddycast.training.reading import blocks, chunks, in_float64, some_of, window_size
from eddycast.transforms.base import divided, pick
from eddycast.transforms.linear import LinearForecast, floored_std
from eddycast.transforms.normalization import Normalization

LEAST_WINDOWS, MOST_WINDOWS, MOST_PATTERNS, WINDOWS_A_PATTERN = 8, 8192, 48, 4
# The fit reads the first number of values. The patterns come from the second, and all choices are
# made on the third.
READ_VALUES, PATTERN_VALUES, TRIED_VALUES = 2**27, 2**23, 2**22
PATTERN_FRAMES, LEAST_CELLS, MOST_CELLS = 256, 16, 256
FOLDS, DOUBT = 5, 12
# The last frame but one counts this much among the patterns, and earlier ones as its square.
OLDER = 0.5
# Each is a share of the leading pattern's variance. The first leaves the patterns out.
RIDGES = (math.inf, 3, 1, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-7)
# A weaker ridge must lower the error by the first share, and a longer history by the second.
RIDGE_GAIN, HISTORY_GAIN = 0.005, 0.015
# Only yesterday shows how strong the daily cycle is in a spell of weather that the record lacks. So
# a history of a whole day may have this much more error.
WHOLE_DAY_WORTH = 0.15


def room_for(windows: TrainingWindows) -> int:
    """Return how many of the `windows` a fit reads."""
    return min(len(windows), MOST_WINDOWS, READ_VALUES // window_size(windows))


def steps_a_day(schema: Schema) -> int:
    """Return how many of the model's steps make a day, or 0 if it has no daily cycle."""
    has_days = schema.clock and "day" in schema.clock.cycles and schema.lead.time
    return round(DAY / schema.lead.time) if has_days and schema.lead.time else 0


@dataclass(frozen=True)
class Regression:
    """It holds a record's windows in brief: as projections, and at some of their cells."""

    windows: TrainingWindows
    picks: np.ndarray
    mean: Tensor
    std: Tensor
    offset: Tensor
    """These are each cell's moments in the inputs, and its mean in the outputs."""
    patterns: Tensor
    projections: Tensor
    """They are `(window, frame, pattern)`."""
    columns: Tensor
    """They are `(window, 1 + frame, output, cell)`: the target, and then its own past."""

    @classmethod
    def of(cls, windows: TrainingWindows) -> Self:
        picks, schema = some_of(len(windows), room_for(windows)), windows.schema
        cells = math.prod(windows.layout.shape)
        frame = cells * max(len(schema.inputs.fields), len(schema.outputs.fields))
        few = picks[some_of(len(picks), min(PATTERN_FRAMES, max(2, PATTERN_VALUES // frame)))]
        sides = zip(
            *((x.history[:, 0].copy(), x.target) for _, x in chunks(windows, few)), strict=True
        )
        starts, ends = (in_float64(np.concatenate(side)) for side in sides)
        mean, offset = starts.nanmean(0).nan_to_num(), ends.nanmean(0).nan_to_num()
        centred = (starts - mean).nan_to_num(0.0)
        std, unit = floored_std(centred, mean), floored_std((ends - offset).nan_to_num(0.0), offset)
        most = min(MOST_PATTERNS, len(picks) // WINDOWS_A_PATTERN)
        patterns = principal_components(divided(centred, std).flatten(1), most)

        room = TRIED_VALUES // (len(picks) * (1 + schema.history) * len(offset))
        tried = some_of(cells, int(np.clip(room, LEAST_CELLS, MOST_CELLS)))
        projections, columns = [], []
        for _, arrays in chunks(windows, picks):
            anomalies, own = _anomalies(arrays, schema, mean, offset)
            projections.append(divided(anomalies, std).flatten(2) @ patterns.T)
            columns.append(divided(own.flatten(3)[..., tried], unit.flatten(1)[:, tried]))
        return cls(
            windows, picks, mean, std, offset, patterns, torch.cat(projections), torch.cat(columns)
        )

    @property
    def doubt(self) -> float:
        """Cross-validation knows an error only to this share, if the record has few steps."""
        return (DOUBT * max(1, self.windows.schema.lead.steps) / len(self.windows)) ** 2

    def best(self, history: int, ridges: Sequence[float] = RIDGES) -> tuple[float, float]:
        """Return the strongest ridge that does well, and the share of variance it leaves."""
        features, columns = self._features(history), self.columns[:, : 1 + history]
        parts = [_Sums.of(features[x], columns[x]) for x in blocks(len(features), FOLDS)]
        total, errors = _Sums.of(features, columns), torch.zeros(len(ridges), columns.shape[2])
        for rows, part in zip(blocks(len(features), FOLDS), parts, strict=True):
            for index, (carry, weights) in enumerate((total - part).solved(self._ridges(ridges))):
                errors[index] += _squared_errors(features[rows], columns[rows], carry, weights)
        shares = _share_left(errors, columns)
        index = int((shares <= (1 + RIDGE_GAIN + self.doubt) * shares.min()).int().argmax())
        return ridges[index], float(shares[index])

    def fitted(self, ridge: float | None = None) -> LinearForecast:
        """Fit all cells, by default with the best ridge."""
        schema, history = self.windows.schema, self.windows.schema.history
        ridge, share = self.best(history, RIDGES if ridge is None else [ridge])
        count = len(self.patterns) * math.isfinite(ridge)
        features = self._features(history)
        ((carry, weights),) = _Sums.of(features, self.columns).solved(self._ridges([ridge]))
        fitted = _share_left(_squared_errors(features, self.columns, carry, weights), self.columns)
        design = _with_ones(features[:, : features.shape[1] * bool(count)])
        penalty = torch.full((design.shape[1],), self._ridges([ridge])[0] * len(design))
        penalty[-1] = 0
        solver = torch.linalg.solve(design.T @ design + penalty.diag(), design.T)
        responses = torch.zeros(len(solver), self.offset.numel(), dtype=torch.float64)
        for rows, arrays in chunks(self.windows, self.picks):
            own = _anomalies(arrays, schema, self.mean, self.offset)[1]
            responses += solver[:, rows] @ _less_carry(own.flatten(3), carry).flatten(1)
        responses = responses.unflatten(1, self.offset.shape)
        cells = Normalization(*(torch.cat([x] * history) for x in (self.mean, self.std)))
        fit = LinearForecast(
            schema.sources,
            cells,
            patterns=self.patterns[:count].unflatten(1, self.mean.shape),
            mixing=torch.kron(self._summaries(history), torch.eye(count)),
            responses=responses[:-1],
            offset=self.offset + responses[-1],
            carry=carry.T.reshape(history, -1, *[1] * (self.offset.ndim - 1)),
        )
        fit.ridge, fit.flattery = ridge, max(1.0, share / float(fitted))
        return fit

    def _summaries(self, history: int) -> Tensor:
        """The patterns see the last two frames, the mean of all, and those a day earlier."""
        day, frames = steps_a_day(self.windows.schema), torch.eye(history, dtype=torch.float64)
        lags = sorted(x for x in {0, 1, day - 1, day} if 0 <= x < history)
        mean = [frames.mean(0)] * (history > len(lags))
        # A smaller feature feels a stronger ridge, as suits frames that say less.
        return torch.stack([*(frames[x] * OLDER ** min(x, 2) for x in lags), *mean], 1)

    def _features(self, history: int) -> Tensor:
        return (self._summaries(history).T @ self.projections[:, :history]).flatten(1)

    def _ridges(self, shares: Sequence[float]) -> list[float]:
        leading = float(self.projections[:, 0, :1].square().sum()) / len(self.projections)
        return [share * (leading or 1) for share in shares]


def chosen_history(
    windows: TrainingWindows, lengths: Sequence[int], whole_day: int
) -> tuple[int, float]:
    """Return the shortest of the `lengths` that does well, and the share of variance it leaves."""
    regression = Regression.of(windows)
    left = [regression.best(x)[1] / (1 + WHOLE_DAY_WORTH * (x == whole_day > 1)) for x in lengths]
    return next(
        x
        for x in zip(lengths, left, strict=True)
        if x[1] <= (1 + HISTORY_GAIN + regression.doubt) * min(left)
    )


@dataclass(frozen=True)
class _Sums:
    """These sums of products over some windows are all that a fit to them needs."""

    gram: Tensor
    cross: Tensor
    own: Tensor

    @classmethod
    def of(cls, features: Tensor, columns: Tensor) -> Self:
        design, by_output = _with_ones(features), columns.permute(2, 1, 0, 3).flatten(2)
        return cls(
            design.T @ design, torch.tensordot(design.T, columns, 1), by_output @ by_output.mT
        )

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.gram - other.gram, self.cross - other.cross, self.own - other.own)

    def solved(self, ridges: Sequence[float]) -> list[tuple[Tensor, Tensor]]:
        """For each ridge, return the carry `(output, frame)` and the features' weights."""
        count, centre, means = (
            self.gram[-1, -1],
            self.gram[-1, :-1],
            self.cross[-1] / self.gram[-1, -1],
        )
        variances, vectors = torch.linalg.eigh(self.gram[:-1, :-1] - centre.outer(centre) / count)
        cross = self.cross[:-1] - centre[:, None, None, None] * means
        along = torch.tensordot(vectors.T, cross, 1)
        explained = torch.einsum("kioc,kjoc->koij", along, along)
        own, found = self.own - count * torch.einsum("ioc,joc->oij", means, means), []
        for ridge in ridges:
            gains = 1 / (variances.clamp(min=0) + ridge * count)
            left = own - torch.tensordot(gains, explained, 1)
            # Where the patterns explain a field's past in full, its carry is left at 0.
            floor = 1e-9 * own[:, 1:2, 1:2] + torch.finfo(own.dtype).tiny
            carry = torch.linalg.solve(
                left[:, 1:, 1:] + floor * torch.eye(own.shape[1] - 1), left[:, 1:, 0]
            )
            weights = torch.tensordot(vectors * gains, _less_carry(along, carry), 1)
            offset = _less_carry(means[None], carry) - torch.tensordot(centre / count, weights, 1)
            found.append((carry, torch.cat([weights, offset])))
        return found


def _squared_errors(features: Tensor, columns: Tensor, carry: Tensor, weights: Tensor) -> Tensor:
    left = _less_carry(columns, carry) - torch.tensordot(_with_ones(features), weights, 1)
    return left.square().sum((0, 2))


def _share_left(errors: Tensor, columns: Tensor) -> Tensor:
    """Return the errors `(..., output)` over the variances, as a geometric mean of the outputs."""
    variances = columns[:, 0].square().sum((0, 2))
    return (
        (errors / variances)[..., variances > 0].clamp(min=1e-12).log().mean(-1).exp().nan_to_num(1)
    )


def _with_ones(features: Tensor) -> Tensor:
    return torch.cat([features, features.new_ones(len(features), 1)], 1)


def _less_carry(columns: Tensor, carry: Tensor) -> Tensor:
    return columns[:, 0] - (columns[:, 1:] * carry.T[..., None]).sum(1)


def _anomalies(
    arrays: Arrays, schema: Schema, mean: Tensor, offset: Tensor
) -> tuple[Tensor, Tensor]:
    """Return those of the history, and those of each output: its target's, then its own past's."""
    history = (in_float64(arrays.history) - mean).nan_to_num_(0.0)
    target = (in_float64(arrays.target) - offset)[:, None]
    own = pick(history.flatten(0, 1), schema.sources).unflatten(0, history.shape[:2])
    own[:, :, [source is None for source in schema.sources]] = 0
    # Where the target is missing, its past must not count against the carry.
    return history, torch.cat([target, own], 1).masked_fill_(target.isnan(), 0)


def principal_components(frames: Tensor, most: int) -> Tensor:
    """Return the leading principal components of `(frame, value)`, each of length 1."""
    if frames.shape[1] < len(frames):  # this square root of their products has the same ones
        frames = torch.linalg.qr(frames, mode="r").R
    variances, vectors = (x.flip(-1) for x in torch.linalg.eigh(frames @ frames.T))
    count = min(most, int((variances > 1e-9 * variances[0]).sum()))
    return vectors[:, :count].T @ frames / variances[:count, None].sqrt()
