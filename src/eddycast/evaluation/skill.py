"""An ensemble's CRPS over that of the best simple forecast, at one lead time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from eddycast.evaluation.intervals import Dependence
from eddycast.evaluation.scores import CaseScores

# A baseline within this factor of the noise floor cannot be beaten.
AT_FLOOR = 1.05
# The true ratio lies below `low`, and above `high`, with these chances.
FALSE_ALARMS, UPPER_TAIL = 0.01, 0.1


@dataclass(frozen=True)
class Skill:
    ratio: float
    """It is the mean over the fields, each against its own best baseline."""
    low: float
    high: float
    """The bounds on the ratio are NaN if the cases are too few. `low` is the surer one."""
    baseline: str
    """This is the best one in the field with the highest ratio."""
    worst_field: str
    worst_ratio: float
    worst_low: float
    beatable: bool
    """It is false if a tie is no fault, because nothing may do better than that baseline."""

    @classmethod
    def of(
        cls,
        own: CaseScores,
        floors: CaseScores,
        baselines: Mapping[str, CaseScores],
        dependence: Dependence,
        leads: int,
    ) -> Self | None:
        """Return None if there is no baseline, or if each is exact."""
        if not baselines:
            return None
        ours, floor = _crps(own), _crps(floors)
        tables = np.array([_crps(scores) for scores in baselines.values()])
        best = tables.sum(axis=1).argmin(axis=0)
        theirs = np.take_along_axis(tables, best[None, None], axis=0)[0]
        # A field that never changes, or that a baseline gives exactly, is no measure of skill.
        fields = np.flatnonzero(theirs.sum(axis=0) > 0)
        if not len(fields):
            return None
        ours, theirs, floor = (x[:, fields] for x in (ours, theirs, floor))
        ratios = ours.sum(axis=0) / theirs.sum(axis=0)
        worst = ratios.argmax()
        name = list(baselines)[best[fields[worst]]]
        with np.errstate(invalid="ignore", divide="ignore"):
            left_out = (ours.sum(axis=0) - ours) / (theirs.sum(axis=0) - theirs)
            logs = np.log(np.column_stack([left_out.mean(axis=1), left_out[:, worst]]).clip(1e-12))
            sure = dependence.margin(logs, FALSE_ALARMS / leads / np.array([1, len(fields)]))
            above = dependence.margin(logs[:, :1], UPPER_TAIL)[0]
        at_floor = (theirs.sum(axis=0) <= AT_FLOOR * floor.sum(axis=0)).all()
        ratio, worst_ratio = float(ratios.mean()), float(ratios[worst])
        return cls(
            ratio,
            ratio * float(np.exp(-sure[0])),
            ratio * float(np.exp(min(above, 50))),
            name,
            list(own)[fields[worst]],
            worst_ratio,
            worst_ratio * float(np.exp(-sure[1])),
            not at_floor and name != "other_cases",
        )


def _crps(scores: CaseScores) -> np.ndarray:
    """Return the CRPS as `(case, field)`."""
    return np.array([[row["crps"] for row in rows] for rows in scores.values()], float).T
