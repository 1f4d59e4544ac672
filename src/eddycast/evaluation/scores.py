"""Every metric for every field: computed per case, then averaged over the cases."""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch

from eddycast.evaluation.matching import Match
from eddycast.metrics import METRICS
from eddycast.metrics.base import ratio
from eddycast.ops.noise import Stream, keyed_rng

Scores = dict[str, float | None]


def score_fields(
    matches: Sequence[Match],
    names: Sequence[str],
    device: torch.device,
    floor_seed: int | None = None,
) -> dict[str, Any]:
    """`{"fields": {name: scores}, "mean": scores}`, with noise floors if there is a seed."""
    floors = floor_seed is not None
    fields: dict[str, Any] = {}
    for channel, name in enumerate(names):
        cases = [_score_case(match, channel, device, floor_seed) for match in matches]
        scale = _pooled_std([match.reference[:, channel] for match in matches])
        fields[name] = _with_normalized_w1(_average(scores for scores, _ in cases), scale)
        if floors:
            floor = _with_normalized_w1(_average(floor for _, floor in cases), scale)
            fields[name]["noise_floor"] = floor
    mean: dict[str, Any] = _average(fields.values())
    if floors:
        mean["noise_floor"] = _average(field["noise_floor"] for field in fields.values())
    return {"fields": fields, "mean": mean}


def _score_case(
    match: Match, channel: int, device: torch.device, floor_seed: int | None
) -> tuple[Scores, Scores]:
    ensemble = torch.tensor(match.ensemble[:, channel], dtype=torch.float64, device=device)
    # The floors split the members by position, so this order is what the seed decides.
    order = keyed_rng(floor_seed or 0, Stream.NOISE_FLOOR, match.case).permutation(
        len(match.reference)
    )
    reference = torch.tensor(match.reference[order, channel], dtype=torch.float64, device=device)
    valid = reference.isfinite().all(0)
    whole = bool(valid.all())
    if not whole:
        ensemble, reference = ensemble[:, valid], reference[:, valid]
    scores: Scores = dict.fromkeys(METRICS)
    floor: Scores = dict.fromkeys(METRICS)
    for name, metric in METRICS.items():
        if whole or (valid.any() and not metric.needs_whole_grid):
            scores[name] = metric.score(ensemble, reference)
            floor[name] = None if floor_seed is None else metric.floor(reference, len(ensemble))
    return scores, floor


def _average(rows: Iterable[dict[str, Any]]) -> Scores:
    """The mean of each score, over the rows that support it."""
    table = list(rows)
    keys = [key for key in table[0] if key != "noise_floor"]
    found = {key: [row[key] for row in table if row[key] is not None] for key in keys}
    return {key: statistics.fmean(values) if values else None for key, values in found.items()}


def _with_normalized_w1(scores: Scores, scale: float) -> Scores:
    result: Scores = {}
    for key, value in scores.items():
        result[key] = value
        if key == "w1":
            result["w1_normalized"] = None if value is None else ratio(value, scale)
    return result


def _pooled_std(parts: Sequence[np.ndarray]) -> float:
    """The standard deviation of all values in `parts`, holding one part at a time."""
    moments = []
    for part in parts:
        values = part[~np.isnan(part)].astype(np.float64)
        moments.append((values.size, values.mean(), values.var()))
    counts, means, variances = np.array(moments).T
    between = (means - np.average(means, weights=counts)) ** 2
    return math.sqrt(np.average(variances + between, weights=counts))
