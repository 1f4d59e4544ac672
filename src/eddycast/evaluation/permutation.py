"""A permutation test of whether the outcomes could be further members of the ensemble.

If the ensemble is perfect, it makes no difference which of a case's fields are called members and
which outcomes. Relabelling them at random shows how large each statistic gets by chance, whatever
the fields' distribution and their correlation in space. Every statistic is a quadratic form, so one
Gram matrix serves all relabellings. The largest score of any field, statistic and lead time is
compared with the largest by chance, which bounds the false alarms (Westfall and Young, 1993).
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from scipy.special import stdtrit

from eddycast.core.rounding import rounding_of
from eddycast.evaluation.matching import Match
from eddycast.ops.noise import Stream, keyed_rng

RELABELLINGS, DRAWS = 256, 2000
FALSE_ALARMS, OUTLIER_CHANCE = 0.015, 1e-3
REGIONS_AN_AXIS, MOST_FIELDS_IN_PAIRS = 4, 6
LEAST_ROUGHNESS = 1e-6
TOLERANCES = {
    "offset": 0.25,
    "pattern": 0.25,
    "spread": math.log(1.15),
    "roughness": math.log(1.5),
    "correlation": 0.3,
}
"""Each effect may be so large without harm.

`offset` and `pattern` are the mean's error over the true spread: its grid mean, and its root mean
square. `spread` and `roughness` are the logarithms of ratios to the reference's, and `correlation`
is the difference in that between two fields.
"""

Terms = dict[str, np.ndarray]
"""Each adds up over cases, and is `(relabelling, field or pair, ...)`. Row 0 is the true one."""


@dataclass(frozen=True)
class Effect:
    statistic: str
    fields: tuple[str, ...]
    step: int
    size: float
    score: float
    """It is in standard deviations of what chance gives."""
    offset: float
    """This is the field's own mean error, in its units."""

    @property
    def severity(self) -> float:
        return abs(self.size) / TOLERANCES[self.statistic]


def field_pairs(count: int) -> list[tuple[int, int]]:
    if count > MOST_FIELDS_IN_PAIRS:
        return list(itertools.pairwise(range(count)))
    return list(itertools.combinations(range(count), 2))


def terms_of(match: Match, members: int, outcomes: int, weights: np.ndarray) -> Terms:
    """Compute one case's terms from so many members of each side, with the cells' `weights`."""
    sides = match.ensemble.read(slice(members)), match.reference.read(slice(outcomes))
    values = np.concatenate(sides, dtype=np.float64)
    centre = values.mean(axis=0)
    valid, space = ~np.isnan(centre), tuple(range(1, centre.ndim))
    values, weights = np.where(valid, values - centre, 0.0), valid * weights
    # Differences at the level of the data's rounding are no signal.
    level = rounding_of(*(x.dtype for x in sides)) * np.nan_to_num(np.abs(centre)).max(axis=space)
    values[:, np.abs(values).max(axis=0).max(axis=space) <= level] = 0
    # Each field's weights add up to one, so every product of these is a mean over space.
    weights = weights / np.maximum(weights.sum(axis=space, keepdims=True), np.finfo(float).tiny)
    roots = np.sqrt(weights)
    flat = (values * roots).reshape(*values.shape[:2], -1).swapaxes(0, 1)
    is_outcome = _relabellings(members, outcomes)
    difference = ~is_outcome / members - is_outcome / outcomes

    def covariances(grams: np.ndarray) -> np.ndarray:
        """Return `(relabelling, gram, 3)`, for the members, the outcomes and their means' gap."""
        gap = _form(grams, difference)
        ours = _covariance(grams, ~is_outcome)
        # One outcome's distance from the mean stands in for the outcomes' scatter.
        theirs = _covariance(grams, is_outcome) if outcomes > 1 else gap / (1 + 1 / members)
        return np.stack([ours, theirs, gap], axis=-1)

    slopes = np.zeros((len(flat), len(values), len(values)))
    for axis in space:
        both = np.sqrt(np.delete(roots, 0, axis) * np.delete(roots, -1, axis))
        steps = (np.diff(values, axis=axis + 1) * both).reshape(*values.shape[:2], -1)
        slopes += steps.swapaxes(0, 1) @ steps.transpose(1, 2, 0)
    products = [flat[a] @ flat[b].T for a, b in field_pairs(len(flat))]
    regional = np.tensordot(difference, _regional(values, weights), 1)
    return {
        "offset": difference @ (flat @ roots.reshape(len(flat), -1, 1))[..., 0].T,
        "variance": covariances(flat @ flat.mT),
        "slopes": covariances(slopes),
        "products": covariances(np.reshape(products, (-1, len(values), len(values)))),
        "regional": regional,
        "regional_square": np.square(regional).sum(axis=-1),
    }


@dataclass
class LeadTotals:
    """It sums one lead time's terms over the cases, for each random draw of relabellings."""

    seed: int
    cases: int = 0
    sums: Terms = field(default_factory=dict)
    unchanged: np.ndarray = field(default_factory=lambda: np.ones(DRAWS, bool))
    """In these draws every case keeps its true labels, as in draw 0."""

    def add(self, case: int, terms: Terms) -> None:
        # A case is relabelled alike at every lead time, since its members are whole trajectories.
        picks = keyed_rng(self.seed, Stream.RANKS, case).integers(len(terms["offset"]), size=DRAWS)
        picks[0] = 0
        self.cases, self.unchanged = self.cases + 1, self.unchanged & (picks == 0)
        self.sums = {key: self.sums.get(key, 0) + x[picks] for key, x in terms.items()}


@dataclass
class PermutationTest:
    """Give it each lead time's totals in turn, and then ask for the `effects`."""

    names: Sequence[str]
    members: int
    outcomes: int
    spread_error: float | None = None
    """This is the standard error of `spread` at the first lead time, in the median field."""
    _found: list[Effect] = field(default_factory=list)
    _largest: np.ndarray = field(default_factory=lambda: np.zeros(DRAWS))
    _unchanged: np.ndarray = field(default_factory=lambda: np.ones(DRAWS, bool))
    _tests: int = 0

    def add(self, step: int, totals: LeadTotals, independent: int) -> None:
        means = {key: x / totals.cases for key, x in totals.sums.items()}
        singles = [(name,) for name in self.names]
        pairs = [(self.names[a], self.names[b]) for a, b in field_pairs(len(self.names))]
        offsets = dict(zip(self.names, means["offset"][0].tolist(), strict=True))
        self._unchanged &= totals.unchanged
        counts = np.where(totals.unchanged, independent, totals.cases)[:, None]
        for name, values in self._statistics(means, counts):
            # Relabelling takes the cases as independent, so chance is widened where they are not.
            centre = values[~totals.unchanged].mean(axis=0)
            power = 1 if name == "pattern" else 0.5
            wider = centre + (values - centre) * (totals.cases / independent) ** power
            values = np.where(totals.unchanged[:, None], values, wider)
            error = values[~totals.unchanged].std(axis=0)
            sizes = np.sqrt(values.clip(min=0)) if name == "pattern" else values
            scores = np.abs(values - centre) / np.maximum(error, 1e-9)
            scores[np.abs(sizes) <= TOLERANCES[name]] = 0
            self._largest = np.maximum(self._largest, scores.max(axis=1, initial=0))
            self._tests += scores.shape[1]
            if name == "spread" and self.spread_error is None:
                self.spread_error = float(np.median(error[error > 0])) if error.any() else 0.0
            for place in np.flatnonzero(scores[0]):
                fields = (pairs if name == "correlation" else singles)[place]
                size, score = float(sizes[0, place]), float(scores[0, place])
                self._found.append(Effect(name, fields, step, size, score, offsets[fields[0]]))

    def effects(self) -> list[Effect]:
        """Return the effects that are beyond both their tolerance and chance."""
        return [effect for effect in self._found if self._is_significant(effect.score)]

    def _is_significant(self, score: float) -> bool:
        as_large = self._largest >= score * (1 - 1e-9)
        if as_large.mean() <= FALSE_ALARMS:
            return True
        # One outcome has too few relabellings for that, but it may lie far beyond all of them.
        outlier = -stdtrit(max(1, self.members - 2), OUTLIER_CHANCE / self._tests)
        return bool(not as_large[~self._unchanged].any() and score > outlier)

    def _statistics(self, means: Terms, cases: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """Each is `(draw, field or pair)`. `pattern` is squared, and free of sampling bias.

        `cases` is the number of independent ones in each draw.
        """
        ours, theirs, gap = np.moveaxis(means["variance"], -1, 0)
        least = 1e-12 * (ours + theirs + gap).max(axis=0) + np.finfo(float).tiny
        ours, theirs = np.maximum(ours, least), np.maximum(theirs, least)
        yield "offset", means["offset"] / np.sqrt(theirs)
        if self.outcomes > 1:
            excess = gap - ours / self.members - theirs / self.outcomes
            yield "pattern", excess / theirs
        elif cases[0] > 1:  # one outcome shows only an error that recurs from case to case
            square = np.square(means["regional"]).sum(axis=-1)
            yield "pattern", (cases * square - means["regional_square"]) / (cases - 1) / theirs
        yield "spread", np.log(ours / theirs) / 2
        varies = (ours > least) & (theirs > least)
        # Fields that are uniform in space have slopes of pure rounding, which this swamps.
        rough = [
            means["slopes"][..., i] / x + LEAST_ROUGHNESS for i, x in enumerate((ours, theirs))
        ]
        yield "roughness", np.log(np.abs(rough[0] / rough[1])) * varies
        a, b = np.array(field_pairs(len(self.names)), int).reshape(-1, 2).T
        together = [
            means["products"][..., i] / np.sqrt(x[:, a]) / np.sqrt(x[:, b])
            for i, x in enumerate((ours, theirs))
        ]
        yield "correlation", (together[0] - together[1]) * (varies[:, a] & varies[:, b])


@lru_cache(maxsize=2)
def _relabellings(members: int, outcomes: int) -> np.ndarray:
    """Return which fields are called outcomes, as `(relabelling, members + outcomes)`."""
    true = np.arange(members + outcomes) >= members
    if outcomes == 1:
        return np.stack([np.roll(true, shift) for shift in range(members + 1)])
    others = keyed_rng(0, Stream.RANKS).permuted(np.tile(true, (RELABELLINGS - 1, 1)), axis=1)
    return np.vstack([true, others])


def _form(grams: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return wᵀ G w for each row w of `weights`, as `(row, gram)`."""
    return ((weights @ grams) * weights).sum(axis=-1).T


def _covariance(grams: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    count, weights = chosen[0].sum(), chosen.astype(float)
    squares = weights @ np.diagonal(grams, axis1=1, axis2=2).T
    return (squares - _form(grams, weights) / count) / (count - 1)


def _regional(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each region's weighted sum over the root of its weight, `(member, field, region)`."""
    sums, shares = values * weights, weights[None]
    for axis, size in enumerate(values.shape[2:], start=2):
        edges = np.unique(np.arange(REGIONS_AN_AXIS) * size // REGIONS_AN_AXIS)
        sums, shares = (np.add.reduceat(x, edges, axis) for x in (sums, shares))
    return (sums / np.sqrt(shares + (shares == 0))).reshape(*values.shape[:2], -1)
