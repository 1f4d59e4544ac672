"""Scores of an ensemble against a reference."""

from dataclasses import replace
from typing import Any

import numpy as np

from eddycast.core.errors import InputError
from eddycast.core.options import Names, Options
from eddycast.data.options import DataOptions
from eddycast.data.pairs import load_pairs
from eddycast.data.reader import Source, read
from eddycast.data.series import Series
from eddycast.evaluation import matching
from eddycast.evaluation.matching import Match, match_cases
from eddycast.evaluation.scores import score_fields


class EvaluateOptions(Options):
    fields: Names | None = None


def evaluate(
    ensemble: Source, reference: Source, *, climatology: Source | None = None, **options: Any
) -> dict[str, Any]:
    """Score every field of `ensemble`. With the training data as `climatology`, score that too."""
    drawn = read(ensemble, DataOptions(fields=EvaluateOptions.parse(options).fields))
    matches = match_cases(drawn, read(reference, like=drawn.layout))
    baseline = None if climatology is None else score_climatology(climatology, drawn, matches)
    return score_ensemble(drawn, matches) | ({"climatology": baseline} if baseline else {})


def score_ensemble(ensemble: Series, matches: list[Match]) -> dict[str, Any]:
    return score_fields(matches, ensemble.layout.names) | {
        "cases": len(matches),
        "cases_without_reference": len(ensemble.values) - len(matches),
        "members": len(matches[0].ensemble),
        "reference_members": len(matches[0].reference),
        "network_calls": _number(ensemble, "network_calls"),
        "sampling_seconds": _number(ensemble, "sampling_seconds"),
    }


def score_climatology(training: Source, ensemble: Series, matches: list[Match]) -> dict[str, Any]:
    lead = max(1, int(_number(ensemble, "lead_steps") or 1))
    pairs = load_pairs([training], DataOptions(lead=lead, symmetries=()), like=ensemble.layout)
    states = matching.climatology(pairs, len(matches[0].ensemble))
    if any((np.isnan(states[0]) & ~np.isnan(m.reference).any(axis=0)).any() for m in matches):
        raise InputError("the climatology has missing values where the reference has none")
    ignorant = [replace(match, ensemble=states) for match in matches]
    return score_fields(ignorant, ensemble.layout.names, floors=False)


def _number(series: Series, attribute: str) -> float | None:
    value = np.asarray(series.attrs.get(attribute))
    usable = value.dtype.kind in "iuf" and value.size == 1 and np.isfinite(value)
    return value.item() if usable else None
