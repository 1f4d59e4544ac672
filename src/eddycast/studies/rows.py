"""Trials gathered into rows: each score with its spread over seeds and over cases."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from eddycast.evaluation.scores import CaseScores, Scores

COSTS = ("network_calls", "sampling_seconds", "training_steps", "training_seconds")


def row_of(trials: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Make a row from one record a seed, which holds its `cases`, and any of `COSTS`."""
    seeds = [_with_cost(trial["cases"], trial.get("network_calls")) for trial in trials]
    means = [[average(case) for case in zip(*fields.values(), strict=True)] for fields in seeds]
    return {
        **average({key: trial.get(key) for key in COSTS} for trial in trials),
        "mean": _statistics(means),
        "fields": {name: _statistics([fields[name] for fields in seeds]) for name in seeds[0]},
    }


def average(rows: Iterable[Scores]) -> Scores:
    """Return the mean of each score, over the rows that support it."""
    table = list(rows)
    found = {key: [x for row in table if (x := row[key]) is not None] for key in table[0]}
    return {key: statistics.fmean(values) if values else None for key, values in found.items()}


def _with_cost(fields: CaseScores, calls: float | None) -> CaseScores:
    """Add the paper's cost × error."""

    def product(scores: Scores) -> Scores:
        if "relative_l2" not in scores:
            return scores
        error = scores["relative_l2"]
        return scores | {"cost_x_error": None if calls is None or error is None else calls * error}

    return {name: [product(case) for case in cases] for name, cases in fields.items()}


def _statistics(scores: Sequence[Sequence[Scores]]) -> dict[str, Scores]:
    """Return the mean and both standard deviations of `scores[seed][case]`."""
    by_seed = [average(cases) for cases in scores]
    by_case = [average(seeds) for seeds in zip(*scores, strict=True)]
    return {
        key: {
            "value": value,
            "seed_std": _std(row[key] for row in by_seed),
            "case_std": _std(row[key] for row in by_case),
        }
        for key, value in average(by_seed).items()
    }


def _std(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.stdev(known) if len(known) > 1 else None
