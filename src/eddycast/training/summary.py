"""How a finished model did on its held-out rollouts, as its record keeps that."""

from typing import Any

import numpy as np

from eddycast.metrics.fair_crps import BEATS
from eddycast.training.rollouts import LeadScores


def summary(
    single: LeadScores, scores: LeadScores, baselines: dict[str, LeadScores], names: tuple[str, ...]
) -> dict[str, Any]:
    """Return each field's scores in the `single` steps, all fields' by lead, and the horizon."""
    tables = np.array([x.crps for x in baselines.values()])
    tables[np.isnan(tables)] = np.inf
    by_lead = []
    for index, lead in enumerate(scores.leads.tolist()):
        best = tables[:, index].min(axis=0)
        fields = (best > 0) & np.isfinite(best)
        ratios = scores.crps[index, fields] / best[fields]
        row = {"step": lead, "starts": int(scores.starts[index])}
        row |= {"crps_ratio": _mean(ratios), "spread_skill": _mean(scores.spread_skills[index])}
        winners = tables[:, index, fields].argmin(axis=0)
        baseline = list(baselines)[winners[ratios.argmax()]] if fields.any() else None
        by_lead.append(row | {"baseline": baseline})
    lost = [row["crps_ratio"] is None or row["crps_ratio"] >= BEATS for row in by_lead]
    held_out = {
        name: {"crps": _mean(single.crps[0, i]), "spread_skill": _mean(single.spread_skills[0, i])}
        for i, name in enumerate(names)
    }
    horizon = [0, *scores.leads.tolist()][[*lost, True].index(True)]
    return {"held_out": held_out, "by_lead": by_lead, "horizon": horizon}


def _mean(values: np.ndarray) -> float | None:
    finite = values[np.isfinite(values)]
    return float(finite.mean()) if len(finite) else None
