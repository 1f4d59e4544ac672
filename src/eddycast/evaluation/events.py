"""How well an ensemble forecasts that a field passes a threshold, beside the simple forecasts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from eddycast.core.errors import InputError, look_up
from eddycast.core.layout import Layout
from eddycast.evaluation.baselines import BASELINES, Baselines
from eddycast.evaluation.matching import Match, Matching
from eddycast.evaluation.members import Members
from eddycast.evaluation.quantities import finite_number
from eddycast.metrics.events import brier, fractions, reliability, window_sizes

FORM = re.compile(r"(.+?)\s*([<>]=?)([^<>=]+)", re.DOTALL)
COMPARISONS = {">": np.greater, ">=": np.greater_equal, "<": np.less, "<=": np.less_equal}
# The fractions skill score looks at so many members of each side.
MOST_MEMBERS = 16


@dataclass(frozen=True)
class Event:
    field: str
    channel: int
    sign: str
    limit: float

    @classmethod
    def parse(cls, text: str, layout: Layout) -> list[Self]:
        """A variable on levels has an event at each."""
        bad = InputError(f"bad --event {text!r:.80}; write it as 'pr>1' or 't2m<273.15'")
        if not (found := FORM.fullmatch(text.strip())):
            raise bad
        channels, limit = {x: i for i, x in enumerate(layout.names)}, finite_number(found[3], bad)
        names = layout.fields_of([found[1]])
        return [cls(x, look_up(channels, x, "field"), found[2], limit) for x in names]

    def happens(self, members: Members) -> np.ndarray:
        compare = COMPARISONS[self.sign]
        return np.concatenate([compare(x[:, self.channel], self.limit) for x in members.blocks()])


def event_scores(
    events: Sequence[Event], matching: Matching, baselines: Baselines, layout: Layout
) -> list[dict[str, Any]]:
    """Score each event at each lead time. Its own keys are those of the last."""
    rows: list[list[dict[str, Any]]] = [[] for _ in events]
    for step in matching.shared_steps.tolist():
        matches = matching.at(step)
        sums: list[list[dict[str, np.ndarray]]] = [[] for _ in events]
        for match in matches:
            others = {k: x.ensemble.loaded() for k, x in baselines.of(match, matches).items()}
            for event, own in zip(events, sums, strict=True):
                own.append(_sums(event, match, others, layout))
        for own, found in zip(sums, rows, strict=True):
            found += [{"step": step + 1} | _pooled(own, layout)] if own else []
    return [
        {"name": f"{x.field} {x.sign} {x.limit:g}", "field": x.field, **own[-1], "by_lead": own}
        for x, own in zip(events, rows, strict=True)
    ]


def _sums(
    event: Event, match: Match, others: dict[str, Members], layout: Layout
) -> dict[str, np.ndarray]:
    """Return one case's means over its cells, or for the diagrams their parts, which add up."""
    empty = np.any([np.isnan(x[:, event.channel]).any(0) for x in match.reference.blocks()], 0)
    weights = layout.cell_weights * ~empty
    weights /= weights.sum()
    ours, theirs = event.happens(match.ensemble), event.happens(match.reference)
    frequency, count = theirs.mean(0), len(theirs)
    cells = {"base_rate": frequency, "forecast_rate": ours.mean(0), "brier": brier(ours, theirs)}
    if count > 1:
        cells["noise_floor"] = frequency * (1 - frequency) * count / (count - 1)
    cells |= {name: brier(event.happens(x), theirs) for name, x in others.items()}
    few = ours[:MOST_MEMBERS], theirs[:MOST_MEMBERS]
    windows = [fractions(*few, weights, x, layout.periodic) for x in window_sizes(layout.shape)]
    diagrams = {"reliability": reliability(ours, theirs, weights), "fss": np.array(windows)}
    return {key: (x * weights).sum() for key, x in cells.items()} | diagrams


def _pooled(cases: Sequence[dict[str, np.ndarray]], layout: Layout) -> dict[str, Any]:
    shared = (key for key in cases[0] if all(key in case for case in cases))
    means = {key: np.mean([case[key] for case in cases], axis=0) for key in shared}
    shares, chances, outcomes = means["reliability"][:, means["reliability"][0] > 0]
    others = {name: float(means[name]) for name in BASELINES if name in means}
    best, own = min(others, key=others.__getitem__, default=None), float(means["brier"])
    return {
        "base_rate": float(means["base_rate"]),
        "forecast_rate": float(means["forecast_rate"]),
        "brier": own,
        "noise_floor": float(means["noise_floor"]) if "noise_floor" in means else None,
        "baselines": others,
        "best_baseline": best,
        "brier_skill": 1 - own / others[best] if best and others[best] > 0 else None,
        "reliability": {
            "forecast": (chances / shares).tolist(),
            "observed": (outcomes / shares).tolist(),
            "share": shares.tolist(),
        },
        "fss": {
            "window": window_sizes(layout.shape),
            "score": [1 - error / size if size else None for error, size in means["fss"].tolist()],
        },
    }
